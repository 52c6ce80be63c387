"""No sequence of edits in drafts and in files loses one of them silently."""

import json
import tempfile
from pathlib import Path

from hypothesis import given, settings
from hypothesis import strategies as st
from lab import entry

from zicato.builder.editor import DraftEditor
from zicato.builder.operations import call
from zicato.contract.settings import load_project
from zicato.tournament.structures import STRUCTURES

ENTRIES, WEIGHTS, DRAFTS = ["a", "b", "c"], ["x", "y"], ["default", "other"]
THINGS = st.sampled_from(ENTRIES + WEIGHTS)
# A value of 0 removes the entry or the weight.
STEPS = st.one_of(
    st.tuples(st.sampled_from([*DRAFTS, "files"]), THINGS, st.integers(0, 3)),
    st.tuples(st.just("apply"), st.sampled_from(DRAFTS), st.sampled_from(["draft", "files"])),
)


def write_files(root, values):
    entries = [entry("fixed"), *(entry(n, str(values[n])) for n in ENTRIES if values[n])]
    (root / "board.jsonl").write_text("".join(json.dumps(item) + "\n" for item in entries))
    weights = {name: values[name] for name in WEIGHTS if values[name]}
    (root / "scoring.json").write_text(json.dumps({"per_judge_weights": weights}))


def read_files(root):
    entries = map(json.loads, (root / "board.jsonl").read_text().splitlines())
    found = {item["id"]: int(item["input"]) for item in entries if item["id"] != "fixed"}
    found |= json.loads((root / "scoring.json").read_text()).get("per_judge_weights", {})
    return {name: found.get(name, 0) for name in ENTRIES + WEIGHTS}


def edit_draft(editor, shown, name, value):
    if name in WEIGHTS:
        weights = {n: v for n in WEIGHTS if (v := (shown | {name: value})[n])}
        call(editor, "set_weights", {"per_judge_weights": weights})
    elif value:
        call(editor, "edit_board_entry", {"entry": entry(name, str(value))})
    elif shown[name]:
        call(editor, "remove_board_entry", {"entry_id": name})


def shown_by(editor):
    found = {e["id"]: e["input"] for e in map(json.loads, editor.draft.board.splitlines())}
    found |= json.loads(editor.draft.scoring).get("per_judge_weights", {})
    return {name: int(found.get(name, 0)) for name in ENTRIES + WEIGHTS}


@settings(max_examples=25, derandomize=True, deadline=None)
@given(st.lists(STEPS, min_size=4, max_size=10))
def test_every_edit_is_applied_unless_the_user_chose_the_other_side(steps):
    with tempfile.TemporaryDirectory() as folder:
        root = Path(folder)
        (root / "pyproject.toml").write_text(
            '[tool.zicato]\nentrypoint = "merged_agent:answer"\nmutable_trees = ["merged_agent.py"]'
        )
        (root / "merged_agent.py").write_text(
            '# zicato:mutable id="p"\nP = "a"\ndef answer(message): return P'
        )
        files = dict.fromkeys(ENTRIES + WEIGHTS, 0) | {"a": 1, "x": 1}
        write_files(root, files)
        editor = DraftEditor(load_project(root), STRUCTURES)
        editor.fork("other")
        # For each draft and thing: the value that the files had, and the value that was typed.
        edits = {name: {} for name in DRAFTS}
        for step in [*steps, ("apply", "default", "draft"), ("apply", "other", "files")]:
            if step[0] == "files":
                files[step[1]] = step[2]
                write_files(root, files)
                continue
            name = step[1] if step[0] == "apply" else step[0]
            draft = editor.on(name)
            mine = edits[name] = {n: e for n, e in edits[name].items() if e[0] != e[1]}
            wanted = files | {thing: typed for thing, (_, typed) in mine.items()}
            assert shown_by(draft) == wanted
            clashes = {n for n, (was, typed) in mine.items() if files[n] not in (was, typed)}
            if step[0] != "apply":
                _, thing, value = step
                edit_draft(draft, wanted, thing, value)
                if value != wanted[thing]:  # An edit that the files have too is no longer one.
                    edits[name] = {n: e for n, e in mine.items() if e[1] != files[n]}
                    was = mine[thing][0] if thing in clashes else files[thing]
                    edits[name][thing] = (was, value)
                continue
            conflicts = [conflict["name"] for conflict in draft.preview_apply()["conflicts"]]
            assert {conflict[-1] for conflict in conflicts} == clashes
            for conflict in conflicts:
                draft.resolve_conflict(conflict, step[2])
            draft.apply(draft.preview_apply()["contract_hash"])
            files = wanted | {thing: files[thing] for thing in clashes if step[2] == "files"}
            assert read_files(root) == files
            edits[name] = {}
