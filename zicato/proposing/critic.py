"""Picking one of a slot's candidates, knowing only what their proposer knew."""

from __future__ import annotations

import json
from collections.abc import Sequence

from zicato._util.text import shorten
from zicato.llm.chat import Chat, object_schema
from zicato.mutation.proposal import Hypothesis, Refused
from zicato.proposing.processes import ProposerProcesses
from zicato.proposing.prompting import prompt
from zicato.proposing.prompting.replies import find_object
from zicato.proposing.request import Exchange, ProposalRequest

CANDIDATE_CHARACTERS = 32_000
"""For all candidates together."""


def choose(
    remote: ProposerProcesses,
    request: ProposalRequest,
    candidates: Sequence[tuple[Hypothesis, str]],
    exchange: Exchange,
) -> int:
    """The index of its choice. Each candidate comes with its diff. Raises `Refused`."""
    room, numbers = CANDIDATE_CHARACTERS // len(candidates), list(range(1, len(candidates) + 1))
    shown = [
        (shorten(json.dumps([h.core_idea, h.why], ensure_ascii=False), room // 4), shorten(d, room))
        for h, d in candidates
    ]
    chat = Chat(
        prompt.render("critic"),
        f"{prompt.task(request)}\n\n{prompt.render('candidates', candidates=shown)}",
        schema=object_schema(
            reason={"type": "string"}, choice={"type": "integer", "enum": numbers}
        ),
    )
    with remote.session(exchange) as session:
        choice = str(find_object(session.chat(chat).text, ["choice"])["choice"])
    if choice not in map(str, numbers):
        raise Refused(f"there is no candidate {shorten(choice, 40)}")
    return int(choice) - 1
