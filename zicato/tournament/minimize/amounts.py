"""What a run spent, in the unit that `minimize` names."""

from __future__ import annotations

from collections.abc import Iterable

from zicato.contract.scoring import Minimize
from zicato.scoring.loss import Loss

SMALLEST_SAVING = 0.05
"""The share of the champion's spending that a challenger must save."""
SPENDING_CHANNELS = frozenset({"cost:", "latency:", "runtime:"})
"""The channels that measure spending. Their weights play no part under `minimize`."""
NOUNS: dict[Minimize, str] = {"usd": "cost", "tokens": "tokens", "latency": "time"}


class Unmeasurable(Exception):
    """What is to be minimized is not known, so no round can be decided."""


def amounts(what: Minimize, entry: str, first: Loss, second: Loss) -> tuple[float, float]:
    """Return what two runs of an entry spent. Raises `Unmeasurable`.

    A run that did not complete is charged at least as much as the other, so crashing saves nothing.
    """
    one, other = _amount(what, entry, first), _amount(what, entry, second)
    most = max(one, other)
    return one if first.completed else most, other if second.completed else most


def require_measurable(what: Minimize, runs: Iterable[tuple[str, Loss]]) -> None:
    """Raise `Unmeasurable` unless these runs of the champion spent a known amount above zero."""
    runs = list(runs)
    if sum(_amount(what, entry, loss) for entry, loss in runs) > 0:
        return
    if what == "usd" and any(map(_called_a_model, (loss for _, loss in runs))):
        raise Unmeasurable("every model call of the champion has a price of 0")
    raise Unmeasurable(
        "no run of the champion reported any tokens. Report them with ctx.usage(...), or use a "
        "built-in provider or OpenTelemetry spans"
    )


def in_words(what: Minimize, amount: float) -> str:
    """Return an amount per run, such as "$0.0012", "1,250" or "0.84 s"."""
    if amount >= 100 or amount <= 0:
        figure = f"{amount:,.0f}"
    else:  # three significant digits, and no exponent
        figure = f"{float(f'{amount:.3g}'):.12f}".rstrip("0").rstrip(".")
    return {"usd": f"${figure}", "tokens": figure, "latency": f"{figure} s"}[what]


def change_in_words(what: Minimize, before: float, after: float) -> str:
    """Return a phrase such as "1,000 -> 430, 57% less"."""
    share = 1 - after / before if before else 0.0
    size = f"{abs(share):.1%}" if abs(share) < 2 * SMALLEST_SAVING else f"{abs(share):.0%}"
    change = "no change" if size == "0.0%" else f"{size} {'less' if share > 0 else 'more'}"
    return f"{in_words(what, before)} -> {in_words(what, after)}, {change}"


def _amount(what: Minimize, entry: str, loss: Loss) -> float:
    if what == "latency":
        return loss.channels.get("runtime:", 0.0)
    if what == "tokens":
        return loss.metrics.get("cost:tokens", 0.0)
    if loss.usd is None and loss.completed and _called_a_model(loss):
        raise Unmeasurable(
            f"a model call on the entry {entry} has no known price. Name the model in "
            "ctx.usage(..., model=NAME), and if it is not a public one, give its price in "
            "[tool.zicato.prices]"
        )
    return loss.usd or 0.0


def _called_a_model(loss: Loss) -> bool:
    return "cost:llm_calls" in loss.metrics or "cost:tokens" in loss.metrics
