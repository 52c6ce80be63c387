"""The CI gate's result in sentences, which the terminal, Markdown and the page all use."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

from zicato._util.text import count, name_some
from zicato.engine.results import ExitStatus
from zicato.jobs.gate.result import GateResult
from zicato.report import pass_rates
from zicato.stats.constants import FLOAT_TOLERANCE
from zicato.tournament.reasons import ReasonCode
from zicato.tournament.regression.comparison import Comparison, Move
from zicato.tournament.regression.findings import ENTRIES_RULE

EXAMPLES_SHOWN = 20
ENTRIES_NAMED = 10
"""These keep a comment on a pull request short. The HTML report has all the entries."""
_WITHOUT_A_DIFFERENCE = {
    "no_regression_shown": "no regression shown against {}",
    "unchanged": "unchanged since {}",
    "undecided": "no verdict against {}",
}
_OUTCOMES = {ExitStatus.OK: "passed", ExitStatus.BLOCKED: "blocked"}


@dataclass(frozen=True)
class GateReport:
    """The sentences that describe a result of the CI gate."""

    result: GateResult

    @property
    def headline(self) -> str:
        """Whether the gate passed or blocked, and for what."""
        result = self.result
        if result.comparison and result.verdict not in _WITHOUT_A_DIFFERENCE:
            found = _difference(result.comparison, result.base)
        else:
            found = _WITHOUT_A_DIFFERENCE[result.verdict].format(result.base)
        if result.exit_status is ExitStatus.BLOCKED and result.verdict != "worse":
            found += ", and an improvement is required"
        return f"{_OUTCOMES.get(result.exit_status, 'stopped')}: {found}"

    @property
    def savings(self) -> list[str]:
        """Why the gate made no run, if a stored verdict or `ignore` is the reason."""
        result = self.result
        if result.reused_from:
            return [
                f"Reused the verdict of {result.reused_from:%Y-%m-%d %H:%M} UTC, with no run: the "
                "files, the settings and the packages are the same as then"
            ]
        if result.verdict == "unchanged" and result.ignored:
            return [f"Only files that ignore lists have changed: {name_some(list(result.ignored))}"]
        return []

    @property
    def conclusions(self) -> list[str]:
        """The sentences that follow the pass rate: what it shows, and what decided."""
        if (found := self.result.comparison) is None:
            return []
        rate = found.pass_rate
        is_worse = found.verdict == "worse"
        lines = [pass_rates.conclusion(rate, "the working tree", self.result.ref)] if rate else []
        if found.decided_by:
            lines.append(pass_rates.channel_line(found.decided_by, decided=True))
        lines += [f"Why: {reason}" for reason in found.reasons]
        if rate and is_worse and rate.change > FLOAT_TOLERANCE and not self.result.is_sample:
            by_entries = any(r.name == ENTRIES_RULE and not r.passed for r in found.rules)
            advice = f" {pass_rates.SAMPLE_ADVICE}" if by_entries else ""
            lines.append(f"It is blocked although its pass rate rose.{advice}")
        if rate and not is_worse and rate.shown == "worse":
            lines.append("That does not block it, since no rule of scoring.json failed.")
        if rate and not (is_worse and rate.shown):
            lines.append(pass_rates.resolution(rate))
        return lines

    @property
    def moved_entries(self) -> list[str]:
        """A line for the entries that fell, and one for those that rose."""
        if (found := self.result.comparison) is None:
            return []

        def named(move: Move) -> str:
            before, after = map(pass_rates.percent, (move.before, move.after))
            return f"{move.entry} ({before} -> {after})"

        return [
            f"{count(len(entries), 'entry', 'entries')} {verb}: "
            + name_some(list(map(named, entries)), most=ENTRIES_NAMED)
            for verb, entries in {"fell": found.fell, "rose": found.rose}.items()
            if entries
        ]

    @property
    def example_kind(self) -> Literal["broken", "missed"]:
        """Whether the result's examples are entries shown to have broken, or only missed ones."""
        found = self.result.comparison
        return "broken" if found and found.broken_entries else "missed"

    @property
    def facts(self) -> list[str]:
        """All that the runs showed, the most important first."""
        if (found := self.result.comparison) is None:
            return self.savings
        gain = pass_rates.gain_with_interval(found.gain)
        facts = [
            *self.savings,
            *([pass_rates.change_line(found.pass_rate)] if found.pass_rate else []),
            *self.conclusions,
            *self.moved_entries,
            f"Gain (fall in loss), for these entries only: {gain}",
            f"Observed: loss {found.base.scalar:.3f} -> {found.head.scalar:.3f} over "
            f"{found.evidence}",
        ]
        if elsewhere := self.result.compared_elsewhere:
            facts.append(f"The comparison includes changes in {name_some(list(elsewhere))}")
        return facts


def _difference(found: Comparison, base: str) -> str:
    """Say `better` or `worse` no more firmly than the interval for new tasks allows."""
    failed = [rule for rule in found.rules if not rule.passed]
    entries = name_some(found.broken_entries, most=3)
    if found.pass_rate and found.pass_rate.shown == found.verdict:
        return f"{found.verdict} than {base}"
    if found.decided_by:
        return f"{found.verdict} than {base}, because of {pass_rates.cause(found.decided_by)}"
    if found.verdict == "better":
        return f"better than {base} on these entries"
    if [rule.code for rule in failed] == [ReasonCode.BELOW_MIN_PASS_RATE]:
        return f"{entries} below min_pass_rate, in a comparison with {base}"
    if [rule.name for rule in failed] == [ENTRIES_RULE] and entries:
        return f"worse than {base} on {entries}, which broke"
    return f"probably worse than {base}" + (f", and {entries} broke" if entries else "")
