"""Renders HTML templates. All values are escaped, and a page can run only its own script."""

from __future__ import annotations

import base64
import functools
import hashlib
import operator
from collections.abc import Sequence
from importlib import resources
from typing import Any

import jinja2
from markupsafe import Markup

from zicato._util.text import count, format_loss, json_text, one_line, printable
from zicato.report import money, pass_rates
from zicato.report.terminal.rounds import duel_rates
from zicato.report.word_diff import diff_rows


@functools.cache
def environment() -> jinja2.Environment:
    """Return the Jinja environment for the report, the dashboard and the builder."""
    templates = jinja2.Environment(
        loader=jinja2.ChoiceLoader([_loader("report/html"), _loader("web")]),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    templates.filters |= {
        "figure": format_loss,
        "percent": pass_rates.percent,
        "in_points": pass_rates.in_points,
        "new_task_interval": pass_rates.interval,
        "measured_on": pass_rates.measured_on,
        "source_name": pass_rates.source_name,
        "improvement_lines": pass_rates.improvement_lines,
        "duel_rates": duel_rates,
        "dollars": money.dollars,
        "cost_sentences": money.cost_sentences,
        "signed": "{:+.3f}".format,
        "grouped": "{:,}".format,
        "counted": count,
        "line": one_line,
        "diff_rows": diff_rows,
        "axis_reach": _axis_reach,
        "capitalize_first": lambda text: text[:1].upper() + text[1:],
        "plain": _plain,
        "as_json": json_text,
        "as_number": lambda number: str(number).removesuffix(".0"),
    }
    templates.tests["holding"] = operator.contains
    templates.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "ensure_ascii": False}
    return templates


@functools.cache
def compile_report() -> None:
    """Compile the report's templates ahead of time, so that writing the report is quick."""
    for name in _loader("report/html").list_templates():
        environment().get_template(name)


def _loader(package: str) -> jinja2.BaseLoader:
    return jinja2.PackageLoader("zicato", f"{package}/templates")


def fragment(template: str, **values: Any) -> str:
    """Render one template, and return its HTML."""
    return printable(environment().get_template(template).render(values))


def page(template: str, *, assets: Sequence[str] = (), **values: Any) -> str:
    """Return a complete page, with its style and script inline and a Content Security Policy.

    `assets` are further style sheets and scripts, as paths inside the `zicato` package.
    """
    names = [
        "report/html/static/page.css",
        "report/html/static/page.js",
        *assets,
        "report/html/static/entries.js",
    ]
    style = "\n".join(_asset(name) for name in names if name.endswith(".css"))
    script = "\n".join(_asset(name) for name in names if name.endswith(".js"))
    policy = (
        f"default-src 'none'; style-src {_hash(style)}; script-src {_hash(script)}; "
        "connect-src 'self'; img-src data:; base-uri 'none'; form-action 'none'"
    )
    return fragment(template, style=Markup(style), script=Markup(script), policy=policy, **values)


def _asset(name: str) -> str:
    return resources.files("zicato").joinpath(name).read_text(encoding="utf-8")


def _hash(source: str) -> str:
    """Return the Content Security Policy source that allows exactly this inline text."""
    return f"'sha256-{base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()}'"


def _axis_reach(changes: Sequence[float]) -> float:
    """Return the smallest round change that an axis needs on both sides of zero."""
    return next((end for end in (0.1, 0.25, 0.5) if end >= max(map(abs, changes))), 1.0)


def _plain(value: Any) -> str:
    """Return a stored value as text."""
    if isinstance(value, float):
        return f"{value:.4g}"
    return value if isinstance(value, str) else json_text(value)
