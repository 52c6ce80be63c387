"""Renders HTML templates. All values are escaped, and a page can run only its own script."""

from __future__ import annotations

import base64
import functools
import hashlib
import json
import operator
from collections.abc import Sequence
from importlib import resources
from typing import Any

import jinja2
from markupsafe import Markup

from zicato._util.text import count, format_loss, one_line, shorten
from zicato.contract.board import is_node_id
from zicato.report import money, pass_rates
from zicato.report.terminal import text
from zicato.report.terminal.rounds import duel_rates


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
        "label": _label,
        "clip": shorten,
        "diff_lines": text.diff_lines,
        "plain": _plain,
        "as_json": functools.partial(json.dumps, ensure_ascii=False),
        "as_number": lambda number: str(number).removesuffix(".0"),
    }
    templates.globals["price_note"] = money.price_note
    templates.tests["holding"] = operator.contains
    templates.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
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
    # A lone surrogate, as in a file name that is not UTF-8, cannot be encoded, so replace it.
    return environment().get_template(template).render(values).encode(errors="replace").decode()


def page(template: str, *, assets: Sequence[str] = (), **values: Any) -> str:
    """Return a complete page, with its style and script inline and a Content Security Policy.

    `assets` are further style sheets and scripts, as paths inside the `zicato` package.
    """
    names = ["report/html/static/page.css", "report/html/static/page.js", *assets]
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


def _label(entry: str) -> str:
    """Return an entry's id, shortened for a row of the heat map.

    Node ids all begin alike, so only the test's name and its parameters are shown.
    """
    if not is_node_id(entry):
        return one_line(entry, 40)
    path, bracket, case = entry.partition("[")
    return one_line(path.rpartition("::")[2], 24 if case else 56) + one_line(bracket + case, 40)


def _plain(value: Any) -> str:
    """Return a stored value as text that is short enough for a table."""
    if isinstance(value, float):
        return f"{value:.4g}"
    if isinstance(value, str):
        return one_line(value, 300)
    return one_line(json.dumps(value, ensure_ascii=False), 300)
