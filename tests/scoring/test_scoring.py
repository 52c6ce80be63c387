"""Scalars, against figures worked out on paper."""

import math

import pytest
from lab import AGENT, entry, questions

from zicato.scoring.transforms import apply_transform

LEVEL = AGENT.partition("def ")[0]
BUSY = (
    LEVEL
    + """
import zicato

def answer(message):
    run = zicato.current_run()
    if message == "busy":
        for _ in range(3):
            run.drift("looping")
        run.drift("Off_Topic", "critical")
        run.drift("user_steer", "critical")
        run.drift("schema_violation", "info")
        run.plan_revised()
        run.plan_revised()
        for ok in (True, True, True, False):
            run.task(ok)
        run.usage(900, 99)
        run.metric("latency:p50", 400)
        run.metric("latency:p99", 600)
        run.metric("style:emoji", 2)
    if message == "crash":
        run.drift("looping", "info")
        raise RuntimeError
    return "yes"
"""
)


@pytest.fixture
def busy(lab):
    lab.agent(BUSY)
    lab.board(
        {"board_meta": True, "disable_drift": ["user_steer"]},
        entry("busy", "busy", weight=2),
        entry("crash", "crash"),
        {"id": "free", "input": "x"},
    )
    return lab


def test_every_channel(busy):
    busy.scoring(
        pass_weight=3,
        per_kind_weights={"off_topic": 2},
        severity_weights={"warning": 4},
        namespace_weights={"output:": 0.1, "style:": 0.25},
    )
    busy.jobs.evolve()
    channels = busy.run_record("v0", "busy")["channels"]
    assert channels.pop("runtime:") > 0
    # drift: 3 x 4 + 10 x 2 + 1 + 2 x 0.5.  failure: 10 x 1/4.  cost: 999 tokens and a call.
    assert channels == {
        "drift:": 34,
        "failure:": 2.5,
        "cost:": 1000,
        "latency:": 1000,
        "schema:": 1,
        "output:": 3,
        "style:": 2,
    }
    score = busy.record("generations/v0/gen_score.json")
    # Channel means are over weights 2, 1, 1. The pass term is over 2, 1: "free" expects nothing.
    terms = [3 * (1 / 3), (68 + 1) / 4, (5 + 60) / 4, 0.005, 0.05, 5 / 2, 0.1 * 9 / 4, 0.25]
    assert score["scalar"] == pytest.approx(sum(terms)) == 37.53
    assert (score["entries"], score["runs"], score["not_completed"]) == (3, 3, 1)
    assert (
        score["scalar_provenance"]
        == busy.run_record("v0", "busy")["scoring_provenance"]
        == "builtin"
    )


def test_transforms_in_both_slots_and_the_complexity_term(busy):
    busy.propose({"level": 2})
    busy.scoring(
        pass_transform={"op": "pow", "exponent": 2},
        drift_kind_aggregation={
            "looping": {"op": "harmonic"},
            "off_topic": {"op": "cap", "max": 0.5},
        },
        namespace_weights={"cost:": 0, "latency:": 0, "schema:": 0},
        drift_weight=2,
        diff_complexity_weight=0.5,
    )
    (challenger,) = busy.jobs.evolve().challengers
    drift = 3 * (1 + 1 / 2 + 1 / 3) + 10 * 0.5 + 1 + 1
    expected = (1 / 3) ** 2 + 2 * (2 * drift + 1) / 4 + 65 / 4
    assert challenger["champion_scalar"] == pytest.approx(expected)
    assert challenger["scalar"] == pytest.approx(
        expected + 0.5 * 3
    )  # a line out, a line in, a patch
    provenance = busy.run_record("v0", "busy")["scoring_provenance"]
    assert provenance == "transform:drift{looping=harmonic,off_topic=cap(0.5)}"
    assert (
        busy.record("generations/v1/gen_score.json")["scalar_provenance"]
        == "transform:pass=pow(2.0)"
    )


@pytest.mark.parametrize(
    ("spec", "value", "expected"),
    [
        ({"op": "linear"}, 3, 3),
        ({"op": "pow", "exponent": 0.5}, 9, 3),
        ({"op": "harmonic"}, 4, 25 / 12),
        ({"op": "harmonic"}, 0.4, 0.4),
        ({"op": "cap", "max": 5}, 7, 5),
        ({"op": "clip", "lo": 1, "hi": 2}, 0.5, 1),
        ({"op": "log1p"}, math.e - 1, 1),
    ],
)
def test_each_transform(spec, value, expected):
    assert apply_transform(spec, value) == pytest.approx(expected)


def test_plugins_see_the_built_in_values(busy):
    busy.write(
        "plugins.py",
        """
        def reduce(ctx):
            counts = sum(count for kind, severity, count in ctx.drift_counts)
            return counts + ctx.plan_revisions + ctx.task_failure_ratio + ctx.builtin_loss / 100

        def scalar(ctx):
            ctx.weights.namespace_weights.clear()
            return ctx.drift_loss_mean + ctx.namespace_aggregates["schema:"] + ctx.pass_rate
        """,
    )
    busy.scoring(drift_reducer="plugins:reduce", scalar_fn="plugins:scalar")
    (challenger,) = busy.jobs.evolve().challengers
    assert challenger["scalar"] == pytest.approx((2 * 7.46 + 1.01) / 4 + 2.5 + 2 / 3)
    assert (
        busy.run_record("v1", "busy")["scoring_provenance"] == "plugin:drift_reducer=plugins:reduce"
    )
    assert (
        busy.record("generations/v1/gen_score.json")["scalar_provenance"]
        == "plugin:scalar_fn=plugins:scalar"
    )


@pytest.mark.parametrize(
    ("slot", "body", "cause"),
    [
        ("scalar_fn", "return float('nan')", "returned nan"),
        ("scalar_fn", "return 1 / 0", "raised ZeroDivisionError"),
        ("drift_reducer", "return None", "returned a NoneType"),
        ("drift_reducer", "import os; os._exit(1)", "The process exited"),
    ],
)
@pytest.mark.slow_variants
def test_a_broken_plugin_falls_back_in_plain_sight(lab, slot, body, cause):
    lab.write("plugins.py", f"def broken(ctx):\n    {body}")
    lab.scoring(**{slot: "plugins:broken"})
    lab.propose({"level": 0})
    result = lab.jobs.evolve()
    assert result.challengers[0]["champion_scalar"] == 0.75
    assert (
        f"built-in value was used: plugin:{slot}=plugins:broken (fallback: {cause}" in result.text
    )


def test_replicates_fold_every_field(lab):
    lab.agent(
        LEVEL
        + """
def answer(message, ctx):
    if ctx.replicate:
        ctx.drift("looping")
        ctx.metric("latency:ms", 10)
        raise RuntimeError
    return "yes"
"""
    )
    lab.board(*questions(1))
    lab.scoring(tournament={"params": {"replicates": 2}})
    lab.jobs.evolve()
    score = lab.record("generations/v1/gen_score.json")
    assert (score["mean_score"], score["pass_rate"], score["runs"]) == (0.5, 0.5, 2)
    assert score["drift_counts"] == {"looping": 0.5}
    assert score["metrics"] == {"latency:ms": 5, "output:characters": 1.5}
    assert score["scalar"] == pytest.approx(0.5 + 1.5 + 30 + 0.0005)


def test_crashing_at_once_does_not_beat_drifting(lab):
    lab.agent(f"{LEVEL}def answer(m, ctx):\n assert LEVEL == 1\n ctx.drift('a', 'critical')")
    lab.board({"id": "q1", "input": "x"})
    assert lab.jobs.evolve().reasons == ["challenger regressed: loss rose by 50"]


def test_a_metric_that_is_not_finite_is_a_failed_run(lab):
    lab.agent(f"{LEVEL}def answer(m, ctx):\n ctx.metric('cost:x', 1.0 if LEVEL == 1 else -1e999)")
    lab.jobs.evolve()
    assert "must be a finite number" in lab.run_record("v1", "q1")["error"]
