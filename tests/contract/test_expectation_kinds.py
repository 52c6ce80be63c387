"""A new kind of expectation takes one class and one place in the registry."""

import json

import pytest

from zicato.contract.board import parse_board
from zicato.contract.expectation_kind import ExpectationKind, GraderTools, Needs, Outcome
from zicato.contract.expectations import KINDS
from zicato.errors import ConfigError
from zicato.report.failures import headline
from zicato.running.graders.grading import Grading
from zicato.running.record import RunRecord
from zicato.running.result import RunResult


class StartsWithKind(ExpectationKind):
    name = "starts_with"
    needs = Needs.NOTHING

    @classmethod
    def validate(cls, spec):
        if not isinstance(spec, str):
            raise ValueError("must be a prefix.")
        return spec.lower()

    def check(self, run, tools):
        return Outcome(float(self.agent_text(run).startswith(self.spec)))

    def describe(self):
        return f"text that starts with {self.spec!r}"

    @property
    def answers(self):
        return [self.spec]


def entry_with(kind, spec):
    line = json.dumps({"id": "a", "input": "hi", "expectation": {"kind": kind, "spec": spec}})
    return parse_board(line, "board.jsonl").entries[0]


def test_a_listed_kind_is_validated_graded_and_reported(monkeypatch):
    with pytest.raises(
        ConfigError, match=r"expectation\.kind: should be 'equals', .* or 'tool_calls'"
    ):
        entry_with("starts_with", "yes")
    monkeypatch.setitem(KINDS, StartsWithKind.name, StartsWithKind)
    with pytest.raises(ConfigError, match=r"expectation\.spec: must be a prefix"):
        entry_with("starts_with", 3)

    entry = entry_with("Starts_With", "YES")
    assert (entry.revealing_texts, entry.has_verdict, entry.needs_model) == (["yes"], True, False)

    record = RunRecord.model_construct(status="completed")
    result = RunResult(entry_id="a", input="hi", final_output="no")
    Grading(lambda: pytest.fail("no process is needed"), entry, record, {}).grade(result)
    assert [(check.kind, check.score) for check in record.checks] == [("starts_with", 0)]
    assert headline(entry, record).startswith("expected text that starts with 'yes'")


@pytest.mark.parametrize(("kind", "spec"), [("predicate", "a:b"), ("rubric", {"rubric": "Kind?"})])
def test_tools_outside_the_grading_process_say_what_to_declare(kind, spec):
    result = RunResult(entry_id="a", input="hi", final_output="no")
    with pytest.raises(NotImplementedError, match="must declare Needs"):
        entry_with(kind, spec).checkers[0].check(result, GraderTools())
