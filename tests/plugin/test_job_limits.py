"""What ends a job under pytest, besides its own work: the clock, and an output that fails."""

import os

import pytest


def test_the_cap_on_time_includes_collection(lab):
    lab.propose({"level": 3})
    lab.write("conftest.py", "import time\ndef pytest_collection_finish(): time.sleep(0.6)")
    data = lab.evolve("--zicato-max-seconds=0.5").data
    assert (data["runs"]["executed"], data["stopped"]) == (0, "reached --zicato-max-seconds=0.5")


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs a device that is always full")
def test_the_json_says_that_a_summary_could_not_be_written(lab):
    lab.commit()
    data = lab.job("--zicato-gate=HEAD", "--zicato-markdown=/dev/full", status=2).data
    assert data["verdict"] == "unchanged"
    assert data["stopped"].startswith("cannot write /dev/full")
