"""The named drafts and their undo histories, kept in the workspace for every process to share."""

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
FIRST_NAME = "default"

Hashes = dict[str, str]
"""Of each part of a draft. The texts are kept under these, so a history repeats none."""


class Version(Data):
    texts: Hashes
    base: Hashes
    """Of the live contract that it began from."""


class Slot(Data):
    version: Version
    history: list[Version] = Field(default_factory=list)
    preflight: dict[str, Any] | None = None
    """The last result, with the `texts` that it measured."""


class State(Data):
    """`drafts/state.json`."""

    current: str = FIRST_NAME
    slots: dict[str, Slot] = Field(default_factory=dict)


class _Text(Data):
    text: str


def hashes(draft: Draft) -> Hashes:
    return {part: digest(text) for part, text in asdict(draft).items()}


class DraftStore:
    """Use it inside `opened`. What was changed is saved if the block ends well."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace, self._folder = workspace, workspace.folder / "drafts"
        self._texts: dict[str, str] = {}
        self.state = State()

    @contextlib.contextmanager
    def opened(self, live: Draft) -> Iterator[None]:
        self._workspace.prepare()
        self._folder.mkdir(exist_ok=True)
        path = self._folder / "state.json"
        with FileLock(self._folder / ".lock"):
            self.state = files.find_record(path, State) or State()
            self._texts, before = {}, self.state.model_copy(deep=True)
            fresh = self.version(live)
            self.state.slots.setdefault(self.state.current, Slot(version=fresh))
            # A fork may be a backup, so only the first draft follows the live files.
            if self.slot.version.texts == fresh.texts or self._follows(self.state.current):
                self.slot.version = fresh
            yield
            if self.state != before:
                self._store_texts()
                files.write_record(path, self.state)
                self._drop_unused_texts()

    @property
    def slot(self) -> Slot:
        return self.state.slots[self.state.current]

    def draft(self, name: str | None = None) -> Draft:
        version = self.state.slots[name or self.state.current].version
        return Draft(**{part: self._text(key) for part, key in version.texts.items()})

    def version(self, draft: Draft, base: Hashes | None = None) -> Version:
        keys = hashes(draft)
        self._texts |= dict(zip(keys.values(), asdict(draft).values(), strict=True))
        return Version(texts=keys, base=base or keys)

    def move_to(self, version: Version) -> None:
        """As one step that can be undone."""
        if version != (slot := self.slot).version:
            slot.history, slot.version = [*slot.history, slot.version][-UNDO_STEPS:], version

    def applied(self, replaced: Draft) -> None:
        """The working draft is now live. Its rivals stay as they are, and can still be applied."""
        old, new = hashes(replaced), self.slot.version.texts
        self.slot.version, self.slot.history = Version(texts=new, base=new), []
        for name, slot in self.state.slots.items():
            for version in [] if self._follows(name) else [slot.version, *slot.history]:
                version.base = {k: new[k] if v == old[k] else v for k, v in version.base.items()}

    def _follows(self, name: str) -> bool:
        version = self.state.slots[name].version
        return name == FIRST_NAME and version.texts == version.base

    def _text(self, key: str) -> str:
        if key not in self._texts:
            self._texts[key] = files.read_record(self._folder / f"{key}.json", _Text).text
        return self._texts[key]

    def _in_use(self) -> set[str]:
        versions = (v for slot in self.state.slots.values() for v in (slot.version, *slot.history))
        return {key for version in versions for key in version.texts.values()}

    def _store_texts(self) -> None:
        for key in self._in_use():
            if not (path := self._folder / f"{key}.json").exists():
                files.write_record(path, _Text(text=self._texts[key]))

    def _drop_unused_texts(self) -> None:
        kept = {"state", *self._in_use()}
        for path in self._folder.glob("*.json"):
            if path.stem not in kept:
                path.unlink()
