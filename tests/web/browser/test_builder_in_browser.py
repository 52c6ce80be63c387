"""The builder in a real browser."""

import json
import threading

import pytest
from browsing import MARKUP, fits_a_phone, open_all_sections
from lab import AGENT, entry, questions
from model_server import Calls
from playwright.sync_api import expect

pytestmark = pytest.mark.slow


def type_in(page, selector, text):
    page.fill(selector, text)
    page.press(selector, "Tab")


def apply(page):
    page.click("#apply")
    page.click("#confirm-yes")
    expect(page.locator("#result")).to_contain_text("Applied")


def new_entry(page, name, message):
    page.click("#new-entry")
    page.fill("#entry-id", name)
    page.fill("#entry-input", message)


def board(lab):
    return {item["id"]: item for item in lab.cli_json("board", "list")}


def test_edit_undo_compare_apply_and_the_next_evolve_is_as_predicted(lab, page):
    lab.board(*questions(8))
    lab.evolve(in_subprocess=True)
    with lab.serving("builder") as url:
        page.goto(url)
        expect(page.locator("#fate")).to_contain_text("continues its series")
        page.select_option("#structure", "racing")
        type_in(page, "#param-field_size", "many")
        expect(page.locator(".field:has(#param-field_size) .problem")).to_be_in_viewport()
        type_in(page, "#param-field_size", "3")
        expect(page.locator("#changes")).to_contain_text("field_size 1 → 3")
        expect(page.locator(".problem")).to_have_count(0)
        type_in(page, "#param-replicates", "5")
        page.click("#undo")
        expect(page.locator("#param-replicates")).to_have_value("1")

        open_all_sections(page)
        page.fill("#fork-name", "strict")
        page.click("#fork")
        page.check("#set_gate-sequential_gate-enabled")
        page.select_option("#compare-a", "default")
        page.click("#compare")
        expect(page.locator("#result li")).to_have_text(["sequential_gate.enabled false → true"])
    page.click("#undo")
    expect(page.get_by_text("The server has stopped")).to_be_in_viewport()

    with lab.serving("builder") as url:
        page.goto(url)
        expect(page.locator("#switch")).to_have_value("strict")
        expect(page.locator("#fate")).to_contain_text("the next evolve closes e0")
        predicted = page.get_attribute("#hash", "title")
        least, _, most, _ = page.inner_text("#cost").replace(",", "").split()
        for _ in range(4):
            page.keyboard.press("Tab")
            if page.evaluate("document.activeElement.id") == "apply":
                break
        page.keyboard.press("Enter")
        page.click("#confirm-no")
        assert not (lab.root / "scoring.json").exists()
        apply(page)
        assert fits_a_phone(page)
    runs = lab.evolve(in_subprocess=True).data["runs"]
    assert lab.record("config.json", "e1")["contract_hash"] == predicted
    assert int(least) <= runs["executed"] - runs["for_gain"] <= int(most)


def test_opening_and_saving_an_entry_changes_nothing_in_it(lab, page):
    lab.model("return 'Hello'")
    specs = {
        "answer": ["a", "b"],
        "number": {"value": 1.5, "tolerance": 0.1},
        "json": {"a": [1]},
        "tool_calls": {"calls": [{"name": "f", "arguments": {"x": 1}}], "never": ["g"]},
        "rubric": {"rubric": "kind", "threshold": 5},
    }
    rich = [
        entry("q1", f"\n{MARKUP}\r\n", tags=["a, b"], weight=2.5, context={"k": [2**63 + 1, 1.0]}),
        {"id": "talk", "kind": "multi_turn_scripted", "turns": [{"user": "a\nb"}, {"user": "c"}]},
        {"id": "role", "kind": "multi_turn_emulated", "user_persona": {"goal": "g"}},
        *(entry(kind, 'Say "été"', spec, kind, budget_s=3) for kind, spec in specs.items()),
    ]
    lab.board(*rich)
    with lab.serving("builder") as url:
        page.goto(url)
        for item in rich:
            page.click(f"#open-{item['id']}")
            expect(page.locator("#entry-id")).to_have_value(item["id"])
            page.click("#entry-save")
            expect(page.locator("#entry-id")).to_have_count(0)
            expect(page.locator(f"#open-{item['id']}")).to_be_focused()
        expect(page.locator("#changes")).to_have_text("No difference.")
        page.fill("#find", '"été"')
        expect(page.locator(".opener b")).to_have_text(list(specs))


def test_entries_judges_and_weights_are_added_with_the_forms(lab, page):
    lab.model("return 'Hello'")
    with lab.serving("builder") as url:
        page.goto(url)
        new_entry(page, "q1", "7")
        page.get_by_label("Accepted answers").first.fill("yes")
        page.click("#entry-save")
        expect(page.locator(".field:has(#entry-id) .problem")).to_be_in_viewport()
        page.fill("#entry-id", "fresh")
        page.click("#entry-save")
        page.click("#open-fresh")
        page.get_by_label("Kind of expectation").nth(1).select_option("tool_calls")
        page.get_by_role("textbox", name="Tool", exact=True).first.fill("refund")
        page.get_by_role("textbox", name="Arguments, as JSON").first.fill('{"order": 7}')
        page.get_by_label("Kind of expectation").nth(2).select_option("number")
        page.get_by_role("textbox", name="Number").fill("18")
        page.click("#entry-save")
        expect(page.locator("#entry-id")).to_have_count(0)
        page.click("#open-fresh")
        page.click("#judges > summary")
        page.fill("#judge-name", "polite")
        page.fill("#judge-body", "Be polite")
        page.click("#add_judge")
        expect(page.locator("#remove-judge1")).to_be_visible()
        open_all_sections(page)
        page.fill("#jsonl", json.dumps(entry("q5")))
        page.click("#import_board")
        page.click("#open-q2")
        page.click("#remove-q2")
        page.get_by_label("per_judge_weights: name").fill("polite")
        page.get_by_label("per_judge_weights: new value").first.fill("2")
        page.keyboard.press("Tab")
        expect(page.locator("#changes")).to_contain_text("per_judge_weights.polite unset → 2")
        apply(page)
    entries = board(lab)
    assert list(entries) == ["q1", "q3", "q4", "fresh", "q5"]
    assert entries["fresh"]["judges"][0]["name"] == "polite"
    answer, calls, number = (found["spec"] for found in entries["fresh"]["expectations"])
    assert (answer, number["value"]) == (["yes"], 18)
    assert calls["calls"] == [{"name": "refund", "arguments": {"order": 7}}]


def test_edits_made_in_an_editor_are_merged_a_conflict_is_chosen_and_an_apply_undone(lab, page):
    with lab.serving("builder") as url:
        page.goto(url)
        new_entry(page, "mine", "7")
        page.click("#entry-save")
        page.click("#open-q1")
        expect(page.locator("#entry-id")).to_have_value("q1")
        page.fill("#entry-input", "from the builder")
        page.click("#entry-save")
        expect(page.locator("#changes")).to_contain_text("Entries changed: q1")
        lab.board(entry("q1", "from the editor"), entry("q2", "changed"), entry("theirs"))
        edited = lab.read("board.jsonl")
        page.evaluate("dispatchEvent(new Event('focus'))")
        expect(page.locator(".conflict pre")).to_contain_text(["the builder", "the editor"])
        expect(page.locator("#apply")).to_be_disabled()
        page.click("#keep-draft1")
        apply(page)
        inputs = {name: item["input"] for name, item in board(lab).items()}
        assert list(inputs) == ["q1", "q2", "theirs", "mine"]
        assert (inputs["q1"], inputs["q2"]) == ("from the builder", "changed")
        page.click("#undo_apply")
        page.click("#confirm-yes")
        expect(page.locator("#result")).to_contain_text("undone")
    assert lab.read("board.jsonl") == edited


def test_a_form_that_is_out_of_date_keeps_what_was_added_elsewhere(lab, page):
    lab.model("return 'Hello'")
    with lab.serving("builder") as url:
        page.goto(f"{url}?entry=q1")
        expect(page.locator("#changes")).to_have_text("No difference.")
        open_all_sections(page)
        page.fill("#entry-input", "9")
        page.get_by_label("Accepted answers").last.fill("Paris")
        page.get_by_label("Kind of expectation").nth(1).select_option("expected_text")
        page.get_by_label("per_judge_weights: name").fill("mine")
        lab.board(entry("q1", "1", judges=[{"name": "theirs", "mode": "inline", "body": "Kind"}]))
        lab.scoring(per_judge_weights={"theirs": 2})
        page.get_by_label("per_judge_weights: new value").first.fill("3")
        page.click("#entry-save")
        expect(page.locator("#entry-id")).to_have_count(0)
        apply(page)
    saved = board(lab)["q1"]
    assert (saved["judges"][0]["name"], saved["expectations"][1]["spec"]) == ("theirs", "Paris")
    assert json.loads(lab.read("scoring.json")) == {"per_judge_weights": {"theirs": 2, "mine": 3}}


def test_unsaved_and_invalid_input_is_kept_and_marked(lab, page):
    with lab.serving("builder") as url:
        page.goto(f"{url}?entry=q1")
        open_all_sections(page)
        page.fill("#entry-input", "unsaved")
        type_in(page, "#set_gate-holdout_margin", "wide")
        type_in(page, "#set_gate-promote_margin", "0.2")
        type_in(page, "#brief", "Be brief")
        expect(page.locator("#changes")).to_contain_text("The brief")
        expect(page.locator("#unsaved")).to_have_text("2 fields are not saved")
        expect(page.locator(".problem")).to_contain_text("number")
        page.click("#open-q2")
        expect(page.get_by_text("Save or discard it before you leave")).to_be_in_viewport()

        with page.expect_event("dialog") as warning:
            page.evaluate("setTimeout(() => location.reload())")
        warning.value.dismiss()
        page.click("#apply", delay=400)
        expect(page.locator("#confirm")).to_contain_text("2 fields are not saved")
        page.click("#confirm-yes")
        expect(page.locator("#result")).to_contain_text("Applied")
        expect(page.locator("#entry-input")).to_have_value("unsaved")
        expect(page.locator("#set_gate-holdout_margin")).to_have_value("wide")
        page.click(".field:has(#set_gate-holdout_margin) .discard")
        expect(page.locator("#set_gate-holdout_margin")).to_have_value("")
        expect(page.locator("#unsaved")).to_have_text("1 field is not saved")
    assert json.loads(lab.read("scoring.json")) == {"promote_margin": 0.2}


def test_a_preflight_outlasts_a_reload_is_cancelled_and_answers_in_a_sentence(lab, page):
    waits = f"while not os.path.exists({str(lab.root / 'go')!r}): time.sleep(0.05)"
    lab.agent("import os, time" + AGENT.replace("    return", f"    {waits}\n    return"))
    with lab.serving("builder") as url:
        page.goto(url)
        page.click("#preflight")
        page.click("#confirm-yes")
        expect(page.locator("#preflight-progress")).to_be_visible()
        page.reload()
        expect(page.locator("#preflight")).to_have_count(0)
        page.click("#cancel-preflight")
        expect(page.locator("#preflight-error")).to_contain_text("cancelled")
        lab.write("go", "")
        page.fill("#preflight-runs", "20")
        page.click("#preflight")
        page.click("#confirm-yes")
        expect(page.locator("#measured")).to_contain_text("this board can tell a real change")
        assert int(page.inner_text("#measured").partition("Measured in ")[2].split()[0]) <= 20


def test_a_slow_copilot_is_stopped_and_its_edits_and_a_tabs_stay_in_their_draft(lab, page, server):
    lab.configure(auxiliary_call_llm=server.spec(), proposer="search")
    answers, ended = threading.Event(), threading.Event()

    def reply(system, user, number):
        (answers if number == 1 else ended).wait(60)
        return Calls(set_brief={"text": "By the copilot"})

    server.reply = reply
    with lab.serving("builder") as url:
        page.goto(url)
        page.fill("#message", MARKUP)
        page.keyboard.press("Enter")
        expect(page.locator("#talk")).to_contain_text(MARKUP)
        other = page.context.new_page()
        other.goto(url)
        open_all_sections(other)
        other.fill("#fork-name", "second")
        other.click("#fork")
        expect(other.locator("#switch")).to_have_value("second")
        answers.set()
        expect(page.locator("#brief")).to_have_value("By the copilot")
        page.click("#stop")
        expect(page.locator("#talk")).to_contain_text("You stopped me")
        ended.set()
        page.select_option("#structure", "swiss")
        expect(page.locator("#changes")).to_contain_text("swiss")
        other.reload()
        expect(other.locator("#changes")).to_have_text("No difference.")
