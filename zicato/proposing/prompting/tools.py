"""Implements the read-only tools of a proposing model.

They read from memory and not from the disk, so no path can lead to a file that was withheld.
"""

from __future__ import annotations

import inspect
import json
import posixpath
from collections.abc import Callable, Iterable, Mapping, Sequence

from zicato._util.text import one_line, shorten
from zicato.errors import suggest
from zicato.llm.chat import Tool, ToolCall
from zicato.mutation.literals import split_lines
from zicato.proposing.prompting.prompt import experiment_line
from zicato.proposing.request import PastExperiment

RESULT_CHARACTERS = 12_000
"""The limit for one result. It stays in every later prompt, so a long file is read in pages."""


class ReadOnlyTools:
    """Lets a model read the parent's files and the earlier experiments.

    The name, the parameters and the docstring of each tool are sent to the model as they are.
    """

    def __init__(self, files: Mapping[str, bytes], journal: Sequence[PastExperiment]) -> None:
        self._files = files
        self._journal = journal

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
        prefix = posixpath.normpath(folder or ".").strip("/") + "/"
        paths = (path for path in sorted(self._files) if prefix == "./" or path.startswith(prefix))
        lines = (f"{path} {len(self._files[path])}\n" for path in paths)
        return _first_page(lines, lambda _: "name a folder") or "No files."

    def read_file(self, path: str, start_line: int = 1) -> str:
        """Read a file of the harness, from a line on."""
        if (path := posixpath.normpath(path)) not in self._files:
            return f"There is no such file. {suggest(path, self._files)}"
        start = max(int(start_line), 1)
        lines = self._lines(path)[start - 1 :]
        return (
            _first_page(lines, lambda shown: f"go on at start_line {start + shown}")
            or "No more lines."
        )

    def search_files(self, text: str) -> str:
        """Find the lines of the harness's files that hold some plain text, in any letter case."""
        wanted = text.casefold()
        found = (
            f"{path}:{number}: {one_line(line, 300)}\n"
            for path in sorted(self._files)
            for number, line in enumerate(self._lines(path), 1)
            if wanted in line.casefold()
        )
        return _first_page(found, lambda _: "search for more exact text") or "No match."

    def read_journal(self, generation: str = "") -> str:
        """List earlier experiments, the latest first, or read the patches of one generation."""
        for past in self._journal:
            if past.generation == generation:
                whole = json.dumps([past.hypothesis, past.patches], ensure_ascii=False)
                return shorten(f"{experiment_line(past)}\n{whole}", RESULT_CHARACTERS)
        lines = (f"{experiment_line(past)}\n" for past in reversed(self._journal))
        return _first_page(lines, lambda _: "they are older") or "No experiment yet."

    def _lines(self, path: str) -> list[str]:
        return split_lines(self._files[path].decode("utf-8-sig", errors="replace"))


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
