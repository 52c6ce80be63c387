"""Reads and writes thousands of small files, for which `open` would take most of the time."""

from __future__ import annotations

import os
from collections.abc import Collection, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

_FILES_PER_THREAD = 500
"""A thread is worth starting only for about this many files."""
_MOST_THREADS = 4
"""More threads could copy faster, but would take cores from the runs."""


def read_file(path: str) -> bytes:
    """Return the content of a file."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        return b"".join(iter(lambda: os.read(descriptor, 2**16), b""))
    finally:
        os.close(descriptor)


def write_files(folder: Path, files: Mapping[str, bytes], executable: Collection[str]) -> None:
    """Create these files, whose folders must exist. One that starts with `#!` is executable too."""

    def write(paths: Sequence[str]) -> None:
        for path in paths:
            data = files[path]
            mode = 0o755 if path in executable or data.startswith(b"#!") else 0o644
            descriptor = os.open(f"{folder}/{path}", os.O_WRONLY | os.O_CREAT, mode)
            try:
                while data:
                    data = data[os.write(descriptor, data) :]
            finally:
                os.close(descriptor)

    paths = sorted(files)  # Sorting makes the threads work in different folders.
    threads = min(len(paths) // _FILES_PER_THREAD, _MOST_THREADS, os.cpu_count() or 1)
    if threads < 2:
        write(paths)
        return
    size = len(paths) // threads + 1
    batches = [paths[start : start + size] for start in range(0, len(paths), size)]
    with ThreadPoolExecutor(threads, "zicato-copy") as pool:
        list(pool.map(write, batches))  # Reading the results raises any thread's error.
