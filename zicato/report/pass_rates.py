"""A change in pass rate, in the sentences that the terminal, Markdown and the pages all use."""

from __future__ import annotations

from zicato._util.text import count
from zicato.stats.intervals import Interval
from zicato.tournament.channels import ChannelChange
from zicato.tournament.gain import Improvement
from zicato.tournament.minimize.amounts import NOUNS, change_in_words
from zicato.tournament.minimize.quality import rate_in_points
from zicato.tournament.minimize.saving import Saving
from zicato.tournament.pass_rate import NOTABLE_CHANGE, PassRate
from zicato.workspace.records import BASELINE, ORIGIN

SAMPLE_ADVICE = (
    "This board is read as checks, each of which must hold. If its entries are examples of your "
    'agent\'s tasks, set "board_kind": "sample" in scoring.json, in place of any '
    "pass_rate_monotonicity_scope. A change may then break some entries if it fixes more."
)

_NOTABLE = f"{100 * NOTABLE_CHANGE:g}"
_MEANINGS = {
    "cost:": "tokens and model calls",
    "failure:": "crashes, timeouts and failed tasks",
    "judge:": "violations that judges found",
    "runtime:": "seconds",
    "output:": "characters of the reply",
    "rubric:": "grades",
    "schema:": "schema violations",
}


def percent(rate: float) -> str:
    """Return a rate in whole percent, unless that would round it to 0% or 100%."""
    return f"{rate:.1%}" if 0 < min(rate, 1 - rate) < 0.005 else f"{rate:.0%}"


def points(change: float) -> str:
    """Return a signed change in whole points, unless that would round it to zero."""
    rounded = round(100 * change, 1)
    if rounded == 0:
        return "0"
    return f"{rounded:+.1f}" if abs(rounded) < 1 else f"{100 * change:+.0f}"


def change_line(rate: PassRate) -> str:
    """Return the line that every result leads with: both pass rates, and the change."""
    line = f"Pass rate: {percent(rate.before)} -> {percent(rate.after)}, {in_points(rate.change)}"
    return f"{line} ({bounds})" if (bounds := interval(rate)) else line


def in_points(change: float) -> str:
    shown = points(change)
    return f"{shown} {'point' if shown in ('+1', '-1') else 'points'}"


def interval(rate: PassRate) -> str:
    """Return the interval for new tasks in words, or the empty string if there is none."""
    if rate.low is None or rate.high is None:
        return ""
    return f"95% interval for new tasks: {points(rate.low)} to {points(rate.high)}"


def gain_with_interval(gain: Interval) -> str:
    return f"{gain.estimate:+.3f} (95% interval {gain.low:+.3f} to {gain.high:+.3f})"


def conclusion(rate: PassRate, subject: str, other: str) -> str:
    """Return the one sentence that says what the interval shows."""
    if rate.on == "train":
        return (
            f"A gain of {subject} over {other} on new tasks is not shown: there is no estimate for "
            "them, since no entry was kept out of training."
        )
    if rate.shown:
        return f"On new tasks, {subject} is shown to be {rate.shown} than {other}."
    return f"On new tasks, a difference in pass rate between {subject} and {other} is not shown."


def resolution(rate: PassRate) -> str:
    """Return what change the board could have missed, and what size of board would see more."""
    if rate.low is None or rate.high is None:
        return (
            "To get an estimate, add new entries with the tag holdout. About "
            f"{rate.entries_needed:,} entries would show a change of {_NOTABLE} points."
        )
    low, high = (points(bound).lstrip("+-") for bound in (rate.low, rate.high))
    hidden = f"A fall of up to {low} points, or a gain of up to {high}, could have gone undetected."
    if rate.shown == "better":
        hidden = f"The gain could be as small as {low} points."
    elif rate.shown == "worse":
        hidden = f"The fall could be as large as {low} points."
    entries = "holdout entries" if rate.on == "holdout" else "entries"
    return (
        f"{hidden} About {rate.entries_needed:,} {entries} would show a change of {_NOTABLE} "
        f"points, and there {'is' if rate.entries == 1 else 'are'} {rate.entries:,}."
    )


def cause(change: ChannelChange) -> str:
    return "runs that crash or fail" if change.channel == "failure:" else change.name


def channel_line(change: ChannelChange, *, decided: bool) -> str:
    """Return the sentences that say how a channel changed, and whether that `decided`."""
    meaning = f" ({_MEANINGS[change.channel]})" if change.channel in _MEANINGS else ""
    before, after = (
        f"{x:,.0f}" if abs(x) >= 100 else f"{x:.3g}" for x in (change.before, change.after)
    )
    mean = "mean penalty" if change.channel == "failure:" else "mean"
    effect = f"adds {change.loss:.3f} to" if change.loss > 0 else f"takes {-change.loss:.3f} off"
    return (
        f"{'Decided by' if decided else 'Also changed:'} {change.name}{meaning}. "
        f"Its {mean} per run went from {before} to {after}, which {effect} the loss."
    )


def source_name(source: str) -> str:
    return "your original source" if source == ORIGIN else source


def _saving_line(saving: Saving) -> str:
    """Return the line that says what a run spends, before and after."""
    change = change_in_words(saving.of, saving.before, saving.after)
    line = f"{NOUNS[saving.of].capitalize()} per run: {change}"
    if saving.low is None or saving.high is None:
        return line
    return f"{line} (95% interval for the saving: {saving.low:z.0%} to {saving.high:z.0%})"


def improvement_lines(found: Improvement) -> list[str]:
    """Return what follows `change_line` for an evolve."""
    lines = [_saving_line(found.saving)] if found.saving else []
    if found.quality_tolerance is not None:
        lines.append(
            f"On this board, the pass rate of {found.champion} is shown to be at most "
            f"{rate_in_points(found.quality_tolerance)} below that of {BASELINE}."
        )
    if rate := found.pass_rate:
        lines.append(conclusion(rate, found.champion, source_name(found.source)))
        if not rate.shown:
            lines.append(resolution(rate))
    if channel := found.leading_channel:
        lines.append(channel_line(channel, decided=found.is_decided_by_channel))
    return lines


def measured_on(rate: PassRate) -> str:
    """Return the sentence that says which entries a pass rate was measured on."""
    entries = count(rate.entries, "entry", "entries")
    trained = "never trained on" if rate.on == "holdout" else "trained on"
    verb = "was" if rate.entries == 1 else "were"
    return f"Measured on fresh runs of {entries} that {verb} {trained}."
