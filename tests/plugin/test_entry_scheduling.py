"""Entries that are ordinary tests go through the engine's scheduler, alone or many at a time."""

import pytest
from lab import questions

IN_FLIGHT = pytest.mark.parametrize("flags", [(), ("--zicato-concurrency=3",)])

OUTAGE = """
import os, zicato

def answer(message):
    if message == "2" and {lasts} or message == "2" and not os.path.exists("{flag}"):
        open("{flag}", "w").close()
        raise zicato.InfrastructureError("down", retry_after=0.01)
    return "yes"
"""


@IN_FLIGHT
def test_a_run_is_made_again_after_an_outage(lab, flags):
    lab.agent(OUTAGE.format(lasts=False, flag=lab.root / "failed"))
    lab.pytest("board.jsonl", *flags).assert_outcomes(passed=4)
    assert (lab.root / "failed").exists()


@IN_FLIGHT
def test_an_outage_that_lasts_fails_its_test_and_stops_the_session(lab, flags):
    lab.agent(OUTAGE.format(lasts=True, flag=lab.root / "failed"))
    lab.configure(outage_patience_seconds=0)
    result = lab.pytest("board.jsonl", *flags)
    result.assert_outcomes(passed=1, failed=1)
    assert "an outage did not pass" in result.text


def test_under_exit_first_the_next_run_starts_as_soon_as_a_test_has_passed(lab):
    lab.agent(
        f"""
        import os, time

        def answer(message):
            open("{lab.root}/began-" + message, "w").close()
            while message == "2" and not os.path.exists("{lab.root}/began-3"):
                time.sleep(0.01)
            return "yes"
        """
    )
    lab.board(*questions(5, budget_s=30))
    lab.pytest("board.jsonl", "-x", "--zicato-concurrency=2").assert_outcomes(passed=5)


def test_an_entry_that_is_collected_twice_runs_twice(lab):
    lab.write("conftest.py", "def pytest_collection_modifyitems(items): items += items[:2]")
    lab.pytest("board.jsonl", "--zicato-concurrency=3").assert_outcomes(passed=2, failed=4)


@pytest.mark.slow
def test_one_entry_waiting_out_an_outage_holds_up_no_other_and_uses_none_of_its_patience(lab):
    lab.agent(
        f"""
        import os, time, zicato

        def answer(message):
            mark = "{lab.root}/tried-"
            is_first_try = not os.path.exists(mark + message)
            open(mark + message, "w").close()
            if message == "1" and not is_first_try:
                return "yes" if os.path.exists(mark + "3") else "the others had to wait"
            if message == "3" and is_first_try:
                time.sleep(0.7)
            if message != "2" and is_first_try:
                raise zicato.InfrastructureError("busy", retry_after=1)
            return "yes"
        """
    )
    lab.board(*questions(3))
    lab.configure(outage_patience_seconds=1.5)
    lab.pytest("board.jsonl", "--zicato-concurrency=2").assert_outcomes(passed=3)
