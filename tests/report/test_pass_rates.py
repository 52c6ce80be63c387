"""Results lead with the pass rate, its interval for new tasks, and a sentence that agrees."""

import signal
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from lab import AGENT, NO_HOLDOUT, entry, questions, wait_until

from zicato.report import pass_rates
from zicato.scoring.scalar import Score
from zicato.tournament.pass_rate import pass_rate_change

WIDE_AGENT = AGENT.replace("max=9", "max=40")


def change(changes, weights=None):
    weights = dict(enumerate([1] * len(changes) if weights is None else weights))

    def side(sign):
        scores = {n: max(sign * moved, 0) for n, moved in enumerate(changes)}
        mean = np.average(list(scores.values()), weights=list(weights.values()))
        return Score(0, mean, mean, scores, {})

    return pass_rate_change(side(-1), side(1), weights, "board")


def test_the_manual_shows_the_sentences_of_a_real_result():
    found = change([1] * 4 + [-1] * 2 + [0] * 44)
    page = (Path(__file__).parents[2] / "docs/guides/read-a-result.md").read_text(encoding="utf-8")
    assert pass_rates.interval(found) in page
    assert pass_rates.conclusion(found, "the working tree", "main") in page
    assert pass_rates.resolution(found) in page


@given(st.lists(st.tuples(st.floats(-1, 1), st.floats(0.1, 10)), min_size=1, max_size=40))
def test_the_interval_holds_the_change_and_the_sentence_agrees(rows):
    changes, weights = zip(*rows, strict=True)
    found = change(changes, weights)
    assert -1 <= found.low <= found.change + 1e-9
    assert found.change - 1e-9 <= found.high <= 1
    mirrored = change([-moved for moved in changes], [3 * weight for weight in weights])
    assert (mirrored.low, mirrored.high) == pytest.approx((-found.high, -found.low))
    sentence = pass_rates.conclusion(found, "a", "b")
    assert ("shown to be better" in sentence) == (found.low > 0)
    assert ("shown to be worse" in sentence) == (found.high < 0)
    assert ("not shown" in sentence) == (found.low <= 0 <= found.high)


@pytest.mark.parametrize(
    ("level", "status", "lines"),
    [
        (
            28,
            0,
            ["Gate passed: better than HEAD (*)", "*50% -> 93%, +43 points*", "*shown to be b*"],
        ),
        (16, 0, ["Gate passed: better * on these entries", "*+3 points*", "*not shown."]),
        (2, 1, ["Gate blocked: worse than HEAD*", "*50% -> 7%, -43 points*", "*shown to be w*"]),
        (12, 1, ["Gate blocked: probably worse than HEAD*", "*-10 points*", "*not shown."]),
        (
            14,
            1,
            ["Gate blocked: worse than HEAD * on q15, which broke", "*-3 points*", "*not shown."],
        ),
    ],
)
@pytest.mark.slow_variants
def test_the_gate_says_no_more_than_its_interval_shows(lab, level, status, lines):
    lab.agent(AGENT.replace("= 1", "= 15"))
    lab.board(*questions(30))
    lab.scoring(board_kind="sample")
    lab.commit()
    lab.agent(AGENT.replace("= 1", f"= {level}"))
    flags = "--zicato-markdown=../gate.md", "--zicato-report=../gate.html"
    result = lab.job("--zicato-gate=HEAD", *flags, status=status)
    result.stdout.fnmatch_lines(lines, consecutive=True)
    rate = result.data["pass_rate"]
    assert (rate["before"], rate["entries"], rate["on"]) == (0.5, 30, "board")
    assert rate["change"] == pytest.approx((level - 15) / 30)
    bounds = f"{100 * rate['low']:+.0f} to {100 * rate['high']:+.0f}"
    for text in (result.text, lab.read("../gate.md").replace("\\", ""), lab.read("../gate.html")):
        assert text.index(f"new tasks: {bounds}") < text.lower().index("for these entries only")
        assert ("could have gone undetected" in text) == (rate["low"] < 0 < rate["high"])
        assert ("entries would show a change of 5 points" in text) == (level != 2)


def test_a_channel_that_decided_is_named_beside_the_pass_rate(lab):
    spender = "def answer(message, ctx):\n    ctx.usage({}, 0)\n    return 'yes'"
    lab.agent(spender.format(1000))
    lab.board(*questions(12))
    lab.scoring(board_kind="sample")
    lab.commit()
    lab.agent(spender.format(9000))
    lab.jobs.gate(status=1).stdout.fnmatch_lines(
        [
            "Gate blocked: worse than HEAD *, because of cost",
            "Pass rate: 100% -> 100%, 0 points*",
            "*not shown.",
            "Decided by cost (tokens and model calls). * from 1,001 to 9,001*",
        ],
        consecutive=True,
    )


@pytest.fixture
def held(lab):
    """Twelve questions, of which the even ones are the holdout."""
    lab.agent(WIDE_AGENT)
    lab.board(*(entry(f"q{n}", tags=["holdout"] * (n % 2 == 0)) for n in range(1, 13)))
    lab.scoring(board_kind="sample")
    return lab


def rates(result):
    rate = result.data["pass_rate"]
    return round(6 * rate["before"]), round(6 * rate["after"]), rate["entries"], rate["on"]


@pytest.mark.slow
def test_the_headline_starts_at_the_users_source(held):
    held.propose({"level": 4}, {"level": 8}, {"level": 0}, {"level": 12})
    assert rates(held.jobs.evolve()) == (0, 2, 6, "holdout")
    second = held.jobs.evolve()
    assert rates(second) == (0, 4, 6, "holdout")
    assert second.data["gain"]["estimate"] == pytest.approx(4 / 12)
    assert "Pass rate: 0% -> 67%" in held.cli("status").stdout

    unchanged = held.jobs.evolve()
    assert (rates(unchanged), unchanged.data["runs"]["for_gain"]) == (rates(second), 0)
    assert "An earlier evolve measured this" in unchanged.text

    held.cli("apply")
    held.agent(held.read("agent/core.py") + "# An edit that is in no point.\n")
    assert rates(held.jobs.evolve()) == (4, 6, 6, "holdout")


@pytest.mark.slow
def test_the_headline_covers_a_promotion_from_before_ctrl_c(held):
    waits = "    while LEVEL == 0 and __import__('os').path.exists({!r}): pass\n    return"
    flag = held.write("../wait", "")
    held.agent(WIDE_AGENT.replace("    return", waits.format(str(flag))))
    held.propose({"level": 12}, {"level": 0})
    with held.start("--zicato-evolve", "--zicato-rounds=2") as process:
        wait_until((held.root / ".zicato/epochs/e0/generations/v2").exists)
        process.send_signal(signal.SIGINT)
        assert "Pass rate: not measured" in process.communicate()[0]
    flag.unlink()
    resumed = held.evolve()
    assert (resumed.decisions, rates(resumed)) == (["rejected"], (0, 6, 6, "holdout"))
    assert "v1 is shown to be better than v0" in resumed.text


@pytest.mark.slow
def test_entries_that_an_earlier_epoch_trained_on_give_no_interval(held):
    held.propose({"level": 4})
    held.jobs.evolve()
    held.propose({"level": 12})
    held.board(*(entry(f"q{n}", tags=["holdout"] * (n > 6)) for n in range(1, 13)))
    result = held.jobs.evolve()
    assert (result.data["epoch"], rates(result)) == ("e1", (0, 6, 3, "holdout"))


def test_holdout_entries_that_are_added_later_measure_the_carried_champion(lab):
    lab.scoring(**NO_HOLDOUT)
    lab.propose({"level": 6})
    lab.jobs.evolve()
    lab.propose({"level": 0})
    lab.scoring()
    lab.board(*questions(4), *(entry(f"q{n}", tags=["holdout"]) for n in (5, 6, 7)))
    result = lab.jobs.evolve()
    assert (result.decisions, rates(result)) == (["rejected"], (0, 4, 3, "holdout"))
    assert "`zicato apply` writes it to your source" in result.text


def test_without_a_holdout_there_is_no_claim_about_new_tasks(lab):
    lab.scoring(**NO_HOLDOUT, board_kind="sample")
    lab.propose({"level": 4})
    result = lab.jobs.evolve()
    assert result.data["pass_rate"] == {
        "before": 0.25,
        "after": 1,
        "change": 0.75,
        "low": None,
        "high": None,
        "entries": 4,
        "on": "train",
    }
    assert result.data["gain"]["high"] <= 1
    result.stdout.fnmatch_lines(
        ["Pass rate: 25% -> 100%, +75 points", "*not shown*no entry was kept out of training."],
        consecutive=True,
    )
