"""Whole loops under a run budget: climb, a strict gate every round, and gepa. Simulated.

    pip install -e ".[benchmarks]"
    python benchmarks/search_loops.py

The proposer ignores feedback, which undersells gepa, and edits compound freely, so the gains
compare the loops and forecast nothing.
"""

import argparse
import statistics

import gepa
import numpy as np
from common import show
from gepa.core.adapter import EvaluationBatch
from simulator import SEQUENTIAL, World, board_logits, edited, sigmoid
from trials import mean, rate, repeat

SIZE = 100
RUNS_PER_PROPOSAL = 40
STRICT = SEQUENTIAL | {"pass_rate_monotonicity_scope": "aggregate"}
CLIMB = {"tournament": {"structure": "climb"}}
LOOPS = {
    "climb": STRICT | CLIMB,
    "climb, holdout and entry guard on": {"sequential_gate": {"enabled": True}} | CLIMB,
    "gauntlet": STRICT,
}


def zicato_trial(seed: int, kind: str, budget: int, scoring: dict) -> tuple:
    """True gain, whether an edit is returned, the reported gain's error, and if it is covered."""
    proposals = budget // RUNS_PER_PROPOSAL
    world = World(
        seed, scoring, SIZE, lambda logits, rng: edited(logits, rng, kind), proposals=proposals
    )
    gain, true = world.evolve(budget), world.true_gain()
    assert world.runs <= budget
    return (
        true,
        world.champion != "v0",
        gain and gain.estimate - true,
        gain and gain.low <= true <= gain.high,
    )


class _Adapter:
    propose_new_texts = None

    def __init__(self, seed: int, kind: str) -> None:
        self.rng, self.kind = np.random.default_rng(seed), kind
        self.logits = [board_logits(self.rng, SIZE)]

    def evaluate(
        self, batch: list[int], candidate: dict, capture_traces: bool = False
    ) -> EvaluationBatch:
        chances = sigmoid(self.logits[int(candidate["text"])][batch])
        scores = (self.rng.random(len(batch)) < chances).astype(float).tolist()
        return EvaluationBatch(scores, scores, scores if capture_traces else None)

    def make_reflective_dataset(
        self, candidate: dict, batch: EvaluationBatch, names: list[str]
    ) -> dict:
        return {name: [{"Feedback": ""}] for name in names}

    def propose(self, candidate: dict, dataset: dict, names: list[str]) -> dict:
        self.logits.append(edited(self.logits[int(candidate["text"])], self.rng, self.kind))
        return {"text": str(len(self.logits) - 1)}

    def log(self, message: str) -> None:
        pass


def gepa_trial(seed: int, kind: str, budget: int, capped: bool = True) -> tuple:
    adapter = _Adapter(seed, kind)
    most = budget // RUNS_PER_PROPOSAL if capped else budget
    result = gepa.optimize(
        {"text": "0"},
        trainset=list(range(SIZE // 2)),
        valset=list(range(SIZE // 2, SIZE)),
        adapter=adapter,
        custom_candidate_proposer=adapter.propose,
        max_metric_calls=budget,
        # Counted here, since gepa's own stopper also counts iterations that propose nothing.
        stop_callbacks=lambda state: len(adapter.logits) > most,
        logger=adapter,
        seed=seed,
    )
    best = adapter.logits[int(result.best_candidate["text"])]
    true = float((sigmoid(best) - sigmoid(adapter.logits[0])).mean())
    claimed = result.val_aggregate_scores[result.best_idx] - result.val_aggregate_scores[0]
    return true, result.best_idx != 0, claimed - true if result.best_idx else None, None


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--budgets", type=int, nargs="+", default=[1_000, 2_000, 10_000])
    parser.add_argument("--trials", type=int, default=2000, help="for climb")
    parser.add_argument("--other-trials", type=int, default=200)
    options = parser.parse_args()
    loops = {name: (zicato_trial, {"scoring": scoring}) for name, scoring in LOOPS.items()}
    loops |= {"gepa": (gepa_trial, {}), "gepa, proposals uncapped": (gepa_trial, {"capped": False})}
    for budget in options.budgets:
        rows, gains = [], {}
        for name, (trial, more) in loops.items():
            trials = options.trials if name == "climb" else options.other_trials
            mixed, harmful, zero = (
                repeat(trial, trials, kind=kind, budget=budget, **more)
                for kind in ("mixed", "harmful", "zero")
            )
            gains[name] = statistics.fmean(mixed[0])
            worse = [gain < 0 for gain in harmful[0]]
            rows.append(
                [
                    name,
                    trials,
                    mean(mixed[0], 100, 1),
                    rate(worse),
                    rate(zero[1]),
                    mean(mixed[2], 100, 2),
                    rate(mixed[3]),
                ]
            )
        headers = [
            "loop",
            "trials",
            "true gain, mixed",
            "ends worse, harmful",
            "returns an edit, zero",
        ]
        ratio = gains["climb"] / gains["gepa"]
        title = f"{budget:,} runs: climb gains {ratio:.2f} times what gepa does"
        show(title, [*headers, "reported minus true", "coverage"], rows)


if __name__ == "__main__":
    main()
