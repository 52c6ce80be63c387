"""Everything that a proposer is handed is put together here, so that one place keeps secrets."""

from __future__ import annotations

import functools
import json
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace

from zicato._util.importing import split_spec
from zicato._util.text import fold
from zicato.engine.cache import RunCache
from zicato.jobs.evolve.challengers.memory import recall
from zicato.jobs.evolve.project_checks import CheckedProject
from zicato.proposing.request import Feedback, PastExperiment, ProposalRequest, ProposerInput
from zicato.proposing.visibility import exemplars
from zicato.proposing.visibility.feedback import build_feedback, without_quotes
from zicato.proposing.visibility.grader_files import named_by_graders
from zicato.proposing.visibility.quotes import Quotes, visible_files
from zicato.running.record import RunRecord
from zicato.scoring.scalar import Scorer
from zicato.source.snapshot import Snapshot
from zicato.tournament.evaluator import RunKey
from zicato.workspace.epoch import Epoch

MEMORY = 24
JOURNAL = 200


class RequestBuilder:
    def __init__(
        self,
        checked: CheckedProject,
        epoch: Epoch,
        earlier: Sequence[Epoch],
        scorer: Scorer,
        cache: RunCache,
    ) -> None:
        self._surface, self._contract = checked.surface, checked.live.contract
        self._epoch, self._earlier, self._scorer = epoch, earlier, scorer
        self._cache = cache
        self._entry_module = split_spec(checked.live.project.settings.entrypoint)[0]
        self._is_search = checked.live.proposer.kind == "search"
        self.shows_text = (
            self._is_search or not scorer.scoring.overfitting.restrict_proposer_visibility
        )

    def brief(
        self, parent: Snapshot, units: Collection[RunKey], round_index: int, pending: Sequence[str]
    ) -> ProposerInput:
        """`units` are a train run of each entry. `pending` were born earlier in this round."""
        epoch = self._epoch
        if self.shows_text and not self._is_search and not epoch.config.train_text_shown:
            epoch.config.train_text_shown = True
            epoch.save()
        runs = {unit: run for unit in units if (run := epoch.runs.read(unit))}
        feedback = build_feedback(
            list(runs.values()), self._contract.board, self._scorer, self.shows_text
        )
        files: dict[str, bytes] = {}
        if self._is_search:  # it reads no file, and learns only from settled experiments
            journal = recall(epoch, self._earlier, MEMORY)
        else:
            files = visible_files(parent, self._surface, self._graders_own(parent), self._secret)
            journal = recall(epoch, self._earlier, JOURNAL, pending, self._quotes_a_secret)
            feedback = self._censored(without_quotes(feedback, self._secret), runs, files)
        request = ProposalRequest(
            points=self._surface.open_points(parent),
            brief=self._contract.texts.brief,
            round_index=round_index,
            feedback=feedback,
            memory=journal[-MEMORY:],
        )
        return ProposerInput(request, files, journal)

    def warnings(self, champion: Snapshot) -> Iterator[str]:
        """About secrets in what cannot be withheld."""
        if self._is_search:
            return
        paths = sorted({point.path for point in self._surface.open_points(champion).values()})
        texts = {path: champion.files[path] for path in paths}
        texts["the brief"] = self._contract.texts.brief.encode()
        entries, held = self._contract.board.entries, set(self._epoch.config.holdout)
        # A prompt may well name a label that only the holdout happens to have.
        answers = {answer for entry in entries for answer in entry.giveaways}
        quotes = Quotes((entry for entry in entries if entry.id in held), answers)
        for name in (name for name, data in texts.items() if quotes.in_file(data)):
            yield (
                f"{name} quotes a holdout entry, and the proposer will read it. "
                "Remove the quote, or replace the entry."
            )
        for path in sorted(self._graders_own(champion).intersection(paths)):
            yield (
                f"a grader seems to read {path}, which the proposer may read and change. If it is "
                "the grader's own, list its points under Forbidden in the brief."
            )

    def _graders_own(self, snapshot: Snapshot) -> set[str]:
        worked_on = {point.path for point in self._surface.open_points(snapshot).values()}
        used, imported = self._cache.mutable_use()
        if not imported:  # no run has told yet
            reached = named_by_graders([f"import {self._entry_module}".encode()], snapshot, ())
            imported = {path for path in reached if path.endswith(".py")}
        harness = imported | {path for path in worked_on if path.endswith(".py")}
        files = {file for group in self._contract.sources.values() for file in group}
        named = named_by_graders((file.read_bytes() for file in files), snapshot, harness)
        return (used | named) - harness

    @functools.cached_property
    def _secret(self) -> Quotes:
        held, entries = set(self._epoch.config.holdout), self._contract.board.entries
        shared = {text for entry in entries if entry.id not in held for text in entry.giveaways}
        return Quotes((e for e in entries if e.id in held or not self.shows_text), shared)

    def _quotes_a_secret(self, past: PastExperiment) -> bool:
        """What an earlier epoch trained on may be held out in this one."""
        said = [past.hypothesis, past.patches]
        return self._secret.in_text(json.dumps(said, ensure_ascii=False))

    def _censored(
        self, feedback: Feedback, runs: Mapping[RunKey, RunRecord], files: Mapping[str, bytes]
    ) -> Feedback:
        most = self._scorer.scoring.proposer_quality.process_exemplars
        if not most and (self.shows_text or not feedback.drift_counts):
            return feedback
        source = set(fold(b" ".join(files.values()).decode(errors="replace")).split())
        windows, names = [], dict[str, str]()
        for unit, run in runs.items():
            run.events = self._epoch.runs.events(unit)
            censor = exemplars.Censor(self._contract.board.by_id[run.entry], run, source)
            windows.append(exemplars.window(run, censor))
            names |= {kind: censor.name(kind) for kind in run.drift_counts}
        counts: dict[str, float] = {}
        for kind, mean in feedback.drift_counts.items():
            name = kind if self.shows_text else names.get(kind, exemplars.WITHHELD)
            counts[name] = counts.get(name, 0) + mean
        return replace(
            feedback, drift_counts=counts, exemplars=exemplars.most_varied(windows, most)
        )
