"""One pass of another tool over so many cases, 32 at a time. engine.py runs this.

    python benchmarks/rivals.py TOOL CASES

It imports harness.py from the working directory, and prints how many cases passed.
"""

import asyncio
import os
import sys

sys.path.insert(0, os.getcwd())
import harness

IN_FLIGHT, BUDGET_SECONDS = 32, int(os.environ.get("BUDGET", 2))


async def answer(message: str) -> str:
    """These tools wait on an event loop, where a blocking sleep would not be fair to them."""
    await asyncio.sleep(harness.WAIT and harness.wait_for(message))
    return harness.reply(message)


def with_gepa(inputs: list[str]) -> int:
    from gepa.optimize_anything import EngineConfig, GEPAConfig, ReflectionConfig, optimize_anything

    # The budget ends with the first candidate's pass. It has no time limit for a case.
    engine = EngineConfig(
        max_metric_calls=len(inputs), max_workers=IN_FLIGHT, raise_on_exception=False
    )
    result = optimize_anything(
        "prompt",
        evaluator=lambda candidate, example: float(harness.answer(example) == example),
        dataset=inputs,
        config=GEPAConfig(engine=engine, reflection=ReflectionConfig(reflection_lm=lambda _: "")),
    )
    return round(result.val_aggregate_scores[0] * len(inputs))


def with_pydantic_evals(inputs: list[str]) -> int:
    from pydantic_evals import Case, Dataset
    from pydantic_evals.evaluators import EqualsExpected

    async def task(message: str) -> str:
        return await asyncio.wait_for(answer(message), BUDGET_SECONDS)

    cases = [Case(inputs=text, expected_output=text) for text in inputs]
    dataset = Dataset(name="cases", cases=cases, evaluators=[EqualsExpected()])
    report = dataset.evaluate_sync(task, max_concurrency=IN_FLIGHT, progress=False)
    return sum(case.assertions["EqualsExpected"].value for case in report.cases)


def with_inspect(inputs: list[str]) -> int:
    from inspect_ai import Task, eval
    from inspect_ai.dataset import Sample
    from inspect_ai.model import ModelOutput
    from inspect_ai.scorer import exact
    from inspect_ai.solver import solver

    @solver
    def ours():
        async def solve(state, generate):
            state.output = ModelOutput.from_content("harness", await answer(state.input_text))
            return state

        return solve

    task = Task([Sample(text, target=text) for text in inputs], solver=ours(), scorer=exact())
    limits = {"max_samples": IN_FLIGHT, "time_limit": BUDGET_SECONDS, "fail_on_error": False}
    (log,) = eval(task, model="mockllm/model", display="none", log_dir=".inspect", **limits)
    return round(log.results.scores[0].metrics["mean"].value * log.results.completed_samples)


if __name__ == "__main__":
    tools = {"gepa": with_gepa, "pydantic-evals": with_pydantic_evals, "Inspect": with_inspect}
    print(tools[sys.argv[1]]([f"x{n}" for n in range(int(sys.argv[2]))]), "passed")
