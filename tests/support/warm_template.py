"""A template process: it imports once, and then forks for each request of `warm_start.py`."""

import atexit
import contextlib
import fcntl
import gc
import importlib
import io
import marshal
import os
import runpy
import select
import socket
import sys
import time
import types

import warm_start

SERVER_MODULES = [
    "zicato.isolation.supervisor",
    "zicato.proposing.program",
    "zicato.running.graders.program",
    "zicato.running.harness.program",
]
SDK_MODULES = ["openai.resources.chat", "anthropic.resources.messages"]
MOST_DESCRIPTORS = 16
FIRST_SPARE_DESCRIPTOR = 900
"""Received descriptors wait above this number, so that none is in the way of another."""


def load(name):
    """Import what the forks of this template need."""
    if name == "pytest":
        import preloading

        preloading.load_pytest()
        preloading.load_product()
        preloading.prepare_product()
        preloading.cache_package_metadata()
    else:
        for module in SERVER_MODULES + (SDK_MODULES if name == "sdk" else []):
            with contextlib.suppress(ImportError):  # Not every environment has the SDKs.
                importlib.import_module(module)
    gc.collect()
    gc.freeze()  # or a fork's first collection would copy every page


def serve(listener):
    """Fork for each request, and report how the forks end. Only a fork returns."""
    clients = {}  # by the descriptor that stands for the client's process
    while True:
        for ready in select.select([0, listener, *clients], [], [])[0]:
            if ready == 0:
                os._exit(0)
            if ready is not listener:
                pid, client = clients.pop(ready)
                os.close(ready)
                with client, contextlib.suppress(OSError):
                    client.send(b"%d" % os.waitpid(pid, 0)[1])
                continue
            client = listener.accept()[0]
            try:
                packet, descriptors, _, _ = socket.recv_fds(
                    client, warm_start.MESSAGE_BYTES, MOST_DESCRIPTORS
                )
                request = marshal.loads(packet)
            except (OSError, EOFError):  # The client was killed.
                client.close()
                continue
            if pid := os.fork():
                clients[os.pidfd_open(pid)] = (pid, client)
                for descriptor in descriptors:
                    os.close(descriptor)
                continue
            listener.close()
            for descriptor, (_, other) in clients.items():
                os.close(descriptor)
                other.close()
            with client:
                if request["new_session"]:
                    os.setsid()
                else:
                    os.setpgid(0, request["group"])
                client.send(b"%d" % os.getpid())  # only now, since it may signal the group
            return request, descriptors


def enter(request, descriptors):
    """Take on the descriptors, directory and environment that the command would have had."""
    spares = [fcntl.fcntl(given, fcntl.F_DUPFD, FIRST_SPARE_DESCRIPTOR) for given in descriptors]
    for given in descriptors:
        os.close(given)
    for number, spare in zip(request["descriptors"], spares, strict=True):
        os.dup2(spare, number)
        os.close(spare)
    os.chdir(request["directory"])
    os.environ.clear()
    os.environ.update(request["environment"])
    time.tzset()
    if tempfile := sys.modules.get("tempfile"):
        tempfile.tempdir = None


def reopen_streams(*, unbuffered):
    for number, name in enumerate(["stdin", "stdout", "stderr"]):
        old = getattr(sys, f"__{name}__")
        direct = unbuffered and number > 0
        mode = "wb" if number else "rb"
        binary = open(number, mode, buffering=0 if direct else -1, closefd=False)  # noqa: SIM115
        stream = io.TextIOWrapper(
            binary,
            old.encoding,
            old.errors,
            line_buffering=not direct and (number == 2 or binary.isatty()),
            write_through=direct,
        )
        stream.mode = mode[0]
        setattr(sys, name, stream)
        setattr(sys, f"__{name}__", stream)


class Replaced(BaseException):
    """The `zicato` command replaces its process with pytest, which is already loaded here."""


def replace_process(path, command):
    raise Replaced(command)


def run(command, library_path):
    """Do what the interpreter does with this command line."""
    flags, switch, target, arguments = warm_start.split_command(command)
    reopen_streams(unbuffered="-u" in flags or bool(os.environ.get("PYTHONUNBUFFERED")))
    first = [] if "-P" in flags else [os.getcwd() if switch == "-m" else ""]
    given = os.environ.get("PYTHONPATH")
    added = map(os.path.abspath, given.split(os.pathsep)) if given else []
    sys.path[:] = [*first, *dict.fromkeys([*added, *library_path])]
    sys.argv[:] = [switch, *arguments]
    sys.orig_argv[:] = command
    if switch == "-c":
        sys.modules["__main__"] = module = types.ModuleType("__main__")
        exec(target, vars(module))
        return
    try:
        runpy.run_module(target, run_name="__main__", alter_sys=True)
        return
    except Replaced as replaced:
        command = replaced.args[0]
    run(command, library_path)


def exit_at_once(status):
    """End without freeing each of the template's objects, which would copy all of its pages."""
    for stream in (sys.stdout, sys.stderr):
        with contextlib.suppress(OSError, ValueError):
            stream.flush()
    os._exit(status[0])


def main():
    name = sys.argv[1]
    listener = socket.socket(fileno=int(sys.argv[2]))
    library_path = sys.path[1:]
    status = [1]
    atexit.register(exit_at_once, status)  # first, so that it runs last
    if 0 in select.select([0, listener], [], [])[0]:
        os._exit(0)
    load(name)

    request, descriptors = serve(listener)
    enter(request, descriptors)
    if name == "pytest":
        warm_start.routes = request["routes"]
        warm_start.subprocess.Popen = warm_start.WarmPopen
        os.execv = replace_process
    try:
        run(request["command"], library_path)
        status[0] = 0
    except SystemExit as ended:
        status[0] = int(ended.code or 0)


if __name__ == "__main__":
    main()
