"""Find the random generators that an import has made, so that no two runs draw the same numbers.

A generator that is still as the operating system seeded it gets a new seed after each fork, as it
would from a new import. For any other, only a new import can tell what its numbers would be.
This module uses private attributes of `random`, `tempfile` and numpy.
"""

from __future__ import annotations

import contextlib
import gc
import random
import sys
from collections.abc import Iterator
from typing import Any


class ImportedGenerators:
    """Watches an import, and then holds the generators that it has left."""

    def __init__(self) -> None:
        self.are_safe = True
        """Whether `reseed` does all that a new import would do to them."""
        self._generators: list[Any] = []

    @contextlib.contextmanager
    def watching(self) -> Iterator[None]:
        """Enclose the import."""
        first_states: dict[int, object] = {}
        entropy: set[int] = set()
        module: Any = random
        seed, urandom = module.Random.seed, module._urandom

        def noting_seed(generator: random.Random, a: Any = None, version: int = 2) -> None:
            seed(generator, a, version)
            first_states[id(generator)] = random.Random.getstate(generator) if a is None else None

        def noting_urandom(size: int) -> bytes:  # numpy gets its seeds through this
            data: bytes = urandom(size)
            entropy.add(int.from_bytes(data))
            return data

        def is_untouched(generator: Any) -> bool:
            if isinstance(generator, random.Random):
                return first_states.get(id(generator)) == random.Random.getstate(generator)
            sequence = getattr(generator, "_seed_seq", None)
            source = getattr(sequence, "entropy", None)
            if not isinstance(source, int) or source not in entropy:
                return False
            return repr(generator.state) == repr(type(generator)(sequence).state)

        module.Random.seed, module._urandom = noting_seed, noting_urandom
        try:
            yield
        finally:
            module.Random.seed, module._urandom = seed, urandom
        gc.collect()
        self._generators = _own_generators()
        self.are_safe = all(map(is_untouched, self._generators))

    def reseed(self) -> None:
        """Give each generator a new seed. Call this after a fork, if they `are_safe`."""
        for generator in self._generators:
            if isinstance(generator, random.Random):
                generator.seed()
            else:
                generator.__setstate__(type(generator)().__getstate__())


def global_generators() -> list[object]:
    """Return the generators of whole modules, which every run seeds anyway."""
    found = [getattr(random.random, "__self__", None)]
    if numpy_random := sys.modules.get("numpy.random"):
        found.append(numpy_random.mtrand._rand._bit_generator)
    if names := getattr(sys.modules.get("tempfile"), "_name_sequence", None):
        found.append(getattr(names, "_rng", None))  # tempfile renews it after a fork
    return found


def _own_generators() -> list[Any]:
    """Return the other generators that have a state, and numpy's seeds that none of them uses."""
    kinds: tuple[type, ...] = (random.Random,)
    if numpy_random := sys.modules.get("numpy.random"):
        kinds += (numpy_random.BitGenerator, numpy_random.SeedSequence)
    found = [item for item in gc.get_objects() if issubclass(type(item), kinds)]
    seeds = [getattr(item, "_seed_seq", None) for item in found]
    known = {id(item) for item in (*global_generators(), *seeds)}
    return [
        item
        for item in found
        if id(item) not in known and not isinstance(item, random.SystemRandom)
    ]
