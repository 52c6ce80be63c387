"""Stored rounds and measurements for a terminal, as evolve and `zicato status` show them."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from zicato._util.text import format_loss, last_line
from zicato.report import pass_rates
from zicato.report.terminal.text import Line, Tone, table
from zicato.tournament.gain import Improvement
from zicato.workspace.records import Challenger, Round


def duel_rates(challenger: Challenger) -> str:
    """Return the pass rates of the champion and this challenger, as far as they are known."""
    rates = (challenger.champion_pass_rate, challenger.pass_rate)
    return " -> ".join(pass_rates.percent(rate) for rate in rates if rate is not None)


def challenger_table(rounds: Sequence[Round], width: int) -> list[Line]:
    """Return a table with a row for each challenger, and for each slot that stayed empty."""
    rows: list[Sequence[object]] = []
    is_about_saving = any(c.saving is not None for record in rounds for c in record.challengers)
    for record in rounds:
        for c in (*record.challengers, *([record.placebo] if record.placebo else [])):
            before = "" if c.champion_scalar is None else f"{c.champion_scalar:.3f} -> "
            loss = before + format_loss(c.scalar)
            loss += f" ({c.leading_channel})" if c.leading_channel else ""
            if is_about_saving:
                loss = "-" if c.saving is None else f"{c.saving:z.0%}"
            reason = ("placebo; " if c is record.placebo else "") + (c.reason or c.idea)
            rows.append((record.round_index, c.id, duel_rates(c) or "-", loss, c.decision, reason))
        skipped = (slot for slot in record.slots if slot.generation is None)
        rows += [
            (record.round_index, "-", "-", "-", "skipped", last_line(slot.refusals[-1]))
            for slot in skipped
        ]
    measure = "saving" if is_about_saving else "loss"
    return table(["round", "id", "train pass rate", measure, "decision", "reason"], rows, width)


def improvement_lines(found: Improvement) -> Iterator[Line]:
    """Yield the change in pass rate, what it shows, and what it was measured on."""
    if rate := found.pass_rate:
        tones: dict[str | None, Tone] = {"better": "good", "worse": "bad", None: "plain"}
        yield Line(pass_rates.change_line(rate), tones[rate.shown])
    yield from map(Line, pass_rates.improvement_lines(found))
    if rate:
        yield Line(pass_rates.measured_on(rate))
