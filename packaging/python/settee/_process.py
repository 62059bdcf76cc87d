"""A `settee serve` process that cannot outlive this one."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from ._command import SetteeError, environment

# The server stops when the pipe to it closes, which the system sees to however this process ends.
_SERVE = ["serve", "--temp", "--json", "--listen=127.0.0.1", "--port=0", "--stop-on-stdin"]
_STOP_SECONDS = 30


class Process:
    """Starts the server, and waits for its ready line."""

    def __init__(self, program: Path, arguments: Sequence[str], variables: Mapping[str, str]) -> None:
        self._owner = os.getpid()
        self.ready: dict[str, Any] = {}
        # A pipe that nobody reads would fill up and block the server. `stop` closes this.
        self._log = tempfile.TemporaryFile("a+b")  # noqa: SIM115
        try:
            self._child = subprocess.Popen(
                [program, *_SERVE, *arguments],
                env={**environment(), **variables},
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=self._log,
                bufsize=0,
                # Ctrl-C is for the tests, whose clean-up may still need the server.
                start_new_session=True,
            )
        except OSError as error:
            self._log.close()
            raise SetteeError(f"cannot run {program}: {error.strerror}") from error
        try:
            self.ready = self._read_ready_line()
        except BaseException:
            self.stop()
            raise
        sys.stderr.write(self._messages())

    @property
    def pid(self) -> int:
        return self._child.pid

    def _read_ready_line(self) -> dict[str, Any]:
        assert self._child.stdout
        line = self._child.stdout.readline()
        if not line.startswith(b"{"):
            self._end()
            raise SetteeError(f"settee serve did not start. {self._messages()}".strip())
        ready: dict[str, Any] = json.loads(line)
        return ready

    def _messages(self) -> str:
        self._log.seek(0)
        return self._log.read().decode(errors="replace")

    def check(self) -> None:
        """Raises an error that says what became of the server, unless it is running."""
        if self._log.closed:
            raise SetteeError("the server has been stopped")
        if os.getpid() == self._owner and (status := self._child.poll()) is not None:
            raise SetteeError(f"the server ended with status {status}. {self._messages()}".strip())

    def _end(self) -> None:
        assert self._child.stdin
        # Closing the pipe is not enough while a forked process has a copy of it.
        with suppress(OSError):
            self._child.stdin.write(b"\n")
        try:
            self._child.wait(_STOP_SECONDS)
        except subprocess.TimeoutExpired:
            self._child.kill()
            self._child.wait()

    def stop(self) -> None:
        """Returns when the server and its store have gone. In a forked process it does nothing."""
        if self._log.closed or os.getpid() != self._owner:
            return
        with self._log, self._child:
            self._end()
        # A server that was killed has left its folder.
        if self._child.returncode != 0 and self.ready:
            shutil.rmtree(self.ready["data"], ignore_errors=True)
