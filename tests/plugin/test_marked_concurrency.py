"""Marked tests that begin by calling the harness have their first turns in flight together."""

import pytest

# A run that is sent "meet" replies "yes" only if it meets another such run.
AGENT = """
import os, pathlib, time

def answer(message, ctx):
    with open({log!r}, "a") as log:
        print(message, file=log)
    deadline = time.monotonic() + 20
    while message == "meet" and pathlib.Path({log!r}).read_text().count("meet") < 2:
        assert time.monotonic() < deadline, "it ran alone"
        time.sleep(0.01)
    return f"{{message}} {{len(ctx.history)}} {{os.environ.get('WORD')}}"
"""
HEADER = "import json, os, pytest\nfrom unittest import mock\npytestmark = pytest.mark.zicato\n"
MODES = pytest.mark.parametrize("flags", [["--zicato-eval"], []], ids=["job", "ordinary"])


@pytest.fixture
def sent(lab):
    """Give the messages that the agent has received."""
    log = lab.root.parent / f"{lab.root.name}.log"
    lab.agent(AGENT.format(log=str(log)))
    lab.board()
    lab.configure(concurrency=8)
    return lambda: sorted(log.read_text().split())


@MODES
def test_first_turns_overlap_and_the_conversation_goes_on(lab, sent, flags):
    tests = """
@pytest.fixture(scope="session", autouse=True)
def word():
    with mock.patch.dict(os.environ, WORD="shared"):
        yield

@pytest.mark.parametrize("case", [{"q": "first"}, {"q": "meet"}, {"q": "meet"}])
def test_talk(harness, case):
    "A docstring does nothing."
    assert case["q"] + " 0 shared" == harness(f"{case['q']}").strip()
    assert words(harness("more")) == ["more", "2", "shared"]

def words(text):
    return [json.loads(json.dumps(word)) for word in text.split()]

@pytest.mark.skip
def test_skipped(harness):
    harness("skipped")
"""
    lab.write("test_a.py", HEADER + tests)
    lab.pytest("-k", "talk" if flags else "test", *flags).assert_outcomes(
        passed=3, skipped=not flags
    )
    assert sent() == ["first", "meet", "meet", "more", "more", "more"]


@MODES
def test_a_test_that_prepares_something_is_not_started_early(lab, sent, flags):
    tests = """
def prepare():
    os.environ["WORD"] = "set"

@pytest.fixture
def prepared(monkeypatch):
    monkeypatch.setenv("WORD", "set")

def test_first(harness):
    harness("a")

def test_fixture(harness, prepared):
    assert harness("b") == "b 0 set"

@mock.patch.dict(os.environ, WORD="set")
def test_decorator(harness):
    assert harness("c") == "c 0 set"

def test_never_sent(harness):
    assert True or harness("never")
    harness("d")

def test_call_before(harness):
    assert prepare() != harness("e")

class TestClass:
    def setup_method(self):
        prepare()

    def test_method(self, harness):
        assert harness("f") == "f 0 set"
"""
    lab.write("test_a.py", HEADER + tests)
    result = lab.pytest(*flags)
    result.assert_outcomes(passed=6)
    assert sent() == list("abcdef")
    assert ("these marked tests one at a time" in result.text) == bool(flags)


def test_an_early_reply_is_not_used_if_the_variables_have_changed(lab, sent):
    tests = """
def test_first(harness):
    harness("a")

def test_leak():
    os.environ["WORD"] = "leaked"

def test_second(harness):
    assert harness("b") == "b 0 leaked"
"""
    lab.write("test_a.py", HEADER + tests)
    result = lab.pytest()
    result.assert_outcomes(passed=3)
    assert "were not as expected" in result.text


@pytest.mark.parametrize(
    ("conftest", "body"),
    [
        ("", "harness(m); assert last_sent() == m"),
        ("", "harness(m); import pathlib"),
        ("@pytest.fixture(scope='session')\ndef other(): pass", "harness(m); assert not other"),
        ("@pytest.fixture\ndef harness(harness): return harness", "harness(m)"),
        ("def pytest_runtest_setup(item): pass", "harness(m)"),
    ],
)
@pytest.mark.slow_variants
def test_a_test_that_can_see_more_than_its_reply_waits_for_its_turn(lab, sent, conftest, body):
    log = str(lab.root.parent / f"{lab.root.name}.log")
    tests = f"""
def last_sent():
    return open({log!r}).read().split()[-1]

@pytest.mark.parametrize("m", "abc")
def test_it(harness, m{", other" * ("other" in body)}):
    {body}
"""
    lab.write("conftest.py", f"import pytest\n{conftest}")
    lab.write("test_a.py", HEADER + tests)
    result = lab.pytest("--zicato-eval")
    result.assert_outcomes(passed=3)
    assert "these marked tests one at a time" in result.text
