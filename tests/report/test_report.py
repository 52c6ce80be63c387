"""The report, as a file. tests/web/browser opens it."""

import html
import re
import signal
import urllib.request

import pytest
from lab import AGENT, NO_HOLDOUT, questions, wait_until

from zicato.report.html import epoch_page, limits
from zicato.report.view import EpochView
from zicato.workspace.store import Workspace

REPORT = ".zicato/epochs/e0/report.html"


def words(page):
    visible = re.sub(r"(?s)<(script|style).*?</\1>", "", page)
    visible = re.sub("</?mark>", "", visible)
    return " ".join(html.unescape(re.sub("<[^>]+>", " ", visible)).split())


def test_it_opens_with_the_answer_that_the_json_gives(lab):
    lab.board(*questions(8))
    lab.scoring(**NO_HOLDOUT)
    lab.propose({"level": 0}, {"level": 5})
    first, result = lab.evolve(), lab.evolve()
    assert f"Report: {REPORT}" in result.text
    page, gain = lab.read(REPORT), result.data["gain"]
    answer = words(page).partition("Loss over rounds")[0]
    assert "v2 replaced v0 as champion" in answer
    assert "12% → 62%" in answer
    assert "+0.500. For these entries only: 95% interval {low:+.3f} to {high:+.3f}".format(
        **gain
    ) in words(page)
    assert f"Cost {first.data['runs']['executed'] + result.data['runs']['executed']} runs" in answer
    assert "-LEVEL = 1 +LEVEL = 5" in answer
    assert "failed margin : challenger regressed" in words(page)
    assert "expected +0.1; measured +0.500 (as expected)" in words(page)
    assert "Left out" not in words(page)
    assert not re.search(r"https?://|\bsrc=", page)
    assert str(lab.root) not in page

    assert lab.cli_json("report", "--output", "out/again.html")["path"] == "out/again.html"
    assert lab.read("out/again.html") == page
    lab.cli("epoch", "close")
    assert "epoch e0 (closed" in lab.read(REPORT)


@pytest.mark.slow
def test_the_gains_of_several_evolves_add_up_to_that_of_the_change_shown(lab):
    lab.board(*questions(8))
    lab.scoring(**NO_HOLDOUT)
    lab.propose({"level": 3}, {"level": 7})
    first, second = (lab.jobs.evolve().data["gain"] for _ in range(2))
    assert (first["estimate"], second["estimate"]) == (0.25, 0.5)
    half = 2**0.5 * (first["high"] - 0.25)
    page, bounds = words(lab.read(REPORT)), f"{0.75 - half:+.3f} to {0.75 + half:+.3f}"
    assert "from v0 to v2 12% → 88%" in page
    assert f"+0.750. For these entries only: 95% interval {bounds}" in page


@pytest.mark.slow
def test_after_an_interruption_the_resumed_report_has_the_gain_over_the_first_version(lab):
    lab.board(*questions(8))
    lab.scoring(**NO_HOLDOUT)
    lab.propose({"level": 3}, {"level": 7})
    waits = f"while LEVEL == 7 and not os.path.exists({str(lab.root / 'go')!r}): time.sleep(0.05)"
    lab.agent("import os, time" + AGENT.replace("    return", f"    {waits}\n    return"))
    with lab.start("--zicato-evolve", "--zicato-rounds=2") as evolve:
        wait_until(lambda: (lab.root / ".zicato/epochs/e0/generations/v2").exists())
        evolve.send_signal(signal.SIGINT)
        evolve.communicate()
    with lab.serving("dashboard") as url, urllib.request.urlopen(url) as reply:
        assert "interrupted The last evolve finished 1 round" in words(reply.read().decode())
    lab.write("go", "")
    lab.evolve()
    assert "from v0 to v2 12% → 88%" in words(lab.read(REPORT))


def test_the_diff_in_a_report_is_what_apply_writes(lab):
    lab.board(*questions(8))
    lab.scoring(**NO_HOLDOUT)
    lab.propose({"level": 3})
    lab.jobs.evolve()
    lab.board(*questions(9))
    lab.propose({"level": 7})
    lab.jobs.evolve()
    assert "-LEVEL = 1 +LEVEL = 7" in words(lab.read(REPORT.replace("e0", "e1")))


def test_a_fallback_is_shown_as_a_warning(lab):
    lab.write("plugins.py", "def scalar(context): raise KeyError('oops')")
    lab.scoring(scalar_fn="plugins:scalar")
    lab.jobs.evolve()
    assert re.search(r'<td class="words fallback">[^<]*oops', lab.read(REPORT))
    assert "A scoring plugin broke" in words(lab.read(REPORT)).partition("Rounds")[0]


def test_an_evolve_that_stops_early_writes_one_too(lab):
    lab.jobs.evolve(max_runs=6)
    text = words(lab.read(REPORT))
    assert "The last evolve stopped: reached --zicato-max-runs=6" in text
    assert "Round 0 pending" in text


@pytest.mark.slow
def test_what_does_not_fit_is_left_out_and_named(lab, monkeypatch):
    lab.board(*questions(12))
    lab.scoring(**NO_HOLDOUT)
    lab.propose({"level": 5}, *({"level": level} for level in (0, 2, 3, 4)))
    lab.jobs.evolve(rounds=5)
    whole = lab.read(REPORT)
    monkeypatch.setattr(limits, "MAX_BYTES", len(whole) - 8_000)
    small = epoch_page.epoch_report(EpochView.of(Workspace(lab.root / ".zicato")))
    assert len(small.encode()) <= limits.MAX_BYTES
    assert "v1 replaced v0" in small
    assert "To keep this page small, it leaves out" in small


def test_a_report_that_cannot_be_written_changes_no_result(lab, monkeypatch):
    monkeypatch.setattr(epoch_page, "epoch_report", lambda *_, **options: 1 / 0)
    lab.propose({"level": 3})
    result = lab.pytest("--zicato-evolve")
    assert result.ret == 0
    assert "the report could not be written: ZeroDivisionError" in result.text
    assert lab.cli_json("status")["champion"] == "v1"


@pytest.mark.parametrize(
    ("level", "status", "headline"), [(0, 1, "blocked"), (1, 0, "passed: unchanged")]
)
def test_a_gate_writes_one_on_request(lab, level, status, headline):
    lab.git("init")
    lab.git("add", ".")
    lab.git("commit", "-m", "base")
    lab.agent(lab.read("agent/core.py").replace("LEVEL = 1", f"LEVEL = {level}"))
    lab.job("--zicato-gate=HEAD", "--zicato-report=gate.html", status=status)
    assert f"Gate {headline}" in words(lab.read("gate.html"))
    assert ("+LEVEL = 0" in words(lab.read("gate.html"))) == bool(status)
