"""The pages in a real browser: Chromium, from the PATH."""

import json
import shutil

import pytest
from lab import AGENT, NO_HOLDOUT, entry, questions
from playwright.sync_api import expect, sync_playwright

pytestmark = pytest.mark.slow

MARKUP = "</script></title><img src=x onerror=alert(1)>\"'"
QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]

expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        path = shutil.which("chromium") or pytest.fail("install Chromium")
        yield playwright.chromium.launch(executable_path=path, args=QUIET)


@pytest.fixture
def page(browser):
    """It fails the test on a script's error, or a request that leaves the page's own server."""
    faults = []
    with browser.new_context() as context:
        page = context.new_page()
        page.on("pageerror", faults.append)
        page.on("dialog", faults.append)
        page.on(
            "console", lambda said: "Content Security" in said.text and faults.append(said.text)
        )
        page.on(
            "request",
            lambda r: r.url.startswith(("file:", "http://127.0.0.1:")) or faults.append(r),
        )
        yield page
    assert not faults


def fits_a_phone(page):
    page.set_viewport_size({"width": 360, "height": 700})
    page.evaluate("document.querySelectorAll('details').forEach(d => d.open = true)")
    return page.evaluate("document.documentElement.scrollWidth") <= 360


@pytest.mark.parametrize(
    "structure", ["gauntlet", "swiss", "single_elim", "double_elim", "racing", "climb"]
)
def test_a_report_leads_from_a_cell_to_its_transcript_and_text_stays_text(lab, page, structure):
    lab.agent(AGENT.replace('"no"', repr(MARKUP)) + f"\n# {MARKUP}")
    lab.board(*questions(8))
    params = {} if structure == "gauntlet" else {"field_size": 3}
    lab.scoring(**NO_HOLDOUT, tournament={"structure": structure, "params": params})
    lab.propose(*({"level": level} for level in (5, 0, 3, 2, 7)), step="calls - 1 + request.slot")
    lab.write("scripted.py", lab.read("scripted.py").replace('"scripted"', repr(MARKUP)))
    champion = lab.jobs.evolve().data["champion"]
    page.goto((lab.root / ".zicato/epochs/e0/report.html").as_uri())

    expect(page.locator("h1")).to_have_text(f"{champion} replaced v0 as champion")
    assert (page.locator(".match").count() > 0) == (structure != "gauntlet")
    page.click(f"#lineage a[href='#{champion}']")
    expect(page.locator(f"#{champion} .rules")).to_contain_text("margin")
    expect(page.locator(f"#{champion} dl")).to_contain_text(MARKUP)
    page.focus("#heat")
    for key in ("ArrowDown", "ArrowDown", "Enter"):
        page.keyboard.press(key)
    expect(page.locator("#transcript pre")).to_contain_text(MARKUP)
    page.keyboard.press("Escape")
    assert page.locator("img").count() == 0
    assert fits_a_phone(page)


def test_the_dashboard_follows_a_real_evolve_and_a_roll(lab, page):
    waits = f"while LEVEL == 3 and not os.path.exists({str(lab.root / 'go')!r}): time.sleep(0.05)"
    lab.agent("import os, time" + AGENT.replace("    return", f"    {waits}\n    return"))
    lab.propose({"level": 2}, {"level": 3})
    with lab.serving("dashboard") as url:
        page.goto(url)
        expect(page.locator("h1")).to_have_text("No epoch yet")
        with lab.start("--zicato-evolve", "--zicato-rounds=2", "--zicato-max-runs=99") as evolve:
            try:
                expect(page.locator("#progress")).to_contain_text(
                    "running e0: round 1 · 8 of at most 99 runs"
                )
                expect(page.locator("h1")).to_contain_text("v1 replaced v0")
                page.click("#v1 > summary")
            finally:
                lab.write("go", "")
                evolve.communicate()
        expect(page.locator("#answer")).to_contain_text("Gain of v2 over v0")
        expect(page.locator("#v1 .rules")).to_be_visible()
        page.click("#heat td.s0")
        expect(page.locator("#transcript")).to_contain_text("0 of 3 stored runs passed")
        page.click("#close-transcript")

        lab.write("brief.md", "Another contract")
        lab.evolve(in_subprocess=True)
        expect(page.locator("main header")).to_contain_text("epoch e1")
        page.click("#to-e0")
        expect(page.locator("main header")).to_contain_text("epoch e0 (closed")
        assert fits_a_phone(page)
    expect(page.locator("#offline")).to_contain_text("The server has stopped")


def type_in(page, selector, text):
    page.fill(selector, text)
    page.press(selector, "Tab")


def settled(page):
    expect(page.locator("body")).to_have_attribute("aria-busy", "false")


def test_edit_undo_compare_apply_and_the_next_evolve_is_as_predicted(lab, page):
    lab.board(*questions(8))
    lab.evolve(in_subprocess=True)
    with lab.serving("builder") as url:
        page.goto(url)
        expect(page.locator("#fate")).to_contain_text("does not roll")
        page.select_option("#structure", "racing")
        type_in(page, "#param-field_size", "many")
        expect(page.locator(".field:has(#param-field_size) .problem")).to_contain_text(
            "valid integer"
        )
        type_in(page, "#param-field_size", "3")
        expect(page.locator("#changes")).to_contain_text("field_size 1 → 3")
        expect(page.locator(".problem")).to_have_count(0)
        expect(page.locator("#param-replicates")).to_be_focused()
        type_in(page, "#param-replicates", "5")
        page.click("#undo")
        expect(page.locator("#param-replicates")).to_have_value("1")

        page.fill("#fork-name", "strict")
        page.click("#fork")
        page.click("#gate > summary")
        page.check("#set_gate-sequential_gate-enabled")
        page.select_option("#compare-a", "default")
        page.click("#compare")
        expect(page.locator("#result li")).to_have_text(["sequential_gate.enabled false → true"])

    with lab.serving("builder") as url:
        page.goto(url)
        expect(page.locator("#switch")).to_have_value("strict")
        expect(page.locator("#fate")).to_contain_text("Applying rolls the epoch")
        predicted = page.get_attribute("#hash", "title")
        least, _, most, _ = page.inner_text("#cost").replace(",", "").split()
        page.click("#apply")
        page.click("#confirm-no")
        assert not (lab.root / "scoring.json").exists()
        page.click("#apply")
        page.click("#confirm-yes")
        expect(page.locator("#result")).to_contain_text("Applied: wrote scoring.json")
        assert fits_a_phone(page)
    runs = lab.evolve(in_subprocess=True).data["runs"]
    assert lab.record("config.json", "e1")["contract_hash"] == predicted
    assert int(least) <= runs["executed"] - runs["for_gain"] <= int(most)


def test_the_board_editor_and_the_weights(lab, page):
    lab.model("return 'Hello'")
    rich = [
        entry(
            "q1",
            f"\n{MARKUP}\r\n",
            tags=["a, b"],
            weight=2.5,
            context={"k": [2**63 + 1, 1.0]},
            min_pass_rate=0.5,
        ),
        {
            "id": "talk",
            "kind": "multi_turn_scripted",
            "turns": [{"user": "a\nb"}, {"user": "c"}],
            "max_turns": 1,
        },
        {
            "id": "role",
            "kind": "multi_turn_emulated",
            "user_persona": {"goal": "g", "constraints": ["x"]},
        },
        entry("graded", "", {"rubric": "kind", "threshold": 5}, "rubric", budget_s=3),
    ]
    lab.board(*rich)
    with lab.serving("builder") as url:
        page.goto(url)
        page.click("#board > summary")
        for item in rich:
            page.click(f"#open-{item['id']}")
            expect(page.locator("#entry-id")).to_have_value(item["id"])
            page.click("#entry-save")
            expect(page.locator(f"#open-{item['id']}")).to_be_focused()
            expect(page.locator("#entry-id")).to_have_count(0)
        expect(page.locator("#changes")).to_have_text("No difference.")
        page.click("#revert_to_live")
        page.click("#confirm-yes")
        settled(page)

        page.click("#new-entry")
        page.fill("#entry-id", "fresh")
        page.fill("#entry-input", "7")
        page.get_by_label("Kind of expectation").select_option("regex")
        page.get_by_label("Spec", exact=True).first.fill("(")
        page.click("#entry-save")
        expect(page.locator(".line .problem")).to_contain_text("regular expression")
        page.get_by_label("Spec", exact=True).first.fill("y.s")
        page.click("#entry-save")
        page.click("#open-fresh")
        page.fill("#judge-name", "polite")
        page.fill("#judge-body", "Be polite")
        page.click("#add_judge")
        expect(page.locator("#remove-judge1")).to_be_visible()
        page.fill("#jsonl", json.dumps(entry("q2")))
        page.click("#import_board")
        page.click("#remove-role")
        page.click("#weights > summary")
        page.get_by_label("per_judge_weights: name").fill("polite")
        page.get_by_label("per_judge_weights: new value").first.fill("2")
        page.keyboard.press("Tab")
        expect(page.locator("#changes")).to_contain_text("per_judge_weights.polite unset → 2")
        page.fill("#message", "Hi")
        page.keyboard.press("Enter")
        expect(page.locator("#talk")).to_contain_text("Hello")
        page.click("#apply")
        page.click("#confirm-yes")
        expect(page.locator("#result")).to_contain_text("Applied")
    entries = {item["id"]: item for item in lab.cli_json("board", "list")}
    assert list(entries) == ["q1", "talk", "graded", "fresh", "q2"]
    assert entries["fresh"]["judges"][0]["name"] == "polite"
    assert entries["fresh"]["expectations"][0]["spec"] == "y.s"


def test_no_redraw_loses_typing_or_hides_an_edit(lab, page):
    with lab.serving("builder") as url:
        page.goto(f"{url}?entry=q1")
        page.evaluate("document.querySelectorAll('details').forEach(d => d.open = true)")
        page.fill("#entry-input", "unsaved")
        page.fill("#jsonl", "pasted")
        type_in(page, "#set_gate-holdout_margin", "wide")
        type_in(page, "#set_weights-drift_weight", "5")
        expect(page.get_by_label("namespace_weights: drift:")).to_have_value("5")
        page.fill("#judge-name", "polite")
        page.fill("#judge-body", "Be polite")
        page.click("#add_judge")
        expect(page.locator("#judge-name")).to_have_value("")
        expect(page.locator(".problem")).to_contain_text("valid number")
        page.click("#undo")
        expect(page.locator("#set_gate-holdout_margin")).to_have_value("")
        expect(page.locator(".problem")).to_have_count(0)
        expect(page.locator("#entry-input")).to_have_value("unsaved")
        expect(page.locator("#jsonl")).to_have_value("pasted")

        lab.write("brief.md", "Edited elsewhere")
        page.click("#validate")
        page.click("#catch-up")
        page.click("#confirm-yes")
        expect(page.locator("#brief")).to_have_value("Edited elsewhere")
        page.fill("#set_gate-promote_margin", "0.2")
        page.click("#apply", delay=400)
        page.click("#confirm-yes")
        expect(page.locator("#result")).to_contain_text("Applied")
    wanted = {"namespace_weights": {"drift:": 5}, "promote_margin": 0.2}
    assert json.loads(lab.read("scoring.json")) == wanted
