"""Whole loops under a run budget, beside gepa, on simulated edits that break and fix tasks.

    pip install -e ".[benchmarks]"
    python benchmarks/search_loops.py [loops] [rounds]

The proposer ignores feedback, which undersells gepa, and edits compound freely, so the gains
compare the loops and forecast nothing.
"""

import argparse
import functools
import statistics

import numpy as np
from common import show
from simulator import EDITS, World, edited, new_agent, pass_chances, rate_on_new_tasks
from trials import mean, rate, repeat

from zicato.cli.setup import DEFAULT_SCORING

SIZE = 100
RUNS_PER_PROPOSAL = 40
DEFAULT = "what `zicato init` writes"
LOOPS = {
    DEFAULT: DEFAULT_SCORING,
    "a sample, `gauntlet`": DEFAULT_SCORING | {"tournament": {}},
    "checks, `gauntlet`": {"sequential_gate": {"enabled": True}},
}


def loop_world(seed: int, keep: float, scoring: dict, size: int = SIZE, **more: object) -> World:
    return World(seed, scoring, size, functools.partial(edited, keep=keep), start=new_agent, **more)


def reported(world: World) -> tuple[float, bool]:
    """Return the error of the reported change, and whether its interval holds the true one."""
    found, true = world.pass_rate(), world.gain_on_new_tasks()
    return found.change - true, found.low <= true <= found.high


def zicato_trial(seed: int, keep: float, budget: int, scoring: dict = DEFAULT_SCORING) -> tuple:
    """Return the gain on new tasks, and then what `reported` does."""
    world = loop_world(seed, keep, scoring, proposals=budget // RUNS_PER_PROPOSAL)
    claim = reported(world) if world.evolve(budget) else (None, None)
    assert world.runs <= budget
    return world.gain_on_new_tasks(), *claim


def ten_rounds(seed: int, keep: float, size: int) -> tuple:
    """As `zicato_trial`, with no cap."""
    world = loop_world(seed, keep, DEFAULT_SCORING, size)
    for _ in range(10):
        world.play()
    claim = reported(world) if world.champion != "v0" else (None, None)
    return world.gain_on_new_tasks(), *claim


class _Adapter:
    propose_new_texts = None

    def __init__(self, seed: int, keep: float) -> None:
        self.rng, self.keep = np.random.default_rng(seed), keep
        self.logits = [new_agent(self.rng, SIZE)]

    def evaluate(self, batch: list[int], candidate: dict, capture_traces: bool = False) -> object:
        from gepa.core.adapter import EvaluationBatch

        chances = pass_chances(self.logits[int(candidate["text"])][:, batch])
        scores = (self.rng.random(len(batch)) < chances).astype(float).tolist()
        return EvaluationBatch(scores, scores, scores if capture_traces else None)

    def make_reflective_dataset(self, candidate: dict, batch: object, names: list[str]) -> dict:
        return {name: [{"Feedback": ""}] for name in names}

    def propose(self, candidate: dict, dataset: dict, names: list[str]) -> dict:
        self.logits.append(edited(self.logits[int(candidate["text"])], self.rng, self.keep))
        return {"text": str(len(self.logits) - 1)}

    def log(self, message: str) -> None:
        pass


def gepa_trial(seed: int, keep: float, budget: int, capped: bool = True) -> tuple:
    import gepa  # here, so that the tests can use the other trials without it

    adapter = _Adapter(seed, keep)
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
    true = rate_on_new_tasks(best) - rate_on_new_tasks(adapter.logits[0])
    claimed = result.val_aggregate_scores[result.best_idx] - result.val_aggregate_scores[0]
    return true, claimed - true if result.best_idx else None, None


def cells(gains: list, errors: list, held: list) -> list[str]:
    return [mean(gains, 100, 1), rate([g < 0 for g in gains]), mean(errors, 100, 1), rate(held)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="*", default=["loops", "rounds"])
    parser.add_argument("--budgets", type=int, nargs="+", default=[2_000, 10_000])
    parser.add_argument("--trials", type=int, default=1000, help="for the default loop")
    parser.add_argument("--other-trials", type=int, default=200)
    options = parser.parse_args()
    headers = ["gain on new tasks", "ends worse", "reported minus true", "interval holds"]
    loops = {name: (zicato_trial, {"scoring": scoring}) for name, scoring in LOOPS.items()}
    loops |= {"gepa": (gepa_trial, {}), "gepa, proposals uncapped": (gepa_trial, {"capped": False})}
    for budget in options.budgets if "loops" in options.tables else ():
        for edits, keep in EDITS.items():
            rows, gains = [], {}
            for name, (trial, more) in loops.items():
                trials = options.trials if name == DEFAULT else options.other_trials
                found = repeat(trial, trials, keep=keep, budget=budget, **more)
                gains[name] = statistics.fmean(found[0])
                rows.append([name, trials, *cells(*found)])
            ratio = gains[DEFAULT] / gains["gepa"]
            title = f"{budget:,} runs, {edits}: the default gains {ratio:.2f} times what gepa does"
            show(title, ["loop", "trials", *headers], rows)
    if "rounds" in options.tables:
        rows = [
            [edits, size, *cells(*repeat(ten_rounds, options.trials, keep=keep, size=size))]
            for edits, keep in EDITS.items()
            for size in (12, 50, 200, 500)
        ]
        show(f"Ten rounds with no cap, {options.trials} trials", ["", "entries", *headers], rows)


if __name__ == "__main__":
    main()
