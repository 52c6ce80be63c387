"""Find the random generators that an import has made, so that no two runs draw the same numbers.

A generator that took its seed from the operating system gets a new one after each fork, as it would
from a new import. Any other seed may be a constant or the time, and only a new import can tell.
This module uses private attributes of `random`, `tempfile` and numpy.
"""

from __future__ import annotations

import contextlib
import gc
import random
import sys
from collections.abc import Iterator
from typing import Any

_NUMPY_GENERATORS = ("Generator", "RandomState")


class ImportedGenerators:
    """Watches an import, and then holds the generators that it has left."""

    def __init__(self) -> None:
        self.has_seeded = False
        """Whether one of them has a seed of its own."""
        self._unseeded: list[Any] = []

    @contextlib.contextmanager
    def watching(self) -> Iterator[None]:
        """Enclose the import."""
        is_unseeded: dict[int, bool] = {}
        entropy: set[int] = set()
        module: Any = random
        seed, urandom = module.Random.seed, module._urandom

        def noting_seed(generator: random.Random, a: Any = None, version: int = 2) -> None:
            is_unseeded[id(generator)] = a is None
            seed(generator, a, version)

        def noting_urandom(size: int) -> bytes:  # numpy gets its seeds through this
            data: bytes = urandom(size)
            entropy.add(int.from_bytes(data))
            return data

        module.Random.seed, module._urandom = noting_seed, noting_urandom
        try:
            yield
        finally:
            module.Random.seed, module._urandom = seed, urandom
        gc.collect()
        for generator in _own_generators():
            if isinstance(generator, random.Random):
                is_safe = is_unseeded.get(id(generator), False)
            else:
                source = getattr(generator._bit_generator._seed_seq, "entropy", None)
                is_safe = isinstance(source, int) and source in entropy
            self._unseeded += [generator] * is_safe
            self.has_seeded |= not is_safe

    def reseed(self) -> None:
        """Give each unseeded generator a new seed. Call this after a fork."""
        for generator in self._unseeded:
            if hasattr(generator, "seed"):
                generator.seed()
            else:
                bits = generator.bit_generator
                bits.__setstate__(type(bits)().__getstate__())


def global_generators() -> list[object]:
    """Return the generators of whole modules, which every run seeds anyway."""
    found = [getattr(random.random, "__self__", None)]
    if numpy_random := sys.modules.get("numpy.random"):
        found.append(numpy_random.mtrand._rand)
    if names := getattr(sys.modules.get("tempfile"), "_name_sequence", None):
        found.append(getattr(names, "_rng", None))  # tempfile renews it after a fork
    return found


def _own_generators() -> list[Any]:
    """Return the other generators that have a state."""
    kinds: tuple[type, ...] = (random.Random,)
    if numpy_random := sys.modules.get("numpy.random"):
        kinds += tuple(getattr(numpy_random, name) for name in _NUMPY_GENERATORS)
    known = {id(generator) for generator in global_generators()}
    return [
        item
        for item in gc.get_objects()
        if issubclass(type(item), kinds)
        and not isinstance(item, random.SystemRandom)
        and id(item) not in known
    ]
