"""A package adds a kind of expectation through an entry point."""

import pytest
from lab import entry

pytestmark = pytest.mark.cold_start

KIND = """
import zicato

class StartsWith(zicato.ExpectationKind):
    @classmethod
    def validate(cls, spec):
        if not isinstance(spec, str):
            raise ValueError("must be a prefix.")
        return spec.lower()

    def check(self, run):
        if self.spec == "broken":
            return zicato.Outcome(7)
        return zicato.Outcome(run.final_output.startswith(self.spec), "it starts otherwise")

    def describe(self):
        return f"text that starts with {self.spec!r}"
"""


@pytest.fixture
def package(lab, monkeypatch):
    lab.write("site/prefixes.py", KIND)
    lab.write("site/prefixes-1.dist-info/METADATA", "Name: prefixes\nVersion: 1\n")
    points = "starts_with = prefixes:StartsWith\ngone = prefixes:Gone\nequals = prefixes:Gone\n"
    lab.write("site/prefixes-1.dist-info/entry_points.txt", f"[zicato.expectations]\n{points}")
    monkeypatch.setenv("PYTHONPATH", str(lab.root / "site"))


def test_it_is_graded_reported_and_negated_like_a_built_in_kind(lab, package):
    negated = entry("q3", expected="y", kind="starts_with")
    negated["expectation"]["not"] = True
    lab.board(
        entry("q1", expected="Y", kind="Starts_With"),
        entry("q2", expected="y", kind="starts_with"),
        negated,
        entry("q4", expected="broken", kind="starts_with"),
        entry("q0"),
    )
    result = lab.pytest("board.jsonl", in_subprocess=True)
    assert result.parseoutcomes()["passed"] == 3
    assert "expected text that starts with 'y', got 'no'" in result.text
    assert "it starts otherwise" in result.text
    assert "starts_with broke: it returned (7, {})" in result.text


@pytest.mark.slow
def test_its_errors_name_the_line_and_its_source_is_part_of_the_contract(lab, package):
    lab.board(
        entry("a", expected=3, kind="starts_with"), entry("b", kind="gone"), entry("c", kind="x")
    )
    errors = lab.cli("validate", status=4).stderr
    assert 'board.jsonl:1: entry "a": expectation.spec: must be a prefix.' in errors
    assert 'board.jsonl:2: entry "b": expectation.kind: cannot import "prefixes:Gone"' in errors
    assert "'gone' or 'starts_with', not" in errors
    lab.board(entry("q1", kind="starts_with"))
    before = lab.cli_json("validate")["contract_hash"]
    lab.write("site/prefixes.py", KIND.replace("startswith", "endswith"))
    assert lab.cli_json("validate")["contract_hash"] != before
    lab.write("site/prefixes.py", f"{KIND}    tools = ['search']\n")
    assert 'must rename its member "tools"' in lab.cli("validate", status=4).stderr
