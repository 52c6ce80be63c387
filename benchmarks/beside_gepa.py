"""zicato and gepa on real tickets, with one router, one proposer and one run budget.

    python benchmarks/beside_gepa.py FOLDER

FOLDER is as for banking77.py. Only the router's examples may change, and `search` selects them.
"""

import argparse
import runpy
import statistics
import tempfile
from dataclasses import replace
from pathlib import Path

import gepa
from banking77 import ROUTER, Rows, accuracy, champion_of, prepare
from common import evolve, show
from gepa.core.adapter import EvaluationBatch
from trials import mean

from zicato._util.hashing import derive_seed
from zicato.mutation.example_pools import load_pool
from zicato.mutation.markers import read_markers
from zicato.proposing.proposers.search import SearchProposer
from zicato.proposing.request import (
    EntryResult,
    Exhausted,
    Feedback,
    ProposalRequest,
    ProposerInput,
)

POINT = "router.examples"
BRIEF = "## Forbidden\n- `router.features`, `router.neighbours`, `router.rarity`\n"

Outcome = tuple[float, float, float | None, int]
"""Accuracy on unseen rows, its gain, the gain that the tool reports, and the runs made."""


def zicato_trial(data: Path, seed: int, budget: int) -> Outcome:
    with tempfile.TemporaryDirectory() as folder:
        project, _, unseen = prepare(data, folder)
        (project / "brief.md").write_text(BRIEF)
        _, result = evolve(project, f"--zicato-max-runs={budget}", f"--zicato-seed={seed}")
        before, after = (
            accuracy(r, unseen) for r in (project / ROUTER, champion_of(project, result))
        )
        claim = result["pass_rate"] and result["pass_rate"]["change"]
        return after, after - before, claim, result["runs"]["executed"]


class _Adapter:
    propose_new_texts = None

    def __init__(self, project: Path, seed: int) -> None:
        points = read_markers(ROUTER, (project / ROUTER).read_bytes()).points
        self.point = next(point for point in points if point.id == POINT)
        self._search = SearchProposer({POINT: load_pool(project, self.point)})
        self._route = runpy.run_path(str(project / ROUTER))["route"]
        self._seed, self._tried, self.runs = seed, {self.point.content}, 0

    def evaluate(
        self, batch: Rows, candidate: dict, capture_traces: bool = False
    ) -> EvaluationBatch:
        self.runs += len(batch)
        self._route.__globals__["EXAMPLES"] = candidate[POINT]
        outputs = [self._route(text) for text, _ in batch]
        results = [
            EntryResult(
                entry_id="",
                input=text,
                output=output,
                expected=[team],
                comments=[],
                passed=output == team,
                score=float(output == team),
            )
            for (text, team), output in zip(batch, outputs, strict=True)
        ]
        return EvaluationBatch(
            outputs, [r.score for r in results], results if capture_traces else None
        )

    def make_reflective_dataset(self, candidate: dict, batch: EvaluationBatch, names: list) -> dict:
        return {POINT: [{"result": result} for result in batch.trajectories]}

    def propose(self, candidate: dict, dataset: dict, names: list[str]) -> dict:
        results = [item["result"] for item in dataset[POINT]]
        failed = sum(not result.passed for result in results)
        request = ProposalRequest(
            points={POINT: replace(self.point, content=candidate[POINT])},
            feedback=Feedback(entries=len(results), failed=failed, results=results),
            seed=derive_seed(self._seed, self.runs),
        )
        briefing = ProposerInput(request, {}, [], lambda ps: ps[0].new_content not in self._tried)
        try:
            content = self._search.propose(briefing, [])["patches"][0]["new_content"]
        except Exhausted:
            return candidate
        self._tried.add(content)
        return {POINT: content}

    def log(self, message: str) -> None:
        pass


def gepa_trial(data: Path, seed: int, budget: int, minibatch: int | None = None) -> Outcome:
    with tempfile.TemporaryDirectory() as folder:
        project, seen, unseen = prepare(data, folder)
        adapter = _Adapter(project, seed)
    first = {POINT: adapter.point.content}
    result = gepa.optimize(
        first,
        trainset=seen[::2],
        valset=seen[1::2],
        adapter=adapter,
        custom_candidate_proposer=adapter.propose,
        max_metric_calls=budget,
        reflection_minibatch_size=minibatch,
        logger=adapter,
        seed=seed,
    )
    runs, scores = adapter.runs, result.val_aggregate_scores
    before, after = (
        statistics.fmean(adapter.evaluate(unseen, candidate).scores)
        for candidate in (first, result.best_candidate)
    )
    return after, after - before, scores[result.best_idx] - scores[0], runs


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--budgets", type=int, nargs="+", default=[1_000, 2_000])
    options = parser.parse_args()
    tools = {
        "zicato": zicato_trial,
        "gepa": gepa_trial,
        "gepa, minibatch 30": lambda *arguments: gepa_trial(*arguments, minibatch=30),
    }
    rows = []
    for budget in options.budgets:
        for name, trial in tools.items():
            outcomes = [trial(options.folder, seed, budget) for seed in range(options.seeds)]
            *shares, runs = ([v for v in c if v is not None] for c in zip(*outcomes, strict=True))
            rows.append([budget, name, *(mean(s, 100, 1) for s in shares), mean(runs)])
    headers = ["budget", "tool", "unseen, %", "true gain", "reported", "runs"]
    show(f"Means of {options.seeds} seeds, ± one standard error", headers, rows)


if __name__ == "__main__":
    main()
