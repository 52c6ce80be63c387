"""Declares every flag once, for pytest (`--zicato-NAME`) and for the command (`--NAME`).

Every pytest run imports this module, even if it does not use zicato, so it must stay light.
"""

import argparse
from collections.abc import Callable, Mapping, Sequence

# The modes, named as error messages name them.
EVOLVE = "--zicato-evolve"
GATE = "--zicato-gate"
EVAL = "--zicato-eval"
COMPARE = "--zicato-compare"
ENTRIES = "entries run as ordinary tests"

SCORING_JOBS = (EVAL, COMPARE)
JOBS = (EVOLVE, GATE, *SCORING_JOBS)
ALL_MODES = (*JOBS, ENTRIES)

AUDIT_COMMAND = "audit"
"""The name by which `--zicato-command` starts an audit. An audit takes the flags of evolve."""


class Flag:
    """Describes one flag. One without a `metavar` takes no value.

    It is an error to give it outside its `modes`. If `starts_job` is set, giving it selects a job.
    """

    # A dataclass would take longer to create than all the rest of this module.
    def __init__(
        self,
        name: str,
        metavar: str | None,
        help: str,
        *,
        modes: Sequence[str] = ALL_MODES,
        parse: Callable[[str], object] = str,
        choices: Sequence[str] | None = None,
        is_repeatable: bool = False,
        starts_job: bool = False,
    ) -> None:
        self.name = name
        self.metavar = metavar
        self.help = help
        self.modes = modes
        self.parse = parse
        self.choices = choices
        self.is_repeatable = is_repeatable
        self.starts_job = starts_job

    @property
    def is_private(self) -> bool:
        return self.help == argparse.SUPPRESS

    @property
    def dest(self) -> str:
        """The attribute of pytest's options that holds the value, or None if it was not given."""
        return f"zicato_{self.name.replace('-', '_')}"


def _positive(kind: type[int] | type[float]) -> Callable[[str], float]:
    """Return a parser for finite numbers above zero."""

    def number(text: str) -> float:
        value = kind(text)
        if not 0 < value < float("inf"):
            raise argparse.ArgumentTypeError(f"must be above 0, not {text}")
        return value

    return number


def _share(text: str) -> float:
    """Parse a share between 0 and 1, which may be written as a percentage."""
    value = float(text.strip().removesuffix("%")) / (100 if text.strip().endswith("%") else 1)
    if not 0 <= value <= 1:
        raise argparse.ArgumentTypeError(f"write a share such as 0.05 or 5%, not {text}")
    return value


_share.__name__ = "share"  # argparse's message for text that is no number has this name.
_COUNT = _positive(int)

_PUBLIC = (
    Flag(
        "eval",
        None,
        "Score the working tree: its pass rate, its failing entries, its cost and its latency.",
        modes=[EVAL],
        starts_job=True,
    ),
    Flag(
        "compare",
        "A,B,C",
        "Score these variants on the same entries, and compare each with the first.",
        modes=[COMPARE],
        starts_job=True,
    ),
    Flag(
        "regrade",
        "ID",
        "Grade the stored replies of this result again, and do not call the harness.",
        modes=[EVAL],
    ),
    Flag(
        "tolerance",
        "SHARE",
        "Say whether each variant's pass rate is within this much of the first's, such as 0.05.",
        modes=SCORING_JOBS,
        parse=_share,
    ),
    Flag(
        "fail-under",
        "RATE",
        "Exit with status 1 if a pass rate is below this, such as 0.8.",
        modes=SCORING_JOBS,
        parse=_share,
    ),
    Flag(
        "evolve",
        None,
        "Propose changes to the harness, test them, and promote those that are really better.",
        modes=[EVOLVE],
        starts_job=True,
    ),
    Flag(
        "rounds",
        "N",
        "How many rounds to play. Default: 1, or until a limit on runs, tokens, dollars or time.",
        modes=[EVOLVE],
        parse=_COUNT,
    ),
    Flag(
        "mode",
        "fast|full",
        "fast (the default) reuses stored runs. full makes every run again.",
        modes=[EVOLVE, *SCORING_JOBS],
        choices=["fast", "full"],
    ),
    Flag(
        "proposer",
        "SPEC",
        "What proposes changes: search, llm, a folder, pkg.module:callable or command:ARGV.",
        modes=[EVOLVE],
    ),
    Flag(
        "candidate",
        "worktree|REF",
        "Test your own change as a challenger: the working tree or a git ref. May be repeated.",
        modes=[EVOLVE],
        is_repeatable=True,
    ),
    Flag(
        "rebase",
        None,
        "Start a new epoch from the working tree, with the old champion as a challenger.",
        modes=[EVOLVE],
    ),
    Flag("epoch", "ID", "Continue this epoch, under its frozen contract.", modes=[EVOLVE]),
    Flag("epoch-name", "NAME", "The name of the new epoch, if one is opened.", modes=[EVOLVE]),
    Flag(
        "no-auto-epoch",
        None,
        "If the contract has changed, stop instead of opening a new epoch.",
        modes=[EVOLVE],
    ),
    Flag(
        "tournament-structure",
        "NAME",
        "Use this tournament structure, and save it in scoring.json.",
        modes=[EVOLVE],
    ),
    Flag(
        "tournament-param",
        "KEY=VALUE",
        "Set a parameter of the structure, and save it in scoring.json. May be repeated.",
        modes=[EVOLVE],
        is_repeatable=True,
    ),
    Flag(
        "gate",
        "REF",
        "Fail if the working tree is really worse than this git ref.",
        modes=[GATE],
        starts_job=True,
    ),
    Flag(
        "require",
        "no-regression|improvement",
        "What a change must show to pass the gate. Default: no-regression.",
        modes=[GATE],
        choices=["no-regression", "improvement"],
    ),
    Flag("base-python", "PATH", "Run the gate's git ref with this Python.", modes=[GATE]),
    Flag(
        "cache",
        "DIR",
        "Keep verdicts in this directory, and repeat one if nothing has changed since.",
        modes=[GATE],
    ),
    Flag(
        "cache-key",
        "TEXT",
        "Repeat a kept verdict only if this text is the same too, such as a model's name.",
        modes=[GATE],
    ),
    Flag("max-runs", "N", "Stop before exceeding this many runs.", modes=JOBS, parse=_COUNT),
    Flag("max-tokens", "N", "Stop before exceeding this many tokens.", modes=JOBS, parse=_COUNT),
    Flag(
        "max-usd",
        "N",
        "Stop before exceeding this many US dollars, by estimated prices.",
        modes=JOBS,
        parse=_positive(float),
    ),
    Flag("max-seconds", "N", "Stop after this many seconds.", modes=JOBS, parse=_positive(float)),
    Flag("json", "PATH", "Write the result to this file, as JSON.", modes=JOBS),
    Flag(
        "markdown",
        "PATH",
        "Write a summary to this file, as Markdown for a pull request.",
        modes=JOBS,
    ),
    Flag("report", "PATH", "Write a report to this file, as HTML.", modes=[GATE, *SCORING_JOBS]),
    Flag(
        "generation",
        "GEN|REF",
        "Run the entries against a stored generation or a git ref, instead of the working tree.",
        modes=[ENTRIES],
    ),
    Flag(
        "replicates",
        "N",
        "Run each entry N times, and show its pass rate.",
        modes=[*SCORING_JOBS, ENTRIES],
        parse=_COUNT,
    ),
    Flag(
        "concurrency",
        "N",
        "How many runs to make at the same time. Default: one for each xdist worker.",
        parse=_COUNT,
    ),
    Flag("seed", "N", "The random seed of runs and proposals. Default: 0.", parse=int),
    Flag("harness-call-llm", "SPEC", "The model that answers ctx.call_llm."),
    Flag("auxiliary-call-llm", "SPEC", "The model that proposes, grades and simulates users."),
    Flag("workspace", "PATH", "Where results are stored. Default: as configured, or .zicato."),
)

_PRIVATE = (
    # A command that continues inside pytest, as JSON: its name and its arguments.
    Flag("command", "JSON", argparse.SUPPRESS, starts_job=True),
    # An open file descriptor to write the result to, for the command's `--json`.
    Flag("json-descriptor", "N", argparse.SUPPRESS, parse=int),
    # A file to write the result and its runs to, for the Python API.
    Flag("export", "PATH", argparse.SUPPRESS),
    # Makes this process collect the marked tests, and write them to this file.
    Flag("find", "PATH", argparse.SUPPRESS),
)

FLAGS = {flag.name: flag for flag in (*_PUBLIC, *_PRIVATE)}


def flag_for(option: str) -> str:
    """Return the flag for an option's name, such as `max_runs`."""
    return f"--zicato-{option.replace('_', '-')}"


def as_arguments(values: Mapping[str, object]) -> list[str]:
    """Return pytest's arguments for values by name, such as `max_runs`.

    None and False give no argument. A tuple or a list repeats the flag.
    """
    arguments = []
    for name, given in values.items():
        flag = flag_for(name)
        for value in given if isinstance(given, tuple | list) else [given]:
            if value is not None and value is not False:
                arguments.append(flag if value is True else f"{flag}={value}")
    return arguments
