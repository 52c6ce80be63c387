"""Stores the named drafts and their undo histories in the workspace, for all processes."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Mapping
from dataclasses import asdict
from typing import Any

from filelock import FileLock
from pydantic import Field

from zicato._util.hashing import digest
from zicato.builder.draft import Draft
from zicato.builder.merging import Choice, Merged, merge
from zicato.errors import ConfigError
from zicato.running.record import Data
from zicato.workspace import files
from zicato.workspace.store import Workspace

UNDO_STEPS = 50
"""The history of each draft. Every step may keep a copy of the board on the disk."""
DEFAULT_DRAFT = "default"
"""The name of the first draft."""

Hashes = dict[str, str]
"""The hash of each part of a draft. Texts are stored by hash, so each is stored only once."""


class Version(Data):
    """Holds a draft's edits, as the difference between two versions of the contract."""

    texts: Hashes
    base: Hashes
    """The live contract to which the edits were made."""


class StoredDraft(Data):
    """Holds a named draft's current version, and the earlier versions that undo restores."""

    version: Version
    history: list[Version] = Field(default_factory=list)
    preflight: dict[str, Any] | None = None
    """The result of the last preflight. Its key `texts` identifies the measured version."""


class LastApply(Data):
    """Holds what the last apply replaced, and what it wrote."""

    before: Hashes
    after: Hashes
    draft: str


class State(Data):
    """Lists the drafts by name, and names the working draft. It is stored in `state.json`."""

    current: str = DEFAULT_DRAFT
    slots: dict[str, StoredDraft] = Field(default_factory=dict)
    last_apply: LastApply | None = None


class _Text(Data):
    """Holds one part of a draft. It is stored in `HASH.json`."""

    text: str


def hashes(draft: Draft) -> Hashes:
    """Return the hash of each part of a draft."""
    return {part: digest(text) for part, text in asdict(draft).items()}


class DraftStore:
    """Reads and writes the workspace's `drafts` directory. Use it only inside `opened`."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._folder = workspace.folder / "drafts"
        self._texts: dict[str, str] = {}
        self._live = Draft("", "", "", "")
        self.state = State()
        self.name = DEFAULT_DRAFT
        """The name of the working draft."""

    @contextlib.contextmanager
    def opened(self, live: Draft, name: str | None) -> Iterator[None]:
        """Lock and load the drafts. Changes are saved if the block ends without an error.

        `name` is the working draft, or None for the one that was chosen last.
        """
        self._workspace.prepare()
        self._folder.mkdir(exist_ok=True)
        path = self._folder / "state.json"
        with FileLock(self._folder / ".lock"):
            self.state = files.find_record(path, State) or State()
            self._texts = {}
            before = self.state.model_copy(deep=True)
            self._live = live
            self.name = name or self.state.current
            unedited = StoredDraft(version=self.version(live, live))
            self.state.slots.setdefault(self.state.current, unedited)
            yield
            self._store_texts()
            if self.state != before:
                files.write_record(path, self.state)
                self._drop_unused_texts()

    @property
    def working(self) -> StoredDraft:
        """Return the stored state of the working draft."""
        if self.name not in self.state.slots:
            raise ConfigError(f'the draft "{self.name}" was deleted or renamed. Choose another.')
        return self.state.slots[self.name]

    def merged(
        self, name: str | None = None, choices: Mapping[str, Choice] | None = None
    ) -> Merged:
        """Return the live contract with the edits of the named draft, or of the working draft."""
        version = (self.state.slots[name] if name else self.working).version
        return merge(self.draft(version.base), self.draft(version.texts), self._live, choices or {})

    def draft(self, keys: Hashes) -> Draft:
        return Draft(**{part: self._text(key) for part, key in keys.items()})

    def keep(self, draft: Draft) -> Hashes:
        """Return the hashes of a draft. Its texts are stored if the state then refers to them."""
        keys = hashes(draft)
        self._texts |= dict(zip(keys.values(), asdict(draft).values(), strict=True))
        return keys

    def version(self, draft: Draft, base: Draft) -> Version:
        return Version(texts=self.keep(draft), base=self.keep(base))

    def move_to(self, version: Version) -> None:
        """Change the working draft to a version, as one step that can be undone."""
        working = self.working
        if version != working.version:
            working.history = [*working.history, working.version][-UNDO_STEPS:]
            working.version = version

    def _text(self, key: str) -> str:
        """Return the text with this hash.

        Format 1 kept no text of a base. A stand-in that equals no file turns every difference
        between the draft and the files into a conflict.
        """
        if key not in self._texts:
            stored = files.find_record(self._folder / f"{key}.json", _Text)
            if stored is None:  # It is not cached, or it would be stored as the real text.
                return f"(not stored: {key})"
            self._texts[key] = stored.text
        return self._texts[key]

    def _in_use(self) -> set[str]:
        """Return the hashes of all texts that a draft, its history or the last apply refers to."""
        drafts = self.state.slots.values()
        versions = [v for draft in drafts for v in (draft.version, *draft.history)]
        used = [keys for version in versions for keys in (version.texts, version.base)]
        if last := self.state.last_apply:
            used += [last.before, last.after]
        return {key for keys in used for key in keys.values()}

    def _store_texts(self) -> None:
        """Write the texts that are not on the disk yet."""
        for key in self._in_use():
            if key in self._texts and not (path := self._folder / f"{key}.json").exists():
                files.write_record(path, _Text(text=self._texts[key]))

    def _drop_unused_texts(self) -> None:
        """Delete the texts that nothing refers to any more."""
        kept = {"state", *self._in_use()}
        for path in self._folder.glob("*.json"):
            if path.stem not in kept:
                path.unlink()
