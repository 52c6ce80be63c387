"""Describes a Python and its installed packages, in a way that is the same on any machine."""

from __future__ import annotations

import contextlib
import hashlib
import json
import subprocess
import sys
from pathlib import Path
from urllib.parse import unquote, urlsplit

from zicato._util.hashing import digest
from zicato.running.checkouts.import_paths import in_project
from zicato.source.git import visible_files
from zicato.source.snapshot import is_source

_DESCRIBE_PYTHON = "import json, sys; print(json.dumps([sys.version_info[:2], sys.path]))"


def installed_packages(top: Path, *, python: str | None = None) -> list[object]:
    """Return the version of this Python or of another, and what identifies each of its packages.

    `top` is the repository, whose own packages are compared by their files instead.
    """
    version, folders = list(sys.version_info[:2]), sys.path
    if python:
        printed = subprocess.run([python, "-c", _DESCRIBE_PYTHON], capture_output=True, check=True)
        version, folders = json.loads(printed.stdout.splitlines()[-1])
    packages = {
        _identify(metadata, top)
        for folder in map(Path, filter(None, folders))
        if not in_project(folder, top)
        for pattern in ("*.dist-info", "*.egg-info")
        for metadata in folder.glob(pattern)
    }
    return [version, sorted(packages)]


def _identify(metadata: Path, top: Path) -> str:
    """Return a package's name and version, with a hash of its files if it is not a release."""
    with contextlib.suppress(OSError, ValueError, KeyError):
        origin = json.loads((metadata / "direct_url.json").read_bytes())
        folder = Path(unquote(urlsplit(origin["url"]).path))
        if "dir_info" in origin and folder.resolve().is_relative_to(top.resolve()):
            return metadata.name.partition("-")[0]  # its version may name the commit
        is_editable = origin.get("dir_info", {}).get("editable")
        return f"{metadata.name} {digest(_sources(folder) if is_editable else _record(metadata))}"
    return metadata.name


def _sources(folder: Path) -> dict[str, str]:
    """Return the hashes of the source files in the directory of an editable install."""
    return {
        path: hashlib.sha256((folder / path).read_bytes()).hexdigest()
        for path in visible_files(folder, ["."])
        if (folder / path).is_file() and is_source(path, (folder / path).stat().st_size)
    }


def _record(metadata: Path) -> list[str]:
    """Return the installer's hashes of a package's files, less those that name this machine."""
    rows = (metadata / "RECORD").read_text("utf-8").splitlines()
    return sorted(r for r in rows if "sha256=" in r and not r.startswith(("../", metadata.name)))
