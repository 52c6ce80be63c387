"""Run an external command under a fork server, which then kills all that the command leaves."""

from __future__ import annotations

import subprocess

from zicato.isolation.wire import Link


class CommandProgram:
    """Runs one command in each forked process. The command's output is the process's output."""

    def serve(self, link: Link) -> None:
        """Receive the arguments, directory and environment, and answer with how the command ended.

        The answer has `status`, which is negative for a signal, or `error` if it did not start.
        """
        arguments, cwd, environment = link.receive()
        try:
            status = subprocess.call(arguments, cwd=cwd, env=environment)
        except OSError as error:
            link.send({"type": "done", "error": error.strerror})
        else:
            link.send({"type": "done", "status": status})
