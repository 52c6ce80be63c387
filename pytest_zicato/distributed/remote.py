"""Sends the project's source to workers on other machines, before xdist starts pytest there."""

from __future__ import annotations

import contextlib
import functools
import importlib.metadata
import logging
import os
import secrets
import shlex
import sys
from collections.abc import Generator, Iterator
from pathlib import Path
from typing import Any

import execnet
import pytest

from pytest_zicato._compat import terminal_reporter
from pytest_zicato.distributed import _compat
from pytest_zicato.distributed.process import CHECKOUT
from pytest_zicato.options import usage_errors
from zicato._util.text import last_line
from zicato.contract.settings import Project
from zicato.errors import describe
from zicato.running.checkouts import remote
from zicato.source.git import repository_top
from zicato.source.snapshot import mutable_source

logger = logging.getLogger(__name__)

_DISTRIBUTION = "pytest-zicato"
_ADDOPTS = "PYTEST_ADDOPTS"
_MAX_PACKAGES_SHOWN = 5
"""How many packages with another version a warning names. More would not fit on a line."""

_undo_setup = contextlib.ExitStack()
"""Restores a remote process, since that of a socket gateway lives on to serve other projects."""


class RemoteHosts:
    """Sets up each worker that does not share our files. This is a plugin of the controller."""

    def __init__(self, config: pytest.Config, project: Project) -> None:
        self._config = config
        self._project = project
        self._params = config.invocation_params
        self._invocation_id = secrets.token_hex()
        folders = [repository_top(project.root), config.rootpath, self._params.dir]
        self._top = Path(os.path.commonpath(folders))
        self._checkouts: dict[str, dict[str, Any]] = {}

    @functools.cached_property
    def _bundle(self) -> dict[str, Any]:
        """The project's files and the command line, as `set_up_host` expects them."""
        conftests = [folder / "conftest.py" for folder in self._project.root.parents]
        with usage_errors():
            files = remote.pack(
                self._project, self._top, [*conftests, self._config.inipath or Path()]
            )
        return files | {
            "invocation": self._invocation_id,
            "top": str(self._top),
            "start": str(self._params.dir.relative_to(self._top)),
            "arguments": [*shlex.split(os.environ.get(_ADDOPTS, "")), *map(str, self._params.args)],
            "source": mutable_source(self._project),
        }

    def pytest_xdist_newgateway(self, gateway: execnet.Gateway) -> None:
        """Run `set_up_host` on the other machine, and send it what it asks for."""
        spec = gateway.spec
        if spec.popen and not (spec.chdir or spec.via):
            return
        logger.debug("sending the project to the worker %s", gateway.id)
        channel = gateway.remote_exec(f"from {__name__} import set_up_host; set_up_host(channel)")
        try:
            self._compare_packages(gateway, channel.receive())
            channel.send(self._bundle)
            with usage_errors():
                channel.send(remote.pack_data(self._project, channel.receive()))
            self._checkouts[gateway.id] = channel.receive()
            channel.waitclose()
        except execnet.RemoteError as error:
            raise pytest.UsageError(
                f"{_name(gateway)} could not be set up: {last_line(str(error))}. "
                f"Its Python needs {_DISTRIBUTION} and your project's packages."
            ) from None
        # xdist refuses to pass on a path outside its rsync roots, and the host has the arguments.
        _compat.pass_no_arguments(self._config)

    def pytest_configure_node(self, node: _compat.Node) -> None:
        _compat.restore_arguments(self._config, self._params)
        if checkout := self._checkouts.pop(_compat.gateway_id(node), None):
            _compat.input_for(node)[CHECKOUT] = checkout

    @pytest.hookimpl(wrapper=True)
    def pytest_sessionstart(self) -> Generator[None]:
        with _connection_errors("cannot be reached"):
            return (yield)

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_runtestloop(self) -> Generator[None, object, object]:
        with _connection_errors("was lost, and cannot be reached again"):
            return (yield)

    def _compare_packages(self, gateway: execnet.Gateway, theirs: dict[str, str]) -> None:
        """Refuse a host with another version of zicato, and warn of other packages that differ."""
        differing = {
            name: f"{name} {theirs[name]} (here {version})"
            for name, version in sorted(_versions().items())
            if theirs.get(name, version) != version and name not in ("pip", "setuptools")
        }
        if _DISTRIBUTION in differing:
            raise pytest.UsageError(
                f"{_name(gateway)} has {differing[_DISTRIBUTION]}. Install the same version there."
            )
        if differing and (reporter := terminal_reporter(self._config)):
            shown = ", ".join(list(differing.values())[:_MAX_PACKAGES_SHOWN])
            reporter.write_line(f"\nwarning: {_name(gateway)} has {shown}", yellow=True)


@contextlib.contextmanager
def _connection_errors(problem: str) -> Iterator[None]:
    """End the session without a traceback if the block cannot reach a host."""
    try:
        yield
    except (execnet.HostNotFound, ConnectionError, TimeoutError, EOFError) as error:
        reason = f"a host of --tx {problem} ({describe(error)}). Finished runs are kept."
        pytest.exit(reason, pytest.ExitCode.INTERRUPTED)


def _name(gateway: execnet.Gateway) -> str:
    return f"the host {gateway.spec.ssh or gateway.spec.socket or gateway.id}"


def _versions() -> dict[str, str]:
    return {found.name: found.version for found in importlib.metadata.distributions()}


# The rest runs on the other machine.


def set_up_host(channel: execnet.Channel) -> None:
    """Make a checkout from the controller's files, and prepare to start pytest in it.

    The working directory is this machine's copy of the project, which supplies data and keys.
    """
    home = Path.cwd()
    channel.send(_versions())
    bundle = channel.receive()
    channel.send(remote.missing_data(bundle, home))
    bundle["files"] |= channel.receive()
    _undo_setup.callback(_restore, dict(os.environ), list(sys.path))
    checkout = remote.RemoteCheckout.enter(bundle["invocation"], home)
    checkout.unpack(bundle, home)
    start = checkout.top / bundle["start"]
    start.mkdir(parents=True, exist_ok=True)
    os.chdir(start)
    os.environ[_ADDOPTS] = shlex.join(
        _relocate(argument, bundle["top"], checkout.top) for argument in bundle["arguments"]
    )
    channel.send(
        {
            "folder": str(checkout.folder),
            "lock": checkout.lock_descriptor,
            "root": str(checkout.top / bundle["subdirectory"]),
            "source": bundle["source"],
        }
    )


def adopt_checkout(config: pytest.Config) -> None:
    """Once pytest has read its arguments, arrange to undo `set_up_host` when the session ends."""
    checkout = _compat.worker_input(config)[CHECKOUT]
    del os.environ[_ADDOPTS]
    config.add_cleanup(_undo_setup.close)
    config.add_cleanup(remote.RemoteCheckout(Path(checkout["folder"]), checkout["lock"]).leave)


def _restore(environment: dict[str, str], path: list[str]) -> None:
    os.environ.clear()
    os.environ.update(environment)
    sys.path[:] = path


def _relocate(argument: str, old: str, new: Path) -> str:
    """Return `PATH` or `--flag=PATH` with the path moved from `old` to `new`, if it is in `old`."""
    flag, equals, path = argument.partition("=") if argument.startswith("-") else ("", "", argument)
    if not Path(path).is_relative_to(old):
        return argument
    return f"{flag}{equals}{new / Path(path).relative_to(old)}"
