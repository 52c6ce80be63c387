"""Resolves the `proposer` setting: which proposer it names, and what that proposer can do."""

from __future__ import annotations

import os
import re
import shlex
import shutil
import sys
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from pathlib import Path
from types import ModuleType
from typing import Literal

from zicato._util import importing
from zicato._util.text import one_line
from zicato._util.text_files import read_text
from zicato.contract.loading import make_importable, source_files
from zicato.contract.models import provider_of
from zicato.contract.scoring import ProposerQuality
from zicato.contract.settings import Project
from zicato.errors import ConfigError, describe

AGENT = "agent.py"
COMMAND = "command:"
MAX_SKILL_CHARACTERS = 40_000
"""About 10,000 tokens. Skills are part of every prompt, so every call pays for them."""
_SCRIPTS = (".py", ".sh", ".js", ".mjs", ".ts", ".md")
"""A command's files with these endings are part of the contract."""
_INTERPRETER = re.compile(r"python[\d.]*|(ba|z)?sh|node")

Kind = Literal["search", "llm", "skills", "agent", "function", "command"]


@dataclass(frozen=True, kw_only=True)
class Capabilities:
    """What a kind of proposer does and needs. Code that uses a proposer asks these."""

    writes_text: bool = True
    """Whether it can write any text. Only such a proposer could copy a secret into a patch.

    One that cannot is limited to points with `min` and `max`, `enum` or `examples`.
    """
    is_free: bool = False
    """Whether it runs in zicato's own process at no cost, so that no reply needs to be stored."""
    is_slow: bool = True
    """Whether it is likely to take long enough that users should be told what they wait for."""
    uses_best_of_n: bool = False
    """Whether `best_of_n` and the critic apply."""
    uses_builtin_prompt: bool = False
    """Whether zicato itself prompts the auxiliary model, and so knows how many calls it makes."""
    has_tools: bool = False
    """Whether that model may call tools before it answers."""
    is_command: bool = False
    """Whether it is another program, which brings its own model and may leave processes behind."""


CAPABILITIES: Mapping[Kind, Capabilities] = {
    "search": Capabilities(writes_text=False, is_free=True, is_slow=False),
    "llm": Capabilities(uses_best_of_n=True, uses_builtin_prompt=True, has_tools=True),
    "skills": Capabilities(uses_best_of_n=True, uses_builtin_prompt=True),
    "agent": Capabilities(uses_best_of_n=True),
    "function": Capabilities(is_slow=False),
    "command": Capabilities(is_command=True),
}


@dataclass(frozen=True)
class ProposerSpec:
    """The proposer that the settings name, with the files that define it."""

    kind: Kind
    name: str
    """The setting as an epoch stores it: never `auto`, and without the project's location."""
    _: KW_ONLY
    skills: Mapping[str, str] = field(default_factory=dict)
    files: Sequence[Path] = ()
    """The files of its own code."""
    function: str | None = None
    """The user's `propose`, as `pkg.module:callable`."""
    agent_file: Path | None = None
    """The file in a proposer's folder that defines `propose`."""
    argv: Sequence[str] = ()
    models: Sequence[str] = ()
    """Words that may name the model of a proposer that the user wrote."""

    @property
    def capabilities(self) -> Capabilities:
        return CAPABILITIES[self.kind]

    def samples(self, quality: ProposerQuality) -> int:
        """Return how many proposals are asked for to fill one slot."""
        return quality.best_of_n if self.capabilities.uses_best_of_n else 1


def load_proposer(project: Project) -> ProposerSpec:
    """Return the proposer that the settings name. Raises `ConfigError`."""
    settings = project.settings
    text = settings.proposer
    if text == "search" or (text == "auto" and not settings.auxiliary_call_llm):
        return ProposerSpec("search", "search")
    folder = project.root / text
    where = project.where("proposer")
    if text in ("auto", "llm"):
        spec = ProposerSpec("llm", "llm")
    elif text.startswith(COMMAND):
        spec = _command(project, text.removeprefix(COMMAND), where)
    elif os.path.isdir(folder):
        spec = _folder(project, folder, where)
    elif importing.is_spec(text) and not os.path.isfile(folder):
        files = source_files(project, text, where)
        module = sys.modules[importing.split_spec(text)[0]]
        models = _declared_models(module)
        spec = ProposerSpec("function", text, files=files, function=text, models=models)
    else:
        raise ConfigError(
            f'{where}: "{one_line(text)}" is not a proposer. Write "search", "llm", '
            '"pkg.module:callable", "command:ARGV", or the path of a folder that exists.'
        )
    if spec.capabilities.uses_builtin_prompt and not settings.auxiliary_call_llm:
        raise ConfigError(
            f'{where}: "{spec.name}" needs a model. '
            'Set auxiliary_call_llm in [tool.zicato], such as "openai:MODEL".'
        )
    return spec


def shares_the_harness_model(project: Project, spec: ProposerSpec) -> bool:
    """Return whether the proposer seems to use the same model as the harness."""

    def bare(model: str) -> str:
        if ":" in model and not provider_of(model):
            return model  # a callable
        return re.split(r"[:/=]", re.split(r"@https?://", model)[0])[-1].casefold()

    harness = project.settings.harness_call_llm
    return harness is not None and bare(harness) in map(bare, spec.models)


def _folder(project: Project, folder: Path, where: str) -> ProposerSpec:
    """Load a proposer's folder, which has skills, an `agent.py`, or both."""
    name = Path(os.path.relpath(folder, project.root)).as_posix()
    name = f"./{name}" if name in ("auto", "search", "llm") else name
    paths = (p for p in sorted(folder.glob("[Ss]kills/[!.]*")) if p.suffix.lower() == ".md")
    texts = {p.stem: read_text(p, f"{name}/{p.parent.name}/{p.name}").strip() for p in paths}
    skills = {title: text for title, text in texts.items() if text}
    if sum(map(len, skills.values())) > MAX_SKILL_CHARACTERS:
        raise ConfigError(
            f"{name}/skills: more than the limit of {MAX_SKILL_CHARACTERS:,} characters, which "
            "every call would pay for. Shorten them."
        )
    auxiliary = [project.settings.auxiliary_call_llm or ""]
    if not (folder / AGENT).is_file():
        if not skills:
            raise ConfigError(
                f'{where}: the folder "{name}" has neither skills/*.md nor {AGENT}. Add one.'
            )
        return ProposerSpec("skills", name, skills=skills, models=auxiliary)
    make_importable(project)
    try:
        module = importing.load_file(folder / AGENT)
    except (Exception, SystemExit) as error:
        cause = one_line(describe(error))
        raise ConfigError(f"{name}/{AGENT}: cannot be imported: {cause}.") from None
    if not callable(getattr(module, "propose", None)):
        raise ConfigError(f"{name}/{AGENT}: has no function propose(request, ctx). Define it.")
    return ProposerSpec(
        "agent",
        name,
        skills=skills,
        files=sorted(folder.glob("*.py")),
        agent_file=project.root / name / AGENT,
        models=_declared_models(module) or auxiliary,
    )


def _declared_models(module: ModuleType) -> list[str]:
    """Return the model names that a module keeps in the usual variables."""
    names = vars(module)
    found = [names.get("MODEL"), names.get("model")]
    found += [getattr(names.get(agent), "model", None) for agent in ("agent", "root_agent")]
    return [model for model in found if isinstance(model, str)]


def _command(project: Project, line: str, where: str) -> ProposerSpec:
    """Parse a command line, and make absolute the paths of the project's files in it."""
    try:
        words = [word.removeprefix(f"{project.root}/") for word in shlex.split(line)]
    except ValueError as error:
        raise ConfigError(f"{where}: cannot read the command: {error}.") from None
    if not words:
        raise ConfigError(f'{where}: names no program. Write it like "command:my-agent --yes".')
    if operator := next((w for w in words if w in ("|", "||", "&&", ";", ">", "<")), None):
        raise ConfigError(f'{where}: no shell runs this, so "{operator}" cannot. Use a script.')
    path = os.pathsep.join([os.path.dirname(sys.executable), os.environ.get("PATH", "")])
    program = shutil.which(project.root / words[0]) or shutil.which(words[0], path=path)
    if program is None:
        raise ConfigError(f'{where}: there is no executable program "{one_line(words[0])}".')

    # It runs in the scratch copy, which has the mutable source and nothing else of the project.
    settings = project.settings
    argv = []
    scripts = []
    mutable = {file for pattern in settings.mutable_files for file in project.root.glob(pattern)}
    for index, word in enumerate(words):
        file = project.root / word
        copied = file in mutable or any(
            Path(word).is_relative_to(t) for t in settings.mutable_trees
        )
        is_run = index == 0 or (index == 1 and _INTERPRETER.fullmatch(Path(program).name))
        from_the_project = os.path.isfile(file) and (is_run or not copied)
        argv.append(str(file) if from_the_project else word)
        scripts += [file] if from_the_project and word.endswith(_SCRIPTS) else []
    argv[0] = os.path.abspath(program)
    return ProposerSpec(
        "command", COMMAND + shlex.join(words), files=scripts, argv=argv, models=words
    )
