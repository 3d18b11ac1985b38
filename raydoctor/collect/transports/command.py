"""Run the probe through a command that starts its loader and passes standard input and output to it."""

import math
import os
import socket
import subprocess
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import IO

from raydoctor.collect.subprocesses import start, stop
from raydoctor.collect.transports.stream import StreamTransport, hang_up

_GRACE_SECONDS = 1
_CHUNK = 1 << 16
# On Windows, a socket cannot be a program's input or output.
_NEEDS_PIPES = os.name == "nt"


class CommandTransport(StreamTransport):
    """`preamble` is written to the command first. A shell gets the script that starts the loader this way."""

    def __init__(
        self,
        via: str,
        argv: Sequence[str],
        preamble: bytes = b"",
        max_silence: float = math.inf,
        env: Mapping[str, str] | None = None,
    ) -> None:
        super().__init__(via, max_silence)
        self._argv, self._preamble, self._env = argv, preamble, env

    @contextmanager
    def _connect(self, ours: socket.socket, theirs: socket.socket, errors: IO[bytes]) -> Iterator[None]:
        ours.sendall(self._preamble)
        if _NEEDS_PIPES:
            child = start(
                self._argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=errors, env=self._env
            )
            threading.Thread(target=_feed, args=(theirs, child.stdin), daemon=True).start()
            threading.Thread(target=_drain, args=(child.stdout, theirs), daemon=True).start()
        else:
            with theirs:
                child = start(self._argv, stdin=theirs, stdout=theirs, stderr=errors, env=self._env)
        try:
            yield
        finally:
            stop(child, _GRACE_SECONDS)


def _feed(source: socket.socket, pipe: IO[bytes]) -> None:
    with suppress(OSError), pipe:
        while data := source.recv(_CHUNK):
            pipe.write(data)
            pipe.flush()


def _drain(pipe: IO[bytes], sink: socket.socket) -> None:
    with suppress(OSError), pipe:
        while data := os.read(pipe.fileno(), _CHUNK):
            sink.sendall(data)
    hang_up(sink)
