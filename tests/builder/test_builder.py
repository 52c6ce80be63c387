"""The builder's operations, through the one call that the forms, the copilot and MCP share."""

import gc
import json
import os
import re
import sys

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from lab import AGENT, entry, questions

from zicato.builder.editor import DraftEditor
from zicato.builder.operations import BUILDING, call
from zicato.contract.settings import load_project
from zicato.errors import ConfigError
from zicato.tournament.structures import STRUCTURES

FILES = ("board.jsonl", "brief.md", "scoring.json", "pyproject.toml")
NAMED_IN_THE_DESIGN = """
set_structure set_param set_holdout set_proposer set_proposer_quality set_screening
set_experiment_memory set_weights set_namespace_weights set_gate edit_board_entry remove_board_entry
add_judge remove_judge set_board_meta set_brief estimate_cost validate preflight preview_apply fork
switch list_drafts revert_to_live undo compare apply
"""


@pytest.fixture
def do(lab):
    """Each call is made by a new session, as after a restart."""
    lab.board(*questions(8))
    lab.propose({"level": 3})
    return lambda name, /, **arguments: call(
        DraftEditor(load_project(lab.root), STRUCTURES), name, arguments
    )


def live(lab):
    return {name: (lab.root / name).read_bytes() for name in FILES if (lab.root / name).exists()}


def apply(do):
    return do("apply", contract_hash=do("preview_apply")["contract_hash"])


def refusal(do, name, /, **arguments):
    with pytest.raises(ConfigError) as caught:
        do(name, **arguments)
    return caught.value


def test_every_operation_has_its_name():
    assert set(NAMED_IN_THE_DESIGN.split()) <= set(BUILDING)


@pytest.mark.slow
def test_edits_touch_no_live_file_and_the_next_evolve_is_as_predicted(lab, do):
    lab.jobs.evolve()
    before = live(lab)
    assert do("preview_apply")["rolls_epoch"] is False
    do("set_structure", structure="racing")
    do("set_param", key="field_size", value=3)
    do("set_gate", sequential_gate={"enabled": True, "max_sweeps": 4})
    do("set_proposer", proposer="search")
    do("edit_board_entry", entry=entry("q9"))
    preview = do("set_brief", text="Say yes.")
    assert live(lab) == before
    assert (preview["rolls_epoch"], preview["changed"]) == (
        True,
        ["board", "brief", "scoring", "proposer"],
    )
    assert preview["changes"]["scoring"]["tournament.params.field_size"] == [1, 3]
    assert "+Say yes." in preview["diff"]

    assert set(apply(do)["written"]) == set(FILES)
    runs, cost = lab.jobs.evolve().data["runs"], preview["cost"]
    assert lab.record("config.json", "e1")["contract_hash"] == preview["contract_hash"]
    assert cost["min_runs"] <= runs["executed"] - runs["for_gain"] <= cost["max_runs"]
    assert not do("preview_apply")["diff"]


@pytest.mark.parametrize(
    ("name", "arguments", "written"),
    [
        (
            "set_holdout",
            {"fraction": 0.5, "ladder": {"budget": 3, "enabled": True}},
            {"overfitting": {"holdout_fraction": 0.5, "ladder": {"budget": 3}}},
        ),
        (
            "set_holdout",
            {"max_generations_per_contract": 0, "random_baseline_every_n": 2},
            {"overfitting": {"random_baseline_every_n": 2}},
        ),
        (
            "set_screening",
            {"entries": 2, "veto_only": True},
            {"proposer_quality": {"screen_entries": 2, "screen_veto_only": True}},
        ),
        ("set_proposer_quality", {"best_of_n": 1}, {"proposer_quality": {"best_of_n": 1}}),
        (
            "set_experiment_memory",
            {"cross_epoch": True},
            {"experiment_memory": {"cross_epoch": True}},
        ),
        (
            "set_weights",
            {"drift_weight": 2, "severity_weights": {"info": 1, "warning": 4}},
            {"namespace_weights": {"drift:": 2}, "severity_weights": {"warning": 4}},
        ),
        (
            "set_namespace_weights",
            {"namespace_weights": {"cost:": 0}},
            {"namespace_weights": {"cost:": 0}},
        ),
        ("set_gate", {"pass_rate_monotonicity": False}, {"pass_rate_monotonicity": False}),
        (
            "set_structure",
            {"structure": "Climb"},
            {"tournament": {"structure": "climb", "params": {}}},
        ),
    ],
)
def test_a_setter_writes_its_keys_and_no_default(lab, do, name, arguments, written):
    do(name, **arguments)
    apply(do)
    assert json.loads(lab.read("scoring.json")) == written


@pytest.mark.parametrize(
    ("name", "arguments", "place", "words"),
    [
        ("set_gate", {"promote_margin": -1}, ("promote_margin",), "greater than or equal to 0"),
        ("set_gate", {"promote_margin": "0,1"}, ("promote_margin",), "valid number"),
        ("set_gate", {"sequential_gate": {"alpha": 3}}, ("sequential_gate", "alpha"), "0.5"),
        ("set_gate", {"promote_margn": 1}, (), 'Did you mean "promote_margin"'),
        ("set_holdout", {"fraction": 1}, ("fraction",), "less than 1"),
        ("set_holdout", {"ids": ["q99"]}, ("ids",), 'no entry "q99"'),
        ("set_holdout", {"ladder": 3}, ("ladder",), "should be an object"),
        ("set_weights", {"per_kind_weights": {"a": -1}}, ("per_kind_weights", "a"), "greater"),
        ("set_structure", {"structure": "swis"}, ("structure",), 'Did you mean "swiss"'),
        ("set_param", {"key": "field_size", "value": 4}, ("value",), "a gauntlet has one"),
        ("set_proposer", {"proposer": "../elsewhere"}, ("proposer",), "inside the project"),
        (
            "edit_board_entry",
            {"entry": entry("a", "", "(", "regex")},
            ("entry", "expectations", 0, "spec"),
            "regular expression",
        ),
        (
            "edit_board_entry",
            {"entry": entry("q1"), "replaces": ""},
            ("entry", "id"),
            "the same id",
        ),
        ("add_judge", {"entry_id": "q1", "judge": {"name": "j"}}, ("judge", "mode"), "missing"),
        ("import_board", {"jsonl": '\n{"id": "a"}'}, ("jsonl",), "pasted:2"),
        ("fork", {"name": "live"}, ("name",), "cannot name a draft"),
        ("switch", {"name": "other"}, ("name",), "no draft"),
        ("remove_board_entry", {}, ("entry_id",), "missing"),
    ],
)
def test_a_bad_edit_is_refused_at_its_field_and_changes_nothing(do, name, arguments, place, words):
    error = refusal(do, name, **arguments)
    assert error.places[0] == place
    assert words in error.problems[0]
    assert "nothing to undo" in str(refusal(do, "undo"))


def test_the_board_editor_leaves_other_lines_as_they_were_typed(lab, do):
    typed = '{"ID":"q1",   "Input":"1"}'
    lab.write("board.jsonl", f"\ufeff{typed}\r\n{json.dumps(entry('q2'))}\r\n".encode())
    lab.write("judges.py", "def quiet(result): return None")
    do(
        "import_board",
        jsonl=f"\ufeff{json.dumps(entry('q3'))}\r\n\r\n{json.dumps(entry('q2', 'x'))}",
    )
    do("edit_board_entry", entry=entry("q4"), replaces="q3")
    do("set_board_meta", disable_drift=["looping"])
    do("set_holdout", ids=["q4"])
    for name in "ab":
        do(
            "add_judge",
            entry_id="q2",
            judge={"name": name, "mode": "python", "body": "judges:quiet"},
        )
    changes = do("remove_judge", entry_id="q2", name="a")["changes"]["board"]
    assert changes == {"added": ["q4"], "removed": [], "changed": ["q2"], "meta": True}
    apply(do)
    meta, first, second, third, end = live(lab)["board.jsonl"].decode().split("\r\n")
    assert (json.loads(meta)["disable_drift"], first, end) == (["looping"], typed, "")
    assert [judge["name"] for judge in json.loads(second)["judges"]] == ["b"]
    assert json.loads(third)["tags"] == ["holdout"]


def test_other_spellings_in_the_file_are_edited_in_place(lab, do):
    lab.scoring(Promote_Margin=0.2, drift_weight=3)
    lab.write("pyproject.toml", "# mine\n" + lab.read("pyproject.toml"))
    do("set_gate", promote_margin=0.3)
    do("set_weights", drift_weight=4)
    do("set_proposer", proposer="search")
    apply(do)
    assert json.loads(lab.read("scoring.json")) == {
        "Promote_Margin": 0.3,
        "namespace_weights": {"drift:": 4},
    }
    assert lab.read("pyproject.toml").startswith("# mine\n")


def test_drafts_are_forked_compared_undone_and_reverted(do):
    do("set_gate", promote_margin=0.1)
    do("fork", name="wide")
    do("set_structure", structure="swiss")
    do("remove_board_entry", entry_id="q8")
    found = do("compare", name_a="default", name_b="session")
    assert (found["scoring"]["tournament.structure"], found["board"]["removed"]) == (
        ["gauntlet", "swiss"],
        ["q8"],
    )
    assert "promote_margin" not in found["scoring"]
    assert do("switch", name="default")["changes"]["scoring"] == {"promote_margin": [0.01, 0.1]}
    assert not do("revert_to_live")["diff"]
    assert do("undo")["changes"]["scoring"] == {"promote_margin": [0.01, 0.1]}
    do("switch", name="wide")
    assert do("undo")["changes"]["board"]["removed"] == []
    assert do("list_drafts")["drafts"][1] == {"name": "wide", "edited": True, "undo_steps": 1}


def test_apply_refuses_an_old_hash_and_an_invalid_draft(lab, do):
    before, old = live(lab), do("set_brief", text="one")["contract_hash"]
    do("set_brief", text="two")
    assert "changed since this preview" in str(refusal(do, "apply", contract_hash=old))
    do("edit_board_entry", entry=entry("q1", "1", "graders:later", "predicate"))
    assert "cannot import" in str(refusal(do, "apply", contract_hash=old))
    lab.write("graders.py", "def later(result): return True")
    assert do("validate")["valid"]
    assert live(lab) == before


def test_a_grader_added_to_an_imported_file_is_found(lab, do):
    lab.write("growing_graders.py", "def first(result): return True")
    do("edit_board_entry", entry=entry("q1", "1", "growing_graders:second", "predicate"))
    assert not do("validate")["valid"]
    lab.write("growing_graders.py", "def second(result): return True")
    assert do("validate")["valid"]


def test_a_draft_is_validated_while_another_thread_imports(do, monkeypatch):
    finders = {f"/imported/{number}": object() for number in range(5_000)}
    monkeypatch.setattr(sys, "path_importer_cache", finders)

    def import_a_package(phase, info):
        """Stands for the thread, which can get its turn during any garbage collection."""
        finders[f"/imported/{len(finders)}"] = object()

    gc.callbacks.append(import_a_package)
    try:
        assert do("validate")["valid"]
    finally:
        gc.callbacks.remove(import_a_package)


def test_edits_in_a_draft_and_in_the_files_are_both_kept(lab, do):
    do("edit_board_entry", entry=entry("mine"))
    do("set_gate", promote_margin=0.1)
    lab.board(*questions(7), entry("q8", "changed"), entry("theirs"))
    lab.scoring(pass_weight=2)
    lab.write("brief.md", "Edited elsewhere")
    do("revert_to_live", keep_edits=True)
    assert apply(do)["written"] == ["board.jsonl", "scoring.json"]
    inputs = {item["id"]: item["input"] for item in lab.cli_json("board", "list")}
    assert (inputs["q8"], list(inputs)[-2:]) == ("changed", ["theirs", "mine"])
    assert json.loads(lab.read("scoring.json")) == {"pass_weight": 2, "promote_margin": 0.1}
    assert lab.read("brief.md") == "Edited elsewhere"


def test_a_fork_applies_only_its_own_edits(lab, do):
    do("fork", name="strict")
    do("set_gate", promote_margin=0.1)
    do("switch", name="default")
    do("edit_board_entry", entry=entry("new"))
    apply(do)
    do("switch", name="strict")
    assert apply(do)["written"] == ["scoring.json"]
    assert '"new"' in lab.read("board.jsonl")


@pytest.mark.parametrize(("keep", "margin"), [("draft", 0.1), ("files", 0.5)])
def test_a_conflict_blocks_the_apply_until_a_side_is_chosen(lab, do, keep, margin):
    do("set_gate", promote_margin=0.1)
    lab.scoring(promote_margin=0.5)
    [conflict] = do("set_brief", text="An edit that does not settle it")["conflicts"]
    assert (conflict["draft"], conflict["files"]) == ("0.1", "0.5")
    assert do("preview_apply")["outdated"] == ["scoring"]
    with pytest.raises(ConfigError, match="promote_margin was changed both"):
        apply(do)
    assert not (lab.root / "brief.md").exists()
    do("resolve_conflict", name=conflict["name"], keep=keep)
    apply(do)
    assert json.loads(lab.read("scoring.json")) == {"promote_margin": margin}


def test_an_apply_is_undone_and_later_edits_of_the_files_stay(lab, do):
    before = live(lab)["board.jsonl"]
    do("remove_board_entry", entry_id="q1")
    apply(do)
    lab.write("brief.md", "Written later")
    do("undo_apply")
    assert (live(lab)["board.jsonl"], lab.read("brief.md")) == (before, "Written later")
    assert do("preview_apply")["changes"]["board"]["removed"] == ["q1"]
    assert "no apply to undo" in str(refusal(do, "undo_apply"))


def test_a_base_that_format_1_did_not_store_is_never_written_to_a_file(lab, do):
    lab.write("brief.md", "The original")
    do("set_brief", text="Edited")
    for path in lab.root.glob(".zicato/drafts/*.json"):
        if "The original" in path.read_text():
            path.unlink()
    lab.write("brief.md", "On another branch")
    assert [found["name"] for found in do("preview_apply")["conflicts"]] == ["brief"]
    lab.write("brief.md", "The original")
    apply(do)
    do("undo_apply")
    assert lab.read("brief.md") == "The original"


@pytest.mark.slow
def test_the_noise_of_a_preflight_follows_the_replicates(lab, do):
    lab.agent(AGENT.replace('"yes" if int(message)', '"yes" if ctx.seed % 2 * int(message)'))
    lab.scoring(promote_margin=0.001)
    do("set_param", key="replicates", value=4)
    do("preflight", max_runs=40)

    def advice(replicates):
        return str(do("set_param", key="replicates", value=replicates)["warnings"])

    at_four, at_one = (float(re.search(r"Raise it to ([\d.]*\d)", advice(n))[1]) for n in (4, 1))
    assert at_one == pytest.approx(2 * at_four, rel=0.02)
    assert "its noise is not known" in advice(5)


def test_a_draft_is_renamed_and_deleted(do):
    do("fork", name="a")
    do("set_brief", text="Kept")
    do("rename_draft", name="b")
    do("delete_draft", name="default")
    assert [(d["name"], d["edited"]) for d in do("list_drafts")["drafts"]] == [("b", True)]


def test_shared_params_stay_when_the_structure_changes(do):
    do("set_structure", structure="racing")
    do("set_param", key="field_size", value=5)
    do("set_param", key="replicates", value=3)
    assert "at least 2" in str(refusal(do, "set_param", key="eta", value=-5))
    do("set_structure", structure="swiss")
    params = do("get_draft")["scoring"]["tournament"]["params"]
    assert (params["field_size"], params["replicates"]) == (5, 3)
    cost = do("set_structure", structure="climb")["cost"]
    assert sum(term["min_runs"] for term in cost["breakdown"]) == cost["min_runs"]
    assert cost["min_runs"] <= cost["max_runs"]


@pytest.mark.parametrize(
    "typed",
    [
        {"Tournament": {"Structure": "swiss", "Params": {"Field_Size": 3}}},
        {"tournament": {"structure": "swiss", "params": [1]}},
    ],
)
def test_a_param_is_set_however_the_tournament_was_typed(lab, do, typed):
    lab.scoring(**typed)
    assert not do("set_param", key="field_size", value=6)["errors"]
    tournament = do("get_draft")["scoring"]["tournament"]
    assert (tournament["structure"], tournament["params"]["field_size"]) == ("swiss", 6)


def test_apply_is_all_or_nothing(lab, do, monkeypatch):
    do("remove_board_entry", entry_id="q1")
    do("set_brief", text="new")
    do("set_gate", promote_margin=0.1)
    before, replace = live(lab), os.replace

    def failing(source, target):
        if target.name == "scoring.json":
            raise PermissionError(13, "Permission denied")
        replace(source, target)

    with monkeypatch.context() as patch:
        patch.setattr(os, "replace", failing)
        with pytest.raises(ConfigError, match=r"scoring\.json: Permission denied"):
            apply(do)
    assert live(lab) == before
    assert len(apply(do)["written"]) == 3


def test_no_key_reaches_a_draft(lab, do, monkeypatch):
    monkeypatch.setenv("MY_API_KEY", key := "k" * 30)
    assert "holds a key" in str(refusal(do, "set_brief", text=f"use {key}"))
    do("preview_apply")
    assert key not in lab.workspace_text()
    assert lab.read(".zicato/.gitignore") == "*\n"


@pytest.mark.slow
def test_preflight_measures_the_draft_and_leaves_the_epoch_alone(lab, do):
    noisy = "def answer(m): return 'yes' if random.random() < LEVEL / 9 else 'no'"
    lab.agent(f"{AGENT.replace('= 1', '= 5')}\nimport random\n{noisy}")
    lab.jobs.evolve()
    stored, before = lab.stored_runs(), live(lab)
    most = do("import_board", jsonl="\n".join(map(json.dumps, questions(20))))["cost"][
        "preflight_runs"
    ]
    assert "nothing was spent" in str(refusal(do, "preflight", max_runs=10))
    result = do("preflight", max_runs=most)
    assert 5 * 14 < result["runs"]["executed"] <= most
    assert (lab.stored_runs(), live(lab), lab.cli_json("status")["closed"]) == (
        stored,
        before,
        False,
    )
    (warning,) = do("validate")["warnings"]
    assert warning["severity"] == "refuse"
    assert re.search("luck alone can promote", warning["message"])
    assert not do("set_gate", sequential_gate={"enabled": True})["warnings"]


ANY = st.recursive(
    st.none()
    | st.booleans()
    | st.integers(-1, 3)
    | st.floats()
    | st.sampled_from(["", "q1", "\ud800", "a\0"]),
    lambda inner: (
        st.lists(inner, max_size=2)
        | st.dictionaries(st.sampled_from(["id", "enabled", "name"]), inner, max_size=2)
    ),
    max_leaves=3,
)


@pytest.mark.slow
@settings(max_examples=150, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.sampled_from(sorted(set(BUILDING) - {"preflight"})), st.data())
def test_any_arguments_give_a_result_or_a_reason(lab, do, name, data):
    before, schema = live(lab), BUILDING[name].schema
    optional = {key: ANY for key in schema["properties"] if key not in schema["required"]}
    chosen = data.draw(st.lists(st.sampled_from(sorted(optional)), max_size=2)) if optional else []
    arguments = data.draw(st.fixed_dictionaries(dict.fromkeys([*schema["required"], *chosen], ANY)))
    try:
        json.dumps(do(name, **arguments), allow_nan=False)
    except ConfigError as error:
        assert error.problems  # noqa: PT017
    assert live(lab) == before
