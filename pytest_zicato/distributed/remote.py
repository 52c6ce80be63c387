"""Workers on other machines. Each is sent the project's source before xdist starts pytest there."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import importlib.metadata
import os
import secrets
import shlex
import sys
from collections.abc import Generator, Iterator
from pathlib import Path
from typing import Any

import execnet
import pytest

from pytest_zicato.activation import usage_errors
from zicato._util.text import last_line
from zicato.contract.settings import Project
from zicato.errors import describe
from zicato.running.checkouts import remote
from zicato.source.git import repository_top
from zicato.source.snapshot import mutable_source

_US, _ARGUMENTS = "pytest-zicato", "PYTEST_ADDOPTS"
# A socket gateway's process lives on, and must not keep one project's variables for the next.
_as_found = contextlib.ExitStack()


def is_remote(spec: Any) -> bool:
    return bool(not spec.popen or spec.chdir or spec.via)


class Remotes:
    """On the controller."""

    def __init__(self, config: pytest.Config, project: Project) -> None:
        self._config, self._project, self._given = config, project, config.invocation_params
        self._invocation = secrets.token_hex()
        repository = repository_top(project.root)
        self._top = Path(os.path.commonpath([repository, config.rootpath, self._given.dir]))
        self._mirrors: dict[str, dict[str, Any]] = {}

    @functools.cached_property
    def _parcel(self) -> remote.Parcel:
        more = [folder / "conftest.py" for folder in self._project.root.parents]
        with usage_errors():
            parcel = remote.pack(self._project, self._top, [*more, self._config.inipath or Path()])
        return parcel | {
            "invocation": self._invocation,
            "top": str(self._top),
            "start": str(self._given.dir.relative_to(self._top)),
            "arguments": [
                *shlex.split(os.environ.get(_ARGUMENTS, "")),
                *map(str, self._given.args),
            ],
            "source": mutable_source(self._project),
        }

    def pytest_xdist_newgateway(self, gateway: execnet.Gateway) -> None:
        if not is_remote(gateway.spec):
            return
        channel = gateway.remote_exec(f"from {__name__} import arrive; arrive(channel)")
        try:
            self._compare_packages(gateway, channel.receive())
            channel.send(self._parcel)
            with usage_errors():
                channel.send(remote.pack_data(self._project, channel.receive()))
            self._mirrors[gateway.id] = channel.receive()
            channel.waitclose()
        except execnet.RemoteError as error:
            raise pytest.UsageError(
                f"{_name(gateway)} could not be set up: {last_line(str(error))}. "
                f"Its Python needs {_US} and your project's packages."
            ) from None
        # xdist refuses to pass on a path outside its rsync roots. `arrive` has the arguments.
        self._config.invocation_params = dataclasses.replace(self._given, args=())

    def pytest_configure_node(self, node: Any) -> None:
        self._config.invocation_params = self._given
        if found := self._mirrors.pop(node.gateway.id, None):
            node.workerinput["zicato_mirror"] = found

    @pytest.hookimpl(wrapper=True)
    def pytest_sessionstart(self) -> Generator[None]:
        with _reaching("cannot be reached"):
            return (yield)

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_runtestloop(self) -> Generator[None, object, object]:
        with _reaching("was lost, and cannot be reached again"):
            return (yield)

    def _compare_packages(self, gateway: execnet.Gateway, theirs: dict[str, str]) -> None:
        ours = _versions()
        differing = {
            name: f"{name} {theirs[name]} (here {version})"
            for name, version in sorted(ours.items())
            if theirs.get(name, version) != version and name not in ("pip", "setuptools")
        }
        if _US in differing:
            raise pytest.UsageError(f"{_name(gateway)} has {differing[_US]}. Install the same.")
        if differing and (reporter := self._config.pluginmanager.getplugin("terminalreporter")):
            shown = ", ".join(list(differing.values())[:5])
            reporter.write_line(f"\nwarning: {_name(gateway)} has {shown}", yellow=True)


@contextlib.contextmanager
def _reaching(problem: str) -> Iterator[None]:
    try:
        yield
    except (execnet.HostNotFound, ConnectionError, TimeoutError, EOFError) as error:
        reason = f"a host of --tx {problem} ({describe(error)}). Finished runs are kept."
        pytest.exit(reason, pytest.ExitCode.INTERRUPTED)


def _name(gateway: execnet.Gateway) -> str:
    return f"the host {gateway.spec.ssh or gateway.spec.socket or gateway.id}"


def _versions() -> dict[str, str]:
    return {found.name: found.version for found in importlib.metadata.distributions()}


def arrive(channel: execnet.Channel) -> None:
    """On the other machine, whose working directory stands for the project's folder."""
    channel.send(_versions())
    parcel, home = channel.receive(), Path.cwd()
    channel.send(remote.lacking(parcel, home))
    parcel["files"] |= channel.receive()
    _as_found.callback(_restore, dict(os.environ), list(sys.path))
    place = remote.RemoteCheckout.enter(parcel["invocation"], home)
    place.unpack(parcel, home)
    (start := place.top / parcel["start"]).mkdir(parents=True, exist_ok=True)
    os.chdir(start)
    os.environ[_ARGUMENTS] = shlex.join(
        _moved(argument, parcel["top"], place.top) for argument in parcel["arguments"]
    )
    root, source = str(place.top / parcel["place"]), parcel["source"]
    channel.send(
        {"folder": str(place.folder), "tenancy": place.tenancy, "root": root, "source": source}
    )


def _restore(environment: dict[str, str], path: list[str]) -> None:
    os.environ.clear()
    os.environ.update(environment)
    sys.path[:] = path


def _moved(argument: str, old: str, new: Path) -> str:
    flag, equals, path = argument.partition("=") if argument[:1] == "-" else ("", "", argument)
    return (
        f"{flag}{equals}{new / Path(path).relative_to(old)}"
        if Path(path).is_relative_to(old)
        else argument
    )


def settle_in(config: pytest.Config, given: dict[str, Any]) -> None:
    """On the worker, once pytest has read its arguments."""
    del os.environ[_ARGUMENTS]
    config.add_cleanup(_as_found.close)
    config.add_cleanup(remote.RemoteCheckout(Path(given["folder"]), given["tenancy"]).leave)
