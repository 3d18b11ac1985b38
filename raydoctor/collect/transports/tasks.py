"""Reach nodes through Ray: a task that is pinned to each node runs the probe."""

import json
import socket
import subprocess
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import IO

from raydoctor.collect.subprocesses import start, stop
from raydoctor.collect.transports.base import STOPPED, TransportError
from raydoctor.collect.transports.stream import PYTHON_ARGUMENTS, StreamTransport, hang_up
from raydoctor.probe.commands import last_words
from raydoctor.probe.interpreter import Interpreter
from raydoctor.probe.memory import MemoryBudget
from raydoctor.probe.protocol import Json
from raydoctor.probe.sources import SourceError
from raydoctor.probe.state.gcs import RAY_MEGABYTES, script_source

# Ray lists a driver under its command line, which ends with this.
RELAY_NAME = "raydoctor-relay"
_RUN_FIRST_MESSAGE = "import os;exec(os.read(0,65536))"
# A loaded node can take more than ten seconds to start a worker.
_SILENCE_SECONDS = 30
_SHUTDOWN_SECONDS = 4


class RelayDriver:
    """A Ray driver on this host, in the cluster's own interpreter. The first request starts it."""

    def __init__(self, cluster: Json) -> None:
        self._cluster = cluster
        self._lock = threading.Lock()
        self._driver: tuple[subprocess.Popen[bytes], socket.socket] | None = None
        self._errors = tempfile.TemporaryFile()  # noqa: SIM115
        self._closed = False
        self._started_at = 0.0
        self._connected = False

    def hand_over(self, node_id: str, connection: socket.socket, errors: IO[bytes]) -> None:
        """Pass a socket to the driver, which connects it to a loader on that node."""
        with self._lock:
            if self._closed:
                raise TransportError(STOPPED)
            # If the driver cannot connect, the remaining nodes fail at once instead of waiting too.
            if self._driver and not self._connected and self._is_overdue():
                raise TransportError(f"a driver could not connect in {_SILENCE_SECONDS} s")
            self._driver = self._driver or self._start()
            try:
                socket.send_fds(self._driver[1], [node_id.encode()], [connection.fileno(), errors.fileno()])
            except OSError:
                self._errors.seek(0)
                raise TransportError(f"the driver ended: {last_words(self._errors.read())}") from None

    def close(self) -> None:
        with self._lock:
            self._closed = True
            driver, self._driver = self._driver, None
        if driver:
            with driver[1] as control:
                hang_up(control)
            stop(driver[0], _SHUTDOWN_SECONDS)
        self._errors.close()

    def _is_overdue(self) -> bool:
        assert self._driver
        with suppress(OSError):
            self._connected = bool(self._driver[1].recv(64))
        return not self._connected and time.monotonic() > self._started_at + _SILENCE_SECONDS

    def _start(self) -> tuple[subprocess.Popen[bytes], socket.socket]:
        settings = {
            "address": self._cluster["gcs_address"],
            "node_address": self._cluster["nodes"][0]["address"],
            "arguments": PYTHON_ARGUMENTS,
        }
        try:
            MemoryBudget.measure(self._cluster.get("pid")).reserve(RAY_MEGABYTES)
            interpreter = Interpreter(self._cluster)
            interpreter.check_gcs(settings["address"], _SILENCE_SECONDS)
            argv, user = interpreter.argv(["-c", _RUN_FIRST_MESSAGE, RELAY_NAME]), interpreter.user()
        except SourceError as error:
            raise TransportError(str(error)) from error
        control, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        control.send(script_source("relay_script").encode())
        control.send(json.dumps(settings).encode())
        control.setblocking(False)
        with theirs:
            streams = {"stdin": theirs, "stdout": self._errors, "stderr": self._errors}
            child = start(argv, env=interpreter.environment, cwd="/", **streams, **user)
        self._started_at = time.monotonic()
        return child, control


class TaskTransport(StreamTransport):
    def __init__(self, relay: RelayDriver, node_id: str) -> None:
        super().__init__("ray", _SILENCE_SECONDS)
        self._relay, self._node_id = relay, node_id

    @contextmanager
    def _connect(self, ours: socket.socket, theirs: socket.socket, errors: IO[bytes]) -> Iterator[None]:
        with theirs:
            self._relay.hand_over(self._node_id, theirs, errors)
        yield
