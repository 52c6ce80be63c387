"""Finds signs in an epoch's records that evolve does not measure what the user thinks it does."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import takewhile
from pathlib import PurePosixPath

from zicato._util.text import count, last_line, name_some
from zicato.contract.scoring import Scoring
from zicato.stats.constants import FLOAT_TOLERANCE
from zicato.tournament.noise import recommended_margin
from zicato.tournament.reasons import ReasonCode
from zicato.workspace.board_health import board_findings
from zicato.workspace.epoch import Epoch
from zicato.workspace.finding import Finding
from zicato.workspace.records import BASELINE, GenerationSummary, NoiseFloor, Round

RECENT_ROUNDS = 20
RECENT_GENERATIONS = 40
"""Only so many are read, which keeps the checks quick in a long epoch."""
ENOUGH = 3
"""Generations or rounds that must agree before a pattern is reported."""
SMALLEST_GAP = 0.1
"""A gap between the gains on train and holdout is reported from ten points of pass rate up."""
_ROUNDED = 0.995
"""A recommended margin is printed with three digits, and that figure must satisfy the check."""


def findings(epoch: Epoch, generations: Sequence[GenerationSummary]) -> list[Finding]:
    """Return all findings about an epoch, the most severe first."""
    check = _Checks(epoch, generations)
    found = [
        *check.placebo(),
        *board_findings(epoch.board, epoch.config.holdout),
        *check.unimported_trees(),
        *check.flat_scoring(),
        *check.broken_graders(),
        *check.generalization_gap(),
        *margin_findings(epoch.scoring, epoch.config.noise_floor),
        *check.stalled(),
        *check.too_many_generations(),
        *check.constant_entries(),
        *check.silent_judges(),
    ]
    return sorted(
        found, key=lambda finding: ["critical", "warning", "info"].index(finding.severity)
    )


def margin_findings(scoring: Scoring, floor: NoiseFloor | None) -> Iterator[Finding]:
    """Yield a finding if a margin alone decides, and the measured noise could exceed it."""
    needed = recommended_margin(floor.delta_std) if floor else 0.0
    if scoring.by_margin_alone and scoring.promote_margin < _ROUNDED * needed:
        yield Finding(
            "margin_below_floor",
            "warning",
            f"promote_margin is {scoring.promote_margin:g}, so luck alone can promote.",
            f'Raise it to {needed:.3g}, or set "sequential_gate": {{"enabled": true}}.',
        )


class _Checks:
    """Each method yields the findings of one kind."""

    def __init__(self, epoch: Epoch, generations: Sequence[GenerationSummary]) -> None:
        self._epoch = epoch
        self._generations = generations
        self._recent = [known.id for known in generations if not known.placebo][
            -RECENT_GENERATIONS:
        ]
        self._scores = [scores for name in self._recent if (scores := epoch.scores(name))]
        self._rounds = [
            r for r in epoch.rounds(last=RECENT_ROUNDS) if r.round_index < epoch.config.rounds
        ]

    def placebo(self) -> Iterator[Finding]:
        """Report copies of the champion that the gate would have promoted."""
        placebos = [known.id for known in self._generations if known.placebo][-RECENT_GENERATIONS:]
        outcomes = {name: self._epoch.experiment(name).outcome for name in placebos}
        if crowned := [n for n, o in outcomes.items() if o and o.code is ReasonCode.PLACEBO_WON]:
            yield Finding(
                "placebo_crowned",
                "critical",
                f"The gate would have promoted {len(crowned)} of {count(len(placebos), 'placebo')} "
                f"({name_some(crowned)}), so real promotions may be luck too.",
                "Lower sequential_gate.alpha."
                if self._epoch.scoring.is_sequential
                else "Turn on sequential_gate, or set the margin that `zicato board audit` gives.",
            )

    def unimported_trees(self) -> Iterator[Finding]:
        """Report mutable trees from which no run imported any code."""

        def under(tree: str, paths: Iterable[str]) -> list[str]:
            return [path for path in paths if PurePosixPath(path).is_relative_to(tree)]

        imported = self._epoch.replicates().mutable_imported
        files = self._epoch.snapshot(BASELINE).files
        code = [path for path, data in files.items() if path.endswith(".py") and data.strip()]
        for tree in self._epoch.config.mutable_trees if self._scores else ():
            if under(tree, code) and not under(tree, imported):
                yield Finding(
                    "tree_not_imported",
                    "warning",
                    f'No run imported anything from the mutable tree "{tree}".',
                    "Changes there may never be tested. Check entrypoint and mutable_trees.",
                )

    def flat_scoring(self) -> Iterator[Finding]:
        """Report a streak of challengers that scored exactly what the champion did."""
        gaps = [s.train.scalar - s.champion.scalar for s in self._scores if s.champion]
        flat = len(list(takewhile(lambda gap: abs(gap) <= FLOAT_TOLERANCE, reversed(gaps))))
        # The loss holds neither dollars nor seconds, so it may stay flat while those fall.
        if flat >= ENOUGH and not self._epoch.scoring.minimize:
            yield Finding(
                "flat_scoring",
                "warning",
                f"The last {flat} challengers scored exactly what the champion did.",
                "The mutation points may not affect any entry. `zicato board preflight` "
                "tests that.",
            )

    def broken_graders(self) -> Iterator[Finding]:
        """Report each grader that has raised an error."""
        runs = [run for name in self._recent for run in self._epoch.runs.of(name, kind="ungraded")]
        errors = [error for run in runs for error in run.grading_errors]
        for grader, times in Counter(error.grader for error in errors).items():
            cause = next(last_line(error.error) for error in errors if error.grader == grader)
            yield Finding(
                "grader_breaks",
                "warning",
                f"The {grader.removeprefix('the ')} broke on {count(times, 'run')}: {cause}",
                "Such a run has no score, so its duel has no verdict. See ungraded.json in "
                "the run's folder.",
            )

    def generalization_gap(self) -> Iterator[Finding]:
        """Report a champion that gained much more on the train entries than on the holdout."""
        promoted = [known.id for known in self._generations if known.decision == "promoted"]
        first, last = (self._epoch.scores(promoted[i]) if promoted else None for i in (0, -1))
        if first and last and first.champion and first.holdout_champion and last.holdout:
            train = first.champion.scalar - last.train.scalar
            holdout = first.holdout_champion.scalar - last.holdout.scalar
            step = max(SMALLEST_GAP, 1 / last.holdout.entries) * (
                self._epoch.scoring.pass_weight or 1
            )
            if train - holdout >= step - FLOAT_TOLERANCE and holdout < train / 2:
                yield Finding(
                    "generalization_gap",
                    "warning",
                    f"Train loss fell by {train:.3f}, and holdout loss by only {holdout:.3f}.",
                    "The champion may be overfitting the train entries. Add new entries to "
                    "the board.",
                )

    def stalled(self) -> Iterator[Finding]:
        """Report a streak of rounds without a promotion."""
        idle = list(
            takewhile(lambda r: r.champion_after == r.champion_before, reversed(self._rounds))
        )
        if len(idle) >= ENOUGH:
            commonest = Counter(map(self._why_not_promoted, idle))
            yield Finding(
                "stalled_loop",
                "warning",
                f"Nothing was promoted in the last {len(idle)} rounds, "
                f'mostly for "{commonest.most_common(1)[0][0]}".',
                "Mark more points, or add entries on which the champion fails.",
            )

    def _why_not_promoted(self, record: Round) -> str:
        """Return the code for a round's best challenger."""
        if not record.challengers:
            return "no valid proposal"
        outcome = self._epoch.experiment(record.challengers[0].id).outcome
        return str(outcome and outcome.code)

    def too_many_generations(self) -> Iterator[Finding]:
        """Report that the epoch has reached `max_generations_per_contract`."""
        most = self._epoch.scoring.overfitting.max_generations_per_contract
        tried = len(self._generations) - 1
        if most and tried >= most:
            yield Finding(
                "max_generations_reached",
                "warning",
                f"{tried} generations have been tested on this board, and "
                f"max_generations_per_contract is {most}.",
                "Refresh the board, or rotate the holdout with `zicato epoch new NAME`.",
            )

    def constant_entries(self) -> Iterator[Finding]:
        """Report entries on which all generations score the same."""
        seen: dict[str, list[float]] = defaultdict(list)
        for scores in self._scores:
            for entry, score in scores.train.entry_scores.items():
                seen[entry].append(score)
        idle = {e: s[0] for e, s in seen.items() if len(s) > ENOUGH and len(set(s)) == 1}
        if idle:
            failing = [entry for entry, score in idle.items() if not score]
            never = f" None ever passed {name_some(failing, most=3)}." if failing else ""
            yield Finding(
                "entries_never_discriminate",
                "info",
                f"{count(len(idle), 'entry', 'entries')} gave every generation the same score "
                f"({name_some(sorted(idle), most=3)}).{never}",
                "Such an entry costs runs, and has not affected any verdict. Check that it "
                "is right, and keep it if it could catch a regression.",
            )

    def silent_judges(self) -> Iterator[Finding]:
        """Report judges that have never found a violation."""
        train = (e for e in self._epoch.board.entries if e.id not in self._epoch.config.holdout)
        fired = {judge for scores in self._scores for judge in scores.train.per_judge_loss}
        silent = sorted({judge.name for entry in train for judge in entry.judges} - fired)
        if silent and len(self._scores) >= ENOUGH:
            yield Finding(
                "judge_never_fires",
                "info",
                f"No violation was ever found by {name_some(silent)}.",
                "Try each judge on a run that breaks its rule. Reword or remove the judges "
                "that still find nothing.",
            )
