"""Finds everything that can be found wrong with a project before a run is spent."""

from __future__ import annotations

import os
from collections.abc import Collection, Iterator
from dataclasses import dataclass

from zicato._util.redaction import Redactor
from zicato._util.secrets import SHORTEST_REAL_KEY, named_secrets
from zicato._util.text import count, name_some, words_only
from zicato.contract import identity
from zicato.contract.board import Board
from zicato.contract.brief import forbidden_ids
from zicato.contract.loading import Texts, load_contract
from zicato.contract.proposer import load_proposer, shares_the_harness_model
from zicato.contract.settings import Project
from zicato.errors import ConfigError, suggest
from zicato.jobs.evolve.epochs import LiveProject
from zicato.mutation.example_pools import Pool, load_pool
from zicato.mutation.surface import Surface
from zicato.proposing.proposers.search import can_search
from zicato.running.callables import callable_problems
from zicato.source.snapshot import Snapshot, take_snapshot
from zicato.tournament.holdout import choose_holdout


@dataclass(frozen=True)
class CheckedProject:
    """A project that has no errors, with its mutation points and its warnings."""

    live: LiveProject
    surface: Surface
    warnings: list[str]


def check_project(project: Project, texts: Texts, structures: Collection[str]) -> CheckedProject:
    """Load and check a project. Raises one `ConfigError` with the problems of all its files."""
    settings = project.settings
    problems = list(callable_problems(project))
    if not settings.mutable_trees and not settings.mutable_files:
        problems.append(
            f"{project.where('mutable_trees')}: missing, so nothing may change. "
            'Name the folder of your harness: mutable_trees = ["my_agent"].'
        )
    tree = Snapshot({})
    try:
        tree = take_snapshot(project)
        marker_warnings = Surface.of_settings(settings).check(project, tree)
    except ConfigError as error:
        problems += error.problems
    try:
        contract = load_contract(project, texts, structures)
    except ConfigError as error:
        problems += error.problems
    try:
        proposer = load_proposer(project)
    except ConfigError as error:
        problems += error.problems
    problems += _keys_in_files(project, texts, tree)
    if problems:
        raise ConfigError(*problems)

    holdout = choose_holdout(contract.board, contract.scoring.overfitting, "")
    if len(holdout) == len(contract.board.entries):
        raise ConfigError(
            f'{settings.board}: every entry is tagged "holdout". Leave some to train on.'
        )
    if contract.scoring.minimize and not any(e.has_verdict for e in contract.board.entries):
        raise ConfigError(
            f'{settings.scoring}: "minimize" keeps the pass rate, but no entry can pass or fail. '
            "Give entries an expectation, or give their rubrics a threshold."
        )
    surface = Surface.of(project, contract)
    points = surface.points(tree)
    warnings = contract.warnings + marker_warnings
    warnings += [
        f'{settings.brief}:{line}: no point is named "{name}", so this forbids nothing. '
        f"{suggest(name, points)}"
        for name, line in forbidden_ids(texts.brief).items()
        if name not in points
    ]
    warnings += [
        f"{point.where}: no proposer may change this point, since the file also holds a "
        "predicate, judge, scoring plugin or marked test."
        for point in points.values()
        if point.path in surface.grader_files
    ]
    warnings += _shared_conversations(contract.board, holdout)
    if shares_the_harness_model(project, proposer):
        warnings.append(
            f"{project.where('proposer')}: it uses the harness's own model, so it may "
            "overlook the same mistakes. A different, stronger model proposes better changes."
        )
    components = identity.components(project, contract, proposer)
    return CheckedProject(
        LiveProject(project, contract, proposer, components, tree), surface, warnings
    )


def _shared_conversations(board: Board, holdout: Collection[str]) -> list[str]:
    """Return a warning if the history that a train entry gives contains a whole holdout entry."""
    held = {
        tuple(message[:2] for message in entry.messages): entry.id
        for entry in board.entries
        if entry.id in holdout and entry.messages
    }
    pairs = []
    for entry in (entry for entry in board.entries if entry.turns and entry.id not in holdout):
        script = tuple(message[:2] for message in entry.messages)
        starts = (script[:end] for end in range(len(script)) if script[end][0] == "assistant")
        pairs += [f"{held[start]} in {entry.id}" for start in starts if start in held]
    if not pairs:
        return []
    return [
        f"the history of a train entry shows a holdout entry and its reply ({name_some(pairs)}). "
        'Give the tag "holdout" to all the entries of one conversation, or to none.'
    ]


def require_points(checked: CheckedProject, snapshot: Snapshot) -> None:
    """Raise `ConfigError` unless the snapshot has a point that the proposer can change."""
    project = checked.live.project
    points = checked.surface.patchable_points(snapshot)
    if not points:
        raise ConfigError(
            f"{project.where('mutable_trees')}: no mutation point may be patched. Put "
            '# zicato:mutable id="prompt" above a string, and check with `zicato mutations`.'
        )
    writes_text = checked.live.proposer.capabilities.writes_text
    if not writes_text and not any(map(can_search, points.values())):
        raise ConfigError(
            f"{next(iter(points.values())).where}: the search proposer cannot change this or any "
            "other point. Give one min and max, enum or examples, "
            "or set auxiliary_call_llm, so that a model proposes."
        )


def check_pools(checked: CheckedProject, snapshot: Snapshot) -> tuple[dict[str, Pool], list[str]]:
    """Return the few-shot pool of each point, without the board's own inputs, and warnings."""
    live = checked.live
    points = checked.surface.patchable_points(snapshot)

    inputs = {
        words_only(text) or text for e in live.contract.board.entries for text in e.task_texts
    }
    pools = {}
    warnings = []
    for point in points.values():
        if "examples" in point.attributes:
            pool = load_pool(live.project.root, point)
            apart = [
                row
                for row in pool.examples
                if inputs.isdisjoint(words_only(c) or c for c in row.cells)
            ]
            pools[point.id] = Pool(apart, pool.pattern)
            if shared := len(pool.examples) - len(apart):
                warnings.append(
                    f"{point.attributes['examples']}: leaving out {count(shared, 'row')} that the "
                    "board also has, since that would hand the harness its answers."
                )
    return pools, warnings


def _keys_in_files(project: Project, texts: Texts, tree: Snapshot) -> Iterator[str]:
    """Yield a problem for each key in a file that the workspace must store without redaction."""
    settings = project.settings
    redactor = Redactor(os.environ, project.root)
    if redactor.looks_secret(settings.proposer):
        yield f"{project.where('proposer')}: holds a key. Pass it in the environment."
    copied = {
        settings.board: texts.board,
        settings.brief: texts.brief,
        settings.scoring: texts.scoring,
    }
    for test in project.tests:
        if redactor.holds_secret(test.model_dump_json()):
            yield (
                f"{test.path}:{test.line}: a parameter holds a key, and no key may reach the "
                "workspace. Read it from the environment."
            )
    for value, variable in named_secrets(os.environ, project.root).items():
        for path, data in {**{p: t.encode() for p, t in copied.items()}, **tree.files}.items():
            if len(value) >= SHORTEST_REAL_KEY and (at := data.find(os.fsencode(value))) >= 0:
                line = data.count(b"\n", 0, at) + 1
                yield (
                    f"{path}:{line}: holds the value of {variable}, and no key may reach the "
                    "workspace. Read it from the environment."
                )
