"""A board's entries as pytest items."""

from __future__ import annotations

import re
from collections.abc import Callable, Generator, Iterator
from pathlib import Path
from types import ModuleType
from typing import Any

import pytest

from zicato.contract.board import Board, Entry

# A tag is only a name. Once `-m` has seen these, they are removed before anything acts on them.
_MARKS_THAT_ACT = {"skip", "skipif", "xfail", "parametrize", "usefixtures", "filterwarnings"}
_MARKS_THAT_ACT |= {
    "timeout",
    "flaky",
    "asyncio",
    "anyio",
    "forked",
    "repeat",
    "order",
    "django_db",
}


def _no_arguments() -> None:
    """Stands for the test function, so that autouse fixtures apply."""


class EntryItem(pytest.Function):
    """An entry, or one run of it. `action` does the running."""

    def __init__(self, *, entry: Entry, line: int, action: Action, **arguments: Any) -> None:
        super().__init__(callobj=_no_arguments, **arguments)
        self.entry, self.line, self.action = entry, line, action

    def runtest(self) -> None:
        self.action(self)

    def reportinfo(self) -> tuple[Path, int, str]:
        return self.path, self.line - 1, self.name

    def copy(self, name: str, action: Action) -> EntryItem:
        """With the marks that `conftest.py` may have added at collection."""
        item = EntryItem.from_parent(
            self.parent, name=name, entry=self.entry, line=self.line, action=action
        )
        item.own_markers.extend(mark for mark in self.own_markers if mark.name != "xfail")
        item.keywords.update({mark.name: mark for mark in item.own_markers})
        return item


Action = Callable[[EntryItem], None]


class BoardFile(pytest.Module):
    """A module to pytest, so that fixtures of that scope have something to belong to."""

    def __init__(self, *, board: Board, action: Action, **arguments: Any) -> None:
        super().__init__(**arguments)
        self._board, self._action = board, action
        self.obj = ModuleType(self.path.stem)

    def collect(self) -> Iterator[EntryItem]:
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
    """pytest acts on `parametrize` too early to undo, and refuses its misspellings."""
    return [tag for tag in entry.tags if re.fullmatch(r"(?!paramete?ri[sz]e$)[^\W_][\w.-]*", tag)]


class Collector:
    """The plugin that collects one board."""

    def __init__(self, config: pytest.Config, path: Path, board: Board, action: Action) -> None:
        self._path, self._board, self._action = path.resolve(), board, action
        for tag in sorted({tag for entry in board.entries for tag in _mark_names(entry)}):
            config.addinivalue_line("markers", f"{tag}: a tag on the zicato board")

    def pytest_collect_file(self, file_path: Path, parent: pytest.Collector) -> BoardFile | None:
        if file_path.suffix != ".jsonl" or file_path.resolve() != self._path:
            return None
        return BoardFile.from_parent(parent, path=file_path, board=self._board, action=self._action)

    @pytest.hookimpl(wrapper=True)
    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> Generator[None]:
        yield
        for item in items:
            item.own_markers[:] = [
                mark
                for mark in item.own_markers
                if not (mark.name in _MARKS_THAT_ACT and "zicato_tag" in mark.kwargs)
            ]
