"""Find the siblings of a project: the other parts of its repository that it may use."""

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

    Code has to name a sibling in order to use it. A name that appears by chance does no harm: that
    sibling is only copied and compared needlessly. `read` yields the source of one sibling.
    """
    top = repository_top(root)
    depth = len(root.relative_to(top).parts)
    unreached = {
        "../" * (level + 1) + name: os.fsencode(name.removesuffix(".py"))
        for level, folder in enumerate(root.parents[:depth])
        for name in os.listdir(folder)
        if name != ".git" and not root.is_relative_to(folder / name)
    }
    if not unreached:
        return set()
    found: set[str] = set()
    values = [*os.environ.values(), *sys.path, *_editable_installs()]
    paths = [os.fsencode(value) for value in values if str(top) in value or "../" in value]
    text = b"\n".join([*texts, *paths])
    while named := [sibling for sibling, word in unreached.items() if _has_word(text, word)]:
        found.update(named)
        unreached = {sibling: word for sibling, word in unreached.items() if sibling not in found}
        text = b"\n".join(data for sibling in named for data in read(sibling))
    return found


def _has_word(text: bytes, word: bytes) -> bool:
    # The look-behind comes second, so that the search can skip ahead to the word itself.
    word = re.escape(word)
    return re.search(word + rb"(?<![\w-]" + word + rb")(?![\w-])", text) is not None


def _editable_installs() -> Iterable[str]:
    """Yield where each package was installed from, if that was a directory."""
    for entry in sys.path:
        for record in Path(entry).glob("*.dist-info/direct_url.json"):
            with contextlib.suppress(OSError, ValueError, KeyError):
                yield unquote(json.loads(record.read_bytes())["url"])
