"""Uses a coding agent's command as the proposer: its edits to a scratch copy become patches."""

from __future__ import annotations

import dataclasses
import json
import logging
import os
import re
import shutil
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from zicato._util.text import one_line
from zicato.errors import InfrastructureError
from zicato.isolation.wire import Tail
from zicato.llm.chat import Json
from zicato.llm.outages import coding_agent_outage
from zicato.mutation.edits import patches_from_edits
from zicato.mutation.proposal import Refused
from zicato.mutation.surface import Surface
from zicato.proposing.processes import ProposerProcesses
from zicato.proposing.prompting import prompt
from zicato.proposing.prompting.replies import find_object
from zicato.proposing.prompting.tools import ReadOnlyTools
from zicato.proposing.proposers.agent_output import AgentOutput, asks_for_json, read_output
from zicato.proposing.request import HISTORY, MessageLog, ProposalRequest, ProposerInput
from zicato.source.snapshot import MAX_SOURCE_BYTES, Snapshot

logger = logging.getLogger(__name__)

_REQUEST_DIRECTORY = ".zicato"
"""Where the scratch copy holds the request, and where the command may write its hypothesis."""
_REQUEST_FILE = f"{_REQUEST_DIRECTORY}/request.md"
_MAX_GROWTH_BYTES = 4 * MAX_SOURCE_BYTES
"""A file that grew by more is refused unread, so that a runaway command cannot fill the memory."""
_PLAIN_ERROR = re.compile(r"\[?API Error: |ERROR: |Not logged in|Invalid API key|You.ve hit your ")
"""How the errors of Claude Code, Codex and Gemini CLI begin when they are printed as text."""
_NOT_COUNTED = (
    "the proposer's command printed no tokens in a format that zicato knows, so what it spent is "
    "missing from the cost and from the caps."
)


class CommandProposer:
    """Runs a command in a scratch copy of the parent, and turns its edits into a proposal."""

    def __init__(self, processes: ProposerProcesses, argv: Sequence[str], surface: Surface) -> None:
        self._processes = processes
        self._argv = argv
        self._surface = surface

    def propose(self, inputs: ProposerInput, messages: MessageLog) -> object:
        parent = Snapshot(inputs.files)
        instructions = prompt.render("command", folder=_REQUEST_DIRECTORY)
        request = f"{instructions}\n\n{prompt.task(inputs.request)}\n"
        with tempfile.TemporaryDirectory(prefix="zicato-", ignore_cleanup_errors=True) as name:
            scratch = Path(name).resolve()
            parent.write(scratch)
            _request_files(request, inputs).write(scratch)
            copy_history(inputs.history, scratch / HISTORY)
            output = self._run(scratch, request, messages)
            edited = _read_back(scratch, parent.files)
            if edited.files == parent.files:
                _raise_for_failure(0, output, may_have_failed=True)
            patches = patches_from_edits(parent, edited, self._surface)
            points = [patch["mutation_id"] for patch in patches]
            hypothesis = {
                "core_idea": output.summary or f"edit {', '.join(points)}",
                "modulating": points,
                "why": "",
                "expected_pass_rate_delta": "",
                **_read_hypothesis(scratch / _REQUEST_DIRECTORY / "hypothesis.json"),
            }
        return {"hypothesis": hypothesis, "patches": patches}

    def _run(self, scratch: Path, request: str, messages: MessageLog) -> AgentOutput:
        """Run the command, count what it used, and return its output. Raises if it failed."""
        path = str(scratch / _REQUEST_FILE)
        argv = [word.replace("{request}", path) for word in self._argv]
        # Agents take their project from PWD, and OLDPWD would lead them to the real one.
        variables = {"PWD": str(scratch), "OLDPWD": str(scratch), "ZICATO_REQUEST": path}
        environment = self._processes.environment | variables
        with self._processes.connect(messages) as connection, connection.running_command() as count:
            connection.record("user", request)
            connection.process.printed = _LongTail()
            try:
                status = connection.ask("command", argv, str(scratch), _REQUEST_FILE, environment)
            finally:
                printed = str(connection.process.printed).replace(f"{scratch}/", "")
                connection.record("assistant", printed)
                output = read_output(printed, argv)
                calls = [call for call in output.calls if call.has_tokens]
                for call in calls:
                    count(call)
                if asks_for_json(argv) and not (calls or output.error):
                    connection.warn(_NOT_COUNTED)
            logger.debug("the proposer's command exited with status %d", status)
            _raise_for_failure(status, output, may_have_failed=status != 0)
        return output


class _LongTail(Tail):
    """Keeps enough output for a result in JSON, which cannot be read without its beginning."""

    LIMIT = 2**21


def _raise_for_failure(status: int, output: AgentOutput, *, may_have_failed: bool) -> None:
    """Raise `InfrastructureError` for an outage, and `Refused` for any other failure."""
    error = output.error
    # Without JSON, an error is just the last line, and only a failure tells it from a summary.
    if not error and may_have_failed and _PLAIN_ERROR.match(output.summary):
        error = output.summary
    if not (status or error):
        return
    ending = f"ended with status {status}" if status else "reported an error"
    problem = f"the command {ending}: {one_line(error, 400) or output.summary or 'no output'}"
    if status == os.EX_TEMPFAIL:
        raise InfrastructureError(problem)
    if outage := coding_agent_outage(error, output.status):
        raise InfrastructureError(problem, retry=outage.retry)
    raise Refused(problem)


def _request_files(request: str, inputs: ProposerInput) -> Snapshot:
    """Return the files that tell the command what to do, and what was tried before."""
    texts = {
        _REQUEST_FILE: request,
        f"{_REQUEST_DIRECTORY}/request.json": json.dumps(_as_json(inputs.request), indent=2),
        f"{_REQUEST_DIRECTORY}/journal.md": ReadOnlyTools(inputs).read_journal(),
    }
    return Snapshot({path: text.encode(errors="replace") for path, text in texts.items()})


def copy_history(history: Mapping[str, Path], folder: Path) -> None:
    """Give a command its own read-only copy of the history.

    A link would lead to the workspace, or let one command change what the others read.
    """
    copies = {folder / name: path for name, path in history.items()}
    for copy, path in copies.items():
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(path, copy)
        copy.chmod(0o444)
    for directory in {copy.parent for copy in copies}:
        directory.chmod(0o555)


def _as_json(request: ProposalRequest) -> dict[str, Any]:
    """Return the public fields of a request."""
    data = dataclasses.asdict(request)
    for point in data["points"].values():
        del point["extent"], point["form"]
    return data


def _read_back(scratch: Path, original: Mapping[str, bytes]) -> Snapshot:
    """Return the scratch copy as the command left it, without new hidden files and caches.

    Other new files are listed with no content, since they are refused whatever they hold.
    """
    files = {}
    for parent, directories, names in os.walk(scratch):
        links = [name for name in directories if Path(parent, name).is_symlink()]
        for file in (Path(parent, name) for name in (*names, *links)):
            path = file.relative_to(scratch).as_posix()
            if path not in original:
                if not any(part[0] == "." or part == "__pycache__" for part in path.split("/")):
                    files[path] = b""
            elif file.is_symlink() or not file.is_file():
                raise Refused(f"{path} is no longer a plain file.")
            elif file.stat().st_size > len(original[path]) + _MAX_GROWTH_BYTES:
                raise Refused(f"{path} grew by more than a patch may hold.")
            else:
                files[path] = file.read_bytes()
    return Snapshot(files)


def _read_hypothesis(path: Path) -> Json:
    """Return the hypothesis that the command wrote, or an empty dict if it wrote none."""
    if not path.is_file():
        return {}
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        try:
            return find_object(file.read(MAX_SOURCE_BYTES), ["core_idea"])
        except Refused as problem:
            raise Refused(f"{_REQUEST_DIRECTORY}/{path.name}: {problem}") from None
