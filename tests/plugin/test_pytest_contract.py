"""Checks what `pytest_zicato/_compat.py` assumes beyond the documentation of pytest and plugins.

A failure here means that a new release has changed the part that the test or its message names.
"""

import re
from pathlib import Path

import pytest

import pytest_zicato
from pytest_zicato import _compat

pytestmark = pytest.mark.usefixtures("lab")  # It turns off the plugins that are slow to load.

PARAMETRIZED = """
import pytest

@pytest.fixture(scope="module")
def wide(request): pass

@pytest.mark.parametrize("n", [1])
def test_it(n, wide): assert n == 2
"""


@pytest.mark.parametrize(
    ("flag", "dest"),
    [
        ("--runxfail", "runxfail"),
        ("-m=x", "markexpr"),
        ("--lf", "lf"),
        ("--sw", "stepwise"),
        ("--maxfail=2", "maxfail"),
        ("--junitxml=x", "xmlpath"),
        ("--pdb", "usepdb"),
        (".", "file_or_dir"),
    ],
)
def test_the_attribute_that_holds_an_option(pytester, flag, dest):
    config = pytester.parseconfig(flag)
    for options in (config.option, _compat.early_options(config)):
        assert getattr(options, dest, None), f"{flag} is no longer stored as {dest}"


def test_config_args_source(pytester):
    assert _compat.has_path_arguments(pytester.parseconfig("."))
    assert not _compat.has_path_arguments(pytester.parseconfig())


def test_early_options_decide_the_first_conftests_and_the_progress_style(pytester):
    pytester.makepyfile(**{"far/conftest": "def pytest_addoption(parser): parser.addoption('--x')"})
    pytester.makepyfile(test_it="def test_it(): pass")

    class Early:
        @pytest.hookimpl(tryfirst=True)
        def pytest_load_initial_conftests(self, early_config, parser):
            _compat.load_conftests_for(early_config, ["far"])
            _compat.default_to_classic_progress(parser)

    result = pytester.runpytest_inprocess("--x=1", plugins=[Early()])
    assert result.ret == 0, "pytest no longer reads known_args_namespace.file_or_dir"
    assert "100%" not in result.stdout.str(), "console_output_style cannot be declared again"


def test_getfixturedefs_of_the_plugin_named_funcmanage(pytester):
    [item] = pytester.getitems(PARAMETRIZED)
    [fixture] = _compat.fixtures_named("wide", item)
    assert (fixture.function.__name__, fixture.scope) == ("wide", "module")
    assert list(fixture.requested) == ["request"]


def test_callspec_fixtureinfo_and_the_plugin_named_runner(pytester):
    pytester.makepyfile(PARAMETRIZED)

    class RunsACopy:
        @pytest.hookimpl(tryfirst=True)
        def pytest_runtest_protocol(self, item):
            assert _compat.parameters_of(item) == {"n": 1}, "item.callspec.params has changed"
            copy = _compat.copy_function(item, "[copy]", item.obj, {"n": 2})
            _compat.tear_down_unneeded_fixtures(copy)
            _compat.run_without_plugins(copy, None)
            return True

    passed, _, failed = pytester.inline_run(plugins=[RunsACopy()]).listoutcomes()
    assert ([report.nodeid[-17:] for report in passed], failed) == ([":test_it[1][copy]"], [])


def test_session_shouldstop_and_testsfailed(pytester):
    pytester.makepyfile("def test_a(): pass\ndef test_b(): pass")

    class Stops:
        def pytest_runtest_call(self, item):
            assert not _compat.is_stopping(item.session)
            assert not _compat.had_collection_errors(item.session)
            _compat.stop_session(item.session, "enough")
            assert _compat.is_stopping(item.session)

    pytester.inline_run(plugins=[Stops()]).assertoutcome(passed=1)


def test_a_call_without_excinfo_opens_no_debugger(pytester):
    pytester.makepyfile("def test_it(): assert False")

    class Forgets:
        @pytest.hookimpl(wrapper=True, tryfirst=True)
        def pytest_runtest_makereport(self, call):
            report = yield
            _compat.forget_exception(call)
            return report

    recorder = pytester.inline_run(plugins=[Forgets()])
    recorder.assertoutcome(failed=1)
    assert not recorder.getcalls("pytest_exception_interact")


def test_the_capture_manager_and_the_terminal_reporter(pytester):
    pytester.makepyfile(
        test_it="""
        import sys
        from pytest_zicato import _compat

        def test_it(pytestconfig):
            captured_input = sys.stdin
            with _compat.uncaptured(pytestconfig, keyboard=True):
                assert sys.stdin is not captured_input, "suspend_global_capture(in_=) has changed"
                print("reaches the terminal")
            assert sys.stdin is captured_input
            reporter = _compat.terminal_reporter(pytestconfig)
            assert reporter.showfspath, "TerminalReporter.showfspath has changed"
            _compat.hide_file_names(reporter)
            assert not reporter.showfspath
            assert hasattr(reporter, "currentfspath")
            _compat.end_progress_line(reporter)
            assert _compat.terminal_width(pytestconfig) > 0
        """
    )
    result = pytester.runpytest_inprocess()
    result.assert_outcomes(passed=1)
    assert "reaches the terminal" in result.stdout.str(), "global_and_fixture_disabled has changed"


def test_pytest_timeout_and_pytest_cov(pytester, monkeypatch):
    monkeypatch.delenv("PYTEST_ADDOPTS")
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    pytester.makepyfile(
        early="""
        import pytest
        from pytest_zicato import _compat

        @pytest.hookimpl(wrapper=True)
        def pytest_load_initial_conftests(early_config):
            _compat.disable_pytest_cov(early_config)
            return (yield)
        """,
        test_it="""
        import time, pytest
        from pytest_zicato import _compat

        def test_get_env_settings_of_pytest_timeout(pytestconfig):
            assert _compat.default_timeout(pytestconfig) == 77

        @pytest.mark.timeout(0.5, func_only=True)
        def test_the_message_of_pytest_timeout():
            with pytest.raises(BaseException) as raised:
                time.sleep(60)
            assert _compat.is_timeout(raised.value)

        def test_cov_source_of_pytest_cov():
            import coverage
            assert coverage.Coverage.current() is None
        """,
    )
    plugins = ("-p", "timeout", "-p", "pytest_cov", "-p", "early")
    pytester.runpytest_subprocess(*plugins, "--timeout=77", "--cov=.").assert_outcomes(passed=3)


def test_no_other_module_uses_these_parts():
    parts = "_fixtureinfo callspec funcmanage capturemanager get_env_settings cov_source "
    parts += "file_or_dir args_source shouldstop showfspath currentfspath get_terminal_writer"
    package = Path(pytest_zicato.__file__).parent
    for path in set(package.rglob("*.py")) - {package / "_compat.py"}:
        assert not set(parts.split()) & set(re.findall(r"\w+", path.read_text("utf-8"))), path
