"""Stores the named drafts and their undo histories in the workspace, for all processes."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from dataclasses import asdict
from typing import Any

from filelock import FileLock
from pydantic import Field

from zicato._util.hashing import digest
from zicato.builder.draft import Draft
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
    """Identifies the content of a draft at one moment."""

    texts: Hashes
    base: Hashes
    """The hashes of the live contract from which the draft was made."""


class StoredDraft(Data):
    """Holds a named draft's current version, and the earlier versions that undo restores."""

    version: Version
    history: list[Version] = Field(default_factory=list)
    preflight: dict[str, Any] | None = None
    """The result of the last preflight. Its key `texts` identifies the measured version."""


class State(Data):
    """Lists the drafts by name, and names the working draft. It is stored in `state.json`."""

    current: str = DEFAULT_DRAFT
    slots: dict[str, StoredDraft] = Field(default_factory=dict)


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
        self.state = State()

    @contextlib.contextmanager
    def opened(self, live: Draft) -> Iterator[None]:
        """Lock and load the drafts. Changes are saved if the block ends without an error."""
        self._workspace.prepare()
        self._folder.mkdir(exist_ok=True)
        path = self._folder / "state.json"
        with FileLock(self._folder / ".lock"):
            self.state = files.find_record(path, State) or State()
            self._texts = {}
            before = self.state.model_copy(deep=True)
            live_version = self.version(live)
            self.state.slots.setdefault(self.state.current, StoredDraft(version=live_version))
            if self.working.version.texts == live_version.texts or self._follows_live(
                self.state.current
            ):
                self.working.version = live_version
            yield
            if self.state != before:
                self._store_texts()
                files.write_record(path, self.state)
                self._drop_unused_texts()

    @property
    def working(self) -> StoredDraft:
        """Return the stored state of the working draft."""
        return self.state.slots[self.state.current]

    def draft(self, name: str | None = None) -> Draft:
        """Return the content of the named draft, or of the working draft."""
        version = self.state.slots[name or self.state.current].version
        return Draft(**{part: self._text(key) for part, key in version.texts.items()})

    def version(self, draft: Draft, base: Hashes | None = None) -> Version:
        """Return the version for a draft's content. Without `base`, it is its own base."""
        keys = hashes(draft)
        self._texts |= dict(zip(keys.values(), asdict(draft).values(), strict=True))
        return Version(texts=keys, base=base or keys)

    def move_to(self, version: Version) -> None:
        """Change the working draft to a version, as one step that can be undone."""
        working = self.working
        if version != working.version:
            working.history = [*working.history, working.version][-UNDO_STEPS:]
            working.version = version

    def mark_applied(self, replaced: Draft) -> None:
        """Record that the working draft has replaced the live contract `replaced`.

        The other drafts keep their content. They get the new contract as their base, so that they
        do not count as outdated and can still be applied.
        """
        old = hashes(replaced)
        new = self.working.version.texts
        self.working.version = Version(texts=new, base=new)
        self.working.history = []
        for name, stored in self.state.slots.items():
            if self._follows_live(name):
                continue
            for version in (stored.version, *stored.history):
                version.base = {
                    part: new[part] if key == old[part] else key
                    for part, key in version.base.items()
                }

    def _follows_live(self, name: str) -> bool:
        """Return whether a draft changes along with the live files.

        Only the unedited default draft does. Any other draft may be meant as a backup.
        """
        version = self.state.slots[name].version
        return name == DEFAULT_DRAFT and version.texts == version.base

    def _text(self, key: str) -> str:
        """Return the text with this hash."""
        if key not in self._texts:
            self._texts[key] = files.read_record(self._folder / f"{key}.json", _Text).text
        return self._texts[key]

    def _in_use(self) -> set[str]:
        """Return the hashes of all texts that a draft or its history refers to."""
        versions = (
            v for draft in self.state.slots.values() for v in (draft.version, *draft.history)
        )
        return {key for version in versions for key in version.texts.values()}

    def _store_texts(self) -> None:
        """Write the texts that are not on the disk yet."""
        for key in self._in_use():
            if not (path := self._folder / f"{key}.json").exists():
                files.write_record(path, _Text(text=self._texts[key]))

    def _drop_unused_texts(self) -> None:
        """Delete the texts that nothing refers to any more."""
        kept = {"state", *self._in_use()}
        for path in self._folder.glob("*.json"):
            if path.stem not in kept:
                path.unlink()
