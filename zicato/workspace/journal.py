"""Writes the text of `journal.md`, with a section per round, and of an epoch's `analysis.md`."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

from zicato._util import markdown
from zicato._util.markdown import escape
from zicato._util.text import count, format_loss, shorten
from zicato.source.diff import unified_diff
from zicato.workspace.epoch import Epoch
from zicato.workspace.records import BASELINE, Experiment, Round

_MOST_DIFF_CHARACTERS = 100_000
"""More would make the file hard to open. `zicato diff` gives the whole of it."""


def journal_section(record: Round, experiments: Sequence[Experiment]) -> str:
    """Return a closed round's section of the journal."""
    before = record.champion_before
    after = record.champion_after
    result = f"{after} replaces {before}" if after != before else f"{before} stays champion"
    parts = [
        f"## Round {record.round_index}",
        f"{result} (champion's runs: {record.champion_eval_mode}).",
    ]
    for experiment in experiments:
        hypothesis = experiment.hypothesis
        outcome = experiment.outcome
        assert hypothesis is not None
        assert outcome is not None
        facts = {
            "Parent": experiment.parent_generation_id or "",
            "Idea": hypothesis.core_idea,
            "Why": hypothesis.why,
            "Patched": ", ".join(patch.mutation_id for patch in experiment.patches),
            "Expected pass rate": hypothesis.expected_pass_rate_delta,
            "Evidence": outcome.evidence,
            "Reason": outcome.reason,
            "Went as expected": _yes_no(outcome.hypothesis_match),
        }
        parts.append(f"### {experiment.generation_id}: {outcome.tournament_decision}")
        parts.append("\n".join(f"- {key}: {escape(text)}" for key, text in facts.items() if text))
    parts += [
        f"Slot {index} was skipped: {escape(slot.refusals[-1])}"
        for index, slot in enumerate(record.slots)
        if slot.generation is None
    ]
    return "\n\n".join(parts) + "\n"


def analysis(epoch: Epoch) -> str:
    """Return the summary of an epoch that has been closed, with its champion's diff."""
    config = epoch.config
    rows = []
    for record in epoch.rounds():
        for challenger in record.challengers:
            outcome = epoch.experiment(challenger.id).outcome
            rows.append(
                (
                    record.round_index,
                    challenger.id,
                    challenger.idea,
                    format_loss(challenger.champion_scalar),
                    format_loss(challenger.scalar),
                    _yes_no(outcome.hypothesis_match if outcome else None),
                    challenger.decision,
                    challenger.reason,
                )
            )
    tally = ", ".join(f"{n} {decision}" for decision, n in Counter(row[6] for row in rows).items())
    facts = {
        "Goal": config.goal or "none recorded",
        "Contract": config.contract_hash[:12],
        "Open": f"{config.started_at} to {config.closed_at}",
        "Baseline": config.v0_parent or "the working tree",
        "Champion": config.champion,
        "Work": f"{count(config.rounds, 'round')}; {tally or 'no challenger'}",
        "Holdout": f"{count(len(config.holdout), 'entry', 'entries')}, "
        f"asked {count(config.holdout_queries, 'time')}",
    }
    parts = [f"# Analysis of epoch {escape(config.id)} (closed)"]
    parts.append("\n".join(f"- {key}: {escape(text)}" for key, text in facts.items()))
    if rows:
        headers = [
            "round",
            "challenger",
            "idea",
            "champion's loss",
            "loss",
            "as expected",
            "decision",
            "reason",
        ]
        parts += ["## Hypotheses and outcomes", markdown.table(headers, rows)]
    if config.champion != BASELINE:
        patch = unified_diff(epoch.snapshot(BASELINE), epoch.snapshot(config.champion))
        text = shorten(patch.decode(errors="replace"), _MOST_DIFF_CHARACTERS)
        parts += ["## The champion's change", markdown.code_block(text, language="diff")]
    return "\n\n".join(parts) + "\n"


def _yes_no(value: bool | None) -> str:
    return "" if value is None else "yes" if value else "no"
