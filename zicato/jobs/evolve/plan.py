"""From the live files and the command line to the epoch, and the terms, of the next round."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from pydantic import ValidationError

from zicato._util.hashing import derive_seed
from zicato._util.text import name_some
from zicato.contract.board import MarkedTest
from zicato.contract.loading import Texts, read_texts
from zicato.contract.scoring import scoring_data
from zicato.contract.settings import Project
from zicato.contract.tournament import Tournament, set_tournament
from zicato.contract.validation import explain, lower_keys
from zicato.engine.cache import RunCache
from zicato.engine.events import Listener
from zicato.engine.job import Options, make_scorer
from zicato.errors import ConfigError, suggest
from zicato.jobs.evolve import epochs
from zicato.jobs.evolve.ancestry import never_trained_on, users_source
from zicato.jobs.evolve.checks.integrity import snapshot_problem
from zicato.jobs.evolve.project_checks import check_project
from zicato.proposing.proposers.model import STEPS
from zicato.proposing.request import ATTEMPTS
from zicato.report.terminal.text import Line
from zicato.tournament.cost.estimate import Cost, rest_of_round_cost, round_cost
from zicato.tournament.field import Structure
from zicato.tournament.gain import gain_runs
from zicato.tournament.holdout import choose_holdout, hash_order
from zicato.tournament.promotion.final import BoardSplit
from zicato.tournament.replicates import Draws, ReplicateAllocator
from zicato.tournament.round import RoundConfig, allowance
from zicato.tournament.structures.climb import ClimbIfCapped
from zicato.tournament.structures.racing import Racing
from zicato.workspace import files
from zicato.workspace.epoch import Epoch
from zicato.workspace.records import BASELINE
from zicato.workspace.store import Workspace

Structures = Mapping[str, type[Structure]]


@dataclass(frozen=True, kw_only=True)
class EvolveOptions(Options):
    rounds: int | None = None
    fast: bool = True
    candidates: Sequence[str] = ()
    rebase: bool = False
    epoch: str | None = None
    epoch_name: str | None = None
    auto_epoch: bool = True
    structure: str | None = None
    params: Mapping[str, Any] = field(default_factory=dict)
    draft: Texts | None = None
    """In place of the live contract files."""


class Plan:
    """Checks everything, and writes nothing until `open_epoch`."""

    def __init__(self, project: Project, options: EvolveOptions, structures: Structures) -> None:
        self.options, self.workspace = options, Workspace(project.workspace)
        self.rewrites_scoring = bool(options.structure or options.params)
        if options.epoch:
            if options.rebase:
                raise ConfigError("--zicato-rebase opens a new epoch. Drop --zicato-epoch.")
            if self.rewrites_scoring:
                raise ConfigError(
                    "--zicato-epoch runs a frozen contract, "
                    "which the tournament flags cannot change."
                )
            pinned = self.workspace.epoch(options.epoch)
            pinned.require_open()
            frozen = pinned.config.model_dump(
                include={"entrypoint", "mutable_trees", "mutable_files", "proposer"}
            )
            settings = project.settings.model_copy(update=frozen)
            project = replace(project, settings=settings, tests=_still_there(pinned, project))
            texts = pinned.texts
        else:
            texts = self._with_tournament_flags(project, options.draft or read_texts(project))
        if options.structure and options.structure not in structures:
            advice = suggest(options.structure, structures)
            raise ConfigError(f'command line: unknown structure "{options.structure}". {advice}')
        self.project = project
        self.checked = check_project(project, texts, structures)
        self.contract = self.checked.live.contract
        self.scorer = make_scorer(self.contract)
        self._structure = structures[self.contract.scoring.tournament.structure]

    def find_epoch(self) -> Epoch | None:
        """The epoch that would go on, or None if a new one would begin."""
        if self.options.epoch:
            return self.workspace.epoch(self.options.epoch)
        return epochs.find_epoch(self.workspace, self.checked.live)

    def open_epoch(self, listener: Listener) -> Epoch:
        """With the workspace's lock held."""
        options, live = self.options, self.checked.live
        for warning in self.checked.warnings:
            listener(Line(warning, "warning"))
        if options.epoch:
            epoch = self.workspace.epoch(options.epoch)
            epoch.require_open()
        elif options.rebase:
            epoch = epochs.rebase_epoch(self.workspace, live, options.epoch_name, listener)
        else:
            epoch = epochs.resolve_epoch(
                self.workspace, live, options.epoch_name, options.auto_epoch, listener
            )
        if self.rewrites_scoring:
            path = self.project.root / self.project.settings.scoring
            files.rewrite_text(path, self.contract.texts.scoring)
        raced = self.contract.scoring.tournament.params.get("board_ids", ())
        if self._structure is Racing and (held := sorted({*raced} & {*epoch.config.holdout})):
            rest = "the others" if len(held) < len({*raced}) else "the whole train slice"
            text = f"board_ids: the holdout has {name_some(held)}, so the race is on {rest}."
            listener(Line(text, "warning"))
        champion = epoch.snapshot(epoch.config.champion)
        if problem := snapshot_problem(epoch, epoch.config.champion, champion):
            raise ConfigError(problem)
        known = {
            kin.snapshot
            for kin in self.workspace.generations(epoch)
            if kin.decision in (None, "promoted")
        }
        if (
            live.tree.digest not in {epoch.config.origin, *known}
            and "worktree" not in options.candidates
        ):
            text = (
                f"the working tree has moved on since {epoch.id} began, and "
                f"{epoch.config.champion} does not have your edits. "
                "--zicato-rebase starts from them; "
                "--zicato-candidate=worktree enters them as a challenger."
            )
            listener(Line(text, "warning"))
        return epoch

    def split(self, holdout: list[str]) -> BoardSplit:
        entries, held = self.contract.board.entries, set(holdout)
        floors = {e.id: e.min_pass_rate for e in entries if e.min_pass_rate}
        train = hash_order(entry.id for entry in entries if entry.id not in held)
        return BoardSplit(train, hash_order(held), dict(sorted(floors.items())))

    def gain_runs(self, epoch: Epoch | None) -> int:
        """Return the most runs that measuring the gain takes after a promotion."""
        size = len(self.contract.board.entries)
        runs = gain_runs(self.contract.scoring, size, self.options.caps.runs)
        latest = epoch or self.workspace.current()
        if (
            latest is None
            or users_source(self.workspace, latest, self.checked) == latest.config.champion
        ):
            return runs
        # The user's source runs too, once, as a third side.
        unseen = never_trained_on(self.workspace, epoch) if epoch else []
        return runs + (len(self.scorer.with_verdict.intersection(unseen)) or size)

    def terms(
        self, epoch: Epoch | None, runs: int | None, rounds: int = 1, *, has_entrants: bool = False
    ) -> RoundConfig:
        """Of the next round, one of `rounds` that share `runs`. With no epoch, of a new one's."""
        scoring = self.contract.scoring
        if epoch is None:
            name = epochs.new_epoch_name(self.workspace, None)
            split = self.split(choose_holdout(self.contract.board, scoring.overfitting, name))
            terms = RoundConfig(self.scorer, split, self._structure, BASELINE)
        else:
            config = epoch.config
            terms = RoundConfig(
                scorer=self.scorer,
                split=self.split(config.holdout),
                structure=self._structure,
                champion=config.champion,
                index=config.rounds,
                seed=derive_seed(self.options.seed, "round", config.rounds),
                holdout_queries=config.holdout_queries,
                noise_floor=config.noise_floor.delta_std if config.noise_floor else None,
            )
        if epoch and (resumed := epoch.round(terms.index)):
            return replace(terms, seed=resumed.seed, allowance=resumed.allowance)
        # The user's own challenger is owed a duel, which in a climb it might never get.
        if runs is None or (has_entrants and self._structure is ClimbIfCapped):
            return terms
        share = allowance(scoring, terms.split, runs // rounds, self.gain_runs(epoch) // rounds)
        return replace(terms, allowance=share)

    def cost(self, epoch: Epoch | None, *, has_entrants: bool = False) -> Cost:
        options = self.options
        terms = self.terms(epoch, options.caps.runs, options.rounds or 1, has_entrants=has_entrants)
        samples = self.checked.live.proposer.samples(self.contract.scoring.proposer_quality)
        terms = replace(terms, candidates_per_slot=ATTEMPTS * samples)
        if epoch is None:
            return round_cost(
                terms, ReplicateAllocator(Draws(), options.seed, options.fast), 1, lambda _: False
            )
        cache = RunCache(self.project, epoch, self.contract.board, options.seed, options.fast)
        if epoch.round(terms.index):
            return rest_of_round_cost(terms, cache.allocator, epoch.config.generations)
        drawn = cache.allocator.draws.next
        return round_cost(
            terms,
            cache.allocator,
            epoch.config.generations,
            lambda unit: unit.replicate < drawn and epoch.runs.has(unit),
        )

    def proposer_calls(self, slots: int) -> tuple[int, int] | None:
        """The least and the most, with the critic's. None where users' code decides."""
        spec, quality = self.checked.live.proposer, self.contract.scoring.proposer_quality
        if spec.kind not in ("llm", "skills"):
            return (0, 0) if spec.kind == "search" else None
        calls = quality.best_of_n * ATTEMPTS * (1 + STEPS if spec.kind == "llm" else 1)
        critic = quality.critique_enabled and quality.best_of_n > 1
        return slots * quality.best_of_n, slots * (calls + critic)

    def _with_tournament_flags(self, project: Project, texts: Texts) -> Texts:
        if not self.rewrites_scoring:
            return texts
        data = scoring_data(texts.scoring, project.settings.scoring)
        set_tournament(data, self.options.structure, self.options.params)
        try:
            Tournament.model_validate(lower_keys(data)["tournament"])
        except ValidationError as error:
            raise ConfigError(*(f"command line: {text}" for _, text in explain(error))) from None
        return replace(texts, scoring=json.dumps(data, indent=2, ensure_ascii=False) + "\n")


def _still_there(pinned: Epoch, project: Project) -> list[MarkedTest]:
    """A test runs from the working tree, so an epoch cannot freeze its code."""
    live = {test.id: test.fingerprint for test in project.tests}
    if changed := [test.id for test in pinned.tests if live.get(test.id) != test.fingerprint]:
        raise ConfigError(
            f'epoch "{pinned.id}" has marked tests that were edited or removed since: '
            f"{name_some(changed, 3)}. Restore them, or drop --zicato-epoch."
        )
    return pinned.tests
