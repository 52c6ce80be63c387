"""Defines `zicato init` and `zicato register`, which write `[tool.zicato]` and a first contract."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any

import click
import tomlkit
from tomlkit.exceptions import TOMLKitError

from zicato._util.importing import is_spec, split_spec
from zicato._util.text_files import read_text
from zicato.cli.common import Output, combined, flag_option, json_option, workspace_option
from zicato.contract.settings import PYPROJECT, Project, find_pyproject, parse_settings
from zicato.errors import ConfigError
from zicato.report.terminal.text import Line
from zicato.running.callables import callable_problems
from zicato.workspace.files import rewrite_text

_FIRST_CONCURRENCY = 4
"""It makes a first try four times as fast, and few rate limits or local models are below it."""
_BRIEF = """# Brief

Say here what a better harness does. Proposers read this.

## Forbidden

List the ids of points that must not change, one bullet each, in backticks.
"""
DEFAULT_IGNORE = ["README.md", ".github/**"]
DEFAULT_SCORING = {
    "board_kind": "sample",
    "tournament": {"structure": "climb_if_capped"},
    # A holdout that rotates has been trained on, and so says nothing about new tasks.
    "overfitting": {"restrict_proposer_visibility": False, "rotate_holdout": False},
}

_settings_options = combined(
    click.option("--entrypoint", metavar="SPEC", help="The harness, as pkg.module:function."),
    click.option(
        "--mutable-tree",
        "mutable_trees",
        metavar="PATH",
        multiple=True,
        help="A file or folder that proposers may change. May be repeated.",
    ),
    flag_option("proposer", "--proposer-path", "proposer"),
    flag_option("harness-call-llm"),
    flag_option("auxiliary-call-llm"),
    workspace_option,
    json_option,
)


@click.command()
@_settings_options
def init(output: Output, **keys: Any) -> None:
    """Set up a project in this directory.

    This writes [tool.zicato], and creates a board, a brief and a scoring file if they are missing.
    """
    project = _write_settings(Path.cwd() / PYPROJECT, keys)
    settings = project.settings
    scaffold = {
        settings.board: "",
        settings.brief: _BRIEF,
        settings.scoring: json.dumps(DEFAULT_SCORING, indent=2) + "\n",
    }
    created = [name for name in scaffold if not (project.root / name).exists()]
    for name in created:
        (project.root / name).parent.mkdir(parents=True, exist_ok=True)
        (project.root / name).write_text(scaffold[name], encoding="utf-8")
    steps = [
        "Next:",
        "  1. Add entries:    zicato board import FILE --input COL --expected COL --kind answer",
        '                 or  zicato board add ID --input "..." --expected "..."',
        "                 or  put @pytest.mark.zicato on a test that calls the harness fixture",
        "  2. Get a score:    zicato eval",
        "  3. Gate a change:  pytest --zicato-gate=HEAD",
        "To also let zicato improve the harness:",
        '  4. Mark a value:   put  # zicato:mutable id="limit" min=1 max=10  on the line above it',
        "  5. Evolve:         pytest --zicato-evolve",
    ]
    _report(project, output, created, steps)


@click.command()
@_settings_options
def register(output: Output, **keys: Any) -> None:
    """Change keys of [tool.zicato], keeping the file's comments."""
    path = find_pyproject(Path.cwd()) or Path.cwd() / PYPROJECT
    _report(_write_settings(path, keys), output, [], [])


def _write_settings(path: Path, keys: dict[str, Any]) -> Project:
    """Check the keys that have a value, write them into `[tool.zicato]`, and return the project."""
    text = read_text(path, PYPROJECT) if path.exists() else ""
    try:
        document = tomlkit.parse(text)
    except TOMLKitError as error:
        raise ConfigError(f"{PYPROJECT}: not valid TOML: {error}.") from None
    table = document.unwrap().get("tool", {}).get("zicato", {})
    given = {
        key: list(value) if isinstance(value, tuple) else value
        for key, value in keys.items()
        if value
    }
    entrypoint = given.get("entrypoint", table.get("entrypoint"))
    if entrypoint is None:
        raise ConfigError(
            "which function is the harness? Give --entrypoint pkg.module:function. "
            "It takes the user's message and returns the reply."
        )
    if not {"mutable_trees", "mutable_files"} & {*given, *table} and is_spec(str(entrypoint)):
        given["mutable_trees"] = _guess_mutable_trees(path.parent, entrypoint)
    if not table:
        given["ignore"] = DEFAULT_IGNORE
        given["concurrency"] = _FIRST_CONCURRENCY
    settings = parse_settings(table, text, given)
    tool = document.setdefault("tool", tomlkit.table(is_super_table=True))
    if "zicato" in tool:
        tool["zicato"].update(given)
    else:
        tool["zicato"] = given
    rewrite_text(path, tomlkit.dumps(document))
    return Project(path.parent, settings)


def _guess_mutable_trees(root: Path, entrypoint: str) -> list[str]:
    """Return the top-level package or module of the entry point, if it is in the project."""
    top = split_spec(entrypoint)[0].partition(".")[0]
    candidates = [top, f"src/{top}", f"{top}.py", f"src/{top}.py"]
    return [name for name in candidates if (root / name).exists()][:1]


def _report(project: Project, output: Output, created: list[str], steps: list[str]) -> None:
    """Print the settings, the files that were created, any warnings, and the next steps."""
    settings = project.settings.model_dump(exclude_defaults=True)
    warnings = list(callable_problems(project))
    output.show(
        {"settings": settings, "created": created, "warnings": warnings},
        [
            f"[tool.zicato] in {PYPROJECT}:",
            *(f"  {key} = {json.dumps(value)}" for key, value in settings.items()),
            *(f"Created {name}" for name in created),
            *(Line(warning, "warning") for warning in warnings),
            *steps,
        ],
    )
