"""Start the tests' child interpreters by forking a process that has already done the imports.

Most of a test's time would otherwise go to importing pytest, zicato or an SDK in yet another
interpreter. `Templates` starts a few template processes (see `warm_template.py`), and `WarmPopen`
stands in for `subprocess.Popen`. It asks a template for a fork if the command is one that it knows,
and starts any other command in the usual way.

A fork has the arguments, environment, directory, descriptors and process group that the command
would have had. It differs in that the template is its parent and the modules are already loaded.
Mark a test `cold_start` if either matters to it.
"""

import inspect
import marshal
import os
import select
import socket
import subprocess
import sys
from pathlib import Path

Popen = subprocess.Popen

TEMPLATES = {"pytest": {}, "server": {"PYTHONHASHSEED": "0"}, "sdk": {"PYTHONHASHSEED": "0"}}
"""Each template, with the variables that it adds. A fork server's hash seed is the job's seed."""
MESSAGE_BYTES = 2**18
"""A request is one packet, most of which is the environment."""
_PYTEST_TARGETS = (
    "pytest",
    "zicato",
    "import sys;exec(eval(sys.stdin.readline()))",  # an xdist worker
    "execnet.script.socketserver",  # a remote xdist worker
)
_EXECUTE_CHILD = inspect.signature(Popen._execute_child)
_UNSUPPORTED = ("executable", "preexec_fn", "shell", "uid", "gid", "gids")

routes = {}
"""For "pytest" and "server", the address and the start-up variables of the template to use."""


def startup_variables(environment):
    """Return the variables that an interpreter reads as it starts, so that a fork cannot."""
    return {
        name: value
        for name, value in environment.items()
        if name.startswith(("PYTHON", "LANG", "LC_", "LD_", "COVERAGE_")) and name != "PYTHONPATH"
    }


def split_command(command):
    """Return the flags, "-m" or "-c", the module or code, and the arguments. None if not ours."""
    python, *words = map(os.fspath, command)
    flags = []
    while words and words[0] in ("-P", "-u"):
        flags.append(words.pop(0))
    if words[:1] == ["-mpytest"]:  # as pytester writes it
        words[:1] = ["-m", "pytest"]
    if python != sys.executable or len(words) < 2 or words[0] not in ("-m", "-c"):
        return None
    return flags, words[0], words[1], words[2:]


def _route_for(options, environment):
    """Return the address of the template that can stand in for this command, or None."""
    if isinstance(options["args"], str) or any(options[name] for name in _UNSUPPORTED):
        return None
    if not (parts := split_command(options["args"])):
        return None
    target = parts[2]
    if "zicato.isolation.supervisor" in target:
        kind = "server"
    elif target in _PYTEST_TARGETS and not options["start_new_session"]:
        kind = "pytest"
    else:
        return None
    if kind not in routes:
        return None
    address, variables = routes[kind]
    folders = filter(None, environment.get("PYTHONPATH", "").split(os.pathsep))
    if any(Path(folder, "sitecustomize.py").exists() for folder in folders):
        return None
    return address if variables == startup_variables(environment) else None


class WarmPopen(Popen):
    """A `Popen` whose child may be a fork of a template, which then reports its exit status."""

    _template = None

    def _execute_child(self, *given):
        options = _EXECUTE_CHILD.bind(self, *given).arguments
        environment = dict(os.environ if options["env"] is None else options["env"])
        if not (address := _route_for(options, environment)):
            return super()._execute_child(*given)

        streams = (options["p2cread"], options["c2pwrite"], options["errwrite"])
        descriptors = {
            number: number if stream == -1 else stream for number, stream in enumerate(streams)
        }
        descriptors |= {number: number for number in options["pass_fds"]}
        request = {
            "command": [os.fspath(word) for word in options["args"]],
            "environment": {name: os.fspath(value) for name, value in environment.items()},
            "directory": os.path.abspath(options["cwd"] or "."),
            "descriptors": list(descriptors),
            "new_session": options["start_new_session"],
            "group": os.getpgrp() if options["process_group"] == -1 else options["process_group"],
            "routes": routes,
        }
        self._template = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        self._template.connect(address)
        socket.send_fds(self._template, [marshal.dumps(request)], list(descriptors.values()))
        self.pid = int(self._template.recv(32))
        self._child_created = True
        ends = ("p2cread", "p2cwrite", "c2pread", "c2pwrite", "errread", "errwrite")
        return self._close_pipe_fds(*(options[name] for name in ends))

    def _try_wait(self, wait_flags):
        if self._template is None:
            return super()._try_wait(wait_flags)
        poll = select.poll()
        poll.register(self._template, select.POLLIN)
        if not poll.poll(0 if wait_flags & os.WNOHANG else None):
            return 0, 0
        with self._template:
            return self.pid, int(self._template.recv(32))

    def _internal_poll(self, *args, **options):
        if self._template is None:
            return super()._internal_poll(*args, **options)
        if self.returncode is None and self._waitpid_lock.acquire(blocking=False):
            try:
                if self.returncode is None and (ended := self._try_wait(os.WNOHANG))[0]:
                    self._handle_exitstatus(ended[1])
            finally:
                self._waitpid_lock.release()
        return self.returncode


class Templates:
    """The template processes. Each does its imports when it gets its first request."""

    def __init__(self, folder):
        self.routes = {}
        self._processes = []
        for name, variables in TEMPLATES.items():
            environment = os.environ | variables
            address = str(Path(folder, name))
            self.routes[name] = (address, startup_variables(environment))
            self._processes.append(self._start(name, address, environment))

    @staticmethod
    def _start(name, address, environment):
        environment.pop("PYTHONPATH", None)
        environment["OPENBLAS_NUM_THREADS"] = "1"  # Threads do not survive a fork.
        script = Path(__file__).with_name("warm_template.py")
        with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as listener:
            listener.bind(address)
            listener.listen(socket.SOMAXCONN)
            return Popen(
                [sys.executable, script, name, str(listener.fileno())],
                pass_fds=[listener.fileno()],
                env=environment,
                cwd=os.path.dirname(address),
                stdin=subprocess.PIPE,  # It ends when this closes, even if we are killed.
                stdout=subprocess.DEVNULL,
                process_group=0,
            )

    def close(self):
        for process in self._processes:
            process.communicate()


def preload_sdks():
    """Have this test's fork servers start with the `openai` and `anthropic` packages loaded."""
    if "server" in routes:
        routes["server"] = routes["sdk"]
