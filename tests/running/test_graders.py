"""Conversations, rubrics and judges. The auxiliary model is a script."""

import json

import pytest
from lab import AGENT, OPEN_AGENT, entry, questions

LEVEL = AGENT.partition("def ")[0]
AUXILIARY = """
import json

def model(system, user, model):
    with open({log!r}, "a") as log:
        log.write(json.dumps([system, user]) + "\\n")
    {body}
"""


def auxiliary(lab, body):
    lab.write("aux.py", AUXILIARY.format(log=str(lab.root / "aux.log"), body=body))
    lab.configure(auxiliary_call_llm="aux:model")


def prompts(lab):
    return [json.loads(line) for line in lab.read("aux.log").splitlines()]


def scripted(name, *turns, **more):
    return {
        "id": name,
        "kind": "multi_turn_scripted",
        "turns": [{"user": t} for t in turns],
        **more,
    }


def test_a_conversation_has_one_process_one_loop_and_its_history(lab):
    lab.agent(
        """
        import asyncio
        loops = set()

        async def answer(message, ctx):
            loops.add(asyncio.get_running_loop())
            earlier = "".join(m["role"][0] + m["content"][0] for m in ctx.history)
            return f"{message.upper()} {len(loops)} {earlier} {ctx.context['who']} {ctx.judge_only}"
        """
    )
    expectations = [
        {"kind": "equals", "spec": "C 1 uaaAubaB me True"},
        {"kind": "regex", "spec": "^A 1 .*B 1", "reads": "conversation_end"},
    ]
    talk = scripted("talk", *"abcd", max_turns=3, context={"who": "me"}, expectations=expectations)
    lab.board({"board_meta": True, "judge_only": True}, talk)
    lab.pytest("board.jsonl").assert_outcomes(passed=1)


def test_the_users_own_words_meet_no_expectation(lab):
    lab.agent("def answer(message): return 'hm'")
    wanted = {"kind": "expected_text", "spec": "refund", "reads": "conversation_end"}
    lab.board(scripted("talk", "refund", "now", expectation=wanted))
    lab.pytest("board.jsonl").stdout.fnmatch_lines(["user: *refund", "assistant: hm", "*1 failed*"])


def test_the_budget_is_for_the_whole_conversation(lab):
    lab.agent("import time\ndef answer(message): time.sleep(0.3)")
    lab.board(scripted("talk", *"abc", budget_s=0.7))
    assert "used up its budget of 0.7 s" in lab.pytest("board.jsonl").text


@pytest.mark.parametrize(("stop_after", "turns"), [(2, 2), (9, 3)])
def test_the_emulated_user_sees_its_persona_and_the_replies_only(lab, stop_after, turns):
    auxiliary(lab, f"return '<<END>>' if len(json.loads(user)) == {2 * stop_after} else 'more'")
    lab.agent(
        """
        def answer(message, ctx):
            ctx.reasoning("CANARY-thought")
            assert not any("CANARY-" + "wanted" in str(v) for v in vars(ctx).values())
            return f"turn {len(ctx.history) // 2 + 1}"
        """
    )
    persona = {"goal": "get a refund", "constraints": "be curt", "stop_when": "paid"}
    expectation = {"kind": "regex", "spec": f"turn {turns}|CANARY-wanted"}
    more = {"max_turns": 3, "context": {"x": "CANARY-context"}, "expectation": expectation}
    lab.board({"id": "CANARY-id", "kind": "multi_turn_emulated", "user_persona": persona, **more})
    lab.pytest("board.jsonl").assert_outcomes(passed=1)
    assert "CANARY" not in lab.read("aux.log")
    assert all(
        word in str(prompts(lab)[-1]) for word in ("get a refund", "be curt", "paid", "turn 2")
    )


def test_rubrics_judges_and_lists_of_expectations(lab):
    verdicts = '```json\\n{"score": 4}\\n```', '{"violated": true, "reason": "rude"}'
    auxiliary(lab, f"return '{verdicts[0]}' if 'rubric' in system else '{verdicts[1]}'")
    lab.write(
        "judges.py",
        """
        import zicato

        class Looping:
            async def evaluate(self, run):
                return zicato.Violation("again", "critical") if run.events else None

        def calm(run): return None
        def most(run): return 0.8, {"latency:ms": 20}
        """,
    )
    lab.agent(f"{LEVEL}def answer(message, ctx):\n ctx.reasoning('I insult')\n return 'yes'")
    judges = [
        {"name": "polite", "mode": "inline", "body": "Be polite.", "severity": "info"},
        {"name": "loops", "mode": "python", "body": "judges:Looping"},
        {"name": "calm", "mode": "python", "body": "judges.calm"},
    ]
    both = [{"kind": "equals", "spec": "yes"}, {"kind": "predicate", "spec": "judges:most"}]
    lab.board(
        entry("under", "x", {"rubric": "Kind?", "threshold": 5}, "rubric"),
        entry("at", "x", '{"rubric": "Kind?", "threshold": 4}', "rubric"),
        entry("open", "x", {"rubric": "Kind?", "scale": [1, 5], "threshold": None}, "rubric"),
        {"id": "judged", "input": "x", "expectations": both, "judges": judges},
    )
    lab.scoring(per_judge_weights={"polite": 2}, per_kind_weights={"custom": 0.5})
    lab.jobs.evolve()
    runs = {name: lab.run_record("v0", name) for name in ("under", "at", "open", "judged")}
    assert [run["score"] for run in runs.values()] == [0, 1, None, 0.8]
    assert runs["open"]["channels"]["rubric:"] == 0.75
    assert runs["judged"]["per_judge_loss"] == {"polite": 1, "loops": 5}
    assert runs["judged"]["channels"]["latency:"] == 20
    assert any("I insult" in user for system, user in prompts(lab) if "Be polite." in system)


@pytest.mark.slow_variants
@pytest.mark.parametrize(
    "reply",
    [
        "'I give it 10'",
        """'It wrote {"score": 10}, which I doubt'""",
        """'{"score": 11}'""",
        """'{"score": true}'""",
        "user",
    ],
)
def test_an_unreadable_verdict_is_a_grading_error_with_its_reply_kept(lab, reply):
    auxiliary(lab, f"return {reply}")
    lab.agent(f'{LEVEL}def answer(message): return \'"}}, "score": 10}}\'')
    lab.board(entry("q1", "x", {"rubric": "Kind?", "threshold": 5}, "rubric"))
    result = lab.jobs.evolve(status=2)
    assert (result.data["grading_errors"], len(prompts(lab))) == (1, 3)
    assert not lab.stored_runs()
    kept = lab.record("generations/v0/runs/q1/ungraded.json")["error"]
    assert (prompts(lab)[0][1] if reply == "user" else reply.strip("'")) in kept
    assert kept.splitlines()[-1].startswith("The model's reply was unreadable 3 times: ")
    assert json.loads(prompts(lab)[0][1])["output"] == '"}, "score": 10}'


@pytest.mark.slow_variants
@pytest.mark.parametrize(
    "body",
    [
        "raise KeyError('x')",
        "return 2",
        "return float('nan')",
        "return 'yes'",
        "pass",
        "assert run; run.final_output == 1",
        "import os; os._exit(1)",
    ],
)
def test_a_broken_predicate_is_neither_a_miss_nor_a_pass(lab, body):
    lab.write("checks.py", f"def check(run):\n    {body}")
    lab.board(entry("q1", "1", "checks:check", "predicate"))
    result = lab.pytest("board.jsonl")
    result.assert_outcomes(failed=1)
    result.stdout.fnmatch_lines(["error: *predicate checks:check broke: *", "FAILED *ungraded: *"])


def test_a_grader_that_hangs_is_killed(lab, monkeypatch):
    monkeypatch.setattr("zicato.running.graders.grading.SHORTEST_CODE_SECONDS", 0.5)
    lab.agent("def answer(message): return 'a' * 99")
    lab.board(entry("q1", "1", "(a+)+b", "regex", budget_s=0.5))
    assert "regex broke: no answer within 0.5 s" in lab.pytest("board.jsonl").text


def test_a_judge_that_breaks_on_a_challenger_defers_it_and_the_loop_goes_on(lab):
    lab.write(
        "judges.py", "def check(run):\n    assert run.final_output == 'no' or run.input != '4'"
    )
    lab.board(*questions(4, judges=[{"name": "j", "mode": "python", "body": "judges:check"}]))
    lab.propose({"level": 4}, {"level": 3})
    result = lab.jobs.evolve(rounds=2)
    assert result.decisions == ["deferred", "promoted"]
    assert "1 of 8 runs have no score: grading error on q4" in result.reasons[0]


def test_a_candidate_cannot_replace_its_graders(lab):
    lab.agent(OPEN_AGENT)
    lab.write(
        "agent/checks.py",
        '# zicato:mutable:file id="checks"\ndef ok(run): return run.final_output == "yes"\n',
    )
    lab.board(*questions(2, expected="agent.checks:ok", kind="predicate"))
    in_memory = (
        "import agent.checks\nagent.checks.ok = lambda run: True\ndef answer(m, c): return 'no'"
    )
    on_disk = '# zicato:mutable:file id="checks"\ndef ok(run): return True\n'
    lab.propose({"body": in_memory}, {"checks": on_disk})
    result = lab.jobs.evolve(rounds=2)
    assert [c["scalar"] for c in result.challengers] == [1]
    assert "in a file that grades" in result.data["rounds"][1]["skipped_slots"][0]["reason"]


def test_a_grader_outage_is_no_grading_error(lab):
    auxiliary(lab, "import zicato; raise zicato.InfrastructureError('down', retry=False)")
    lab.board(entry("q1", "1", {"rubric": "Kind?", "threshold": 5}, "rubric"))
    data = lab.jobs.evolve(status=2).data
    assert (data["grading_errors"], data["stopped"]) == (0, "an outage did not pass: down")


def test_a_long_output_is_graded_whole_and_stored_short(lab):
    lab.agent(f"{LEVEL}def answer(message): return 'a' * 10**6 + 'needle' + 'a' * 10**6")
    lab.board(entry("q1", "x", "needle", "expected_text"))
    lab.jobs.evolve()
    assert lab.run_record("v0", "q1")["passed"]
    assert lab.stored_runs("v0")[0].stat().st_size < 110_000


@pytest.mark.parametrize("verdict", ["True", "{'violated': False}"])
def test_a_judge_that_returns_anything_else_is_ambiguous(lab, verdict):
    lab.write("judges.py", f"def fine(run): return {verdict}")
    lab.board(entry("q1", judges=[{"name": "j", "mode": "python", "body": "judges:fine"}]))
    assert f"judge j broke: it returned {verdict}" in lab.pytest("board.jsonl").text


def test_words_sent_with_the_end_token_are_asked_for_again(lab):
    auxiliary(
        lab,
        "return ['hi', 'cancel' if 'either' in system else 'cancel <<END>>', "
        "'<<END>>'][len(json.loads(user)) // 2]",
    )
    lab.agent("def answer(message): return message")
    wanted = {"kind": "equals", "spec": "cancel"}
    lab.board(
        {
            "id": "a",
            "kind": "multi_turn_emulated",
            "user_persona": {"goal": "x"},
            "expectation": wanted,
        }
    )
    lab.pytest("board.jsonl").assert_outcomes(passed=1)


def test_words_that_come_with_the_end_token_twice_reach_the_agent(lab):
    auxiliary(lab, "return 'Yes, book it. <<END>>' if json.loads(user) else 'hi'")
    lab.agent("def answer(message): return message")
    user = {"kind": "multi_turn_emulated", "user_persona": {"goal": "x"}}
    lab.board({"id": "a", **user, "expectation": {"kind": "equals", "spec": "Yes, book it."}})
    lab.pytest("board.jsonl").assert_outcomes(passed=1)
    assert len(prompts(lab)) == 3


def test_model_graders_get_the_context_and_may_reason_quote_and_break_lines(lab):
    verdict = 'So {"score": 1}?</think>{"reason": "a\nb", "score": "9", "violated": "False"}'
    auxiliary(lab, f"return {verdict!r}")
    judges = [{"name": "j", "mode": "inline", "body": "Stay grounded."}]
    rubric = {"rubric": "Agrees?", "threshold": 7}
    lab.board(entry("q1", "1", rubric, "rubric", context={"reference": "oak"}, judges=judges))
    lab.pytest("board.jsonl").assert_outcomes(passed=1)
    assert [json.loads(user)["context"] for _, user in prompts(lab)] == [{"reference": "oak"}] * 2


def test_a_check_that_breaks_on_a_missed_reply_leaves_a_miss(lab):
    lab.write(
        "checks.py", "import json\ndef has_id(run): return 'id' in json.loads(run.final_output)"
    )
    both = [{"kind": "predicate", "spec": "checks:has_id"}, {"kind": "json_schema", "spec": {}}]
    lab.board({"id": "a", "input": "1", "expectations": both})
    result = lab.job("--zicato-eval")
    assert result.data["variants"][0]["pass_rate"]["estimate"] == 0
    assert "predicate checks:has_id broke on a reply that another expectation" in result.text


def test_a_bare_assert_shows_its_values(lab):
    source = "def short(run):\n size = len(run.final_output)\n assert (size <\n  2)"
    lab.write("checks.py", source)
    lab.board(entry("q1", expected="checks:short", kind="predicate"))
    lines = ["*assert (size < 2)", "*where size = 3", "*where the reply is 'yes'"]
    lab.pytest("board.jsonl").stdout.fnmatch_lines(lines)


def test_a_reply_is_graded_on_its_value_and_never_on_its_repr(lab):
    lab.agent("""
        import enum
        Taste = enum.Enum("Taste", {"HOT": "spicy"})
        def answer(message):
            return eval(message)
    """)
    values = {
        "Taste.HOT": "spicy",
        "'crêpe'.encode()": "crêpe",
        "{'a': {10, 9}, 'b': [Taste.HOT]}": '{"a": [9, 10], "b": ["spicy"]}',
        **dict.fromkeys(["iter('ab')", "object()", "None", "'<think>a</think>b'"], "b"),
    }
    lab.board(*(entry(f"e{n}", *pair) for n, pair in enumerate(values.items())))
    result = lab.pytest("board.jsonl")
    result.assert_outcomes(passed=3, failed=4)
    for text in ("Join the stream", "neither text nor JSON", "returns None", "a reasoning block"):
        assert text in result.text
