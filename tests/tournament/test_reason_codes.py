"""Reason codes: what programs and proposers get in place of a reason's wording."""

import json
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import TypeAdapter
from simulator import World, shifted

from zicato.tournament.reasons import ReasonCode
from zicato.tournament.replicates import ReplicateKey
from zicato.tournament.verdict import Rule
from zicato.workspace.records import Experiment

GATES = [
    {},
    {"sequential_gate": {"enabled": True, "max_sweeps": 3}},
    {"board_kind": "sample"},
    {"tournament": {"params": {"promote_confidence_threshold": 0.9}}},
    {"tournament": {"structure": "single_elim"}, "overfitting": {"random_baseline_every_n": 1}},
]


@given(st.integers(0, 999), st.sampled_from(GATES), st.sampled_from([-20, 0, 5, 20]))
@settings(max_examples=60)
def test_a_code_is_the_opening_words_of_its_reason(seed, scoring, points):
    outcome = World(seed, scoring, 14, lambda logits, _: shifted(logits, points)).play()
    for verdict in filter(None, [*outcome.verdicts.values(), outcome.placebo]):
        assert (verdict.code is None) == (verdict.decision == "promoted")
        assert verdict.reason.startswith(verdict.code or "")


@pytest.mark.parametrize(
    ("name", "passed", "reason", "code"),
    [
        ("margin", True, "", None),
        ("margin", None, "any wording", ReasonCode.NOT_SETTLED),
        ("margin", False, "challenger regressed: loss rose by 0.2", ReasonCode.REGRESSED),
        ("margin", False, "insufficient improvement: loss rose", ReasonCode.INSUFFICIENT_GAIN),
        ("ratings", False, "challenger regressed: won 0 of 6 sweeps", ReasonCode.REGRESSED),
        ("holdout", False, "any wording", ReasonCode.HOLDOUT_FAILED),
        ("judge:", False, "any wording", ReasonCode.CHANNEL_ROSE),
        ("tournament", False, "any wording", ReasonCode.NOT_FINALIST),
    ],
)
def test_a_rule_that_was_stored_without_a_code_gets_one(name, passed, reason, code):
    numbers = {"champion": 0.5, "challenger": 0.7}
    stored = {"name": name, "passed": passed, "reason": reason, "numbers": numbers}
    assert TypeAdapter(Rule).validate_python(stored).code is code


def test_the_released_records_get_the_codes_that_their_reasons_begin_with():
    bundle = json.loads((Path(__file__).parents[1] / "promised/format-1.json").read_bytes())
    texts = (text for name, text in bundle.items() if name.endswith("experiment.json"))
    outcomes = [found for text in texts if (found := Experiment.model_validate_json(text).outcome)]
    assert outcomes
    for outcome in outcomes:
        assert (outcome.code is None) == (outcome.tournament_decision == "promoted")
        assert outcome.reason.startswith(outcome.code or "")


@pytest.mark.parametrize(
    ("key", "stored"),
    [
        (ReplicateKey("select", 0), "select/0"),
        (ReplicateKey("screen", "first"), "screen/first"),
        (ReplicateKey("guard", 3, check="floor"), "guard/floor/3"),
        (ReplicateKey("crown", 0, "final", "train", restarts=2), "crown/final/train/0++"),
        (ReplicateKey("guard", 1, "final", "holdout", "entry"), "guard/final/holdout/entry/1"),
    ],
)
def test_replicate_keys_keep_the_text_that_open_rounds_have_stored(key, stored):
    assert str(key) == stored
