"""Creates the job that the command line asks for.

To add a mode, declare its flags in `zicato/flags.py`, and add a function and a row of `MODES` here.
Its command goes in `zicato/cli/jobs.py`. Each function imports its own job, to start quickly.
"""

from __future__ import annotations

import json
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import pytest

from pytest_zicato import _compat
from pytest_zicato.board.selection import require_entries_in_files
from pytest_zicato.marked.discovery import with_marked_tests
from pytest_zicato.options import command_of, path_of, project_of, refuse_other_flags, seed_of
from zicato import flags
from zicato.contract.settings import Project
from zicato.engine.options import Caps
from zicato.errors import ConfigError

if TYPE_CHECKING:
    from zicato.engine.job import Job
    from zicato.engine.results import Result
    from zicato.jobs.evolve.options import EvolveOptions
    from zicato.tournament.field import Structure


def _gate(config: pytest.Config, project: Project) -> Job[Result]:
    """Create the CI gate from the flags."""
    from zicato.jobs.gate.job import Gate, GateOptions

    option = config.option
    options = GateOptions(
        **_common_options(config),
        ref=option.zicato_gate,
        require_improvement=option.zicato_require == "improvement",
        base_python=option.zicato_base_python,
        cache=option.zicato_cache and path_of(config, option.zicato_cache),
        cache_key=option.zicato_cache_key or "",
        outputs=_output_files(config),
    )
    return Gate(project, options)


def _eval(config: pytest.Config, project: Project) -> Job[Result]:
    """Create an eval or a comparison from the flags."""
    from zicato.jobs.eval.job import Eval, EvalOptions

    option = config.option
    names = [name.strip() for name in (option.zicato_compare or "").split(",") if name.strip()]
    if option.zicato_compare is not None and not names:
        raise ConfigError(f"{flags.COMPARE}: name the variants, as in worktree,origin/main.")
    if option.zicato_regrade is not None:
        for name in ("replicates", "seed", "harness-call-llm"):
            if config.getoption(flags.FLAGS[name].dest) is not None:
                raise ConfigError(f"--zicato-{name} has no effect with --zicato-regrade.")
    options = EvalOptions(
        **_common_options(config),
        variants=names,
        replicates=option.zicato_replicates or 1,
        tolerance=option.zicato_tolerance,
        fail_under=option.zicato_fail_under,
        regrade=option.zicato_regrade,
        resume=option.zicato_mode != "full",
        outputs=_output_files(config),
    )
    return Eval(project, options)


def _audit(config: pytest.Config, project: Project) -> Job[Result]:
    """Create an audit or a preflight from the arguments of the `zicato` command."""
    from zicato.contract.loading import Texts
    from zicato.jobs.audit.job import Audit

    options = _evolve_options(config)
    arguments = command_of(config).arguments
    if draft := arguments.pop("draft", None):  # The builder audits a contract that is not saved.
        options = replace(options, draft=Texts(**json.loads(Path(draft).read_bytes())))
    return Audit(project, options, structures_of(config), **arguments)


def _evolve(config: pytest.Config, project: Project) -> Job[Result]:
    """Create an evolve from the flags."""
    from zicato.jobs.evolve.job import Evolve

    options = _evolve_options(config)
    if config.getoption("--lf", False):  # It may select everything now, but is meant not to.
        raise ConfigError("evolve runs the whole board. Drop --lf.")
    return Evolve(project, options, structures_of(config))


class Mode(NamedTuple):
    """Says how one kind of job is selected and created."""

    is_selected: Callable[[pytest.Config], bool]
    create: Callable[[pytest.Config, Project], Job[Result]]
    takes_flags_of: str
    """A mode of `zicato.flags`. Any other flag is refused."""


MODES = (
    Mode(lambda config: config.option.zicato_gate is not None, _gate, flags.GATE),
    Mode(lambda config: bool(config.option.zicato_eval), _eval, flags.EVAL),
    Mode(lambda config: config.option.zicato_compare is not None, _eval, flags.COMPARE),
    Mode(lambda config: command_of(config).name == flags.AUDIT_COMMAND, _audit, flags.EVOLVE),
    Mode(lambda config: bool(config.option.zicato_evolve), _evolve, flags.EVOLVE),
)


def selected_mode(config: pytest.Config) -> Mode | None:
    """Return the first mode that the command line selects."""
    return next((mode for mode in MODES if mode.is_selected(config)), None)


def create_job(config: pytest.Config) -> Job[Result]:
    """Check the command line, and return the job that it selects. Raises `ConfigError`."""
    mode = selected_mode(config)
    assert mode is not None, "every flag that starts a job needs a row in MODES"
    refuse_other_flags(config, mode.takes_flags_of)
    for argument in _compat.path_arguments(config.option):
        if not path_of(config, argument).exists():
            raise ConfigError(f"file or directory not found: {argument}")
    project = project_with_tests(config)
    require_entries_in_files(config, project)
    return mode.create(config, project)


def project_with_tests(config: pytest.Config) -> Project:
    """Load the project, and find its marked tests."""
    return with_marked_tests(config, project_of(config, config.option))


def structures_of(config: pytest.Config) -> dict[str, type[Structure]]:
    """Return our tournament structures, and those that other plugins add, by name."""
    from zicato.tournament.structures import STRUCTURES

    structures = dict(STRUCTURES)
    for offered in config.hook.pytest_zicato_structures():
        if taken := sorted(structures.keys() & offered.keys()):
            raise ConfigError(
                f'pytest_zicato_structures: "{taken[0]}" is taken. Choose another name.'
            )
        structures.update(offered)
    return structures


def _common_options(config: pytest.Config) -> dict[str, Any]:
    """Return the fields of `zicato.engine.options.Options`, which every job takes."""
    option = config.option
    caps = Caps(
        runs=option.zicato_max_runs,
        tokens=option.zicato_max_tokens,
        usd=option.zicato_max_usd,
        seconds=option.zicato_max_seconds,
    )
    return {"seed": seed_of(config), "caps": caps, "spell": flags.flag_for}


def _output_files(config: pytest.Config) -> list[Path]:
    """Return the files that this command will write."""
    option = config.option
    junit = config.getoption("--junitxml", None)
    names = (option.zicato_json, option.zicato_markdown, option.zicato_report, junit)
    return [path_of(config, name) for name in names if name]


def _evolve_options(config: pytest.Config) -> EvolveOptions:
    """Return the options that the flags give to evolve, or to an audit."""
    from zicato.jobs.evolve.options import EvolveOptions

    option = config.option
    return EvolveOptions(
        **_common_options(config),
        rounds=option.zicato_rounds,
        fast=option.zicato_mode != "full",
        candidates=option.zicato_candidate or (),
        rebase=bool(option.zicato_rebase),
        epoch=option.zicato_epoch,
        epoch_name=option.zicato_epoch_name,
        auto_epoch=not option.zicato_no_auto_epoch,
        structure=option.zicato_tournament_structure,
        params=dict(map(_parse_param, option.zicato_tournament_param or ())),
    )


def _parse_param(text: str) -> tuple[str, Any]:
    """Split `KEY=VALUE`. The value is read as JSON if it can be, and otherwise as a string."""
    key, equals, value = text.partition("=")
    if not equals:
        raise ConfigError(
            f"--zicato-tournament-param={text}: write KEY=VALUE, such as field_size=4."
        )
    try:
        return key.strip(), json.loads(value)
    except json.JSONDecodeError:
        return key.strip(), value
