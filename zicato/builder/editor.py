"""Edits, previews and applies a project's drafts. Only `apply` writes outside the workspace."""

from __future__ import annotations

import contextlib
import copy
import logging
import os
import re
import threading
from collections.abc import Callable, Iterator
from dataclasses import asdict, replace
from typing import cast

import tomlkit

from zicato._util.redaction import Redactor
from zicato._util.text import name_some
from zicato._util.text_files import read_text
from zicato.builder import comparing
from zicato.builder.assessment import Assessment, assess
from zicato.builder.draft import Draft, Json, Rejected
from zicato.builder.draft_store import DEFAULT_DRAFT, DraftStore, LastApply, StoredDraft, hashes
from zicato.builder.merging import Choice, Merged, merge
from zicato.builder.preflight import PreflightSize, Progress, preflight
from zicato.contract.settings import PYPROJECT, Project
from zicato.errors import ConfigError, suggest
from zicato.jobs.evolve.plan import Structures
from zicato.workspace import files
from zicato.workspace.store import Workspace

logger = logging.getLogger(__name__)

LIVE = "live"
"""In `compare`, this name stands for the project's files."""
WORKING = "session"
"""In `compare`, this name stands for the working draft."""
MAX_DRAFTS = 50
"""This bounds what a model that forks in a loop can store."""


class DraftEditor:
    """Carries out the builder's operations on one project. It is thread-safe.

    Each call reads the drafts and the project's files again, since another process may have changed
    them. Methods raise `ConfigError` to refuse an operation.
    """

    def __init__(self, project: Project, structures: Structures) -> None:
        self.project = project
        self.structures = structures
        self.workspace = Workspace(project.workspace)
        self.name: str | None = None
        """The working draft, or None to use whichever was chosen last, in any process."""
        self.max_runs: int | None = None
        """The limit on runs for which a round's cost is estimated."""
        self._store = DraftStore(self.workspace)
        self._lock = threading.Lock()

    def on(self, name: str | None, *, max_runs: int | None = None) -> DraftEditor:
        """Return an editor that stays on one draft, whatever draft others choose meanwhile."""
        editor = copy.copy(self)
        editor.name = name
        editor.max_runs = max_runs
        with editor._opened():
            editor.name = self._store.name
        return editor

    @contextlib.contextmanager
    def _opened(self) -> Iterator[Draft]:
        """Lock and load `_store`, and yield the live contract."""
        with self._lock:
            self.project = self.project.reloaded()
            live = Draft.live(self.project)
            with self._store.opened(live, self.name):
                yield live

    @property
    def draft(self) -> Draft:
        """Return the working draft."""
        with self._opened():
            return self._store.merged().draft

    def edit(self, change: Callable[[Draft], Draft]) -> None:
        """Apply a change to the working draft, as one step that can be undone."""
        with self._opened():
            before, base, _ = self._store.merged()
            draft = change(before)
            redactor = Redactor(os.environ, self.project.root)
            holds_secret = any(map(redactor.holds_secret, asdict(draft).values()))
            proposer_changed = draft.proposer != before.proposer
            if holds_secret or (proposer_changed and redactor.looks_secret(draft.proposer)):
                raise ConfigError(
                    "this edit holds a key or another secret, which must not be stored. "
                    "Pass the secret in an environment variable."
                )
            if draft != before:
                self._store.move_to(self._store.version(draft, base))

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
        """Drop the working draft's edits. With `keep_edits`, there is nothing to do."""
        with self._opened() as live:
            if not keep_edits:
                self._store.move_to(self._store.version(live, live))

    def resolve_conflict(self, name: str, keep: str) -> None:
        """Settle one conflict by keeping the version of the "draft" or that of the "files"."""
        if keep not in ("draft", "files"):
            raise Rejected.at("keep", 'keep must be "draft" or "files".')
        with self._opened():
            names = [conflict.name for conflict in self._store.merged().conflicts]
            if name not in names:
                raise Rejected.at("name", f'there is no conflict "{name}". {suggest(name, names)}')
            draft, base, _ = self._store.merged(None, {name: cast(Choice, keep)})
            self._store.move_to(self._store.version(draft, base))

    def fork(self, name: str) -> None:
        """Copy the working draft under a new name, and make the copy the working draft."""
        with self._opened():
            if len(self._store.state.slots) >= MAX_DRAFTS:
                raise Rejected.at("name", f"there may be only {MAX_DRAFTS} drafts. Delete one.")
            self._add_draft(name, self._store.working.model_copy(update={"history": []}))

    def rename_draft(self, name: str) -> None:
        """Give the working draft a new name."""
        with self._opened():
            self._add_draft(name, self._store.working)
            del self._store.state.slots[self._store.name]

    def delete_draft(self, name: str) -> None:
        """Delete a draft with its history."""
        with self._opened():
            self._find_draft(name, "name", {})
            state = self._store.state
            del state.slots[name]
            if name in (state.current, self._store.name):
                self._choose(next(iter(state.slots), DEFAULT_DRAFT))

    def switch(self, name: str) -> None:
        """Make the named draft the working draft."""
        with self._opened():
            self._find_draft(name, "name", {})
            self._choose(name)

    def list_drafts(self) -> Json:
        """Return the name of the working draft, and a summary of every draft."""
        with self._opened() as live:
            drafts = [
                {
                    "name": name,
                    "edited": self._store.merged(name).draft != live,
                    "undo_steps": len(stored.history),
                }
                for name, stored in self._store.state.slots.items()
            ]
            return {"current": self._store.name, "drafts": drafts}

    def compare(self, name_a: str, name_b: str) -> Json:
        """Return how two named drafts differ."""
        with self._opened() as live:
            reserved = {LIVE: live, WORKING: self._store.merged().draft}
            return comparing.compare(
                self._find_draft(name_a, "name_a", reserved),
                self._find_draft(name_b, "name_b", reserved),
            )

    def assess(self) -> Assessment:
        """Return the working draft's errors, warnings and cost, and its effect on the epoch."""
        with self._opened():
            return self._assess(self._store.merged())

    def preview_apply(self) -> Json:
        """Return the assessment, the changes from the live files, and the last preflight."""
        with self._opened() as live:
            merged = self._store.merged()
            draft = merged.draft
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
                "draft": self._store.name,
                "changes": changes,
                "diff": comparing.text_diff(live, draft, self.project.settings),
                **asdict(self._assess(merged)),
                "conflicts": [conflict._asdict() for conflict in merged.conflicts],
                "can_undo_apply": self._store.state.last_apply is not None,
                "preflight": measured,
            }

    def preflight(self, max_runs: int, progress: Progress | None = None) -> Json:
        """Measure the working draft's noise and signal, and store the result. This spends runs."""
        with self._opened():
            name = self._store.name
            merged = self._store.merged()
            assessment = self._assess(merged)
        if assessment.errors or assessment.cost is None:
            raise ConfigError("the draft has errors, so no run was started:", *assessment.errors)
        # No lock is held here, so that the draft can be edited while the runs go on.
        size = PreflightSize.within(max_runs, full_runs=assessment.cost["preflight_runs"])
        result = preflight(self.project, merged.draft, size, progress or Progress())
        with self._opened():
            if stored := self._store.state.slots.get(name):
                stored.preflight = result | {"texts": hashes(merged.draft)}
        return result

    def apply(self, contract_hash: str) -> Json:
        """Write the working draft to the project's files, all of them or none.

        `contract_hash` comes from a preview. It proves that the caller has seen this version.
        """
        with self._opened() as live:
            merged = self._store.merged()
            assessment = self._assess(merged)
            if assessment.errors:
                raise ConfigError("nothing was applied:", *assessment.errors)
            if contract_hash != assessment.contract_hash:
                raise Rejected.at(
                    "contract_hash",
                    "nothing was applied, because the draft or the files have changed since this "
                    "preview. Look at the changes again, and then apply them.",
                )
            written = self._write(live, merged.draft)
            version = self._store.version(merged.draft, merged.draft)
            if written:
                before = self._store.keep(live)
                self._store.state.last_apply = LastApply(
                    before=before, after=version.texts, draft=self._store.name
                )
            self._store.working.version = version
            self._store.working.history = []
        logger.debug("applied a draft, which changed %s", written)
        return {
            "written": written,
            "contract_hash": contract_hash,
            "rolls_epoch": assessment.rolls_epoch,
        }

    def undo_apply(self) -> Json:
        """Take the last apply's edits out of the files, and put them back into their draft."""
        with self._opened() as live:
            store = self._store
            if (last := store.state.last_apply) is None:
                raise ConfigError("there is no apply to undo.")
            restored, _, conflicts = merge(
                store.draft(last.after), store.draft(last.before), live, {}
            )
            if conflicts:
                names = name_some([conflict.name for conflict in conflicts])
                raise ConfigError(
                    f"nothing was undone, since this has changed again since: {names}."
                )
            if last.draft in store.state.slots:
                store.name = last.draft
            draft, base, _ = store.merged()
            # The draft's base loses the edits, as the files do, and keeps what is in conflict.
            base = merge(live, base, restored, {}).draft
            written = self._write(live, restored)
            store.move_to(store.version(draft, base))
            store.state.last_apply = None
        return {"written": written}

    def _write(self, live: Draft, draft: Draft) -> list[str]:
        """Write the parts of a draft that differ from the files, and return the files' names."""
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
        return list(texts)

    def _add_draft(self, name: str, stored: StoredDraft) -> None:
        """Store a draft under a new name, and make it the working draft."""
        if not re.fullmatch(r"\w[\w.-]{0,39}", name) or name in (LIVE, WORKING):
            advice = 'Use up to 40 letters, digits, "_", "-" and ".", but not "live" or "session".'
            raise Rejected.at("name", f'"{name}" cannot name a draft. {advice}')
        if name in self._store.state.slots:
            raise Rejected.at("name", f'there is already a draft "{name}". Choose another name.')
        self._store.state.slots[name] = stored
        self._choose(name)

    def _choose(self, name: str) -> None:
        self._store.state.current = name
        self.name = self.name and name

    def _find_draft(self, name: str, field: str, reserved: dict[str, Draft]) -> Draft:
        """Return the stored or reserved draft with this name. `field` locates an error."""
        if name not in (known := [*reserved, *self._store.state.slots]):
            raise Rejected.at(field, f'there is no draft "{name}". {suggest(name, known)}')
        return reserved.get(name) or self._store.merged(name).draft

    def _assess(self, merged: Merged) -> Assessment:
        """Assess the working draft. Each conflict is an error."""
        measured = self._store.working.preflight
        noise = None
        # A preflight's noise stays valid for as long as the board is unchanged.
        if measured and measured["texts"]["board"] == hashes(merged.draft)["board"]:
            noise = measured
        assessment = assess(self.project, merged.draft, self.structures, noise, self.max_runs)
        assessment.outdated = list(dict.fromkeys(conflict.part for conflict in merged.conflicts))
        assessment.errors[:0] = [
            f"{conflict.name} was changed both in this draft and in your files. Choose which "
            "version to keep."
            for conflict in merged.conflicts
        ]
        return assessment
