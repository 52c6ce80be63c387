"""Secrets are recognised, and never reach the workspace."""

import json
import tempfile
from pathlib import Path
from urllib.parse import quote

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from lab import AGENT

from zicato._util.redaction import Redactor

RANDOM = "Zq7xK2mW9pL4vB8nR3tY"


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


LEVEL = AGENT.partition("def ")[0]


def test_no_key_and_no_absolute_path_reaches_the_workspace(lab, monkeypatch):
    keys = ["hunter2-hunter2", "from-dot-env-123", "sk-proj-abcdefghijklmnopqrst", "pa55word"]
    monkeypatch.setenv("MY_SERVICE_TOKEN", keys[0])
    lab.write(".env", f"OTHER_KEY='{keys[1]}'\n")
    lab.agent(
        LEVEL
        + """
import json, os

def answer(message, ctx):
    text = " ".join([os.environ["MY_SERVICE_TOKEN"], open(".env").read(), open("keys").read()])
    text += f" {__file__} {ctx.scratch_dir} {json.__file__} {os.path.realpath('keys')}"
    print(text)
    ctx.drift("leak", detail=text)
    if message == "2":
        json.loads(text)
    if message == "3":
        raise ValueError(text)
    return text
"""
    )
    lab.write("keys", f"{keys[2]} postgres://me:{keys[3]}@db/x")
    lab.evolve()
    stored = lab.workspace_text()
    temporary = f"{tempfile.gettempdir()}/"
    assert "[redacted]" in stored
    assert not [key for key in keys if key in stored]
    assert not [
        path for path in (str(lab.root), json.__file__, "/tmp/", temporary) if path in stored
    ]


def test_a_key_in_the_source_is_refused(lab, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "k" * 30)
    lab.agent(f"KEY = '{'k' * 30}'{AGENT}")
    assert "agent/core.py:1: holds the value of OPENAI_API_KEY" in lab.refused()
