"""Collects the entries of a board file as pytest items."""

from __future__ import annotations

import re
from collections.abc import Callable, Generator, Iterator
from pathlib import Path
from types import ModuleType
from typing import Any

import pytest

from zicato.contract.board import Board, Entry

_MARKS_WITH_EFFECTS = {
    *("skip", "skipif", "xfail", "parametrize", "usefixtures", "filterwarnings"),
    *("timeout", "flaky", "asyncio", "anyio", "forked", "repeat", "order", "django_db"),
}
"""Marks that pytest or a common plugin acts on. A tag with such a name must only select."""


def _empty_test() -> None:
    """Stand in for the test function, so that autouse fixtures apply to entries."""


class EntryItem(pytest.Function):
    """Represents an entry of the board file, or one run of it. `action` is its test body."""

    def __init__(self, *, entry: Entry, line: int, action: Action, **arguments: Any) -> None:
        super().__init__(callobj=_empty_test, **arguments)
        self.entry = entry
        self.line = line
        self.action = action

    def runtest(self) -> None:
        self.action(self)

    def reportinfo(self) -> tuple[Path, int, str]:
        return self.path, self.line - 1, self.name

    def copy(self, name: str, action: Action) -> EntryItem:
        """Return a new item for this entry, with all its marks but `xfail`.

        That includes the marks that a `conftest.py` added during collection.
        """
        item = EntryItem.from_parent(
            self.parent, name=name, entry=self.entry, line=self.line, action=action
        )
        item.own_markers.extend(mark for mark in self.own_markers if mark.name != "xfail")
        item.keywords.update({mark.name: mark for mark in item.own_markers})
        return item


Action = Callable[[EntryItem], None]


class BoardFile(pytest.Module):
    """Represents the board file. It is a `Module` so that module-scoped fixtures work."""

    def __init__(self, *, board: Board, action: Action, **arguments: Any) -> None:
        super().__init__(**arguments)
        self._board = board
        self._action = action
        self.obj = ModuleType(self.path.stem)

    def collect(self) -> Iterator[EntryItem]:
        """Yield an item for each entry, with the entry's tags as marks."""
        for name, line in self._board.lines.items():
            entry = self._board.by_id[name]
            item = EntryItem.from_parent(
                self, name=entry.id, entry=entry, line=line, action=self._action
            )
            item.extra_keyword_matches.update(entry.tags)
            for tag in _mark_names(entry):
                item.add_marker(getattr(pytest.mark, tag).with_args(zicato_tag=True))
            yield item


def _mark_names(entry: Entry) -> list[str]:
    """Return the tags that can also be marks.

    `parametrize` cannot: pytest acts on it too early to undo, and refuses its misspellings.
    """
    return [tag for tag in entry.tags if re.fullmatch(r"(?!paramete?ri[sz]e$)[^\W_][\w.-]*", tag)]


class BoardCollector:
    """Collects one board file, and registers its tags as marks. This is a pytest plugin."""

    def __init__(self, config: pytest.Config, path: Path, board: Board, action: Action) -> None:
        self._path = path.resolve()
        self._board = board
        self._action = action
        for tag in sorted({tag for entry in board.entries for tag in _mark_names(entry)}):
            config.addinivalue_line("markers", f"{tag}: a tag on the zicato board")

    def pytest_collect_file(self, file_path: Path, parent: pytest.Collector) -> BoardFile | None:
        if file_path.suffix != ".jsonl" or file_path.resolve() != self._path:
            return None
        return BoardFile.from_parent(parent, path=file_path, board=self._board, action=self._action)

    @pytest.hookimpl(wrapper=True)
    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> Generator[None]:
        """Remove the tags that would have an effect as marks, once `-m` has seen them."""
        yield
        for item in items:
            item.own_markers[:] = [
                mark
                for mark in item.own_markers
                if not (mark.name in _MARKS_WITH_EFFECTS and "zicato_tag" in mark.kwargs)
            ]
