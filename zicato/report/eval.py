"""The result of eval or compare as sentences and tables, which every output format uses."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from zicato._util.text import count, name_some, one_line
from zicato.jobs.eval.result import EvalResult
from zicato.jobs.eval.scores import VariantScore, cost_unit
from zicato.report.failures import headline
from zicato.report.money import dollars
from zicato.report.pass_rates import percent, points
from zicato.stats.intervals import Interval

_VERDICTS = {"better": "better", "worse": "worse", "not_shown": "not shown"}
_LONGEST_NAME = 60
"""The characters of an entry's id or a tag in a table. A node id can be far longer."""


class Section(NamedTuple):
    """Holds a part of a report: a table if it has `rows`, and the sentences below it."""

    title: str = ""
    headers: Sequence[str] = ()
    rows: Sequence[Sequence[str]] = ()
    notes: Sequence[str] = ()


@dataclass(frozen=True)
class EvalReport:
    """Describes a result. A list of entries or tags is cut after `most_rows`, and says so."""

    result: EvalResult
    most_rows: int | None = None

    @property
    def is_comparison(self) -> bool:
        return len(self.result.variants) > 1

    @property
    def headline(self) -> str:
        """The answer, in one line."""
        result = self.result
        baseline, *others = result.variants
        if not result.is_complete:
            scored = sum(run.is_scored for run in result.store.runs.values())
            planned = count(result.planned_runs, "run")
            return f"No pass rate yet: there is a score for {scored:,} of {planned}"
        if baseline.pass_rate is None:
            return "No pass rate, since no entry has an expectation that can pass or fail"
        entries = count(len(baseline.entry_scores), "entry", "entries")
        if not others:
            rate = baseline.pass_rate
            bounds = f"95% interval for new tasks: {_range(rate)}"
            return f"Pass rate: {percent(rate.estimate)} on {entries} ({bounds})"
        found = [
            f"{name_some(names)} {'is' if len(names) == 1 else 'are'} {verdict}"
            for verdict in ("better", "worse")
            if (names := [v.name for v in others if _verdict(v) == verdict])
        ]
        answer = "; ".join(found) or "no difference in pass rate is shown"
        return f"Compared with {baseline.name} on {entries}: {answer}"

    @property
    def minimum_missed(self) -> str:
        """A sentence that says which pass rates are too low, or the empty string."""
        if not (names := self.result.below_minimum):
            return ""
        subject = f" of {name_some(names)}" if self.is_comparison else ""
        minimum = f"{100 * (self.result.fail_under or 0):g}%"
        return f"Failed: the pass rate{subject} is below the minimum of {minimum}."

    @property
    def overview(self) -> Section:
        """The table with a row for each variant."""
        variants = self.result.variants
        columns = {
            "variant": [v.name + (" *" if v.is_pareto_optimal else "") for v in variants],
            "pass rate": [_rate(v.pass_rate) for v in variants],
            "passed so far": [
                "" if self.result.is_complete else f"{v.passed_runs:,} of {v.runs:,}"
                for v in variants
            ],
            "every time": [_rate(v.passes_every_time) for v in variants],
            "difference": list(map(_difference, variants)),
            "verdict": [_VERDICTS.get(_verdict(v), "") for v in variants],
            "as good": list(map(_as_good, variants)),
            "cost": ["" if v.usage.is_empty else dollars(v.usage.usd) for v in variants],
            "tokens": ["" if v.usage.is_empty else f"{v.usage.tokens:,}" for v in variants],
            "latency p50 / p95": [" / ".join(map(_time, v.latency_ms or ())) for v in variants],
        }
        if any(columns["difference"]):
            columns["difference"][0] = "baseline"
        shown = {name: cells for name, cells in columns.items() if any(cells)}
        rows = [[cell or "-" for cell in row] for row in zip(*shown.values(), strict=True)]
        return Section("", list(shown), rows, list(self._overview_notes()))

    @property
    def summary(self) -> list[Section]:
        """The figures that follow the headline, without any list of entries."""
        variant = self.result.variants[0]
        first = self.overview if self.is_comparison else Section(notes=list(self._facts(variant)))
        return [section for section in (first, self._tags()) if section.rows or section.notes]

    @property
    def sections(self) -> list[Section]:
        """All that follows the headline, the most important first."""
        variants = self.result.variants
        if self.is_comparison:
            everywhere = set.intersection(*(set(v.failing) for v in variants))
            failing = [entry for entry in variants[0].failing if entry in everywhere]
            lists = [
                self._disagreements(),
                self._failures("Entries that every variant fails", failing),
            ]
        else:
            lists = [
                self._failures("Failing entries", variants[0].failing),
                self._failures(
                    "Flaky entries, which passed only some of their runs", variants[0].flaky
                ),
            ]
        return [*self.summary, *(section for section in lists if section.rows or section.notes)]

    def _facts(self, variant: VariantScore) -> Iterator[str]:
        """Yield the figures of a single variant that the headline lacks."""
        if variant.runs and not self.result.is_complete:
            yield f"So far, {variant.passed_runs:,} of {count(variant.runs, 'run')} passed."
        if always := variant.passes_every_time:
            yield (
                f"{percent(always.estimate)} of the entries passed all "
                f"{self.result.header.replicates} of their runs (95% interval: {_range(always)})."
            )
        if not (usage := variant.usage).is_empty:
            price = "" if usage.usd is None else f" and costs {dollars(usage.usd / variant.runs)}"
            tokens = count(round(usage.tokens / variant.runs), "token")
            yield f"On average, a run of the harness uses {tokens}{price}."
        if variant.latency_ms:
            median, slow = map(_time, variant.latency_ms)
            yield f"Latency: half of the runs took at most {median}, and 95% at most {slow}."

    def _overview_notes(self) -> Iterator[str]:
        """Yield what the columns of a comparison mean, and what they do and do not show."""
        baseline, *others = variants = self.result.variants
        if not others or baseline.pass_rate is None:
            return
        yield "Brackets hold 95% intervals for new tasks. Differences are in percentage points."
        if len(others) > 1:
            yield f"The differences have wider intervals, to allow for {len(others)} comparisons."
        if baseline.passes_every_time:
            replicates = self.result.header.replicates
            yield f'"Every time" is the share of entries that passed all {replicates} runs.'
        if (tolerance := self.result.header.tolerance) is not None:
            allowed = f"{100 * tolerance:g} points"
            yield f'"As good" is yes if a fall of more than {allowed} is ruled out.'
        elif any(_verdict(variant) == "not_shown" for variant in others):
            yield (
                '"Not shown" does not mean equal. To ask whether a variant is as good, add '
                "--zicato-tolerance=0.05."
            )
        if not all(variant.usage.is_empty for variant in variants):
            yield f"Cost and tokens are the harness's, for {count(baseline.runs, 'run')} each."
        if unit := cost_unit(variants):
            cost = "cost" if unit == "usd" else "tokens"
            yield f"* In these runs, no other variant beat it on pass rate and {cost} together."

    def _tags(self) -> Section:
        """Return the pass rates by tag. The baseline's weakest tag comes first."""
        variants = self.result.variants
        by_tag = variants[0].by_tag
        tags = sorted(by_tag, key=lambda tag: by_tag[tag].pass_rate.estimate)
        rows = [
            [
                one_line(tag, _LONGEST_NAME),
                f"{by_tag[tag].entries:,}",
                *(_rate(variant.by_tag[tag].pass_rate) for variant in variants),
            ]
            for tag in tags[: self.most_rows]
        ]
        names = [v.name for v in variants] if self.is_comparison else ["pass rate (95% interval)"]
        return Section("Pass rate by tag", ["tag", "entries", *names], rows, self._more(tags))

    def _disagreements(self) -> Section:
        result = self.result
        entries = result.disagreements
        rows = [
            [_name(entry), *(_outcome(v.entry_scores[entry]) for v in result.variants)]
            for entry in entries[: self.most_rows]
        ]
        title = f"Entries on which the variants disagree: {len(entries):,}"
        return Section(title, ["entry", *result.header.variants], rows, self._more(entries))

    def _failures(self, title: str, entries: Sequence[str]) -> Section:
        """Return a table of entries, each with the reason why a run of the first variant failed."""
        result = self.result
        is_repeated = result.header.replicates > 1
        rows = []
        for entry in entries[: self.most_rows]:
            runs = list(result.records(result.variants[0].name, [entry]))
            failed = [run for run in runs if not run.succeeded]
            tally = [f"{len(runs) - len(failed)} of {len(runs)}"] if is_repeated else []
            reason = headline(result.board.by_id[entry], failed[0], shows_arguments=True)
            rows.append([_name(entry), *tally, reason])
        why = f"why {result.variants[0].name} failed" if self.is_comparison else "why"
        headers = ["entry", *(["passed"] if is_repeated else []), why]
        return Section(f"{title}: {len(entries):,}", headers, rows, self._more(entries))

    def _more(self, items: Sequence[str]) -> list[str]:
        more = len(items) - len(items[: self.most_rows])
        return [f"And {more:,} more."] if more else []


def _verdict(variant: VariantScore) -> str:
    return variant.versus_baseline.verdict if variant.versus_baseline else ""


def _difference(variant: VariantScore) -> str:
    if variant.versus_baseline is None:
        return ""
    change = variant.versus_baseline.change
    return f"{points(change.estimate)} ({points(change.low)} to {points(change.high)})"


def _as_good(variant: VariantScore) -> str:
    """Return "no" only if the whole interval is beyond the tolerance."""
    difference = variant.versus_baseline
    if difference is None or difference.tolerance is None:
        return ""
    if difference.as_good:
        return "yes"
    return "no" if difference.change.high < -difference.tolerance else "not shown"


def _range(rate: Interval) -> str:
    return f"{percent(rate.low)} to {percent(rate.high)}"


def _rate(rate: Interval | None) -> str:
    return f"{percent(rate.estimate)} ({_range(rate).replace('%', '')})" if rate else ""


def _outcome(score: float) -> str:
    return {0.0: "fail", 1.0: "pass"}.get(score) or percent(score)


def _time(milliseconds: float) -> str:
    return f"{milliseconds:.3g} ms" if milliseconds < 100 else f"{milliseconds / 1000:,.2f} s"


def _name(entry: str) -> str:
    """Return an entry's id for a table. Its end is kept, since node ids all begin alike."""
    return entry if len(entry) <= _LONGEST_NAME else f"...{entry[3 - _LONGEST_NAME :]}"
