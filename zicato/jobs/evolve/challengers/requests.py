"""Puts together all that a proposer is given, so that one place keeps the holdout secret."""

from __future__ import annotations

import functools
import json
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

from zicato._util.importing import split_spec
from zicato._util.text import words_only
from zicato.engine.cache import RunCache
from zicato.jobs.evolve.challengers.history import History, SelectionRuns
from zicato.jobs.evolve.challengers.memory import recall
from zicato.jobs.evolve.project_checks import CheckedProject
from zicato.proposing.prompting import prompt
from zicato.proposing.request import Feedback, PastExperiment, ProposalRequest, ProposerInput
from zicato.proposing.visibility import exemplars
from zicato.proposing.visibility.feedback import build_feedback
from zicato.proposing.visibility.grader_files import named_by_graders
from zicato.proposing.visibility.quotes import Quotes, visible_files
from zicato.proposing.visibility.runs import RunCensor
from zicato.running.record import RunRecord
from zicato.scoring.scalar import Scorer
from zicato.source.snapshot import Snapshot
from zicato.tournament.evaluator import RunKey
from zicato.tournament.minimize.amounts import SMALLEST_SAVING
from zicato.workspace.epoch import Epoch
from zicato.workspace.records import BASELINE

MEMORY = 24
"""The experiments in a request. They are part of every prompt, so they must stay few."""
JOURNAL = 200
"""The experiments that a proposer can read through its tools."""


class RequestBuilder:
    """Builds a proposer's input, without anything that the visibility settings withhold."""

    def __init__(
        self,
        checked: CheckedProject,
        epoch: Epoch,
        earlier: Sequence[Epoch],
        scorer: Scorer,
        cache: RunCache,
    ) -> None:
        self._surface = checked.surface
        self._contract = checked.live.contract
        self._epoch = epoch
        self._earlier = earlier
        self._scorer = scorer
        self._cache = cache
        self._entry_module = split_spec(checked.live.project.settings.entrypoint)[0]
        self._keeps_content = checked.live.project.settings.record_content
        self._root = checked.live.project.root
        proposer = checked.live.proposer.capabilities
        self._writes_text = proposer.writes_text
        self._reads_history = proposer.has_tools or not proposer.uses_builtin_prompt
        is_restricted = scorer.scoring.overfitting.restrict_proposer_visibility
        self.shows_text = not (self._writes_text and is_restricted)

    def build(
        self,
        name: str,
        parent: Snapshot,
        selected: SelectionRuns,
        round_index: int,
        pending: Sequence[str],
    ) -> ProposerInput:
        """Return the input for proposing children of the generation `name`, whose source is given.

        `pending` are this round's earlier challengers.
        """
        epoch = self._epoch
        runs = {
            key: run for key in selected.get(name, {}).values() if (run := epoch.runs.read(key))
        }
        request = ProposalRequest(
            points=self._surface.patchable_points(parent),
            brief=self._brief(),
            round_index=round_index,
        )
        if not self._writes_text:  # it reads no file, and learns only from decided experiments
            journal = recall(epoch, self._earlier, most=MEMORY)
            request = replace(request, feedback=self._feedback(runs.values()), memory=journal)
            return ProposerInput(request, {}, journal)
        if self.shows_text and not epoch.config.train_text_shown:
            epoch.config.train_text_shown = True
            epoch.save()
        files = visible_files(parent, self._surface, self._graders_own(parent), self._secret)
        censor = self._run_censor()
        feedback = self._feedback(map(censor, runs.values()) if self.shows_text else runs.values())
        journal = recall(epoch, self._earlier, pending=pending, unfit=self._quotes_a_secret)
        memory = list(map(self._history.with_changes, journal[-MEMORY:]))
        request = replace(request, feedback=self._censored(feedback, runs, files), memory=memory)
        history = {}
        if self._reads_history:
            history = self._history.update(journal, name, selected, censor, files.keys())
        return ProposerInput(request, files, [*journal[-JOURNAL:-MEMORY], *memory], history=history)

    def warnings(self, champion: Snapshot) -> Iterator[str]:
        """Yield a warning for each secret in the brief or in a mutable file, which it must read."""
        if not self._writes_text:
            return
        paths = sorted({point.path for point in self._surface.patchable_points(champion).values()})
        texts = {path: champion.files[path] for path in paths}
        texts["the brief"] = self._contract.texts.brief.encode()
        entries = self._contract.board.entries
        held = set(self._epoch.config.holdout)
        # A prompt may well name a label that only the holdout happens to have.
        answers = {answer for entry in entries for answer in entry.revealing_texts}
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

    def _feedback(self, runs: Iterable[RunRecord]) -> Feedback:
        return build_feedback(list(runs), self._contract.board, self._scorer, text=self.shows_text)

    @functools.cached_property
    def _history(self) -> History:
        return History(self._epoch, self._earlier, self._contract.board, shows_text=self.shows_text)

    def _run_censor(self) -> RunCensor:
        """Return the censor for runs. It goes by the baseline, so no promotion changes it."""
        baseline = self._epoch.snapshot(BASELINE)
        own = self._graders_own(baseline)
        visible = visible_files(baseline, self._surface, own, self._secret)
        graders = {
            os.path.relpath(file, self._root): file.read_bytes()
            for group in self._contract.sources.values()
            for file in group
        }
        for path, data in baseline.files.items():
            if path.endswith(".py") and (path in own or self._surface.read(path, data).is_grading):
                graders[path] = data
        held = set(self._epoch.config.holdout)
        train = (e for e in self._contract.board.entries if self.shows_text and e.id not in held)
        public = [
            self._contract.texts.brief,
            *(data.decode(errors="replace") for data in visible.values()),
            *(text for entry in train for text in (*entry.task_texts, *entry.revealing_texts)),
        ]
        return RunCensor(
            self._secret,
            public=public,
            graders={path: data for path, data in graders.items() if path not in visible},
            keep_content=self._keeps_content,
        )

    def _brief(self) -> str:
        """Return the user's brief, after the goal if `minimize` sets one."""
        scoring = self._scorer.scoring
        brief = self._contract.texts.brief
        if not scoring.minimize:
            return brief
        goal = prompt.render(
            "goal",
            what=scoring.minimize,
            saving=f"{SMALLEST_SAVING:.0%}",
            tolerance=f"{100 * scoring.quality_tolerance:g}",
        )
        return f"{goal}\n\n{brief}"

    def _graders_own(self, snapshot: Snapshot) -> set[str]:
        """Return the mutable files that graders use, and that are no part of the harness."""
        worked_on = {point.path for point in self._surface.patchable_points(snapshot).values()}
        used = self._cache.mutable_for_grading
        imported = self._cache.mutable_imported
        if not imported:  # no run has shown yet what the harness imports
            reached = named_by_graders([f"import {self._entry_module}".encode()], snapshot, ())
            imported = {path for path in reached if path.endswith(".py")}
        harness = imported | {path for path in worked_on if path.endswith(".py")}
        files = {file for group in self._contract.sources.values() for file in group}
        named = named_by_graders((file.read_bytes() for file in files), snapshot, harness)
        return (used | named) - harness

    @functools.cached_property
    def _secret(self) -> Quotes:
        """The texts of the entries that the proposer may not see."""
        held = set(self._epoch.config.holdout)
        entries = self._contract.board.entries
        shared = {
            text for entry in entries if entry.id not in held for text in entry.revealing_texts
        }
        secret = [entry for entry in entries if entry.id in held or not self.shows_text]
        # An earlier epoch's runs may quote its own holdout, which may have left the board since.
        today = {text for entry in entries for text in entry.task_texts}
        secret += [
            entry
            for old in self._earlier
            for entry in map(old.board.by_id.get, old.config.holdout)
            if entry and not today.issuperset(entry.task_texts)
        ]
        return Quotes(secret, shared)

    def _quotes_a_secret(self, past: PastExperiment) -> bool:
        """Return whether an earlier epoch's experiment quotes what this epoch keeps secret."""
        said = [past.hypothesis, past.patches]
        return self._secret.in_text(json.dumps(said, ensure_ascii=False))

    def _censored(
        self, feedback: Feedback, runs: Mapping[RunKey, RunRecord], files: Mapping[str, bytes]
    ) -> Feedback:
        """Return the feedback with excerpts of failing runs, and no name that quotes a task."""
        most = self._scorer.scoring.proposer_quality.process_exemplars
        if not most and (self.shows_text or not feedback.drift_counts):
            return feedback
        source = set(words_only(b" ".join(files.values()).decode(errors="replace")).split())
        windows = []
        names: dict[str, str] = {}
        for key, run in runs.items():
            run.events = self._epoch.runs.events(key)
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
