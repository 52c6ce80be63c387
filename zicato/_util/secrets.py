"""Decides which values are secrets, by their variable's name, their shape and their origin."""

from __future__ import annotations

import contextlib
import json
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any
from urllib.parse import quote, quote_plus, unquote

SHORTEST_SECRET = 8
"""A shorter value is never redacted, because it could easily occur in ordinary text."""
SHORTEST_REAL_KEY = 20
"""Text that cannot be redacted is refused only for a key this long.

Most shorter ones are dummies.
"""
SHORTEST_RANDOM_IN_FILE = 16
"""Keys are kept in `.env` files, so a shorter random value counts as a secret there."""

_SECRET_NAME = re.compile(
    r"(KEY|TOKEN|SECRET|PASSWORD|PASSWD|CREDENTIALS?|AUTH)$"
    r"|(KEYS?|TOKEN|SECRETS?|PASSWORDS?|PASSPHRASE|COOKIE|(^|_)(PASS|PAT)|_PWD)_?\d*$",
    re.IGNORECASE,
)
_SECRET_WORD_IN_NAME = re.compile(
    r"PASSWORD|PASSWD|SECRET|API_?KEY|(^|_)(PASS|TOKEN)_", re.IGNORECASE
)
_SECRET_FIELD_ENDINGS = (
    r"pass(?:word|wd|phrase)|secret|authorization|cookie|(?:api|secret|private|access)[_-]?key"
    r"|(?:access|auth|api|refresh|bearer|session)[_-]?token"
)
_SECRET_FIELD = re.compile(rf"({_SECRET_FIELD_ENDINGS}|^token)$", re.IGNORECASE)
_FIELD_IN_TEXT = re.compile(
    rf"""((?:{_SECRET_FIELD_ENDINGS}|["']token)\\?["']\s{{0,9}}:\s{{0,9}}\\?(["']))"""
    r"""(?:(?!\\?\2).)+""",
    re.IGNORECASE,
)
_PASSWORD_SETTING = re.compile(r"\b(?:password|pwd)=([^;\s]+)", re.IGNORECASE)
_ASSIGNMENT = re.compile(
    r"""^[ \t]*(?:export[ \t]+)?(\w+)[ \t]*=[ \t]*(?:"([^"]*)"|'([^']*)'|(\S+))""", re.MULTILINE
)
_URL_PASSWORD = re.compile(r"://[^/\s:@]{0,99}:([^\s]{1,999})@")
_UUID = r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}"
_TEMPLATES = (".example", ".sample", ".template")

SHAPES = re.compile(
    r"(?<![\w-])(?:sk-[\w*-]{16,}"
    r"|(?:gh[pousr]_|github_pat_|glpat-|xox[abprs]-|tvly-|xai-|pplx-|[sr]k_live_)[\w-]{16,}"
    r"|(?:hf|gsk|r8)_[A-Za-z0-9]{30,}|AIza[\w-]{30,}|A[KS]IA[A-Z0-9]{16}"
    r"|eyJ[\w-]{8,}\.eyJ[\w-]{8,}\.[\w-]{8,})"
    r"|(?<=Bearer )[\w.~+/=-]{16,}|(?<=: Basic )[\w+/=]{16,}"
    r"|(?<=://)[^/\s:@]{0,99}:[^/\s@?]{1,999}(?=@)"
    r"|(?:(?<=[?&_]key=)|(?<=[?&]apikey=)|(?<=[?&_]token=)|(?<=[?&]sig=))[\w%.~-]{16,}"
    r"|-----BEGIN [A-Z ]{0,20}PRIVATE KEY-----[\w\s+/=\\]{0,9999}"
)
"""Matches text that is a secret wherever it appears, such as a key with a well-known prefix."""


def is_secret_name(variable: str) -> bool:
    """Return whether a variable's name says that its value is a secret."""
    return _SECRET_NAME.search(variable) is not None


def without_secret_fields(value: Any) -> Any:
    """Return JSON data without the values of fields that have a name such as `password`.

    A text may hold such a field too, since many tools return JSON as text.
    """
    if isinstance(value, str):
        return _FIELD_IN_TEXT.sub(r"\1[redacted]", value)
    if isinstance(value, list):
        return list(map(without_secret_fields, value))
    if not isinstance(value, dict):
        return value
    return {
        key: "[redacted]" if item and _SECRET_FIELD.search(key) else without_secret_fields(item)
        for key, item in value.items()
    }


def named_secrets(environment: Mapping[str, str], root: Path) -> dict[str, str]:
    """Return the values that a variable's name says are secret, each with that name."""
    keys = _key_variables(root)
    return {
        value: name
        for name, value in (*environment.items(), *_in_env_files(root))
        if len(value) >= SHORTEST_SECRET and (name in keys or _SECRET_NAME.search(name))
    }


def secret_texts(environment: Mapping[str, str], root: Path) -> set[str]:
    """Return every secret of the environment and the `.env` files, in each form that it takes."""
    found = set(named_secrets(environment, root))
    found |= {part.strip() for value in found for part in value.split(",")}
    for name, value in environment.items():
        found.update(_passwords(name, value), _random_parts(value, SHORTEST_REAL_KEY))
    for name, value in _in_env_files(root):
        found.update(_passwords(name, value), _random_parts(value, SHORTEST_RANDOM_IN_FILE))
    return {form for secret in found if len(secret) >= SHORTEST_SECRET for form in _forms(secret)}


def _forms(secret: str) -> set[str]:
    """Return a secret as it appears in plain text, in a URL and in JSON."""
    plain = secret.encode(errors="replace").decode()
    return {plain, quote(plain), quote(plain, ""), quote_plus(plain), json.dumps(plain)[1:-1]}


def _passwords(name: str, value: str) -> Iterator[str]:
    """Yield the passwords in a variable's value.

    Plain words and numbers are left out, because redacting them would spoil ordinary text.
    """
    found = [form for x in _URL_PASSWORD.findall(value) for form in (x, unquote(x))]
    found += _PASSWORD_SETTING.findall(value)
    if _SECRET_WORD_IN_NAME.search(name) and not (_is_path(value) or "://" in value):
        found.append(value)
    return (x for x in found if not (x.isdigit() or (x.isalpha() and x.islower())))


def _is_path(value: str) -> bool:
    return value.startswith(("./", "../", "~/")) or (value[:1] == "/" and value.count("/") > 2)


def _random_parts(value: str, shortest: int) -> Iterator[str]:
    """Yield the words that look generated: a UUID, or `shortest` mixed letters and digits in a row.

    Model names and dates have no such long, unbroken run.
    """
    if not _is_path(value):
        for word in re.findall(r"[\w+-]+", value):
            runs = re.findall(rf"[A-Za-z0-9]{{{shortest},}}", word)
            is_mixed = any(not (run.isalpha() or run.isdigit()) for run in runs)
            if is_mixed or re.search(_UUID, word):
                yield word


def _in_env_files(root: Path) -> Iterator[tuple[str, str]]:
    """Yield the variables of the `.env` files at or above `root`, where dotenv looks for them."""
    for folder in (root, *root.parents):
        for path in folder.glob(".env*"):
            with contextlib.suppress(OSError):  # `.env` may be a virtual environment.
                if path.is_file() and not path.name.endswith(_TEMPLATES):
                    text = path.read_text("utf-8-sig", errors="replace")
                    yield from (
                        (name, "".join(value)) for name, *value in _ASSIGNMENT.findall(text)
                    )


def _key_variables(root: Path) -> list[str]:
    """Return the variables that `api_key_env=NAME` names in the project's settings."""
    with contextlib.suppress(OSError):
        settings = (root / "pyproject.toml").read_text("utf-8", errors="replace")
        return re.findall(r"api_key_env=(\w+)", settings, re.IGNORECASE)
    return []
