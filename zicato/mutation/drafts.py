"""Turns what a proposer returned into a proposal with one whole patch for each point.

A proposer may leave out most of the hypothesis, and may edit parts of a point. What is stored is
always complete, so that nothing which reads a stored proposal needs the parent to understand it.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Self

from pydantic import Field, ValidationError, field_validator, model_validator

from zicato._util.text import one_line
from zicato.contract.validation import Strict, explain
from zicato.mutation.patches import patchable_point
from zicato.mutation.point import Point
from zicato.mutation.proposal import Hypothesis, Patch, Proposal, Refused, as_text
from zicato.mutation.surface import Surface
from zicato.source.snapshot import Snapshot

_PROBLEMS_SHOWN = 8
"""How many problems of an invalid proposal go back to the proposer, whose prompt they lengthen."""
_QUOTED_CHARACTERS = 80
"""Enough of an edit's old text for the proposer to recognise it in a refusal."""
_EDIT_KEYS = {"old_text", "new_text"}


class _DraftPatch(Patch):
    """Gives a point a new value, or replaces one part of its content."""

    old_text: str | None = None
    new_text: str | None = None

    @field_validator("old_text", "new_text", mode="before")
    @classmethod
    def _edit_as_text(cls, value: Any) -> Any:
        return as_text(value)

    @model_validator(mode="after")
    def _check_value(self) -> Self:
        given = self.model_dump(exclude={"mutation_id", "rationale"}, exclude_defaults=True).keys()
        if not given & _EDIT_KEYS:
            self.require_value_of_op()
        elif given != _EDIT_KEYS:  # Guessing here could replace a whole point with one part of it.
            raise ValueError(
                'to edit a part of the point, give "old_text" and "new_text", and no other value. '
                'To rewrite all of it, give "new_content" alone.'
            )
        return self


class _Draft(Strict):
    """Holds a proposal as its proposer wrote it."""

    hypothesis: Hypothesis
    patches: list[_DraftPatch] = Field(min_length=1)

    @field_validator("hypothesis", mode="before")
    @classmethod
    def _text_as_idea(cls, value: Any) -> Any:
        return {"core_idea": value} if isinstance(value, str) else value


class _Edit(NamedTuple):
    """Replaces the characters of a point's content from `start` up to `end`."""

    start: int
    end: int
    new_text: str


def parse_proposal(reply: object, parent: Snapshot, surface: Surface) -> Proposal:
    """Validate what a proposer returned, and resolve its edits against the parent.

    Raises `Refused`. Whether the patches can be applied is left to `apply_patches`.
    """
    draft = _validate(reply)
    by_point: dict[str, list[_DraftPatch]] = {}
    for patch in draft.patches:
        by_point.setdefault(patch.mutation_id, []).append(patch)
    points = surface.points(parent)
    hypothesis = draft.hypothesis
    if "modulating" not in hypothesis.model_fields_set:
        hypothesis = hypothesis.model_copy(update={"modulating": list(by_point)})
    patches = [_whole_patch(drafts, points, surface) for drafts in by_point.values()]
    return Proposal(hypothesis=hypothesis, patches=patches)


def _validate(reply: object) -> _Draft:
    try:
        return _Draft.model_validate(reply)
    except ValidationError as error:
        problems = " ".join(message for _, message in list(explain(error))[:_PROBLEMS_SHOWN])
        raise Refused(f"not a valid proposal: {problems}") from None
    except RecursionError:
        raise Refused("not a valid proposal: it is nested too deeply.") from None


def _whole_patch(
    drafts: Sequence[_DraftPatch], points: Mapping[str, Point], surface: Surface
) -> Patch:
    """Return the one patch that has the effect of these patches, which all name the same point."""
    name = drafts[0].mutation_id
    rationale = "; ".join(dict.fromkeys(draft.rationale for draft in drafts if draft.rationale))
    if all(draft.old_text is not None for draft in drafts):
        # A forbidden point is refused first, or the refusals would tell what it holds.
        content = _edited_content(patchable_point(name, points, surface), drafts)
        return Patch(mutation_id=name, new_content=content, rationale=rationale)
    first, *others = (
        draft.model_dump(exclude={"rationale"}, exclude_none=True) for draft in drafts
    )
    if any(other != first for other in others):
        raise Refused(
            f'the point "{one_line(name)}" is patched twice, in different ways. Give one patch '
            'with its whole "new_content", or only edits with "old_text" and "new_text".'
        )
    return Patch(**first, rationale=rationale)


def _edited_content(point: Point, drafts: Sequence[_DraftPatch]) -> str:
    """Return a point's content after the edits, each of which refers to the parent's content.

    So the order of the edits does not matter, and an edit that is repeated is made once.
    """
    pieces: list[str] = []
    position = 0
    for edit in sorted({_locate(point, d.old_text or "", d.new_text or "") for d in drafts}):
        if pieces and edit.start < max(position, 1):  # An empty point has room for one edit.
            shared = _quote(point.content[edit.start : min(position, edit.end)])
            raise Refused(f'two edits of "{point.id}" both cover {shared}. Join them into one.')
        pieces += [point.content[position : edit.start], edit.new_text]
        position = edit.end
    return "".join([*pieces, point.content[position:]])


def _locate(point: Point, old_text: str, new_text: str) -> _Edit:
    """Return where an edit applies, or raise `Refused` unless there is exactly one such place."""
    start = point.content.find(old_text)
    if start < 0:
        raise Refused(
            f'the "old_text" {_quote(old_text)} is not in the point "{point.id}". Copy it exactly '
            'from the content that you were shown, or rewrite the point with "new_content".'
        )
    if point.content and not old_text:
        raise Refused(
            f'an "old_text" for "{point.id}" is empty. To add text, give the words next to it as '
            '"old_text", and repeat them in "new_text".'
        )
    if point.content.rfind(old_text) != start:
        raise Refused(
            f'the "old_text" {_quote(old_text)} occurs more than once in the point "{point.id}". '
            'Include more of the text around it, in both "old_text" and "new_text".'
        )
    return _Edit(start, start + len(old_text), new_text)


def _quote(text: str) -> str:
    """Return the start of a text, with its line breaks and spaces visible."""
    return repr(text[:_QUOTED_CHARACTERS]) + ("..." if len(text) > _QUOTED_CHARACTERS else "")
