"""The CI gate's tests on a board that is a sample.

A head is worse if it does worse on such tasks in general, or if it breaks entries and fixes none.
"""

from __future__ import annotations

import heapq
from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property

from zicato._util.text import name_some
from zicato.stats.e_value import MOST_RERUNS, RERUNS_AHEAD
from zicato.tournament import gate
from zicato.tournament.paired.conclusion import is_worse
from zicato.tournament.paired.pairs import Pair, Pairs
from zicato.tournament.paired.sample_tester import BETTER, FALL_REASON, TASK_Z, WORSE, SampleTester
from zicato.tournament.paired.tester import REGRESSION_ALPHA, Statistics
from zicato.tournament.regression.findings import ENTRIES_RULE, Findings
from zicato.tournament.verdict import Rule

FEWEST_AT_ONCE = 3
ENTRIES_PER_RERUN = 25
"""One entry in this many is rerun at once, since the first broken one makes the rest needless."""
SMALLEST_OFFSET = 0.25
"""What rose must be at least this share of what fell, to make up for it.

Among entries of equal weight that pass or fail, the task z already blocks four broken for one
fixed. This carries that limit over to weights and graded scores.
"""


def compare_on_sample(
    pairs: Pairs, seed: int, statistics: Statistics, *, sweeps: int, settle_gain: bool
) -> Findings:
    """Run the tests in turn, until one shows that the head is worse."""
    scoring = pairs.duel.scorer.scoring
    margin = scoring.promote_margin
    tester = SampleTester(
        pairs,
        seed,
        statistics,
        sweeps=scoring.sequential_gate.max_sweeps if settle_gain else sweeps,
        regression_sweeps=sweeps,
        only_if_promising=not settle_gain,
    )
    pairs.extend_to(1)  # in full, or a lone broken entry could be missed
    fall = tester.score(WORSE, task_z=TASK_Z)
    found = Findings([tester.pass_rate_rule("pass_rate", fall, margin)], clipped=fall.clipped)
    if not found.passed:
        found.broken = _changed(pairs, WORSE) if fall.steady else []
        return found
    found.rules.append(by_channel := tester.channel_rule("loss", margin))
    found.decided_by = by_channel.numbers.get("channel", "")
    for channel in gate.guarded_channels(scoring):
        if found.passed:
            found.rules.append(tester.guarded_channel_rule(channel))
    if not found.passed:
        return found

    rise = tester.score(BETTER)
    found.won = rise.state == "win"
    fell = scoring.pass_rate_monotonicity and is_worse(fall, margin)
    if scoring.pass_rate_monotonicity and not (found.won and rise.task_z >= TASK_Z):
        guard = _EntryGuard(pairs, statistics, is_deterministic=fall.steady or rise.steady)
        if (fell or guard.broken) and not (_rises_count(pairs) and guard.fixed):
            found.broken = guard.broken
            reason = FALL_REASON
            if found.broken:
                reason = f"pass-rate regression on {name_some(found.broken)}"
            reason += ", and no fixed entry makes up for it"
            found.rules.append(Rule(ENTRIES_RULE, False, reason))
            return found
        found.won = found.won and not guard.broken
    if found.won:
        found.discount = tester.chance_losses()
    elif not fell and (effect := tester.deciding_channel(BETTER, margin)):
        found.won = True
        found.decided_by = effect.channel
    return found


def _rises_count(pairs: Pairs) -> bool:
    """Return whether what rose, by weight and size, is enough to be set against what fell."""
    before, after = pairs.scores()
    changes = [
        pairs.duel.scorer.weights[entry] * (after.entry_scores[entry] - score)
        for entry, score in before.entry_scores.items()
    ]
    rose = sum(change for change in changes if change > 0)
    fell = -sum(change for change in changes if change < 0)
    return rose >= SMALLEST_OFFSET * fell


def _changed(pairs: Pairs, sign: int) -> list[str]:
    """Return the entries whose mean score fell, or those whose mean score rose."""
    before, after = pairs.scores()
    return (
        gate.fallen_entries(before, after) if sign == WORSE else gate.fallen_entries(after, before)
    )


class _EntryGuard:
    """Finds an entry that has really broken, or really been fixed, by rerunning the likeliest."""

    def __init__(self, pairs: Pairs, statistics: Statistics, *, is_deterministic: bool) -> None:
        self._is_deterministic = is_deterministic
        self._pairs = pairs
        self._entry_state = statistics.entry_state
        self._reruns: dict[str, list[Pair]] = defaultdict(list)

    @cached_property
    def broken(self) -> list[str]:
        return self._find(WORSE)

    @cached_property
    def fixed(self) -> list[str]:
        return self._find(BETTER)

    def _find(self, sign: int) -> list[str]:
        """Return the first entries that are shown to be worse, or better, on the head."""
        if self._is_deterministic:
            return _changed(self._pairs, sign)
        scores: dict[str, list[tuple[float, float]]] = defaultdict(list)

        def note(pair: Pair) -> None:
            base = pair.champion.score
            head = pair.challenger.score
            if base is not None and head is not None:
                scores[pair.entry].append((base, head) if sign == WORSE else (head, base))

        for pair in self._pairs.all + [p for reruns in self._reruns.values() for p in reruns]:
            note(pair)
        threshold = len(scores) / REGRESSION_ALPHA
        at_once = max(FEWEST_AT_ONCE, len(scores) // ENTRIES_PER_RERUN)
        suspects: list[tuple[float, str]] = []  # a heap, with the largest fall first
        latest = list(scores)
        while latest:
            states = {entry: self._entry_state(scores[entry], threshold) for entry in latest}
            if found := [entry for entry in latest if states[entry] == "broken"]:
                return sorted(found)
            for entry in latest:
                if states[entry] == "suspect" and len(self._reruns[entry]) < MOST_RERUNS:
                    heapq.heappush(suspects, (sum(now - was for was, now in scores[entry]), entry))
            latest = [heapq.heappop(suspects)[1] for _ in range(min(at_once, len(suspects)))]
            self._pairs.expect_reruns(self._likely_next(latest, [e for _, e in sorted(suspects)]))
            for pair in self._pairs.rerun_suspects({e: len(self._reruns[e]) for e in latest}):
                self._reruns[pair.entry].append(pair)
                note(pair)
        return []

    def _likely_next(self, running: list[str], waiting: list[str]) -> Iterator[tuple[int, str]]:
        """Yield the next rerun of each waiting suspect, and then further ones of all suspects."""
        yield from ((len(self._reruns[entry]), entry) for entry in waiting)
        for ahead in range(1, RERUNS_AHEAD + 1):
            for entry in (*running, *waiting):
                if (position := len(self._reruns[entry]) + ahead) < MOST_RERUNS:
                    yield position, entry
