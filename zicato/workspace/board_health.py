"""Finds, without a run, the ways in which a board can give a good score to a bad agent."""

from __future__ import annotations

import json
import random
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import TypeVar

from zicato._util.text import count, name_some, one_line, words_only
from zicato.contract.board import Board, Entry, MarkedTest
from zicato.contract.expectations import Expectation
from zicato.contract.kinds.base import Needs
from zicato.running.result import RunResult
from zicato.workspace.finding import Finding

T = TypeVar("T")

MOST_ENTRIES = 0.6
"""The share that a constant reply must pass. On a board with two labels, half cannot be avoided."""
FEWEST_ENTRIES = 4
NEAR_DUPLICATE = 85
"""How similar two inputs must be, from 0 to 100, by the number of characters that differ."""
_REPLIES_TRIED = 3
_SHORT_REPLY = 20
"""A pattern is tried only on a reply this short, since it may backtrack for ever on a long one."""
_TEMPLATE_FROM = 10
"""From this many entries, words that most inputs have are taken to be a template."""
_ENTRIES_CHECKED = 2_000
_PAIRS_COMPARED = 2_000_000
_CHARACTERS_COMPARED = 500
"""These three keep the checks quick on a large board, of which they then take a random sample."""


def board_findings(board: Board, holdout: Collection[str]) -> Iterator[Finding]:
    """Yield all findings about a board."""
    yield from _constant_reply([entry for entry in board.entries if entry.has_verdict])
    yield from label_inside_label(_contained_texts(board.entries))
    yield from _near_duplicates(board.entries, set(holdout))


def reply_of(text: str) -> RunResult:
    """Return a run in which the agent only says `text`."""
    transcript = [{"role": "assistant", "content": text}]
    return RunResult(entry_id="", input="", final_output=text, transcript=transcript)


def label_inside_label(labels: Iterable[str]) -> Iterator[Finding]:
    """Yield a finding if one spec of `expected_text` is a part of another."""
    if pairs := _nested_labels(labels):
        inner, outer = (repr(one_line(text, 40)) for text in pairs[0])
        more = f" The same holds for {count(len(pairs) - 1, 'more text')}." if pairs[1:] else ""
        yield Finding(
            "label_inside_label",
            "warning",
            f"The expected text {inner} is inside {outer}, so the reply {outer} passes both.{more}",
            'Use the kind "answer" or "number" in place of "expected_text".',
        )


def _contained_texts(entries: Iterable[Entry]) -> list[str]:
    """Return the spec of each entry whose only expectation is `expected_text`."""
    only = (entry.expectations[0] for entry in entries if len(entry.expectations) == 1)
    return [one.spec for one in only if one.kind == "expected_text" and not one.is_negated]


def _nested_labels(labels: Iterable[str]) -> list[tuple[str, str]]:
    """Return each label that is inside another, with the first such other."""
    distinct = _at_most(_ENTRIES_CHECKED, list(dict.fromkeys(labels)))
    pairs = ((a, next((b for b in distinct if a in b and a != b), "")) for a in distinct)
    return [(inner, outer) for inner, outer in pairs if outer]


def _constant_reply(entries: Sequence[Entry]) -> Iterator[Finding]:
    """Yield a finding if an agent that always gives one reply passes most entries."""
    if len(entries) < FEWEST_ENTRIES:
        return
    checked = _at_most(_ENTRIES_CHECKED, entries)
    answers = Counter(answer for entry in checked if entry.expectations for answer in entry.answers)
    outer_labels = Counter(outer for _, outer in _nested_labels(_contained_texts(checked)))
    likely = [*answers.most_common(_REPLIES_TRIED), *outer_labels.most_common(_REPLIES_TRIED)]
    replies = dict.fromkeys([*(text for text, _ in likely), "", "I don't know."])
    total = sum(entry.weight for entry in checked)
    shares = {
        reply: sum(entry.weight for entry in checked if _passes(entry, reply)) / total
        for reply in replies
    }
    best = max(shares, key=shares.__getitem__)
    if shares[best] >= MOST_ENTRIES:
        agent = f"always replies {one_line(best, 40)!r}" if best else "does nothing"
        yield Finding(
            "constant_reply_passes",
            "warning",
            f"An agent that {agent} passes {shares[best]:.0%} of the board.",
            "A score then says little about skill. Add entries that need other replies.",
        )


def _passes(entry: Entry, reply: str) -> bool:
    """Return whether a reply is known to pass an entry. Users' code and models are not asked."""

    def is_met(one: Expectation) -> bool:
        is_quick = one.checker.needs is Needs.NOTHING or one.kind == "json_schema"
        is_quick |= one.kind == "regex" and len(reply) <= _SHORT_REPLY
        return is_quick and bool(one.check(reply_of(reply)).score)

    deciding = [one for one in entry.expectations if one.checker.has_verdict]
    return bool(deciding) and all(map(is_met, deciding))


def _near_duplicates(entries: Sequence[Entry], holdout: set[str]) -> Iterator[Finding]:
    """Yield a finding if holdout entries repeat train entries.

    Inputs that are only similar count if they have the same answers. Otherwise their small
    difference is what the entries test.
    """
    if not holdout:
        return
    from rapidfuzz import fuzz, process

    entries = [entry for entry in entries if not isinstance(entry, MarkedTest)]
    texts = {entry.id: " ".join(entry.task_texts) for entry in entries}
    distinctive = _without_template(texts)
    same: dict[tuple[str, str], str] = {}
    alike: dict[tuple[str, ...], dict[str, str]] = defaultdict(dict)

    def keys(entry: Entry) -> tuple[tuple[str, str], tuple[str, ...]]:
        context = json.dumps(entry.context, sort_keys=True)
        return (context, " ".join(texts[entry.id].casefold().split())), (context, *entry.answers)

    for entry in (entry for entry in entries if entry.id not in holdout):
        by_text, by_answer = keys(entry)
        same.setdefault(by_text, entry.id)
        alike[by_answer][entry.id] = distinctive[entry.id]
    held = [entry for entry in entries if entry.id in holdout]
    largest = max(map(len, alike.values()), default=1)
    checked = _at_most(max(_PAIRS_COMPARED // largest, 1), held)
    pairs = []
    for entry in checked:
        by_text, by_answer = keys(entry)
        twin = same.get(by_text)
        if not twin and (text := distinctive[entry.id]):
            found = process.extractOne(
                text, alike[by_answer], scorer=fuzz.ratio, score_cutoff=NEAR_DUPLICATE
            )
            twin = found and found[2]
        if twin:
            pairs.append(f"{entry.id} and {twin}")
    if pairs:
        yield Finding(
            "holdout_near_duplicates",
            "warning",
            f"{len(pairs):,} of {count(len(checked), 'holdout entry', 'holdout entries')} nearly "
            f"repeat a train entry ({name_some(pairs, most=3)}).",
            "A change that only fits the train entries would pass these too. Remove one entry of "
            'each pair, or give both the tag "holdout".',
        )


def _without_template(texts: dict[str, str]) -> dict[str, str]:
    """Return the start of each text's words, without those that most of the texts have."""
    words = {name: words_only(text).split() for name, text in texts.items()}
    uses = Counter(word for some in words.values() for word in set(some))
    most = len(texts) * 0.8 if len(texts) >= _TEMPLATE_FROM else len(texts)
    return {
        name: " ".join(word for word in some if uses[word] <= most)[:_CHARACTERS_COMPARED]
        for name, some in words.items()
    }


def _at_most(size: int, items: Sequence[T]) -> Sequence[T]:
    return items if len(items) <= size else random.Random(0).sample(items, size)
