"""Works out, from the project and the options, which epoch goes on and what its next round is."""

from __future__ import annotations

import json
from collections.abc import Collection, Mapping
from dataclasses import replace

from pydantic import ValidationError

from zicato._util.hashing import derive_seed
from zicato._util.text import name_some
from zicato.contract.loading import Texts, read_texts
from zicato.contract.scoring import scoring_data
from zicato.contract.settings import Project
from zicato.contract.tournament import Tournament, set_tournament
from zicato.contract.validation import explain, lower_keys
from zicato.contract.variants import WORKTREE
from zicato.engine.cache import RunCache
from zicato.engine.events import Listener, Notice, NoticeCode
from zicato.engine.job import make_scorer
from zicato.errors import ConfigError, suggest
from zicato.jobs.evolve import epochs
from zicato.jobs.evolve.ancestry import never_trained_on, users_source
from zicato.jobs.evolve.checks.integrity import require_intact
from zicato.jobs.evolve.options import EvolveOptions
from zicato.jobs.evolve.project_checks import check_project
from zicato.proposing.proposers.model import MAX_TOOL_TURNS
from zicato.proposing.request import MAX_ATTEMPTS
from zicato.tournament.cost.estimate import Cost
from zicato.tournament.cost.round import rest_of_round_cost, round_cost
from zicato.tournament.evaluator import RunKey
from zicato.tournament.field import Structure
from zicato.tournament.gain import gain_runs
from zicato.tournament.holdout import BoardSplit, choose_holdout, split_board
from zicato.tournament.replicates import Draws, ReplicateAllocator
from zicato.tournament.round import RoundConfig, allowance
from zicato.tournament.structures.climb import ClimbIfCapped
from zicato.tournament.structures.racing import Racing
from zicato.workspace import files
from zicato.workspace.epoch import Epoch
from zicato.workspace.records import BASELINE
from zicato.workspace.store import Workspace

Structures = Mapping[str, type[Structure]]
"""The tournament structures that `scoring.json` may name."""


class Plan:
    """Checks the project when it is constructed, and writes nothing until `open_epoch`."""

    def __init__(self, project: Project, options: EvolveOptions, structures: Structures) -> None:
        self.options = options
        self.workspace = Workspace(project.workspace)
        self._rewrites_scoring = bool(options.structure or options.params)
        if options.epoch:
            project, texts = self._as_frozen_in(options.epoch, project)
        else:
            texts = self._with_tournament_options(project, options.draft or read_texts(project))
        if options.structure and options.structure not in structures:
            advice = suggest(options.structure, structures)
            raise ConfigError(f'command line: unknown structure "{options.structure}". {advice}')
        self.project = project
        self.checked = check_project(project, texts, structures)
        self.contract = self.checked.live.contract
        self.scorer = make_scorer(self.contract)
        self._structure = structures[self.contract.scoring.tournament.structure]

    def require_whole_board(self, entries: Collection[str]) -> None:
        """Raise `ConfigError` if only some entries were selected."""
        if set(entries) != self.contract.board.by_id.keys():
            raise ConfigError(
                "evolve runs the whole board, so that all its rounds can be compared. Remove "
                "the paths and options that select entries, or edit the board."
            )

    def find_epoch(self) -> Epoch | None:
        """Return the epoch that would go on, or None if a new one would begin."""
        if self.options.epoch:
            return self.workspace.epoch(self.options.epoch)
        return epochs.find_epoch(self.workspace, self.checked.live)

    def open_epoch(self, listener: Listener) -> Epoch:
        """Return the epoch to work in, and start it if need be. The workspace must be locked."""
        options = self.options
        live = self.checked.live
        for warning in self.checked.warnings:
            listener(Notice(NoticeCode.INPUT, warning))
        if options.epoch:
            epoch = self.workspace.epoch(options.epoch)
            epoch.require_open()
        elif options.rebase:
            epoch = epochs.rebase_epoch(self.workspace, live, listener, name=options.epoch_name)
        else:
            epoch = epochs.resolve_epoch(self.workspace, live, options, listener)
        if self._rewrites_scoring:
            path = self.project.root / self.project.settings.scoring
            files.rewrite_text(path, self.contract.texts.scoring)
        self._warn_if_race_is_on_holdout(epoch, listener)
        require_intact(epoch, epoch.config.champion)
        self._warn_if_tree_has_moved(epoch, listener)
        return epoch

    def new_holdout(self) -> list[str]:
        """Return the holdout that a new epoch would have."""
        name = epochs.new_epoch_name(self.workspace, None)
        return epochs.new_holdout(self.workspace, self.contract, name)[0]

    def split(self, holdout: Collection[str]) -> BoardSplit:
        return split_board(self.contract.board, self.contract.board.by_id, holdout)

    def cache(self, epoch: Epoch) -> RunCache:
        board = self.contract.board
        return RunCache(self.project, epoch, board, seed=self.options.seed, fast=self.options.fast)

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

    def round_config(
        self,
        epoch: Epoch | None,
        *,
        runs: int | None = None,
        rounds: int = 1,
        has_candidates: bool = False,
    ) -> RoundConfig:
        """Return the config of the next round, or of a new epoch's first one if `epoch` is None.

        The round is one of `rounds` that share what is left of a run cap, which is `runs`.
        """
        scoring = self.contract.scoring
        if epoch is None:
            name = epochs.new_epoch_name(self.workspace, None)
            split = self.split(choose_holdout(self.contract.board, scoring.overfitting, name))
            config = RoundConfig(self.scorer, split, self._structure, BASELINE)
        else:
            stored = epoch.config
            config = RoundConfig(
                scorer=self.scorer,
                split=self.split(stored.holdout),
                structure=self._structure,
                champion=stored.champion,
                baseline=BASELINE,
                index=stored.rounds,
                seed=derive_seed(self.options.seed, "round", stored.rounds),
                holdout_queries=stored.holdout_queries,
                noise_floor=stored.noise_floor.delta_std if stored.noise_floor else None,
            )
        if epoch and (resumed := epoch.round(config.index)):
            return replace(config, seed=resumed.seed, allowance=resumed.allowance)
        # The user's own challenger is owed a duel, which in a climb it might never get.
        if runs is None or (has_candidates and self._structure is ClimbIfCapped):
            return config
        share = allowance(scoring, config.split, runs // rounds, self.gain_runs(epoch) // rounds)
        return replace(config, allowance=share)

    def cost(self, epoch: Epoch | None, *, has_candidates: bool = False) -> Cost:
        """Return what the next round will cost, given the runs that are already stored."""
        options = self.options
        config = self.round_config(
            epoch, runs=options.caps.runs, rounds=options.rounds or 1, has_candidates=has_candidates
        )
        samples = self.checked.live.proposer.samples(self.contract.scoring.proposer_quality)
        config = replace(config, candidates_per_slot=MAX_ATTEMPTS * samples)
        if epoch is None:
            return round_cost(config, ReplicateAllocator(Draws(), options.seed, fast=options.fast))
        allocator = self.cache(epoch).allocator
        first = epoch.config.generations
        if epoch.round(config.index):
            return rest_of_round_cost(config, allocator, first=first)
        drawn = allocator.draws.next

        def is_stored(key: RunKey) -> bool:
            return key.replicate < drawn and epoch.runs.has(key)

        return round_cost(config, allocator, first=first, stored=is_stored)

    def proposer_calls(self, slots: int) -> tuple[int, int] | None:
        """Return the fewest and the most model calls for so many slots, with the critic's.

        Return None if the user's own code decides that.
        """
        capabilities = self.checked.live.proposer.capabilities
        if not capabilities.uses_builtin_prompt:
            return (0, 0) if capabilities.is_free else None
        quality = self.contract.scoring.proposer_quality
        calls = (
            quality.best_of_n * MAX_ATTEMPTS * (1 + MAX_TOOL_TURNS if capabilities.has_tools else 1)
        )
        has_critic = quality.critique_enabled and quality.best_of_n > 1
        return slots * quality.best_of_n, slots * (calls + has_critic)

    def _as_frozen_in(self, name: str, project: Project) -> tuple[Project, Texts]:
        """Return the project and the contract files as an open epoch has stored them."""
        spell = self.options.spell
        if self.options.rebase:
            raise ConfigError(f"{spell('rebase')} opens a new epoch. Drop {spell('epoch')}.")
        if self._rewrites_scoring:
            raise ConfigError(
                f"{spell('epoch')} uses the frozen contract of that epoch, so its tournament "
                "cannot be changed. Drop the tournament options."
            )
        epoch = self.workspace.epoch(name)
        epoch.require_open()
        # A marked test runs from the working tree, so an epoch cannot freeze its code.
        live = {test.id: test.fingerprint for test in project.tests}
        if changed := [test.id for test in epoch.tests if live.get(test.id) != test.fingerprint]:
            raise ConfigError(
                f'epoch "{epoch.id}" has marked tests that were edited or removed since: '
                f"{name_some(changed, most=3)}. Restore them, or drop {spell('epoch')}."
            )
        frozen = epoch.config.model_dump(
            include={"entrypoint", "mutable_trees", "mutable_files", "proposer"}
        )
        settings = project.settings.model_copy(update=frozen)
        return replace(project, settings=settings, tests=epoch.tests), epoch.texts

    def _with_tournament_options(self, project: Project, texts: Texts) -> Texts:
        """Return the texts with the options' structure and params written into the scoring."""
        if not self._rewrites_scoring:
            return texts
        data = scoring_data(texts.scoring, project.settings.scoring)
        set_tournament(data, self.options.structure, self.options.params)
        try:
            Tournament.model_validate(lower_keys(data)["tournament"])
        except ValidationError as error:
            raise ConfigError(*(f"command line: {text}" for _, text in explain(error))) from None
        return replace(texts, scoring=json.dumps(data, indent=2, ensure_ascii=False) + "\n")

    def _warn_if_race_is_on_holdout(self, epoch: Epoch, listener: Listener) -> None:
        """Warn if `board_ids` names entries that the race may not run."""
        raced = set(self.contract.scoring.tournament.params.get("board_ids", ()))
        if self._structure is Racing and (held := sorted(raced.intersection(epoch.config.holdout))):
            rest = "the others" if len(held) < len(raced) else "all the train entries"
            text = f"board_ids: the holdout has {name_some(held)}, so the race uses {rest}."
            listener(Notice(NoticeCode.INPUT, text))

    def _warn_if_tree_has_moved(self, epoch: Epoch, listener: Listener) -> None:
        """Warn if the working tree is neither the epoch's origin nor one of its champions."""
        generations = self.workspace.generations(epoch)
        champions = {g.snapshot for g in generations if g.decision in (None, "promoted")}
        is_known = self.checked.live.tree.digest in {epoch.config.origin, *champions}
        if not is_known and WORKTREE not in self.options.candidates:
            spell = self.options.spell
            text = (
                f"the working tree has changed since {epoch.id} began, and "
                f"{epoch.config.champion} does not have your edits. To start again from your "
                f"edits, use {spell('rebase')}. To test them as a challenger, use "
                f"{spell('candidate')}={WORKTREE}."
            )
            listener(Notice(NoticeCode.TREE_MOVED, text))
