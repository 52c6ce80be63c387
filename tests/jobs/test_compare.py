"""Compare: several variants on the same entries and seeds."""

import json

import pytest
from lab import NO_HOLDOUT, entry, questions

from zicato.engine.stops import StopCode
from zicato.errors import ConfigError

AGENT = """
import os

# zicato:mutable id="agent.level" min=0 max=99
LEVEL = 1
BONUS = int(os.environ.get("BONUS", 0))

def answer(message, ctx):
    ctx.usage(int(os.environ.get("TOKENS", 100)), 0)
    return "yes" if int(message) <= LEVEL + BONUS else "no"

def always(message):
    return "yes"

def asks(message, ctx):
    return ctx.call_llm("", message)

def agrees(system, user, model):
    return "yes"
"""


@pytest.fixture
def lab(lab):
    lab.agent(AGENT)
    return lab


def rates(result):
    return {name: variant["pass_rate"]["estimate"] for name, variant in result.variants.items()}


def test_every_kind_of_variant(lab):
    lab.agent(AGENT.replace("LEVEL = 1", "LEVEL = 0"))
    lab.commit()
    lab.agent(AGENT)
    lab.configure(
        variants={
            "env": {"env": {"BONUS": 1}},
            "points": {"points": {"agent": {"level": 3}}},  # as TOML reads an unquoted agent.level
            "entry": {"entrypoint": "agent.core:always"},
            "model": {"entrypoint": "agent.core:asks", "harness_call_llm": "agent.core:agrees"},
            "old": {"source": "HEAD", "env": {"BONUS": "1"}, "points": {"agent.level": "2"}},
        }
    )
    result = lab.jobs.eval("worktree", "HEAD", "env", "points", "entry", "model", "old")
    assert list(rates(result).values()) == [0.25, 0, 0.5, 0.75, 1, 1, 0.75]
    assert result.data["disagreements"] == ["q1", "q2", "q3", "q4"]
    assert lab.read("agent/core.py") == AGENT


def test_verdicts_tolerance_and_the_best_for_their_cost(lab):
    lab.board(*(entry(f"e{n}", str(n // 10)) for n in range(30)))
    lab.configure(
        concurrency=4,
        variants={
            "good": {"env": {"BONUS": 1, "TOKENS": 200}},
            "bad": {"env": {"BONUS": -2}},
            "cheap": {"env": {"TOKENS": 50}},
        },
    )
    result = lab.jobs.eval("worktree", "good", "bad", "cheap", tolerance=0.2)
    baseline, *others = result.data["variants"]
    differences = [variant["versus_baseline"] for variant in others]
    assert baseline["versus_baseline"] is None
    assert [d["change"] for d in differences] == pytest.approx([1 / 3, -2 / 3, 0])
    assert [d["verdict"] for d in differences] == ["better", "worse", "not_shown"]
    assert [d["as_good"] for d in differences] == [True, False, True]
    assert [v["pareto_optimal"] for v in result.data["variants"]] == [False, True, False, True]
    result.stdout.fnmatch_lines(
        [
            "Compared with worktree on 30 entries: good is better; bad is worse",
            "cheap [*] *67% (49 to 81) *0 (-* to +*) *not shown *yes *1,500*",
            "Entries on which the variants disagree: 30",
        ]
    )
    assert "identical" not in result.text
    strict = lab.jobs.eval("worktree", "cheap", tolerance=0.05)
    assert strict.variants["cheap"]["versus_baseline"]["as_good"] is False


def test_identical_variants_get_a_warning(lab):
    lab.commit()
    lab.configure(
        variants={"same": {"points": {"agent.level": 1.0}}, "typo": {"env": {"BOGUS": 1}}}
    )
    warnings = lab.jobs.eval("worktree", "HEAD", "same", "worktree", "typo").data["warnings"]
    assert [warning.partition(":")[0] for warning in warnings] == [
        "HEAD is identical to worktree",
        "same is identical to worktree",
        "worktree#2 is identical to worktree",
        "typo and worktree were identical in every run",
    ]


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (None, 'there is no variant "small". Did you mean "smal"?'),
        ({"modle": "x"}, r'pyproject.toml:\d+: variants.small: unknown key "modle"'),
        ({"points": {"agent.levl": 2}}, r'toml:\d+: variants.small.points: .* "agent.level"\?'),
        ({"points": {"agent.level": 100}}, r"variants.small.points: .*99"),
        ({"source": "nowhere"}, "variants.small.source: "),
        ({"entrypoint": "agent.core:allways"}, r'variants.small.entrypoint: .* "always"\?'),
        ({"env": {"A": [1]}}, r"variants.small.env.A: should be a valid string"),
        ({"harness_call_llm": "gpt-5"}, r'variants.small.harness_call_llm: write "openai:MODEL'),
    ],
)
def test_a_bad_variant_is_refused_before_any_run(lab, table, message):
    lab.configure(variants={"small": table} if table else {"smal": {}})
    with pytest.raises(ConfigError, match=message):
        lab.jobs.eval("worktree", "small")
    assert not (lab.root / ".zicato").exists()


def test_a_variant_that_cannot_be_imported_gets_no_score(lab):
    lab.configure(variants={"broken": {"env": {"BONUS": "much"}}})
    result = lab.jobs.eval("worktree", "broken", status=2)
    assert result.stop is StopCode.BASELINE_FAILED
    assert "the harness of broken cannot be imported" in result.text
    assert [v["pass_rate"] for v in result.data["variants"]] == [None, None]


def test_one_variants_outage_is_not_scored(lab):
    lab.agent(AGENT + "import zicato\ndef down(m): raise zicato.InfrastructureError('503')")
    lab.configure(outage_patience_seconds=0, variants={"down": {"entrypoint": "agent.core:down"}})
    result = lab.jobs.eval("worktree", "down", status=2)
    assert result.stop is StopCode.OUTAGE
    assert result.variants["down"]["runs"] == 0


def test_variables_reach_only_their_harness_which_is_imported_once(lab, tmp_path):
    log = tmp_path / "imports"
    lab.agent(
        f"import os\nprint(file=open({str(log)!r}, 'a'), flush=True)\n"
        "def answer(m, ctx): return f\"{ctx.seed} {os.environ['MY_API_KEY']}\""
    )
    lab.write("checks.py", "import os\ndef clean(run): return 'MY_API_KEY' not in os.environ")
    lab.board(*questions(3, kind="predicate", expected="checks:clean"))
    tables = {f"k{n}": {"env": {"MY_API_KEY": f"a-long-secret-value-{n}"}} for n in range(6)}
    lab.configure(variants=tables)
    result = lab.jobs.eval(*tables)
    assert set(rates(result).values()) == {1}
    assert len(log.read_text().splitlines()) == 6
    assert "a-long-secret" not in lab.workspace_text()
    outputs = [[run.final_output for run in result.result.records(name)] for name in tables]
    assert len(set(outputs[0])) == 3
    assert outputs == [outputs[0]] * 6


@pytest.mark.slow
def test_a_generation_comes_with_a_caution_about_its_training(lab):
    lab.scoring(**NO_HOLDOUT)
    lab.propose({"agent.level": 3})
    lab.jobs.evolve()
    result = lab.jobs.eval("v0", "e0:v1")
    assert rates(result) == {"v0": 0.25, "e0:v1": 0.75}
    assert [warning[:44] for warning in result.data["warnings"]] == [
        "Evolve trained e0:v1 on 4 entries of these 4"
    ]


@pytest.mark.slow_variants
@pytest.mark.parametrize("spread", [[], ["-n", "2"], ["-n", "2", "--concurrency=6"]])
def test_the_command_and_a_variable_that_wins_over_a_fixture(lab, spread):
    lab.write(
        "conftest.py",
        """
        import pytest

        @pytest.fixture(autouse=True, scope="session")
        def bonus():
            with pytest.MonkeyPatch.context() as patch:
                patch.setenv("BONUS", "1")
                yield
        """,
    )
    lab.configure(variants={"more": {"env": {"BONUS": "2"}}})
    done = lab.cli("compare", "worktree", "more", "--json", "board.jsonl", *spread)
    assert [v["pass_rate"]["estimate"] for v in json.loads(done.stdout)["variants"]] == [0.5, 0.75]
