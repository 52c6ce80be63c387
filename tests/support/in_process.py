"""Run a job in the test's own process, with no pytest session around it.

This is quicker than `Lab.evolve`, and it gives the job's typed result. There are no fixtures,
hooks, marked tests or workers, so a test of those goes through pytest.
"""

import contextlib
import importlib
import json
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest

from zicato.contract.settings import load_project
from zicato.engine.options import Caps
from zicato.engine.results import Result
from zicato.engine.runner import local_runner
from zicato.jobs.audit.job import Audit
from zicato.jobs.eval.job import Eval, EvalOptions
from zicato.jobs.evolve.job import Evolve
from zicato.jobs.evolve.options import EvolveOptions
from zicato.jobs.gate.job import Gate, GateOptions
from zicato.report.html.writer import ReportWriter
from zicato.report.terminal.progress import progress_lines
from zicato.report.terminal.results import result_lines
from zicato.tournament.structures import STRUCTURES

SETTINGS = ("proposer", "harness_call_llm", "auxiliary_call_llm", "concurrency")
"""The options that replace a key of `[tool.zicato]`."""


@dataclass(frozen=True)
class Finished:
    """A job's result and events, and the text that a terminal would show for them."""

    result: Result
    events: list
    text: str

    @property
    def data(self):
        """The public JSON."""
        return json.loads(json.dumps(self.result.as_json()))

    @property
    def stdout(self):
        return pytest.LineMatcher(self.text.splitlines())

    @property
    def stop(self):
        """The `StopCode`, or None if the job ran to its end."""
        return self.result.stop and self.result.stop.code

    @property
    def variants(self):
        return {variant["name"]: variant for variant in self.data["variants"]}

    @property
    def challengers(self):
        return [item for played in self.data["rounds"] for item in played["challengers"]]

    @property
    def decisions(self):
        return [item["decision"] for item in self.challengers]

    @property
    def reasons(self):
        return [item["reason"] for item in self.challengers]

    @property
    def codes(self):
        """The `ReasonCode` of each challenger, or None if it was promoted."""
        return [item.code for played in self.result.rounds for item in played.challengers]


class Jobs:
    """The jobs of the project in the current directory.

    Each method takes the fields of its job's options, each cap, such as `max_runs` or `max_usd`,
    any of `SETTINGS`, and the exit `status` to expect. Bad input raises `ConfigError`.
    """

    def evolve(self, **given):
        return _run(
            lambda project, **options: Evolve(project, EvolveOptions(**options), STRUCTURES),
            **given,
        )

    def gate(self, ref="HEAD", **given):
        return _run(
            lambda project, **options: Gate(project, GateOptions(ref=ref, **options)), **given
        )

    def eval(self, *variants, **given):
        """With `variants`, it is a comparison."""

        def create(project, **options):
            return Eval(project, EvalOptions(variants=variants, **options))

        return _run(create, **given)

    def audit(self, *, runs, points=0, **given):
        """With `points`, it is a preflight."""

        def create(project, **options):
            return Audit(project, EvolveOptions(**options), STRUCTURES, runs=runs, points=points)

        return _run(create, **given)


def _run(
    create, *, status=0, max_runs=None, max_tokens=None, max_usd=None, max_seconds=None, **options
):
    settings = {name: options.pop(name, None) for name in SETTINGS}
    caps = Caps(runs=max_runs, tokens=max_tokens, usd=max_usd, seconds=max_seconds)
    events = []
    writer = ReportWriter(events.append)
    with _own_imports():
        project = load_project(Path.cwd(), overrides=settings)
        job = create(project, caps=caps, spell=_flag, **options)
        with local_runner(job.project, job.contract, seed=job.seed) as runner:
            result = job.run(runner, writer)
    lines = [line for event in events for line in progress_lines(event)]
    lines += result_lines(result, width=200, report=writer.path)
    text = "\n".join(line.text for line in lines)
    assert result.exit_status == status, text
    assert "could not be written" not in text or "No space" in text, text
    return Finished(result, events, text)


def _flag(option):
    return f"--zicato-{option.replace('_', '-')}"


@contextlib.contextmanager
def _own_imports():
    """Forget the project's modules afterwards, since the test may edit them for its next job."""
    modules = set(sys.modules)
    path = list(sys.path)
    importlib.invalidate_caches()
    try:
        yield
    finally:
        sys.path[:] = path
        for name in set(sys.modules) - modules:
            del sys.modules[name]
