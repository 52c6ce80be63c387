"""A model's reply that is long or deeply nested gives a proposal or a clear refusal."""

import pytest

from zicato.mutation.drafts import parse_proposal
from zicato.mutation.proposal import Refused
from zicato.mutation.surface import Surface
from zicato.proposing.prompting.replies import find_object
from zicato.source.snapshot import Snapshot

LONG = 100_000


def test_the_last_object_counts_however_many_come_before():
    assert find_object('{"choice": 1} ' * 500 + '{"choice": 2}', ["choice"]) == {"choice": 2}


def test_a_reply_that_is_nested_too_deeply():
    with pytest.raises(Refused, match="nested deeper than the limit"):
        find_object('{"tool": ' + "[" * 100 + "]" * 100 + "}", ["tool"])


def hypothesis(**more):
    fields = {"core_idea": "a", "modulating": [], "why": "", "expected_pass_rate_delta": ""} | more
    patches = [{"mutation_id": "p", "new_content": ""}]
    reply = {"hypothesis": fields, "patches": patches}
    return parse_proposal(reply, Snapshot({}), Surface()).hypothesis


def test_a_delta_too_large_for_a_float():
    assert hypothesis(expected_pass_rate_delta=10**400).expected_pass_rate_delta == f"+{10**400}"


def test_a_proposal_that_is_nested_too_deeply():
    nested = []
    for _ in range(LONG):
        nested = [nested]
    with pytest.raises(Refused, match="not a valid proposal"):
        hypothesis(why=nested)
