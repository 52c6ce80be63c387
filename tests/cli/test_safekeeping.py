"""Nothing of the user's is lost or leaked, and no money is spent past a limit in silence."""

import os
import resource
import subprocess
import sys
from pathlib import Path
from urllib.parse import quote

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from lab import AGENT, NO_HOLDOUT, questions

from zicato._util.redaction import Redactor
from zicato.source.diff import changed_lines, unified_diff
from zicato.source.snapshot import Snapshot

RANDOM = "Zq7xK2mW9pL4vB8nR3tY"


def test_apply_writes_nothing_from_a_damaged_snapshot(lab):
    lab.propose({"level": 3})
    lab.evolve()
    for generation in ("v0", "v1"):
        stored = lab.root / f".zicato/epochs/e0/generations/{generation}/snapshot/agent/core.py"
        whole = stored.read_bytes()
        for damaged in (b"", whole[:-12], bytes(len(whole)), None):
            stored.unlink() if damaged is None else stored.write_bytes(damaged)
            assert "is damaged" in lab.cli("apply", status=4).stderr
            assert lab.read("agent/core.py") == AGENT
        stored.write_bytes(whole)


def test_what_a_power_cut_can_damage_is_made_again_and_the_rest_is_flushed(lab, monkeypatch):
    flushed, fsync = set(), os.fsync
    monkeypatch.setattr(os, "fsync", lambda fd: flushed.add(os.fstat(fd).st_ino) or fsync(fd))
    lab.propose({"level": 0}, {"level": 3})
    lab.evolve()
    files = [path for path in (lab.root / ".zicato/epochs").rglob("*") if path.is_file()]
    for path in files:
        if path.stat().st_ino not in flushed:
            path.write_bytes(bytes(path.stat().st_size or 9))
    assert lab.stored_runs()[0].read_bytes()[0] == 0
    lab.cli("show", "q1"), lab.cli("report"), lab.cli("status")
    assert lab.evolve().decisions == ["promoted"]
    next(lab.root.glob(".zicato/**/v2/runs/q1/events.jsonl")).write_bytes(bytes(9))
    assert "events cannot be read" in lab.cli("show", "q1", "--generation=v2", "--json").stdout


@pytest.mark.parametrize(
    ("variables", "secret"),
    [
        *[({name: "hunter2-hunter"}, "hunter2-hunter") for name in ("KEY_2", "DB_PASS", "GH_PAT")],
        ({"DB_PASSWORD_PROD": "Summer2024!x"}, "Summer2024!x"),
        ({"CONN": "Server=x;Password=Tr0ub4dor&3;"}, "Tr0ub4dor&3"),
        ({"API_KEYS": "first-key-1,second-key-2"}, "second-key-2"),
        ({"REDIS_URL": "redis://:open-sesame@cache:6379/0"}, "open-sesame"),
        ({"DB_PASSWORD": "p@ss/word!"}, quote("p@ss/word!", "")),
        ({"HOOK": f"https://chat.example/hooks/{RANDOM}"}, RANDOM),
        ({}, f"ghp_{RANDOM}"),
        ({}, f"AIzaSy{RANDOM}{RANDOM}"),
        ({}, f"eyJ{RANDOM}.eyJ{RANDOM}.{RANDOM}"),
    ],
)
def test_a_secret_is_known_by_its_name_or_shape(tmp_path, variables, secret):
    assert Redactor(variables, tmp_path)(f"failed: {secret}.") == "failed: [redacted]."


def test_a_secret_is_known_by_its_origin_and_settings_are_not_secrets(tmp_path):
    (root := tmp_path / "bot").mkdir()
    (tmp_path / ".env").write_text(
        f"\ufeffSEARCH = {RANDOM[:16]}\r\nMODEL=claude-sonnet-4-5-20250929\r\n"
    )
    (root / ".env.local").write_text('export DB_PASS="two words here"')
    redact = Redactor(
        {"AUTH_MODE": "password", "MAX_TOKENS": "10000000", "DB": "x://me:password@db"}, root
    )
    assert redact(f"{RANDOM[:16]} two words here") == "[redacted] [redacted]"
    assert redact(kept := "claude-sonnet-4-5-20250929 password 10000000") == kept


@given(st.integers(0, 60_000))
@settings(max_examples=20)
def test_no_part_of_a_secret_survives_where_a_huge_text_is_cut(position):
    redact = Redactor({"MY_KEY": RANDOM * 2}, Path("/nowhere"))
    text = (RANDOM * 2 * 2_000).rjust(position + 80_000, ".") * 2
    assert RANDOM[:4] not in redact.shortened(text, 1000)


@pytest.mark.slow
def test_a_key_that_would_go_to_another_host_is_warned_of(lab, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "dummy")
    warned = {}
    for place in ("models.example/v1", "models.example/v1 api_key_env=OTHER", "127.0.0.1:1/v1"):
        lab.configure(harness_call_llm=f"openai:m@https://{place}")
        warned[place] = "OPENAI_API_KEY will be sent to" in lab.evolve("--zicato-max-runs=1").text
    assert list(warned.values()) == [True, False, False]


@pytest.mark.parametrize(
    ("option", "message"),
    [
        ("max_token=5", 'Did you mean "max_tokens"?'),
        ("max_tokens=16,000", "a whole number"),
        (f"api_key_env=sk-{RANDOM}", "never the key"),
    ],
)
def test_a_bad_option_of_a_model_is_refused_without_repeating_it(lab, option, message):
    lab.configure(harness_call_llm=f"openai:m {option}")
    said = lab.refused()
    assert message in said
    assert RANDOM not in said


def test_a_token_cap_that_cannot_hold_says_so_after_one_run(lab):
    result = lab.evolve("--zicato-max-tokens=5000", "--zicato-rounds=1")
    result.stdout.fnmatch_lines([". *1 run*", "warning: the harness reported no tokens*"])


@pytest.mark.parametrize("hard", [100, 1024])
@pytest.mark.slow
def test_the_limit_on_open_files_is_raised_or_respected(lab, hard):
    lab.agent(AGENT.replace("    return", "    __import__('time').sleep(0.1)\n    return"))
    lab.board(*questions(30))
    lab.scoring(**NO_HOLDOUT)
    lab.propose({"level": 0})
    done = subprocess.run(
        [sys.executable, "-m", "pytest", "--zicato-evolve", "--zicato-concurrency=30"],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (80, hard)),
        capture_output=True,
        text=True,
    )
    assert "Runs: 60 executed\n" in done.stdout
    assert ("raise `ulimit -n`" in done.stdout) == (hard == 100)


TEXTS = st.none() | st.lists(st.sampled_from([b"a\n", b"b\n", b"c\r\n", b"d"]), max_size=14).map(
    b"".join
)


@given(st.dictionaries(st.sampled_from(["a", "b c", "d/e"]), st.tuples(TEXTS, TEXTS), min_size=1))
@settings(max_examples=40)
def test_git_applies_every_diff(tmp_path_factory, files):
    before, after = (
        Snapshot({name: sides[side] for name, sides in files.items() if sides[side] is not None})
        for side in (0, 1)
    )
    before.write(folder := tmp_path_factory.mktemp("diff"))
    if patch := unified_diff(before, after):
        subprocess.run(["git", "apply"], input=patch, cwd=folder, check=True, capture_output=True)
    assert Snapshot.read(folder) == after


def test_a_long_prompt_that_is_edited_throughout_has_the_shortest_diff():
    lines = [f"rule {n}\n".encode() for n in range(20_000)]
    edited = [b"x" + line if n % 2 else line for n, line in enumerate(lines)]
    assert changed_lines(*(Snapshot({"p": b"".join(x)}) for x in (lines, edited))) == 20_000
