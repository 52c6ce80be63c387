"""Edits, previews and applies a project's drafts. Only `apply` writes outside the workspace."""

from __future__ import annotations

import contextlib
import logging
import os
import re
import threading
from collections.abc import Callable, Iterator
from dataclasses import asdict, replace

import tomlkit

from zicato._util.redaction import Redactor
from zicato._util.text_files import read_text
from zicato.builder import comparing
from zicato.builder.assessment import PREFLIGHT_SWEEPS, Assessment, assess
from zicato.builder.draft import Draft, Json, Rejected
from zicato.builder.draft_store import DraftStore, StoredDraft, hashes
from zicato.builder.preflight import preflight
from zicato.contract.settings import PYPROJECT, Project
from zicato.errors import ConfigError, suggest
from zicato.jobs.evolve.plan import Structures
from zicato.workspace import files
from zicato.workspace.records import NoiseFloor
from zicato.workspace.store import Workspace

logger = logging.getLogger(__name__)

LIVE = "live"
"""In `compare`, this name stands for the project's files."""
WORKING = "session"
"""In `compare`, this name stands for the working draft."""
MAX_DRAFTS = 50
"""Drafts are never deleted, so this bounds what a model that forks in a loop can store."""


class DraftEditor:
    """Carries out the builder's operations on one project. It is thread-safe.

    Each call reads the drafts and the project's files again, since another process may have changed
    them. Methods raise `ConfigError` to refuse an operation.
    """

    def __init__(self, project: Project, structures: Structures) -> None:
        self.project = project
        self.structures = structures
        self.workspace = Workspace(project.workspace)
        self._store = DraftStore(self.workspace)
        self._lock = threading.Lock()

    @contextlib.contextmanager
    def _opened(self) -> Iterator[Draft]:
        """Lock and load `_store`, and yield the live contract."""
        with self._lock:
            self.project = self.project.reloaded()
            live = Draft.live(self.project)
            with self._store.opened(live):
                yield live

    @property
    def draft(self) -> Draft:
        """Return the working draft."""
        with self._opened():
            return self._store.draft()

    def edit(self, change: Callable[[Draft], Draft]) -> None:
        """Apply a change to the working draft, as one step that can be undone."""
        with self._opened():
            before = self._store.draft()
            draft = change(before)
            redactor = Redactor(os.environ, self.project.root)
            holds_secret = any(map(redactor.holds_secret, asdict(draft).values()))
            proposer_changed = draft.proposer != before.proposer
            if holds_secret or (proposer_changed and redactor.looks_secret(draft.proposer)):
                raise ConfigError(
                    "this edit holds a key or another secret, which must not be stored. "
                    "Pass the secret in an environment variable."
                )
            self._store.move_to(self._store.version(draft, self._store.working.version.base))

    def set_proposer(self, proposer: str) -> None:
        """Set the draft's proposer. An empty value means `auto`."""
        proposer = proposer.strip() or "auto"
        root = self.project.root.resolve()
        is_path = not proposer.startswith("command:") and "\0" not in proposer
        if is_path and not (root / proposer).resolve().is_relative_to(root):
            raise Rejected.at("proposer", "the proposer's directory must be inside the project.")
        self.edit(lambda draft: replace(draft, proposer=proposer))

    def undo(self) -> None:
        """Restore the previous version of the working draft."""
        with self._opened():
            if not self._store.working.history:
                raise ConfigError("nothing to undo.")
            self._store.working.version = self._store.working.history.pop()

    def revert_to_live(self, *, keep_edits: bool = False) -> None:
        """Reset the working draft to the live files. `keep_edits` keeps each edited part."""
        with self._opened() as live:
            version = self._store.working.version
            kept = {
                part: text
                for part, text in asdict(self._store.draft()).items()
                if keep_edits and version.texts[part] != version.base[part]
            }
            self._store.move_to(self._store.version(replace(live, **kept), hashes(live)))

    def fork(self, name: str) -> None:
        """Copy the working draft under a new name, and make the copy the working draft."""
        if not re.fullmatch(r"\w[\w.-]{0,39}", name) or name in (LIVE, WORKING):
            advice = 'Use up to 40 letters, digits, "_", "-" and ".", but not "live" or "session".'
            raise Rejected.at("name", f'"{name}" cannot name a draft. {advice}')
        with self._opened():
            if name in (drafts := self._store.state.slots):
                raise Rejected.at(
                    "name", f'there is already a draft "{name}". Choose another name.'
                )
            if len(drafts) >= MAX_DRAFTS:
                raise Rejected.at(
                    "name", f"the limit of {MAX_DRAFTS} drafts is reached. Reuse an existing draft."
                )
            drafts[name] = StoredDraft(
                version=self._store.working.version.model_copy(),
                preflight=self._store.working.preflight,
            )
            self._store.state.current = name

    def switch(self, name: str) -> None:
        """Make the named draft the working draft."""
        with self._opened():
            self._find_draft(name, "name", {})
            self._store.state.current = name

    def list_drafts(self) -> Json:
        """Return the name of the working draft, and a summary of every draft."""
        with self._opened() as live:
            live_hashes = hashes(live)
            drafts = [
                {
                    "name": name,
                    "edited": stored.version.texts != live_hashes,
                    "undo_steps": len(stored.history),
                }
                for name, stored in self._store.state.slots.items()
            ]
            return {"current": self._store.state.current, "drafts": drafts}

    def compare(self, name_a: str, name_b: str) -> Json:
        """Return how two named drafts differ."""
        with self._opened() as live:
            reserved = {LIVE: live, WORKING: self._store.draft()}
            return comparing.compare(
                self._find_draft(name_a, "name_a", reserved),
                self._find_draft(name_b, "name_b", reserved),
            )

    def assess(self) -> Assessment:
        """Return the working draft's errors, warnings and cost, and its effect on the epoch."""
        with self._opened() as live:
            return self._assess(live)

    def preview_apply(self) -> Json:
        """Return the assessment, the changes from the live files, and the last preflight."""
        with self._opened() as live:
            draft = self._store.draft()
            measured = self._store.working.preflight
            try:
                changes = comparing.compare(live, draft)
            except ConfigError:  # a file cannot be parsed, which the assessment reports
                changes = None
            if measured:
                is_current = measured["texts"] == hashes(draft)
                measured = {key: value for key, value in measured.items() if key != "texts"}
                measured["is_current"] = is_current
            return {
                "draft": self._store.state.current,
                "changes": changes,
                "diff": comparing.text_diff(live, draft, self.project.settings),
                **asdict(self._assess(live)),
                "preflight": measured,
            }

    def preflight(self, max_runs: int) -> Json:
        """Measure the working draft's noise and signal, and store the result. This spends runs."""
        with self._opened() as live:
            name = self._store.state.current
            draft = self._store.draft()
            errors = self._assess(live).errors
        if errors:
            raise ConfigError("the draft has errors, so no run was started:", *errors)
        # No lock is held here, so that the draft can be edited while the runs go on.
        result = preflight(self.project, draft, max_runs)
        with self._opened():
            self._store.state.slots[name].preflight = result | {"texts": hashes(draft)}
        return result

    def apply(self, contract_hash: str) -> Json:
        """Write the working draft to the project's files, all of them or none.

        `contract_hash` comes from a preview. It proves that the caller has seen this version.
        """
        with self._opened() as live:
            draft = self._store.draft()
            assessment = self._assess(live)
            if assessment.errors:
                raise ConfigError("nothing was applied:", *assessment.errors)
            if contract_hash != assessment.contract_hash:
                raise Rejected.at(
                    "contract_hash",
                    "contract_hash is not the draft's hash, so nothing was applied. The draft may "
                    "have changed. Preview it again, and use the hash from that preview.",
                )
            texts = {
                getattr(self.project.settings, part): text
                for part, text in asdict(draft.texts).items()
                if text != getattr(live, part)
            }
            if draft.proposer != live.proposer:
                document = tomlkit.parse(read_text(self.project.root / PYPROJECT, PYPROJECT))
                document["tool"]["zicato"]["proposer"] = draft.proposer
                texts[PYPROJECT] = tomlkit.dumps(document)
            files.rewrite_texts({self.project.root / name: text for name, text in texts.items()})
            self._store.mark_applied(live)
        logger.debug("applied a draft, which changed %s", list(texts))
        return {
            "written": list(texts),
            "contract_hash": contract_hash,
            "rolls_epoch": assessment.rolls_epoch,
        }

    def _find_draft(self, name: str, field: str, reserved: dict[str, Draft]) -> Draft:
        """Return the stored or reserved draft with this name. `field` locates an error."""
        if name not in (known := [*reserved, *self._store.state.slots]):
            raise Rejected.at(field, f'there is no draft "{name}". {suggest(name, known)}')
        return reserved.get(name) or self._store.draft(name)

    def _assess(self, live: Draft) -> Assessment:
        """Assess the working draft. It is an error if a live file changed after it was made."""
        version = self._store.working.version
        measured = self._store.working.preflight
        floor = None
        # A preflight's noise floor stays valid for as long as the board is unchanged.
        if measured and measured["texts"]["board"] == version.texts["board"]:
            noise = {key: measured[key] for key in ("delta_std", "max_abs_delta")}
            floor = NoiseFloor(generation="", sweeps=PREFLIGHT_SWEEPS, **noise)
        assessment = assess(self.project, self._store.draft(), self.structures, floor)
        # A file that already holds the draft's text is not outdated: an interrupted apply wrote it.
        assessment.outdated = [
            part
            for part, key in hashes(live).items()
            if key not in (version.base[part], version.texts[part])
        ]
        assessment.errors[:0] = [
            f"the live {part} has changed since this draft was made, and applying the draft would "
            'undo that. Use "Catch up with live" (revert_to_live with keep_edits), '
            "and then check the diff."
            for part in assessment.outdated
        ]
        return assessment
