"""Evolve's Markdown, which is meant to be the body of a pull request."""

from dataclasses import replace

import pytest
from lab import NO_HOLDOUT

from zicato.report.markdown.evolve import evolve_markdown
from zicato.workspace.finding import Finding

HOSTILE = "@team <b>#12</b> [x](http://a.b) | ``` é"


@pytest.fixture
def result(lab):
    """The second of two evolves, each of which promotes, with an edit of the user's in between."""
    lab.scoring(**NO_HOLDOUT)
    lab.propose({"level": 2}, {"level": 0}, {"level": 4})
    lab.jobs.evolve()
    lab.agent(lab.read("agent/core.py").replace("LEVEL = 1\n", "LEVEL = 1\nMINE = True\n"))
    return lab.jobs.evolve(rounds=2).result


def test_it_has_the_pass_rate_then_what_apply_would_write_then_the_rest(lab, result):
    text = evolve_markdown(result)
    assert text.startswith(
        "### zicato evolve: v3 replaces v0 (epoch e0)\n\n- Pass rate: 25% -\\> 100%"
    )
    assert f"```diff\n{lab.cli_json('diff')['diff'].rstrip()}\n```" in text
    pytest.LineMatcher(text.splitlines()).fnmatch_lines(
        [
            "- v1: scripted. Why: a test says so",
            "- v3: scripted. Why: a test says so",
            "-LEVEL = 1",
            "+LEVEL = 4",
            " MINE = True",
            "*2 challengers in 2 rounds, 1 promoted*",
            "| 1 | v2 | scripted | * | rejected | challenger regressed*",
            "- Runs: *",
        ]
    )

    # However much there is, it fits, and none of it is read as markup.
    record = result.rounds[0]
    loud = record.challengers[0].model_copy(update={"idea": HOSTILE * 99, "reason": HOSTILE * 99})
    idea = result.unapplied.ideas[0][1].model_copy(update={"core_idea": HOSTILE * 99})
    huge = replace(
        result,
        rounds=[record.model_copy(update={"challengers": [loud] * 300})],
        findings=[Finding("x", "info", HOSTILE * 99, "")] * 50,
        unapplied=replace(
            result.unapplied, ideas=[("v1", idea)] * 50, patch=f"+{'`' * 9000}\n" + "+é\n" * 50_000
        ),
    )
    text = evolve_markdown(huge)
    assert len(text.encode()) < 65_536
    assert not any(markup in text for markup in ("@team", "<b>", "#12", "[x]", "http://a"))
    assert "`zicato diff` prints all of it" in text
    assert "- Runs: " in text
