"""Any coding agent's command line as a proposer: it edits a scratch copy."""

from __future__ import annotations

import dataclasses
import json
import os
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from zicato._util.text import last_line
from zicato.errors import InfrastructureError
from zicato.llm.chat import Json
from zicato.mutation.edits import patches_from_edits
from zicato.mutation.proposal import Refused
from zicato.mutation.surface import Surface
from zicato.proposing.processes import ProposerProcesses
from zicato.proposing.prompting import prompt
from zicato.proposing.prompting.replies import find_object
from zicato.proposing.prompting.tools import ReadOnlyTools
from zicato.proposing.request import Exchange, ProposalRequest, ProposerInput
from zicato.source.snapshot import MAX_SOURCE_BYTES, Snapshot

FOLDER = ".zicato"
_REQUEST = f"{FOLDER}/request.md"


def _as_json(request: ProposalRequest) -> dict[str, Any]:
    data = dataclasses.asdict(request)
    for point in data["points"].values():
        del point["extent"]
    return data


class CommandProposer:
    def __init__(self, remote: ProposerProcesses, argv: Sequence[str], surface: Surface) -> None:
        self._remote, self._argv, self._surface = remote, argv, surface

    def propose(self, briefing: ProposerInput, exchange: Exchange) -> object:
        request, given = briefing.request, Snapshot(briefing.files)
        text = f"{prompt.render('command', folder=FOLDER)}\n\n{prompt.task(request)}\n"
        notes = {
            _REQUEST: text,
            f"{FOLDER}/request.json": json.dumps(_as_json(request), indent=2),
            f"{FOLDER}/journal.md": ReadOnlyTools({}, briefing.journal).read_journal(),
        }
        with tempfile.TemporaryDirectory(prefix="zicato-", ignore_cleanup_errors=True) as name:
            folder = Path(name).resolve()
            given.write(folder)
            Snapshot({path: note.encode(errors="replace") for path, note in notes.items()}).write(
                folder
            )
            printed = self._run(folder, text, exchange)
            patches = patches_from_edits(given, _read(folder, given.files), self._surface)
            points = [patch["mutation_id"] for patch in patches]
            hypothesis = {
                "core_idea": last_line(printed) or f"edit {', '.join(points)}",
                "modulating": points,
                "why": "",
                "expected_pass_rate_delta": "",
                **_stated_hypothesis(folder / FOLDER / "hypothesis.json"),
            }
        return {"hypothesis": hypothesis, "patches": patches}

    def _run(self, folder: Path, request: str, exchange: Exchange) -> str:
        path = str(folder / _REQUEST)
        argv = [word.replace("{request}", path) for word in self._argv]
        # Agents take their project from PWD, and OLDPWD would lead them to the real one.
        place = {"PWD": str(folder), "OLDPWD": str(folder), "ZICATO_REQUEST": path}
        with self._remote.session(exchange) as session:
            session.note("user", request)
            try:
                environment = self._remote.environment | place
                status = session.ask("command", argv, str(folder), _REQUEST, environment)
            finally:
                printed = str(session.process.printed).replace(f"{folder}/", "")
                session.note("assistant", printed)
        ending = f"the command ended with status {status}: {last_line(printed) or 'no output'}"
        if status:
            raise InfrastructureError(ending) if status == os.EX_TEMPFAIL else Refused(ending)
        return printed


def _read(folder: Path, given: Mapping[str, bytes]) -> Snapshot:
    """Hidden files and caches are the agent's own business."""
    files = {}
    for parent, subfolders, names in os.walk(folder):
        links = [name for name in subfolders if Path(parent, name).is_symlink()]
        for file in (Path(parent, name) for name in (*names, *links)):
            path = file.relative_to(folder).as_posix()
            if path not in given:
                if not any(part[0] == "." or part == "__pycache__" for part in path.split("/")):
                    files[path] = b""
            elif file.is_symlink() or not file.is_file():
                raise Refused(f"{path} is no longer a plain file.")
            elif file.stat().st_size > len(given[path]) + 4 * MAX_SOURCE_BYTES:
                raise Refused(f"{path} grew by more than a patch may hold.")
            else:
                files[path] = file.read_bytes()
    return Snapshot(files)


def _stated_hypothesis(path: Path) -> Json:
    if not path.is_file():
        return {}
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        try:
            return find_object(file.read(MAX_SOURCE_BYTES), ["core_idea"])
        except Refused as problem:
            raise Refused(f"{FOLDER}/{path.name}: {problem}") from None
