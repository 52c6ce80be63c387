"""Implements the read-only tools of a proposing model.

They look a path up in a list of the files that may be read, so none can lead to any other file.
"""

from __future__ import annotations

import inspect
import json
import posixpath
from collections.abc import Callable, Iterable, Iterator
from itertools import chain, islice

from zicato._util.text import one_line, shorten
from zicato.errors import suggest
from zicato.llm.chat import Tool, ToolCall
from zicato.mutation.source_text import split_lines
from zicato.proposing.prompting.prompt import experiment_line
from zicato.proposing.request import HISTORY, HISTORY_INDEX, ProposerInput

RESULT_CHARACTERS = 12_000
"""The limit for one result. It stays in every later prompt, so a long file is read in pages."""
HISTORY_MATCHES = 10
"""How many lines of the history a search shows, unless it names a folder. Most runs are alike."""


class ReadOnlyTools:
    """Lets a model read the parent's files and the earlier experiments.

    The name, the parameters and the docstring of each tool are sent to the model as they are.
    """

    def __init__(self, inputs: ProposerInput) -> None:
        self._files = inputs.files
        self._journal = inputs.journal
        self._history = {f"{HISTORY}/{name}": path for name, path in inputs.history.items()}

    @property
    def functions(self) -> list[Callable[..., str]]:
        return [self.list_files, self.read_file, self.search_files, self.read_journal]

    @property
    def definitions(self) -> list[Tool]:
        """Return the tools in the form in which they are described to a model."""
        return [_describe(function) for function in self.functions]

    def run(self, call: ToolCall) -> str:
        """Return the result of a call. For a bad call, return an error that the model can fix."""
        functions = {function.__name__: function for function in self.functions}
        if call.name not in functions:
            return f"There is no such tool. {suggest(call.name, functions)}"
        try:
            arguments = json.loads(call.arguments or "{}")
            given = {name: value for name, value in arguments.items() if value is not None}
            return functions[call.name](**given)
        except (ValueError, TypeError, AttributeError, OverflowError, RecursionError) as error:
            return f"Bad arguments: {one_line(str(error))}"

    def list_files(self, folder: str = "") -> str:
        """List the harness's files with their sizes in bytes, or only those in a folder."""
        sizes = {path: len(self._files[path]) for path in _within(folder, sorted(self._files))}
        history = [f"{HISTORY}/{HISTORY_INDEX}"] if _is_root(folder) else self._history
        for path in _within(folder, history):
            if path in self._history:
                sizes[path] = self._history[path].stat().st_size
        lines = (f"{path} {size}\n" for path, size in sizes.items())
        return _first_page(lines, lambda _: "name a folder") or "No files."

    def read_file(self, path: str, start_line: int = 1) -> str:
        """Read a file, from a line on. .zicato/history/index.md lists earlier diffs and traces."""
        known = [*self._files, *self._history]
        if (path := posixpath.normpath(path)) not in known:
            return f"There is no such file. {suggest(path, known)}"
        start = max(int(start_line), 1)
        lines = split_lines(self._text(path))[start - 1 :]
        return (
            _first_page(lines, lambda shown: f"go on at start_line {start + shown}")
            or "No more lines."
        )

    def search_files(self, text: str, folder: str = "") -> str:
        """Find the lines that hold some plain text, in any letter case, in a folder or in all."""
        in_source = self._matches(text, _within(folder, sorted(self._files)))
        in_history: Iterable[str] = self._matches(text, _within(folder, self._history))
        if _is_root(folder):
            in_history = list(islice(in_history, HISTORY_MATCHES + 1))
            if len(in_history) > HISTORY_MATCHES:
                in_history[-1] = f"[There are more lines: search the folder {HISTORY}.]"
        found = chain(in_source, in_history)
        return _first_page(found, lambda _: "search for more exact text") or "No match."

    def read_journal(self, generation: str = "") -> str:
        """List earlier experiments, the latest first, or read the patches of one generation."""
        for past in self._journal:
            if past.generation == generation:
                whole = json.dumps([past.hypothesis, past.patches], ensure_ascii=False)
                return shorten(f"{experiment_line(past)}\n{whole}", RESULT_CHARACTERS)
        lines = (f"{experiment_line(past)}\n" for past in reversed(self._journal))
        return _first_page(lines, lambda _: "they are older") or "No experiment yet."

    def _matches(self, text: str, paths: Iterable[str]) -> Iterator[str]:
        wanted = text.casefold()
        for path in paths:
            if wanted in (content := self._text(path)).casefold():
                for number, line in enumerate(split_lines(content), 1):
                    if wanted in line.casefold():
                        yield f"{path}:{number}: {one_line(line, 300)}\n"

    def _text(self, path: str) -> str:
        data = self._files[path] if path in self._files else self._history[path].read_bytes()
        return data.decode("utf-8-sig", errors="replace")


def _is_root(folder: str) -> bool:
    return posixpath.normpath(folder).strip("/") in ("", ".")


def _within(folder: str, paths: Iterable[str]) -> list[str]:
    """Return the paths that are in a folder. A file's own path finds that file."""
    prefix = "" if _is_root(folder) else posixpath.normpath(folder).strip("/") + "/"
    return [path for path in paths if f"{path}/".startswith(prefix)]


def _first_page(lines: Iterable[str], advice: Callable[[int], str]) -> str:
    """Join as many lines as fit. If some do not, add `advice(the number of lines shown)`."""
    page = ""
    for shown, line in enumerate(lines):
        if page and len(page) + len(line) > RESULT_CHARACTERS:
            return f"{page}\n[There are more lines: {advice(shown)}.]"
        page += shorten(line, RESULT_CHARACTERS)
    return page


def _describe(function: Callable[..., str]) -> Tool:
    """Return a tool's definition, made from its signature and its docstring."""
    parameters = inspect.signature(function).parameters.values()
    schema = {
        "type": "object",
        "properties": {
            p.name: {"type": "integer" if p.annotation == "int" else "string"} for p in parameters
        },
        "required": [p.name for p in parameters if p.default is p.empty],
    }
    return Tool(function.__name__, function.__doc__ or "", schema)
