"""Bad input exits 4 before any run, with file, line, cause and remedy."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st
from lab import entry

from zicato.contract.board import Entry, parse_board
from zicato.contract.scoring import Scoring, parse_scoring
from zicato.errors import ConfigError


def line(**changes):
    return json.dumps(entry("a", "x") | changes)


def expecting(kind, spec):
    return line(expectation={"kind": kind, "spec": spec})


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (line(expecation=1), 'entry "a": unknown key "expecation". Did you mean "expectation"'),
        (line(expectation={"kind": "equals", "spce": "a"}), 'expectation: unknown key "spce". Did'),
        ('{"id": "a",}', "not valid JSON: .*comma"),
        ("// mine", "JSON has no comments"),
        ("{'id': 'a'}", "double quotes"),
        ("[]", "not a JSON object"),
        ('{"id": "a", "id": "b"}', "given twice"),
        ('{"input": "x"}', 'the key "id" is missing'),
        ('{"id": "a"}', 'needs "input"'),
        ('{"id": "a", "input": "\\ud800"}', "half of a character"),
        (line(id="../a"), "not a path"),
        (line(id=".."), "not a path"),
        (line(id="OK"), "line 1 has the same id"),
        (line(kind="synthetic_clean"), 'not "synthetic_clean"'),
        (line(turns=[{"user": "a"}]), '"turns" needs "kind": "multi_turn_scripted"'),
        (line(weight=0), "weight: should be greater than 0"),
        (line(weight="2"), "weight: should be a valid number"),
        (line(weight=float("nan")), "NaN is not a finite number"),
        (line(budget_s=1).replace(": 1}", ": 1e999}"), "not a finite number"),
        (line(budget_s=1, wall_clock_budget_seconds=1), "not both"),
        (expecting("regex", "("), "not a valid regular expression"),
        (expecting("equals", 4), "must be text"),
        (expecting("expected_text", ""), "any output would pass"),
        (expecting("json_schema", {"type": "thing"}), "not a valid JSON Schema"),
        (expecting("json_schema", {"items": {"$ref": "https://example.com/s"}}), "never fetched"),
        (expecting("rubric", {"rubric": "x", "threshold": 11}), "must lie on the scale"),
        ('{"board_meta": true}', "belongs on the first line"),
        ("[" * 100_000, "nested deeper than the limit"),
        (line(context=json.loads('{"a":' * 70 + "1" + "}" * 70)), "nested deeper than the limit"),
        ("x" * (4 * 2**20 + 1), "longer than the limit"),
    ],
    ids=lambda value: value[:40],
)
def test_a_bad_board_line(text, message):
    with pytest.raises(ConfigError, match=f"board.jsonl:3: .*{message}"):
        parse_board(f"{line(id='ok')}\n\n{text}\n", "board.jsonl")


@pytest.mark.parametrize(
    ("scoring", "message"),
    [
        ({"promote_margn": 1}, '2: unknown key "promote_margn". Did you mean "promote_margin"'),
        ({"overfitting": {"ladder": {"budgit": 1}}}, '4: overfitting.ladder: .*mean "budget"'),
        ({"pass_exponent": 2}, '2: .*"pass_transform": {"op": "pow"'),
        ({"pass_weight": 1, "promote_margin": float("inf")}, "3: .*not a finite number"),
        ({"namespace_weights": {"failure:": 0}}, "2: .*crashing would be free"),
        ({"namespace_weights": {"cost": 1}}, "3: .*a colon"),
        ({"drift_weight": 2, "namespace_weights": {"drift:": 3}}, "1: .*disagree"),
        ({"severity_weights": {"fatal": 1}}, "3: .*fatal"),
        ({"pass_transform": {"op": "sqrt"}}, '3: .*not "sqrt"'),
        ({"pass_transform": {"op": "pow"}}, '2: .*takes "exponent"'),
        ({"pass_transform": {"op": "pow", "exponent": 0}}, "4: .*greater than 0"),
        ({"drift_kind_aggregation": {"a": {"op": "clip", "lo": 2, "hi": 1}}}, "3: .*Swap"),
        ({"pass_rate_monotonicity_scope": "off"}, "2: .*'per_entry' or 'aggregate'"),
        ({"tournament": {"params": {"replicates": 0}}}, "4: tournament.params.replicates"),
        ({"tournament": {"structure": "swiss", "params": {"rounds": 2}}}, '5: .*"rounds_n"'),
        (
            {
                "sequential_gate": {"enabled": True},
                "tournament": {"params": {"promote_confidence_threshold": 0.9}},
            },
            "1: .*two gates",
        ),
    ],
)
def test_bad_scoring(scoring, message):
    with pytest.raises(ConfigError, match=f"scoring.json:{message}"):
        parse_scoring(json.dumps(scoring, indent=2), "scoring.json")


def test_keys_and_keywords_may_be_in_any_case():
    typed = '{"ID": "a", "Input": "x", "Expectation": {"Kind": " Equals", "spec": "yes"}}'
    assert parse_board(typed, "f").entries == parse_board(line(), "f").entries


def json_with_keys(keys):
    words = st.sampled_from([*keys, "kind", "spec", "op", "params", "regex", "json_schema", "$ref"])
    leaves = st.none() | st.booleans() | st.integers() | st.floats() | words
    values = st.recursive(
        leaves,
        lambda inner: st.lists(inner, max_size=2) | st.dictionaries(words, inner, max_size=3),
        max_leaves=6,
    )
    return st.dictionaries(words, values, max_size=4).map(json.dumps) | st.text()


@pytest.mark.parametrize(("parse", "model"), [(parse_board, Entry), (parse_scoring, Scoring)])
@given(data=st.data())
def test_any_text_parses_or_is_refused_with_a_line(parse, model, data):
    problems = []
    try:
        parse(data.draw(json_with_keys([*model.model_fields, "expectation", "drift_weight"])), "f")
    except ConfigError as error:
        problems = error.problems
    assert all(problem.split(":")[1].isdigit() for problem in problems)


def test_every_problem_of_every_file_is_reported_at_once(lab):
    lab.write("board.jsonl", f"{line(wieght=1, tags=3)}\n{{\n")
    lab.scoring(promote_margn=1, pass_weight=-1)
    lab.agent("# zicato:mutable\ndef answer(m): ...")
    message = lab.refused("-n", "2")
    for start in [
        "board.jsonl:1: ",
        "board.jsonl:2: ",
        "scoring.json:2: ",
        "scoring.json:3: ",
        "agent/core.py:1: ",
    ]:
        assert f"ERROR: {start}" in message
    assert message.count("board.jsonl:1: ") == 2
    assert not (lab.root / ".zicato").exists()


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"bord": "x"}, 'pyproject.toml:4: unknown key "bord". Did you mean "board"?'),
        ({"entrypoint": None}, 'the key "entrypoint" is missing'),
        ({"entrypoint": "answer"}, "pyproject.toml:2: entrypoint: "),
        ({"entrypoint": "agent.cor:answer"}, 'there is no module "agent.cor"'),
        ({"entrypoint": "agent.core:anser"}, 'Did you mean "answer"?'),
        ({"mutable_trees": ["agnet"]}, 'pyproject.toml:3: mutable_trees: "agnet" does not exist'),
        ({"mutable_trees": ["../x"]}, "outside the project"),
        ({"mutable_trees": None}, "nothing may change"),
        ({"mutable_files": ["*.nope"]}, "matches no file"),
        ({"board": "none.jsonl"}, "none.jsonl: no such file"),
        ({"proposer": "nobody:propose"}, 'cannot import "nobody:propose"'),
        ({"harness_call_llm": "gpt"}, 'write "openai:MODEL[@URL]"'),
    ],
)
def test_bad_settings(lab, settings, message):
    lab.configure(**settings)
    assert message in lab.refused()


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("pyproject.toml", "[tool.other]", "zicato init"),
        ("pyproject.toml", "[tool.zicato]\nx = \n", "line 2"),
        ("board.jsonl", "\n", "has no entry"),
        ("board.jsonl", line().encode("utf-16"), "board.jsonl:1: not UTF-8"),
        ("board.jsonl", line(tags=["holdout"]), "Leave some to train on"),
        (
            "board.jsonl",
            expecting("predicate", "checks:none"),
            'board.jsonl:1: entry "a": cannot import',
        ),
        ("board.jsonl", expecting("rubric", {"rubric": "x"}), "Set auxiliary_call_llm"),
        ("scoring.json", '{"scalar_fn": "no.such:fn"}', "scoring.json:1: scalar_fn: cannot import"),
        ("scoring.json", '{"tournament": {"structure": "swis"}}', 'Did you mean "swiss"'),
        ("agent/core.py", "def answer(m): ...", "no mutation point"),
        ("agent/core.py", '# zicato:mutable id="p"\nanswer = "x"', "the search proposer cannot"),
        (
            "agent/core.py",
            '# zicato:mutable id="p" examples="p.csv" format="{a}"\nanswer = ""',
            "does not exist",
        ),
    ],
)
def test_bad_files(lab, name, content, message):
    lab.write(name, content)
    assert message in lab.refused()


def test_a_file_past_the_limit_is_refused_unread(lab):
    with open(lab.root / "board.jsonl", "wb") as file:
        file.truncate(65 * 2**20)
    assert "larger than the limit of 64 MB" in lab.refused()


def test_a_bad_board_also_stops_an_ordinary_run(lab):
    lab.write("board.jsonl", line(wieght=1))
    result = lab.pytest("board.jsonl")
    assert (result.ret, "Traceback" in result.text) == (4, False)


def test_keys_without_effect_only_warn(lab):
    params = {"resolver": "x", "rating": None}
    lab.scoring(experimental={}, per_judge_weights={"nobody": 2}, tournament={"params": params})
    lab.write("brief.md", "## Forbidden\n- `levle`")
    text = lab.jobs.evolve().text
    for warning in [
        '"experimental" has no effect',
        '"resolver" has no effect',
        'named "nobody"',
        'brief.md:2: no point is named "levle"',
    ]:
        assert warning in text
