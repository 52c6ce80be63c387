"""The workspace as a whole: its lock, its epochs and their lineage."""

from __future__ import annotations

import contextlib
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


class Workspace:
    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def prepare(self) -> None:
        self.folder.mkdir(parents=True, exist_ok=True)
        if not any(self.folder.iterdir()):
            (self.folder / ".gitignore").write_bytes(b"*\n")

    @contextlib.contextmanager
    def writing(self) -> Iterator[None]:
        """The lock goes with its process, so a killed writer leaves none behind."""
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
        configs = (self.folder / "epochs").glob("[!.]*/config.json")
        return sorted(path.parent.name for path in configs)

    def epochs(self) -> list[Epoch]:
        order = {line.id: index for index, line in enumerate(self.lineage().epochs)}
        return [
            self.epoch(n) for n in sorted(self.epoch_ids(), key=lambda n: order.get(n, len(order)))
        ]

    def epoch(self, name: str) -> Epoch:
        if name not in (known := self.epoch_ids()):
            raise ConfigError(f'there is no epoch "{name}". {suggest(name, known)}')
        return Epoch(self.folder / "epochs" / name)

    def current(self) -> Epoch | None:
        pointer = self.folder / "current_epoch"
        return self.epoch(pointer.read_text(encoding="utf-8").strip()) if pointer.exists() else None

    def require_current(self) -> Epoch:
        if (epoch := self.current()) is None:
            raise ConfigError(f"{self.folder} has no epoch yet. Run `pytest --zicato-evolve`.")
        return epoch

    def generation(self, name: str | None) -> tuple[Epoch, str]:
        """`v3`, `e0:v3`, or None for the current champion."""
        epoch_id, _, generation = (name or "").rpartition(":")
        epoch = self.epoch(epoch_id) if epoch_id else self.require_current()
        return epoch, epoch.experiment(generation or epoch.config.champion).generation_id

    def line(self, epoch: Epoch, generation: str) -> list[Snapshot]:
        """From the working tree that a generation's line began from, through its ancestors.

        Raises `ConfigError` if a step is not what was stored, since it may go into users' files.
        """
        steps: list[Snapshot] = []
        origin, name = epoch.origin(), generation
        _require_intact(origin, epoch.config.origin, f"the origin of epoch {epoch.id}")
        while True:
            steps.append(epoch.snapshot(name))
            _require_intact(steps[-1], epoch.experiment(name).snapshot, f"{epoch.id}:{name}")
            if parent := epoch.experiment(name).parent_generation_id:
                name = parent
                continue
            carried = epoch.config.v0_parent and self.generation(epoch.config.v0_parent)
            if not carried or carried[0].config.origin != epoch.config.origin:
                return [origin, *reversed(steps)]
            epoch, name = carried

    def remembered(self, epoch: Epoch) -> list[Epoch]:
        """The earlier epochs whose experiments a proposer is told of, the latest first."""
        chain, across = [epoch], epoch.scoring.experiment_memory.cross_epoch
        while (config := chain[-1].config).parent and (across or config.rebased_from):
            chain.append(self.epoch(config.parent))
        return chain[1:]

    def switch(self, epoch: Epoch) -> None:
        files.write_text(self.folder / "current_epoch", f"{epoch.id}\n")

    def create(
        self,
        config: EpochConfig,
        texts: Texts,
        tests: Sequence[MarkedTest],
        baseline: Snapshot,
        origin: Snapshot,
    ) -> Epoch:
        folder = self.folder / "epochs" / config.id
        with files.new_folder(folder) as draft:
            for key, name in FROZEN_FILES.items():
                empty = "{}\n" if key == "scoring" else ""
                files.write_text(draft / name, getattr(texts, key) or empty)
            if tests:
                files.write_record(draft / FROZEN_TESTS, MarkedTests(tests=list(tests)))
            files.write_text(draft / "journal.md", f"# Journal of epoch {config.id}\n")
            if origin.digest != baseline.digest:
                origin.write(draft / "origin")
            epoch = Epoch(draft, config)
            epoch.add_generation(
                Experiment(generation_id=BASELINE, snapshot=baseline.digest), baseline
            )
            if config.parent:
                used = self.epoch(config.parent).replicates().draws
                epoch.save_replicates(
                    Replicates(draws=Draws(first_fresh=max(used.next, used.first_fresh)))
                )
            epoch.save()
        return Epoch(folder, config)

    def lineage(self) -> Lineage:
        return files.find_record(self.folder / "lineage.json", Lineage) or Lineage()

    def generations(self, epoch: Epoch) -> list[GenerationSummary]:
        return next((x.generations for x in self.lineage().epochs if x.id == epoch.id), [])

    def index(self, epoch: Epoch, experiments: Sequence[Experiment] = ()) -> None:
        """Bring `lineage.json` up to date with an epoch, and with these generations of it."""
        lineage, config = self.lineage(), epoch.config
        lines = {line.id: line for line in lineage.epochs}
        known = {kin.id: kin for kin in lines[epoch.id].generations} if epoch.id in lines else {}
        unlisted = (
            f"v{number}" for number in range(config.generations) if f"v{number}" not in known
        )
        for experiment in (*map(epoch.experiment, unlisted), *experiments):
            known[experiment.generation_id] = GenerationSummary.of(experiment)
        lines[epoch.id] = EpochSummary(
            id=epoch.id,
            parent=config.parent,
            v0_parent=config.v0_parent,
            started_at=config.started_at,
            closed_at=config.closed_at,
            goal=config.goal,
            champion=config.champion,
            generations=list(known.values()),
        )
        files.write_record(self.folder / "lineage.json", Lineage(epochs=list(lines.values())))


def _require_intact(snapshot: Snapshot, digest: str, name: str) -> None:
    if snapshot.digest != digest:
        raise ConfigError(
            f"the stored source of {name} is damaged or was edited, so it is not used, and none "
            "of your files was changed. Restore the workspace from a backup, or make the change "
            "from the patches in its experiment.json."
        )
