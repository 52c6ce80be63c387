"""Entries as ordinary tests, and the plugin where it is not used."""

import pytest
from lab import entry, questions


@pytest.mark.parametrize("flags", [(), ("-n", "2")])
@pytest.mark.slow_variants
def test_a_named_board_runs_against_the_working_tree(lab, flags):
    result = lab.pytest("board.jsonl", *flags)
    result.assert_outcomes(passed=1, failed=3)
    assert result.ret == 1
    assert not (lab.root / ".zicato").exists()


def test_a_failure_shows_input_expected_and_actual(lab):
    result = lab.pytest("board.jsonl::q3")
    result.assert_outcomes(failed=1)
    result.stdout.fnmatch_lines(["input: *3", "expected: *'yes'", "actual: *no"])
    result.stdout.fnmatch_lines(["FAILED board.jsonl::q3 - *expected 'yes', got 'no'*"])


def test_tags_select_as_keywords_and_markers(lab):
    lab.board(entry("q1", tags=["smoke", "two words"]), entry("q2", tags=["slow"]), entry("q0"))
    strict = ("board.jsonl", "--strict-markers", "-W", "error")
    lab.pytest(*strict, "-m", "smoke").assert_outcomes(passed=1, deselected=2)
    lab.pytest(*strict, "-k", "words or q0").assert_outcomes(passed=2, deselected=1)


@pytest.mark.slow_variants
@pytest.mark.parametrize("tag", ["skip", "xfail", "skipif", "usefixtures", "parametrize", "_x"])
def test_a_tag_is_only_a_name(lab, tag):
    lab.board(entry("q2", tags=[tag]), entry("q1"))
    lab.pytest("board.jsonl", "-k", tag).assert_outcomes(failed=1, deselected=1)


def test_a_board_in_testpaths_is_collected(lab):
    lab.write("pytest.ini", "[pytest]\ntestpaths = board.jsonl")
    lab.pytest().assert_outcomes(passed=1, failed=3)


@pytest.mark.cold_start
def test_an_unused_plugin_imports_prints_and_writes_nothing(lab):
    lab.write(
        "test_other.py",
        """
        import sys

        def test_light():
            ours = {name for name in sys.modules if "zicato" in name}
            plugin = {"pytest_zicato", "pytest_zicato.plugin", "pytest_zicato.hookspecs"}
            assert ours == plugin | {"zicato", "zicato.flags"}
            assert not {"numpy", "pydantic", "tabulate", "filelock"} & set(sys.modules)
        """,
    )
    before = set(lab.root.iterdir())
    result = lab.pytest("--no-header", "-p", "no:cacheprovider", in_subprocess=True)
    result.assert_outcomes(passed=1)
    assert "zicato" not in result.text
    new = {path.name for path in set(lab.root.iterdir()) - before}
    assert all(name.startswith(("__pycache__", "std", "runpytest")) for name in new)


def test_importing_zicato_stays_light(lab):
    code = (
        "import sys, zicato; zicato.RunContext; assert zicato.current_run() is None;"
        "assert not {'pytest', 'numpy', 'pydantic', 'asyncio'} & set(sys.modules)"
    )
    assert lab.pytester.runpython_c(code).ret == 0


def test_another_jsonl_file_is_not_ours(lab):
    lab.write("data.jsonl", "not a board")
    assert "not found" in lab.pytest("data.jsonl").text


def test_a_flag_without_its_mode_is_refused(lab):
    result = lab.pytest("board.jsonl", "--zicato-rounds=3")
    assert result.ret == 4
    assert "--zicato-rounds has no effect without --zicato-evolve" in result.text


@pytest.mark.slow_variants
@pytest.mark.parametrize(
    ("source", "output"),
    [
        ("def answer(message): return message", "1"),
        ("async def answer(message, ctx): return f'{message} {ctx.replicate}'", "1 0"),
        ("def answer(message, *, ctx): return str(ctx.history)", "[]"),
        ("def answer(message, heat=3): return str(heat)", "3"),
        ("def answer(message): return {'a': [1, 'é']}", '{"a": [1, "é"]}'),
        ("import os\nSEEN = os.environ['ZICATO_RUN']\ndef answer(m): return SEEN", "1"),
        ("class A:\n def __call__(self, m, ctx): return 'o'\nanswer = A()", "o"),
    ],
)
def test_harness_shapes(lab, source, output):
    lab.agent(source)
    lab.board(entry("q1", expected=output))
    lab.pytest("board.jsonl").assert_outcomes(passed=1)


def test_every_expectation_kind(lab):
    lab.agent("def answer(message): return message")
    lab.write(
        "checks.py",
        """
        def short(run): return len(run.final_output) < 3
        async def partial(run): return 0.25
        def zero(run): return 0.0, {"cost:x": 1}
        def asserts(run): assert run.input == "a", "wanted a"
        """,
    )
    schema = {"type": "object", "required": ["a"]}
    cases = [
        ("expected_text", "Ab", "xAby", "xaby"),
        ("equals", "ab", "  ab\n", "abc"),
        ("regex", "a.b", "xa\nb", "ab"),
        ("json_schema", schema, '{"a": 1}', '{"b": 1}'),
        ("json_schema", '{"type": "number"}', "1", "NaN"),
        ("predicate", "checks:short", "ab", "abc"),
        ("predicate", "checks.asserts", "a", "b"),
    ]
    entries = [entry("ok", "x", "checks:partial", "predicate")]
    entries += [entry("bad", "x", "checks:zero", "predicate")]
    for index, (kind, spec, good, bad) in enumerate(cases):
        entries += [entry(f"ok{index}", good, spec, kind), entry(f"bad{index}", bad, spec, kind)]
    lab.board(*entries)
    result = lab.pytest("board.jsonl")
    result.assert_outcomes(passed=8, failed=8)
    assert "FAILED board.jsonl::ok" not in result.text
    assert "wanted a" in result.text


def test_a_crash_shows_the_harness_traceback_and_what_it_printed(lab):
    lab.agent("def answer(message):\n    print('thinking')\n    return 1 / 0")
    result = lab.pytest("board.jsonl::q1")
    result.stdout.fnmatch_lines(
        ['*File "agent/core.py", line 3*', "*ZeroDivisionError*", "thinking"]
    )
    assert "harness_program" not in result.text


def test_fixtures_set_the_environment_even_for_the_import(lab):
    lab.agent("import os\nTEAM = os.environ['TEAM']\ndef answer(message): return TEAM")
    lab.board(*(entry(name, "x", name) for name in ("red", "blue")))
    lab.write(
        "conftest.py",
        """
        import pytest

        @pytest.fixture(autouse=True)
        def team(request, monkeypatch):
            monkeypatch.setenv("TEAM", request.node.name)
        """,
    )
    lab.pytest("board.jsonl").assert_outcomes(passed=2)


@pytest.mark.parametrize("imported", ["import agent.core", ""])
@pytest.mark.slow_variants
def test_a_fixture_that_patches_the_harness_is_warned_about(lab, imported):
    lab.board(*questions(1))
    lab.write(
        "conftest.py",
        f"""
        import pytest
        {imported}

        @pytest.fixture(autouse=True)
        def fake(monkeypatch):
            monkeypatch.setattr("agent.core.answer", lambda *_: "mocked")
        """,
    )
    for result in (lab.pytest("board.jsonl"), lab.evolve()):
        assert "a fixture patched agent.core.answer" in result.text
        assert "harness_setup" in result.text


def test_harness_setup_patches_inside_the_run(lab):
    lab.write("fakes.py", "import agent.core\ndef install(): agent.core.LEVEL = 4")
    lab.configure(harness_setup="fakes:install")
    lab.pytest("board.jsonl").assert_outcomes(passed=4)
