"""Manages the workspace as a whole: its lock, its epochs and their lineage."""

from __future__ import annotations

import contextlib
import logging
from collections.abc import Iterator, Sequence
from pathlib import Path

from filelock import FileLock, Timeout

from zicato.contract.board import MarkedTest
from zicato.contract.loading import Texts
from zicato.errors import ConfigError, suggest
from zicato.source.snapshot import Snapshot
from zicato.tournament.replicates import Draws
from zicato.workspace import files
from zicato.workspace.epoch import FROZEN_FILES, FROZEN_TESTS, Epoch
from zicato.workspace.records import (
    BASELINE,
    EpochConfig,
    EpochSummary,
    Experiment,
    GenerationSummary,
    Lineage,
    MarkedTests,
    Replicates,
)

logger = logging.getLogger(__name__)


class Workspace:
    """Gives access to the directory, usually `.zicato`, in which all results are stored."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def prepare(self) -> None:
        """Create the directory. A new or empty one gets a `.gitignore` that hides it from git."""
        self.folder.mkdir(parents=True, exist_ok=True)
        if not any(self.folder.iterdir()):
            (self.folder / ".gitignore").write_bytes(b"*\n")

    @contextlib.contextmanager
    def writing(self) -> Iterator[None]:
        """Hold the workspace's write lock. Raises `ConfigError` if another process holds it.

        The operating system releases the lock when its process ends, even if it is killed.
        """
        lock = FileLock(self.folder / ".lock", thread_local=False)
        try:
            self.prepare()
            lock.acquire(timeout=0)
        except Timeout:
            raise ConfigError(
                f"another zicato process is writing to {self.folder}. "
                "Wait for it to end, or use another workspace."
            ) from None
        except OSError as error:
            raise ConfigError(f"{self.folder}: cannot be a workspace: {error.strerror}.") from None
        try:
            yield
        finally:
            lock.release()

    def epoch_ids(self) -> list[str]:
        """Return the ids of all epochs, in alphabetical order."""
        configs = (self.folder / "epochs").glob("[!.]*/config.json")
        return sorted(path.parent.name for path in configs)

    def epochs(self) -> list[Epoch]:
        """Return all epochs, in the order in which they were created."""
        order = {summary.id: index for index, summary in enumerate(self.lineage().epochs)}
        names = sorted(self.epoch_ids(), key=lambda name: order.get(name, len(order)))
        return [self.epoch(name) for name in names]

    def epoch(self, name: str) -> Epoch:
        """Return the epoch with this id. Raises `ConfigError` if there is none."""
        if name not in (known := self.epoch_ids()):
            raise ConfigError(f'there is no epoch "{name}". {suggest(name, known)}')
        return Epoch(self.folder / "epochs" / name)

    def current(self) -> Epoch | None:
        """Return the current epoch, or None before the first evolve."""
        pointer = self.folder / "current_epoch"
        return self.epoch(pointer.read_text(encoding="utf-8").strip()) if pointer.exists() else None

    def require_current(self) -> Epoch:
        """Return the current epoch. Raises `ConfigError` if there is none."""
        if (epoch := self.current()) is None:
            raise ConfigError(f"{self.folder} has no epoch yet. Run `pytest --zicato-evolve`.")
        return epoch

    def generation(self, name: str | None) -> tuple[Epoch, str]:
        """Return the epoch and the generation for `v3` or `e0:v3`. None names the champion."""
        epoch_id, _, generation = (name or "").rpartition(":")
        epoch = self.epoch(epoch_id) if epoch_id else self.require_current()
        return epoch, epoch.experiment(generation or epoch.config.champion).generation_id

    def ancestry(self, epoch: Epoch, generation: str) -> list[Snapshot]:
        """Return the source of the original working tree, of each ancestor, and of the generation.

        Raises `ConfigError` if one differs from its stored hash, since the caller may write it
        into the user's files.
        """
        steps: list[Snapshot] = []
        origin = epoch.origin()
        name = generation
        _require_intact(origin, epoch.config.origin, f"the origin of epoch {epoch.id}")
        while True:
            steps.append(epoch.snapshot(name))
            _require_intact(steps[-1], epoch.experiment(name).snapshot, f"{epoch.id}:{name}")
            if parent := epoch.experiment(name).parent_generation_id:
                name = parent
                continue
            # This is a v0. It continues in an earlier epoch if it was carried forward from there.
            carried = epoch.config.v0_parent and self.generation(epoch.config.v0_parent)
            if not carried or carried[0].config.origin != epoch.config.origin:
                return [origin, *reversed(steps)]
            epoch, name = carried

    def epochs_in_memory(self, epoch: Epoch) -> list[Epoch]:
        """Return the earlier epochs whose experiments a proposer is shown, the latest first."""
        chain = [epoch]
        cross_epoch = epoch.scoring.experiment_memory.cross_epoch
        while (config := chain[-1].config).parent and (cross_epoch or config.rebased_from):
            chain.append(self.epoch(config.parent))
        return chain[1:]

    def switch(self, epoch: Epoch) -> None:
        """Make an epoch the current one."""
        files.write_text(self.folder / "current_epoch", f"{epoch.id}\n")

    def create(
        self,
        config: EpochConfig,
        texts: Texts,
        tests: Sequence[MarkedTest],
        baseline: Snapshot,
        origin: Snapshot,
    ) -> Epoch:
        """Store a new epoch in one atomic step, with its frozen contract and `baseline` as v0."""
        folder = self.folder / "epochs" / config.id
        with files.new_folder(folder) as temporary:
            for key, name in FROZEN_FILES.items():
                empty = "{}\n" if key == "scoring" else ""
                files.write_text(temporary / name, getattr(texts, key) or empty)
            if tests:
                files.write_record(temporary / FROZEN_TESTS, MarkedTests(tests=list(tests)))
            files.write_text(temporary / "journal.md", f"# Journal of epoch {config.id}\n")
            if origin.digest != baseline.digest:
                origin.write(temporary / "origin")
            epoch = Epoch(temporary, config=config)
            epoch.add_generation(
                Experiment(generation_id=BASELINE, snapshot=baseline.digest), baseline
            )
            if config.parent:
                # Fresh runs continue the parent's numbering, so that no seed is used twice.
                used = self.epoch(config.parent).replicates().draws
                epoch.save_replicates(
                    Replicates(draws=Draws(first_fresh=max(used.next, used.first_fresh)))
                )
            epoch.save()
        logger.debug("created epoch %s, whose parent is %s", config.id, config.parent)
        return Epoch(folder, config=config)

    def lineage(self) -> Lineage:
        """Return the index of all epochs and their generations."""
        return files.find_record(self.folder / "lineage.json", Lineage) or Lineage()

    def generations(self, epoch: Epoch) -> list[GenerationSummary]:
        """Return the index entries of an epoch's generations."""
        return next((x.generations for x in self.lineage().epochs if x.id == epoch.id), [])

    def update_lineage(self, epoch: Epoch, experiments: Sequence[Experiment] = ()) -> None:
        """Update `lineage.json` for an epoch, its unlisted generations, and these experiments."""
        config = epoch.config
        summaries = {summary.id: summary for summary in self.lineage().epochs}
        listed = summaries[epoch.id].generations if epoch.id in summaries else []
        known = {generation.id: generation for generation in listed}
        unlisted = (
            f"v{number}" for number in range(config.generations) if f"v{number}" not in known
        )
        for experiment in (*map(epoch.experiment, unlisted), *experiments):
            known[experiment.generation_id] = GenerationSummary.of(experiment)
        summaries[epoch.id] = EpochSummary(
            id=epoch.id,
            parent=config.parent,
            v0_parent=config.v0_parent,
            started_at=config.started_at,
            closed_at=config.closed_at,
            goal=config.goal,
            champion=config.champion,
            generations=list(known.values()),
        )
        files.write_record(self.folder / "lineage.json", Lineage(epochs=list(summaries.values())))


def _require_intact(snapshot: Snapshot, digest: str, name: str) -> None:
    """Raise `ConfigError` if a snapshot does not have the hash that was stored for it."""
    if snapshot.digest != digest:
        raise ConfigError(
            f"the stored source of {name} is damaged or was edited. None of your files was "
            "changed. Restore the workspace from a backup, or make the change "
            "from the patches in its experiment.json."
        )
