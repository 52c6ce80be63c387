"""Puts amounts of money into words, for the terminal, for Markdown and for pages."""

from __future__ import annotations

import math
from collections.abc import Mapping

from zicato._util.text import count
from zicato.llm.prices import price_source
from zicato.running.billing import Costs
from zicato.running.record import Usage

VERSIONS_SHOWN = 4
"""So many versions fit on a line. If there are more, the cheapest are added up."""
REASONS_SHOWN = 3
"""A harness may call any number of models that have no price."""


def dollars(usd: float | None) -> str:
    """Return an amount such as "$0.00004", "$0.041", "$3.20" or "$1,200", or else "unknown"."""
    if usd is None:
        return "unknown"
    if usd == 0 or round(usd, 2) >= 100:
        return f"${usd:,.0f}"
    decimals = max(2, 1 - math.floor(math.log10(abs(usd))))  # at least two significant digits
    whole, _, fraction = f"{usd:.{decimals}f}".partition(".")
    return f"${whole}.{fraction.rstrip('0'):0<2}"


def price_note(source: str = "") -> str:
    """Return the note that goes with any amount. `source` is that of a stored record."""
    return f"Dollars are estimates. List prices are from {source or price_source()}."


def cost_sentences(costs: Costs) -> list[str]:
    """Return the total by role and by version, what lacks a price, and the note on prices.

    The list is empty if there is nothing to say, because no model call was reported.
    """
    called = {role: usage for role, usage in costs.by_role.items() if not usage.is_empty}
    reasons = [f"The cost is unknown, since {reason}" for reason in costs.unpriced[:REASONS_SHOWN]]
    if not any(usage.usd is not None for usage in [*called.values(), *costs.by_version.values()]):
        return reasons
    roles = []
    for role, usage in called.items():
        has_sides = role == "harness" and len(costs.by_version) > 1
        sides = f" ({_by_version(costs.by_version)})" if has_sides else ""
        if len(called) > 1:
            roles.append(f"{role} {dollars(usage.usd)}{sides}")
        else:
            roles.append(f"for the {role}{sides}")
    text = f"Cost: {dollars(costs.usd)} {'in all: ' if len(roles) > 1 else ''}{', '.join(roles)}"
    if "harness" not in called and costs.by_version:
        text += "; the harness reported no calls"
    return [text, *reasons, price_note(costs.price_source)]


def _by_version(versions: Mapping[str, Usage]) -> str:
    """Return each version's cost. Of many versions, only the most expensive are named."""
    ranked = sorted(versions, key=lambda name: -(versions[name].usd or 0))
    others = ranked[VERSIONS_SHOWN - 1 :] if len(ranked) > VERSIONS_SHOWN else []
    parts = [f"{name} {dollars(versions[name].usd)}" for name in versions if name not in others]
    if others:
        rest = Usage.total(versions[name] for name in others)
        parts.append(f"{count(len(others), 'other')} {dollars(rest.usd)}")
    return ", ".join(parts)
