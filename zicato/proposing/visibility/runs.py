"""Takes out of a train run whatever would reveal a secret entry or a grader."""

from __future__ import annotations

import functools
import json
import re
from collections.abc import Iterable, Mapping
from typing import Any

from zicato._util.hashing import digest
from zicato._util.text import words_only
from zicato.contract.kinds.tool_calls import TOOL_CALLS
from zicato.proposing.visibility.quotes import Quotes, is_distinctive
from zicato.running.record import Check, RunRecord, Step

WITHHELD = "[withheld]"
"""Replaces a text that quotes a secret."""
PASSAGE_WORDS = 8
"""So many words in a row count as a quote. A tool may return just a part of a long entry."""
_CACHED_TEXTS = 8192
"""Runs of one entry repeat most of their texts, so the results for this many are remembered."""
_FRAME = re.compile(r'^([ |]*)  File "(.+)", line \d+.*\n(?:\1    .*\n)*', re.MULTILINE)
"""Matches one frame of a traceback with its source, also inside an exception group."""
_STATEMENT = re.compile(r"^[ \t]*(?:assert|async|class|def|elif|for|if|return) .+", re.MULTILINE)
"""Matches lines of code. Lines of data are not sought, since the harness may share that data."""


class RunCensor:
    """Returns copies of runs that a proposer may read."""

    def __init__(
        self,
        secret: Quotes,
        *,
        public: Iterable[str],
        graders: Mapping[str, bytes],
        keep_content: bool,
    ) -> None:
        """`public` is all the text that the proposer sees anyway. `graders` has files by path.

        Without `keep_content`, calls keep only their names, even in a run that has more.
        """
        known = " ".join(map(words_only, public))
        sources = (data.decode(errors="replace") for data in graders.values())
        lines = {words_only(line) for source in sources for line in _STATEMENT.findall(source)}
        code = {line for line in lines if is_distinctive(line) and line not in known}
        passages = {passage for phrase in secret.phrases for passage in _passages(phrase)}
        self._secret = secret
        self._code = Quotes.of_phrases(code)
        self._passages = passages.difference(_passages(known))
        self._grader_paths = tuple(f"/{path}" for path in sorted(graders))
        self._keep_content = keep_content
        self._is_secret = functools.lru_cache(_CACHED_TEXTS)(self._quotes)
        sought = [sorted(secret.phrases), sorted(code), sorted(self._passages)]
        self.digest = digest([sought, self._grader_paths, keep_content])
        """Differs between any two censors that could treat a run differently."""

    def __call__(self, record: RunRecord) -> RunRecord:
        """Return a copy of a run without secrets. The user's messages are the entry's own."""
        shown = {
            "transcript": [
                message
                if message["role"] == "user"
                else {**message, "content": self._value(message["content"])}
                for message in record.transcript
            ],
            "trace": [step if step.kind == "turn" else self._step(step) for step in record.trace],
            "error": self._lines(_FRAME.sub(self._frame, record.error)),
            "checks": [self._check(check) for check in record.checks],
            "violations": [
                violation.model_copy(update={"detail": self._lines(violation.detail)})
                for violation in record.violations
            ],
        }
        return record.model_copy(update=shown)

    def quotes_an_entry(self, text: str) -> bool:
        """Return whether a text quotes a secret entry, or a part of one."""
        return self._is_secret(text, False)

    def _step(self, step: Step) -> Step:
        shown: dict[str, Any] = {"input": None, "output": None, "error": step.error and "failed"}
        if self._keep_content:
            shown = {
                # With the tool's name before them, the arguments read like an expected call.
                "input": self._value(step.input, prefix=step.name),
                "output": self._value(step.output),
                "error": self._value(step.error),
            }
        return step.model_copy(update={**shown, "name": self._value(step.name)})

    def _check(self, check: Check) -> Check:
        detail = check.detail
        if check.kind == TOOL_CALLS and not self._keep_content:
            detail = detail.partition("\n")[0]  # Its other lines show the arguments.
        return check.model_copy(update={"detail": self._lines(detail)}) if detail else check

    def _frame(self, frame: re.Match[str]) -> str:
        return "" if f"/{frame[2]}".endswith(self._grader_paths) else frame[0]

    def _value(self, value: Any, *, prefix: str = "") -> Any:
        """Withhold a value as a whole, since a retrieved entry has its answer beside it."""
        if value is None:
            return None
        text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
        return WITHHELD if self._is_secret(f"{prefix} {text}", True) else value

    def _lines(self, text: str) -> str:
        """Drop the lines that quote an entry, or the whole text if a quote spans lines."""
        if not text or not self.quotes_an_entry(text):
            return text
        lines = text.split("\n")
        kept = "\n".join(line for line in lines if not self.quotes_an_entry(line))
        return "" if self.quotes_an_entry(kept) else kept

    def _quotes(self, text: str, or_code: bool) -> bool:
        folded = words_only(text)
        return (
            self._secret.in_folded(folded)
            or (or_code and self._code.in_folded(folded))
            or (bool(self._passages) and not self._passages.isdisjoint(_passages(folded)))
        )


def _passages(folded: str) -> Iterable[tuple[str, ...]]:
    """Return every run of `PASSAGE_WORDS` words in a normalized text."""
    words = folded.split()
    return zip(*(words[start:] for start in range(PASSAGE_WORDS)), strict=False)
