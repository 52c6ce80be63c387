"""What reaches a proposer, shown with canary strings that are planted wherever they could leak."""

import json

import pytest
from lab import ONE_SAMPLE, entry

from zicato.contract.board import parse_board
from zicato.mutation.point import Point
from zicato.proposing.visibility.leakage import LeakageCheck
from zicato.tournament.reasons import ReasonCode

HARNESS = """
import json
# zicato:mutable id="level" min=0 max=9
LEVEL = 1


def answer(message, ctx):
    ctx.reasoning("thinking of CANARY" + "THOUGHT")
    ctx.task(True)
    if message.startswith("held"):
        ctx.tool_call("lookup", {"for": "CANARY" + "HELDARGUMENT"}, result="CANARY" + "HELDRESULT")
        return "CANARY" + f"HELDOUTPUT {LEVEL}"
    ctx.tool_call("lookup", {"for": "CANARY" + "TRAINARGUMENT"}, result="CANARY" + "TRAINRESULT")
    for text in json.load(open("agent/parts.json")):
        ctx.tool_call("retrieve", {"q": text}, [text, "CANARY" + "BESIDEQUOTE"], text)
    ctx.tool_call("refund", {"code": "CANARY" + "HELDCALL"})
    ctx.tool_call("read", result=open("agent/grader.py").read())
    if message == "crash":
        __import__("agent.marked").marked.fail()
    ctx.drift("looping_tool", "info", f"the search tool repeated for {message}")
    ctx.drift(f"lost_{message.split()[-1]}", "info")
    return "yes" if int(message[0]) <= LEVEL else "CANARY" + "TRAINOUTPUT"
"""
GRADER = """
from agent import key

def check(result):
    data = open("agent/key.json").read()
    assert result.final_output in ("yes", "CANARYGRADERLINE", key.KEY, data)

def comments(result):
    assert result.final_output == "yes", "CANARY" + "COMMENT"

def held(result):
    from agent import late
    return result.final_output in (late.KEY, open(f"agent/keys/{result.entry_id}.txt").read())
"""
SECRET = {"HELDID", "HELDINPUT", "HELDANSWER", "HELDOUTPUT", "GRADERLINE", "GRADERHELPER"}
SECRET |= {"LATEHELPER", "LATEKEY", "GRADERDATA", "MARKED", "THOUGHT"}
SECRET |= {"HELDARGUMENT", "HELDRESULT", "HELDCALL", "HELDGIVEN", "HELDPART", "BESIDEQUOTE"}
TRAIN = {"TRAININPUT", "TRAINOUTPUT", "COMMENT", "TRAINARGUMENT", "TRAINRESULT"}
LONG = "held back, since CANARYHELDPART is the first\nof very many words in this long message"
GIVEN = "You said CANARYHELDGIVEN before"

READS_ALL = """
files = ["agent/" + name for name in ("grader.py", "key.py", "key.json", "marked.py", "notes.md")]
files += ["board.jsonl", "../board.jsonl", os.path.abspath("board.jsonl")]
wishes = [("search_files", {"text": "canary"}), ("list_files", {}), ("read_journal", {})]
wishes += [("search_files", {"text": "canary", "folder": ".zicato/history"})]
files += [f".zicato/history/{name}" for name in ("v0/failed.txt", "../epochs/e0/board.jsonl")]
wishes += [("read_journal", {"generation": "v1"}), *(("read_file", {"path": p}) for p in files)]
"""
NEXT_LEVEL = "2 + len(re.findall(r'- v\\d', user))"
AS_MODEL = f"""{READS_ALL}
if is_critic:
    return '{{"choice": 1}}'
wishes, step = wishes[len(angle) % 2 * 7 :][:8], user.count("<tool name")
if step < len(wishes):
    return json.dumps(dict(tool=wishes[step][0], arguments=wishes[step][1]))
return proposal(level={NEXT_LEVEL} + len(angle) % 2 * 4)
"""
AS_AGENT = f"""
import os, re, aux
{READS_ALL}
def propose(request, ctx):
    tools, user = {{tool.__name__: tool for tool in ctx.tools}}, ctx.task
    said = [repr(request), ctx.system, *(tools[name](**given) for name, given in wishes)]
    open(f"calls/{{request.seed}}", "w").write(aux.json.dumps([user, " ".join(said)]))
    return aux.proposal(level={NEXT_LEVEL})
"""
AS_COMMAND = f"""
import json, pathlib, re, sys
user, core = sys.stdin.read(), pathlib.Path("agent/core.py")
seen = " ".join(path.read_text() for path in pathlib.Path().rglob("*") if path.is_file())
(pathlib.Path(__file__).parent / f"calls/{{len(seen)}}").write_text(json.dumps([user, seen]))
core.write_text(core.read_text().replace("LEVEL = 1", "LEVEL = " + str({NEXT_LEVEL})))
"""


def graded(name, message, predicate):
    return entry(name, message, f"agent.grader:{predicate}", "predicate")


def canaries(lab):
    said = json.dumps(lab.calls()).upper()
    return {name for name in SECRET | TRAIN | {"TRAINID"} if f"CANARY{name}" in said}


@pytest.fixture
def planted(lab):
    lab.agent(HARNESS)
    lab.write("agent/grader.py", GRADER)
    lab.write("agent/key.py", "KEY = 'CANARYGRADERHELPER'")
    lab.write("agent/key.json", '"CANARYGRADERDATA"')
    lab.write("agent/late.py", "KEY = 'CANARYLATEHELPER'")
    lab.write("agent/keys/h3.txt", "CANARYLATEKEY")
    lab.write("agent/answers.json", '{"h2": "CANARYHELDANSWER"}')
    lab.write("agent/marked.py", "# zicato:grading\ndef fail():\n    ['CANARYMARKED'][1]")
    lab.write("agent/parts.json", json.dumps([LONG[:70], GIVEN, "held CANARYHELDINPUT"]))
    lab.write("agent/notes.md", "Seen in production: 'Held,  canaryheldinput?'")
    expected_call = {"calls": [{"name": "refund", "arguments": {"code": "CANARYHELDCALL"}}]}
    lab.board(
        graded("CANARYTRAINID", "9 CANARYTRAININPUT", "check"),
        graded("t2", "9 again", "comments"),
        entry("t3", "1"),
        entry("t4", "2"),
        entry("t5", "crash"),
        entry("CANARYHELDID", "held CANARYHELDINPUT", "CANARYHELDOUTPUT 1", tags=["holdout"]),
        entry("h2", "held too", "CANARYHELDANSWER", tags=["holdout"]),
        graded("h3", "held", "held") | {"tags": ["holdout"]},
        entry("CANARYHELDID4", LONG, expected_call, "tool_calls", tags=["holdout"]),
        {
            "id": "CANARYHELDID5",
            "kind": "multi_turn_scripted",
            "turns": [{"user": "held"}, {"assistant": GIVEN}, {"user": "held on"}],
            "tags": ["holdout"],
        },
    )
    lab.model(AS_MODEL)
    lab.write("mine/agent.py", AS_AGENT)
    lab.write("coder.py", AS_COMMAND)


@pytest.mark.parametrize("restricted", [True, False])
@pytest.mark.parametrize("proposer", ["llm", "mine", "command:python coder.py"])
@pytest.mark.slow_variants
def test_no_holdout_and_no_grader_reaches_a_proposer(lab, planted, proposer, restricted):
    lab.scoring(
        overfitting={"restrict_proposer_visibility": restricted},
        proposer_quality={"process_exemplars": 3, "screen_entries": 1},
    )
    result = lab.jobs.evolve(proposer=proposer, rounds=2)
    assert result.codes[0] is ReasonCode.HOLDOUT_FAILED
    seen = canaries(lab)
    assert seen == set() if restricted else seen - {"TRAINID"} == TRAIN
    said = json.dumps(lab.calls())
    assert "rejected (holdout_not_confirmed)" in said
    assert "def answer" in said or "agent/core.py:" in said
    assert "looping_tool" in said
    assert "the search tool repeated for _" in said
    assert "index.md" in said
    assert ("CANARYTRAINID tool: lookup" in said) is not restricted
    assert ("IndexError" in said) is not restricted
    assert lab.record("config.json")["train_text_shown"] is not restricted


def test_memory_of_an_earlier_epoch_does_not_quote_todays_holdout(lab):
    lab.scoring(**ONE_SAMPLE, experiment_memory={"cross_epoch": True})
    lab.board(entry("q1"), entry("q2", "2" + "0" * 12))
    lab.model(
        "return proposal(level=0 if 'v1 [' in user else 2)"
        ".replace(\"{'level': 2}\", 'mend 2' + '0' * 12)"
    )
    lab.jobs.evolve(rounds=2)
    assert "mend 2000" in lab.calls()[-1][1]
    lab.board(entry("q1"), entry("q2", "2" + "0" * 12, tags=["holdout"]))
    earlier = len(lab.calls())
    lab.jobs.evolve()
    assert "e0:v2" in lab.calls()[earlier][1]
    assert "mend 2000" not in json.dumps(lab.calls()[earlier:])


def test_a_quote_that_cannot_be_withheld_is_warned_of(lab, planted):
    lab.scoring(**ONE_SAMPLE)
    lab.agent(f"{HARNESS}# as in: held CANARYHELDINPUT\n")
    lab.configure(mutable_files=["agent/key.json"])
    printed = lab.jobs.evolve().text
    assert "agent/core.py quotes a holdout entry" in printed
    assert "a grader seems to read agent/key.json" in printed


def test_a_patch_that_pastes_the_board_is_refused_without_naming_the_entry(lab):
    lab.agent('# zicato:mutable id="shots"\nSHOTS = ""\ndef answer(message): return SHOTS')
    lab.board(entry("q1"), entry("secret", "Where is my card?", "cards", tags=["holdout"]))
    lab.propose({"shots": "where is my card => cards"})
    result = lab.jobs.evolve()
    (reason,) = (slot["reason"] for slot in result.data["rounds"][0]["skipped_slots"])
    assert reason.startswith("the patch pastes board inputs")
    assert "secret" not in reason
    assert result.data["runs"]["executed"] == 1


LABELS = ["cancel_order", "change_address", "update_billing"]
ENTRIES = [
    entry("a", "Where's my new card?", "card_arrival"),
    entry("b", "I was charged twice", "billing"),
    entry("c", "Close my account, please", "account"),
    entry("d", "Write a haiku about the sea", "x", "regex"),
    entry("e", "我的新银行卡什么时候才能送到我家", "物流"),
    entry("f", "password reset", "account"),
    *(entry(label, label.replace("_", " "), label) for label in LABELS),
    {
        "id": "g",
        "kind": "multi_turn_scripted",
        "turns": [{"user": "Hi"}, {"user": "Is there any more?"}],
    },
    *(entry(f"s{n}", f"{n}+{n}", str(2 * n)) for n in (1, 2, 3)),
]


@pytest.mark.parametrize(
    ("before", "after", "pastes"),
    [
        ("", "Q: WHERE'S  MY\nnew card\nA: card_arrival", True),
        ("", "TABLE = {'Where\\'s my new card?': 'card_arrival'}", True),
        ("", "Say billing for: I was charged twice.", True),
        ("", "If asked to write a haiku about the sea, say x.", True),
        ("", "如果问我的新银行卡什么时候才能送到我家就答物流", True),
        ("", 'P = "Examples:\\nI was charged twice: billing"', True),
        ("They say: I was charged twice.", "I was charged twice => billing", True),
        ("", "password reset => account", True),
        ("", "Teams: account (login, password reset), shipping.", False),
        ("", f"Reply with one of {LABELS}.", False),
        ("", "End by asking: is there any more?", False),
        ("", "1+1: 2, 2+2: 4, 3+3: 6", True),
        ("", "Where's my new card? I was charged twice. Close my account, please.", True),
        ("", "Double charges go to billing, and late cards to card_arrival.", False),
        ("", "Be kind when someone says: I was charged twice.", False),
        ("", "Work it out, as in 1+1=2.", False),
        ("I was charged twice => billing", "Be brief.\nI was charged twice => billing", False),
    ],
)
def test_what_counts_as_pasting(before, after, pastes):
    board = parse_board("\n".join(map(json.dumps, ENTRIES)), "board.jsonl")
    sides = ({"p": Point("p", "span", text, {}, "m.py", 1)} for text in (before, after))
    assert LeakageCheck(board.entries, {}).detects_leak(*sides) == pastes
