"""Which other parts of its repository a project in a subfolder can reach."""

from __future__ import annotations

import contextlib
import json
import os
import re
import sys
from collections.abc import Callable, Iterable
from pathlib import Path
from urllib.parse import unquote

from zicato.source.git import repository_top


def sibling_of(path: str) -> str:
    """Return `../../libs` for `../../libs/a.py`, and nothing for a path in the project."""
    found = re.match(r"(\.\./)+[^/]+", path)
    return found[0] if found else ""


def reachable_siblings(
    root: Path, texts: Iterable[bytes], read: Callable[[str], Iterable[bytes]]
) -> set[str]:
    """Return the siblings that are named by `texts`, a variable, the import path or each other.

    Code has to name a sibling to reach it. A name that is there by chance only costs a comparison.
    `read` gives the source of one sibling.
    """
    top = repository_top(root)
    depth = len(root.relative_to(top).parts)
    left = {
        "../" * (level + 1) + name: os.fsencode(name.removesuffix(".py"))
        for level, folder in enumerate(root.parents[:depth])
        for name in os.listdir(folder)
        if name != ".git" and not root.is_relative_to(folder / name)
    }
    if not left:
        return set()
    found: set[str] = set()
    values = [*os.environ.values(), *sys.path, *_editable_installs()]
    text = b"\n".join([*texts, *(os.fsencode(v) for v in values if str(top) in v or "../" in v)])
    while named := [sibling for sibling, word in left.items() if _has_word(text, word)]:
        found.update(named)
        left = {sibling: word for sibling, word in left.items() if sibling not in found}
        text = b"\n".join(data for sibling in named for data in read(sibling))
    return found


def _has_word(text: bytes, word: bytes) -> bool:
    # The look-behind comes second, so that the search can skip ahead to the word itself.
    word = re.escape(word)
    return re.search(word + rb"(?<![\w-]" + word + rb")(?![\w-])", text) is not None


def _editable_installs() -> Iterable[str]:
    """Yield where each package was installed from, if that was a folder."""
    for entry in sys.path:
        for record in Path(entry).glob("*.dist-info/direct_url.json"):
            with contextlib.suppress(OSError, ValueError, KeyError):
                yield unquote(json.loads(record.read_bytes())["url"])
