"""Defines `number`, which compares the last number in a reply with a value."""

from __future__ import annotations

import re
import unicodedata
from collections import deque
from fractions import Fraction
from typing import Any

from zicato._util.reasoning import without_reasoning
from zicato._util.text import one_line
from zicato.contract.kinds.answer import ONLY_REASONING
from zicato.contract.kinds.base import CompletedRun, ExpectationKind, Needs, Outcome
from zicato.contract.kinds.lookalikes import plain
from zicato.contract.validation import NonNegative, Strict

_LONGEST_NUMBER = 300
"""A longer run of digits is no answer, and would be slow to convert."""
_CURRENCY = "$€£¥₹"
_SUPERSCRIPTS = str.maketrans("⁰¹²³⁴⁵⁶⁷⁸⁹⁻", "0123456789-")
_BRACES = r"\{(?:[^{}]|\{[^{}]*+})*+}"
_SCALES = {"k": 3, "thousand": 3, "million": 6, "billion": 9, "trillion": 12}
_REWRITES = [
    (r"(?<=\d)\*\*(?=\d)", "^"),
    (r"\*\*|\b(?:USD|EUR|GBP|INR|Rs\.?)(?=\d)", ""),
    (r"(?<=\d) / (?=\d)", "/"),
    (r"(?<=\d)(?=\\[dt]?frac)", " "),
    (r"\\[dt]?frac(\d)(\d)", r"\1/\2"),
    (r"\\[dt]?frac\s*\{\s*(-?\d+)\s*}\s*\{\s*(\d+)\s*}", r"\1/\2"),
    (r"(?<=\d)(?:\{,}|,\\!|\\,)(?=\d)", ","),
    (r"\\times|\\cdot|\u00d7", "*"),
    # What is not evaluated becomes a number without a value, so that no part of it can pass.
    (rf"\\[dt]?frac{_BRACES}{_BRACES}|\\sqrt{_BRACES}|√[\d.]*+|\d ?(?:\\pi|π)", " 0/0 "),
    (r"(?<![x*]10)(?<![x*] 10)(?<=\d)\^\{?-?\d++", " 0/0 "),
    (r"\\[A-Za-z]+", " "),
    (r"\\(?=\$)", ""),
]
"""These turn the LaTeX that models write into plain arithmetic."""
_NUMBER = re.compile(
    rf"""
    (?<=[A-Za-z])\d[\d.]*+ | \^\{{?-?\d++      # a digit in a name, or a power, is no number
    | (?P<sign>(?<![A-Za-z\d)%-])-)? [{_CURRENCY}]?
      (?: (?<![\d/])(?:(?P<whole>\d++)\ )?(?P<top>\d++)/(?P<bottom>\d++)(?![/.,]\d)
        | (?: (?P<grouped>[1-9]\d{{0,2}}(?:(?:,\d\d)*,\d{{3}}(?:,\d{{3}})*|(?:[ ']\d{{3}})+)(?!\d))
              (?:[.,](?P<cents>\d++))?
            | (?P<dotted>[1-9]\d{{0,2}}(?:\.\d{{3}})++(?:(?<=\.\d{{3}}\.\d{{3}})|(?=,\d))(?!\d))
              (?:,(?P<dotted_cents>\d++))?
            | (?<!\d,)(?P<comma>\d++,\d++)(?![.,]\d)
            | (?P<point>\d++(?:\.\d++)?|(?<![\w.])\.\d++)
          )
          (?:(?:[eE]|\ ?[x*]\ ?10\^\{{?)(?P<power>[-+]?\d{{1,3}})(?!\d))?
          (?:(?P<scale>k|\ (?:thousand|million|billion|trillion))\b)?
      )
    """,
    re.VERBOSE,
)


class NumberSpec(Strict):
    """Validates a spec that has a tolerance."""

    value: int | float | str
    tolerance: NonNegative = 0


class NumberKind(ExpectationKind):
    """Passes when the last number in the last reply equals the spec, within its tolerance."""

    needs = Needs.NOTHING
    explains_miss = True
    is_exclusive = True

    @classmethod
    def validate(cls, spec: Any) -> Any:
        if not isinstance(spec, dict):
            return _stored(spec)
        given = NumberSpec.model_validate(spec)
        value = _stored(given.value)
        return {"value": value, "tolerance": given.tolerance} if given.tolerance else value

    def check(self, run: CompletedRun) -> Outcome:
        reply = without_reasoning(run.final_output, anywhere=True)
        if not (found := _last_number(reply)):
            is_only_reasoning = run.final_output.strip() and not reply
            cause = ONLY_REASONING if is_only_reasoning else "the reply has no number"
            return Outcome(0.0, f"expected {self.describe()}, but {cause}")
        value = _value(found)
        if value is not None and abs(value - Fraction(self._expected)) <= Fraction(self._tolerance):
            return Outcome(1.0)
        last = found[0] if value is not None else "not a plain number"
        return Outcome(0.0, f"expected {self.describe()}, but the reply's last number is {last}")

    def describe(self) -> str:
        within = f" to within {self._tolerance}" if isinstance(self.spec, dict) else ""
        return f"the number {self._expected}{within}"

    @property
    def answers(self) -> list[str]:
        return [self._expected]

    @property
    def _expected(self) -> str:
        """Return the value as text, since the text of 0.1 is exact and the float is not."""
        return str(self.spec["value"] if isinstance(self.spec, dict) else self.spec)

    @property
    def _tolerance(self) -> str:
        return str(self.spec["tolerance"] if isinstance(self.spec, dict) else 0)


def _stored(given: object) -> int | float | str:
    """Return a number, or the text of one, as JSON data. A fraction such as 1/3 stays text."""
    if isinstance(given, int | float) and not isinstance(given, bool):
        return given
    text = _as_arithmetic(given) if isinstance(given, str) else ""
    found = _NUMBER.fullmatch(text.lstrip(f" +{_CURRENCY}").rstrip(f" %.}}{_CURRENCY}"))
    if not found or (value := _value(found)) is None:
        shown = f"{one_line(given, 40)!r} is not a number. " if isinstance(given, str) else ""
        raise ValueError(f'{shown}Give a number, or {{"value": 3.14, "tolerance": 0.01}}.')
    if value.denominator == 1 and abs(value) < 10**_LONGEST_NUMBER:
        return int(value)
    is_exact = abs(value) < 2**53 and Fraction(str(float(value))) == value
    return float(value) if is_exact else str(value)


def _last_number(text: str) -> re.Match[str] | None:
    matches = _NUMBER.finditer(_as_arithmetic(text))
    last = deque((found for found in matches if found.lastgroup), maxlen=1)
    return last[0] if last else None


def _as_arithmetic(text: str) -> str:
    """Return `text` with ASCII in place of LaTeX, raised digits and characters such as ½."""
    text = re.sub("[⁰¹²³⁴-⁹⁻]+", lambda run: "^" + run[0].translate(_SUPERSCRIPTS), plain(text))
    text = re.sub(r"(\d) ?(?=[¼-¾⅐-⅞])", r"\1 ", text)
    text = re.sub("[¼-¾⅐-⅞]", lambda one: unicodedata.normalize("NFKC", one[0]), text)
    text = text.replace("\u2044", "/")
    for pattern, replacement in _REWRITES:
        text = re.sub(pattern, replacement, text)
    return text


def _value(found: re.Match[str]) -> Fraction | None:
    """Return the value of a match, or None if it is too long or divides by zero."""
    if len(found[0]) > _LONGEST_NUMBER or not found.lastgroup:
        return None
    if found["top"]:
        if not int(found["bottom"]):
            return None
        value = int(found["whole"] or 0) + Fraction(int(found["top"]), int(found["bottom"]))
    elif groups := found["grouped"] or found["dotted"]:
        whole = re.sub(r"\D", "", groups)
        value = Fraction(f"{whole}.{found['cents'] or found['dotted_cents'] or 0}")
    else:
        value = Fraction((found["comma"] or found["point"]).replace(",", "."))
    value *= Fraction(10) ** (
        int(found["power"] or 0) + _SCALES.get((found["scale"] or "").strip(), 0)
    )
    return -value if found["sign"] else value
