"""The reports and the dashboard in a real browser."""

import pytest
from browsing import MARKUP, fits_a_phone
from lab import AGENT, NO_HOLDOUT, entry, questions
from playwright.sync_api import expect

pytestmark = pytest.mark.slow


def row(page, name):
    return page.locator(f"#entry-table tbody[data-entry='{name}']")


def listed(page):
    return page.locator("#entry-table button.entry b")


def waiting_at(lab, condition):
    """Have the agent wait, where `condition` holds, until the file `go` exists."""
    waits = f"while {condition} and not os.path.exists({str(lab.root / 'go')!r}): time.sleep(0.05)"
    lab.agent("import os, time" + AGENT.replace("    return", f"    {waits}\n    return"))


@pytest.mark.parametrize(
    "structure", ["gauntlet", "swiss", "single_elim", "double_elim", "racing", "climb"]
)
def test_a_report_leads_from_an_entry_to_its_replies_and_text_stays_text(lab, page, structure):
    lab.agent(AGENT.replace('"no"', repr(MARKUP)) + f"\n# {MARKUP}")
    lab.board(*questions(8, tags=[MARKUP]))
    params = {} if structure == "gauntlet" else {"field_size": 3}
    lab.scoring(**NO_HOLDOUT, tournament={"structure": structure, "params": params})
    lab.propose(*({"level": level} for level in (5, 0, 3, 2, 7)), step="calls - 1 + request.slot")
    lab.write("scripted.py", lab.read("scripted.py").replace('"scripted"', repr(MARKUP)))
    champion = lab.jobs.evolve().data["champion"]
    page.goto((lab.root / ".zicato/epochs/e0/report.html").as_uri())

    expect(page.locator("h1")).to_have_text(f"{champion} replaced v0 as champion")
    expect(page.locator("#pass-rate .big")).to_contain_text("12% → ")
    assert (page.locator(".match").count() > 0) == (structure != "gauntlet")
    assert (page.locator(".bye").count() > 0) == ("elim" in structure or structure == "swiss")
    page.click(f"#lineage a[href='#{champion}']")
    expect(page.locator(f"#{champion} .rules")).to_contain_text("margin")
    expect(page.locator(f"#{champion} dl")).to_contain_text(MARKUP)
    row(page, "q8").locator("button").press("Enter")
    expect(row(page, "q8").locator(".sides > div")).to_contain_text([MARKUP, MARKUP])
    assert page.locator("img").count() == 0
    assert fits_a_phone(page)


def test_a_gates_report_marks_the_changed_word_and_shows_both_replies_whole(lab, page):
    written = "日本語\u3000です 50\u202f% 👩\u200d💻 \u200fمرحب"
    long = f"{written} {'word ' * 600}the end"
    agent = f'PROMPT = "{"Be brief. " * 45}Say yes."\ndef answer(m): return m + PROMPT[-4:]'
    lab.agent(agent)
    lab.board(*(entry(f"q{n}", long, long + "yes.") for n in range(4)))
    lab.commit()
    lab.agent(agent.replace("Say yes.", "Say nay."))
    lab.job("--zicato-gate=HEAD", "--zicato-report=gate.html", status=1)
    page.goto((lab.root / "gate.html").as_uri())

    expect(page.locator(".diff")).to_contain_text("agent/core.py")
    expect(page.locator(".diff mark")).to_have_text(["yes", "nay"])
    row(page, "q1").locator("button").click()
    assert long in row(page, "q1").locator("dd").first.text_content()
    base, head = row(page, "q1").locator(".sides > div").all()
    assert (long + "yes." in base.text_content(), long + "nay." in head.text_content()) == (1, 1)
    assert base.bounding_box()["y"] == head.bounding_box()["y"]
    direction = "node => getComputedStyle(node).unicodeBidi"
    assert row(page, "q1").locator("dd").first.evaluate(direction) == "plaintext"
    assert fits_a_phone(page)


def test_a_comparison_is_searched_and_filtered_and_a_cell_agrees_with_its_runs(lab, page):
    lab.agent(
        """
        import os, pathlib

        def answer(message, ctx):
            if message == "flaky":
                return "yes" if ctx.replicate % 2 else "no"
            return "yes" if message in ("café", os.environ["KNOWS"]) else "no"
        """
    )
    names = ["café", "flaky", "old", "new", "never"]
    lab.board(*(entry(f"q{n}", text, tags=[f"t{n % 2}"]) for n, text in enumerate(names)))
    lab.configure(variants={name: {"env": {"KNOWS": name}} for name in ("old", "new")})
    lab.job("--zicato-compare=old,new", "--zicato-replicates=4", "--zicato-report=c.html")
    page.goto((lab.root / "c.html").as_uri())

    expect(page.locator("#pass-rate svg.interval")).to_have_count(3)
    expect(row(page, "q1").locator("td")).to_have_text(["2 of 4", "2 of 4", "flaky"])
    wanted = {"failing": ["q2", "q4"], "flaky": ["q1"], "fell": ["q2"], "rose": ["q3"]}
    for choice, ids in wanted.items():
        page.select_option("#entry-filter", choice)
        expect(listed(page)).to_have_text(ids)
    page.select_option("#entry-filter", "")
    page.select_option("#entry-tag", "t1")
    expect(listed(page)).to_have_text(["q1", "q3"])
    page.select_option("#entry-tag", "")
    page.fill("#entry-search", "CAFE")
    expect(listed(page)).to_have_text(["q0"])
    assert fits_a_phone(page)


def test_the_dashboard_follows_an_evolve_and_leaves_the_reader_alone(lab, page):
    waiting_at(lab, "LEVEL == 3")
    lab.propose({"level": 2}, {"level": 3})
    with lab.serving("dashboard") as url:
        page.goto(url)
        expect(page.locator("h1")).to_have_text("No result yet")
        with lab.start("--zicato-evolve", "--zicato-rounds=2", "--zicato-max-runs=99") as evolve:
            try:
                expect(page.locator("#progress")).to_contain_text(
                    "running e0: round 1 · 8 of at most 99 runs"
                )
                expect(page.locator("h1")).to_contain_text("v1 replaced v0")
                expect(page.locator("#pass-rate")).to_contain_text("not measured yet")
                page.click("#v1 > summary")
                row(page, "q4").locator("button").click()
                expect(row(page, "q4").locator(".sides")).to_contain_text("no")
                row(page, "q4").locator("dd").first.evaluate(
                    "node => getSelection().selectAllChildren(node)"
                )
                top = row(page, "q4").bounding_box()["y"]
            finally:
                lab.write("go", "")
                evolve.communicate()
        expect(page.locator("#pass-rate")).to_contain_text("from v0 to v2")
        expect(page.locator("#v1 .rules")).to_be_visible()
        expect(row(page, "q4").locator("button")).to_be_focused()
        assert page.evaluate("String(getSelection())") == "4"
        assert row(page, "q4").bounding_box()["y"] == pytest.approx(top, abs=2)

        lab.write("brief.md", "Another contract")
        lab.evolve(in_subprocess=True)
        expect(page.locator("main header")).to_contain_text("epoch e1")
        lab.job("--zicato-eval", in_subprocess=True)
        expect(page.locator("main header")).to_contain_text("zicato eval")
        page.click("#to-history")
        expect(page.locator("#stored tbody tr")).to_have_count(3)
        expect(page.locator("#over-time svg")).to_be_visible()
        page.get_by_role("link", name="e0", exact=True).last.click()
        expect(page.locator("main header")).to_contain_text("epoch e0 (closed")
        assert fits_a_phone(page)
        page.mouse.wheel(0, 3000)
    expect(page.locator("#offline")).to_contain_text("The server has stopped")
    expect(page.locator("#offline")).to_be_in_viewport()
