"""The builder's state, and what it can do with it. Only `apply` writes outside the workspace."""

from __future__ import annotations

import contextlib
import os
import re
import threading
from collections.abc import Callable, Iterator
from dataclasses import asdict, replace

import tomlkit

from zicato._util.redaction import Redactor
from zicato._util.text import read_text
from zicato.builder import comparing
from zicato.builder.assessment import PREFLIGHT_SWEEPS, Assessment, assess
from zicato.builder.draft import Draft, Json, Rejected
from zicato.builder.draft_store import DraftStore, Slot, hashes
from zicato.builder.preflight import preflight
from zicato.contract.settings import PYPROJECT, Project
from zicato.errors import ConfigError, suggest
from zicato.jobs.evolve.plan import Structures
from zicato.workspace import files
from zicato.workspace.records import NoiseFloor
from zicato.workspace.store import Workspace

LIVE, SESSION = "live", "session"
MOST_DRAFTS = 50


class Session:
    """Thread-safe. Each call reads the shelf anew, since another process may have changed it."""

    def __init__(self, project: Project, structures: Structures) -> None:
        self.project, self.structures = project, structures
        self.workspace = Workspace(project.workspace)
        self._shelf, self._lock = DraftStore(self.workspace), threading.Lock()

    @contextlib.contextmanager
    def _opened(self) -> Iterator[DraftStore]:
        with self._lock:
            self.project = self.project.reloaded()
            self._live = Draft.live(self.project)
            with self._shelf.opened(self._live):
                yield self._shelf

    @property
    def draft(self) -> Draft:
        with self._opened() as shelf:
            return shelf.draft()

    def edit(self, change: Callable[[Draft], Draft]) -> None:
        with self._opened() as shelf:
            before, redactor = shelf.draft(), Redactor(os.environ, self.project.root)
            draft = change(before)
            is_new = draft.proposer != before.proposer
            if any(map(redactor.holds_secret, asdict(draft).values())) or (
                is_new and redactor.looks_secret(draft.proposer)
            ):
                raise ConfigError(
                    "this holds a key, and no key may be stored. Use the environment."
                )
            shelf.move_to(shelf.version(draft, shelf.slot.version.base))

    def set_proposer(self, proposer: str) -> None:
        proposer, root = proposer.strip() or "auto", self.project.root.resolve()
        is_path = not proposer.startswith("command:") and "\0" not in proposer
        if is_path and not (root / proposer).resolve().is_relative_to(root):
            raise Rejected.at("proposer", "the builder takes only a folder inside the project.")
        self.edit(lambda draft: replace(draft, proposer=proposer))

    def undo(self) -> None:
        with self._opened() as shelf:
            if not shelf.slot.history:
                raise ConfigError("nothing to undo.")
            shelf.slot.version = shelf.slot.history.pop()

    def revert_to_live(self, keep_edits: bool = False) -> None:
        with self._opened() as shelf:
            version = shelf.slot.version
            kept = {
                part: text
                for part, text in asdict(shelf.draft()).items()
                if keep_edits and version.texts[part] != version.base[part]
            }
            shelf.move_to(shelf.version(replace(self._live, **kept), hashes(self._live)))

    def fork(self, name: str) -> None:
        if not re.fullmatch(r"\w[\w.-]{0,39}", name) or name in (LIVE, SESSION):
            advice = 'Use up to 40 letters, digits, "_", "-" and ".", but not "live" or "session".'
            raise Rejected.at("name", f'"{name}" cannot name a draft. {advice}')
        with self._opened() as shelf:
            if name in (slots := shelf.state.slots):
                raise Rejected.at(
                    "name", f'there is already a draft "{name}". Choose another name.'
                )
            if len(slots) >= MOST_DRAFTS:
                raise Rejected.at(
                    "name", f"there are {MOST_DRAFTS} drafts, which is the limit. Reuse one."
                )
            slots[name] = Slot(
                version=shelf.slot.version.model_copy(), preflight=shelf.slot.preflight
            )
            shelf.state.current = name

    def switch(self, name: str) -> None:
        with self._opened() as shelf:
            self._named(name, "name", {})
            shelf.state.current = name

    def list_drafts(self) -> Json:
        with self._opened() as shelf:
            live = hashes(self._live)
            drafts = [
                {
                    "name": name,
                    "edited": slot.version.texts != live,
                    "undo_steps": len(slot.history),
                }
                for name, slot in shelf.state.slots.items()
            ]
            return {"current": shelf.state.current, "drafts": drafts}

    def compare(self, name_a: str, name_b: str) -> Json:
        with self._opened() as shelf:
            special = {LIVE: self._live, SESSION: shelf.draft()}
            return comparing.compare(
                self._named(name_a, "name_a", special), self._named(name_b, "name_b", special)
            )

    def assess(self) -> Assessment:
        with self._opened():
            return self._assess()

    def preview_apply(self) -> Json:
        with self._opened() as shelf:
            draft, measured = shelf.draft(), shelf.slot.preflight
            try:
                changes = comparing.compare(self._live, draft)
            except ConfigError:  # the errors say why
                changes = None
            if measured:
                is_current = measured["texts"] == hashes(draft)
                measured = {key: value for key, value in measured.items() if key != "texts"}
                measured["is_current"] = is_current
            return {
                "draft": shelf.state.current,
                "changes": changes,
                "diff": comparing.text_diff(self._live, draft, self.project.settings),
                **asdict(self._assess()),
                "preflight": measured,
            }

    def preflight(self, max_runs: int) -> Json:
        with self._opened() as shelf:
            name, draft, errors = shelf.state.current, shelf.draft(), self._assess().errors
        if errors:
            raise ConfigError("the draft cannot be measured, so nothing was spent:", *errors)
        result = preflight(self.project, draft, max_runs)  # with no lock held: it takes a while
        with self._opened() as shelf:
            shelf.state.slots[name].preflight = result | {"texts": hashes(draft)}
        return result

    def apply(self, contract_hash: str) -> Json:
        with self._opened() as shelf:
            draft, found, settings = shelf.draft(), self._assess(), self.project.settings
            if found.errors:
                raise ConfigError("nothing was applied:", *found.errors)
            if contract_hash != found.contract_hash:
                problem = (
                    "this is not the draft's hash now, so nothing was applied. Preview it again."
                )
                raise Rejected.at("contract_hash", problem)
            texts = {
                getattr(settings, part): text
                for part, text in asdict(draft.texts).items()
                if text != getattr(self._live, part)
            }
            if draft.proposer != self._live.proposer:
                document = tomlkit.parse(read_text(self.project.root / PYPROJECT, PYPROJECT))
                document["tool"]["zicato"]["proposer"] = draft.proposer
                texts[PYPROJECT] = tomlkit.dumps(document)
            files.rewrite_texts({self.project.root / name: text for name, text in texts.items()})
            shelf.applied(self._live)
        return {
            "written": list(texts),
            "contract_hash": contract_hash,
            "rolls_epoch": found.rolls_epoch,
        }

    def _named(self, name: str, field: str, special: dict[str, Draft]) -> Draft:
        if name not in (known := [*special, *self._shelf.state.slots]):
            raise Rejected.at(field, f'there is no draft "{name}". {suggest(name, known)}')
        return special.get(name) or self._shelf.draft(name)

    def _assess(self) -> Assessment:
        slot, floor = self._shelf.slot, None
        measured = slot.preflight
        if measured and measured["texts"]["board"] == slot.version.texts["board"]:
            noise = {key: measured[key] for key in ("delta_std", "max_abs_delta")}
            floor = NoiseFloor(generation="", sweeps=PREFLIGHT_SWEEPS, **noise)
        found = assess(self.project, self._shelf.draft(), self.structures, floor)
        # A file that already holds the draft's text was written by an apply that was cut off.
        found.outdated = [
            part
            for part, key in hashes(self._live).items()
            if key not in (slot.version.base[part], slot.version.texts[part])
        ]
        found.errors[:0] = [
            f"the live {part} has changed since this draft began, and applying would undo that. "
            "Catch up with live (revert_to_live with keep_edits), and read the diff."
            for part in found.outdated
        ]
        return found
