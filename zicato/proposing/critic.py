"""Asks a model to pick the best candidate for a slot. It sees only what the proposer saw."""

from __future__ import annotations

import json
from collections.abc import Sequence

from zicato._util.text import shorten
from zicato.llm.chat import Chat, object_schema
from zicato.mutation.proposal import Hypothesis, Refused
from zicato.proposing.processes import ProposerProcesses
from zicato.proposing.prompting import prompt
from zicato.proposing.prompting.replies import find_object
from zicato.proposing.request import MessageLog, ProposalRequest

CANDIDATE_CHARACTERS = 32_000
"""The limit for all diffs together: as much as the prompt gives to the mutation points."""


def choose(
    processes: ProposerProcesses,
    request: ProposalRequest,
    candidates: Sequence[tuple[Hypothesis, str]],
    messages: MessageLog,
) -> int:
    """Return the index of the candidate that the model prefers. Raises `Refused`.

    Each candidate is a hypothesis and its diff.
    """
    limit = CANDIDATE_CHARACTERS // len(candidates)
    shown = []
    for hypothesis, diff in candidates:
        idea = json.dumps([hypothesis.core_idea, hypothesis.why], ensure_ascii=False)
        shown.append((shorten(idea, limit // 4), shorten(diff, limit)))
    numbers = list(range(1, len(candidates) + 1))
    chat = Chat(
        prompt.render("critic"),
        f"{prompt.task(request)}\n\n{prompt.render('candidates', candidates=shown)}",
        schema=object_schema(
            reason={"type": "string"}, choice={"type": "integer", "enum": numbers}
        ),
    )
    with processes.connect(messages) as connection:
        choice = str(find_object(connection.chat(chat).text, ["choice"])["choice"])
    if choice not in map(str, numbers):
        raise Refused(f"there is no candidate {shorten(choice, 40)}")
    return int(choice) - 1
