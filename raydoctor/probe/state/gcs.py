"""A connection to the GCS through Ray's own client, which runs `gcs_script` in a subprocess."""

from __future__ import annotations

import importlib.util
import json
import os
import queue
import threading
from contextlib import ExitStack, suppress
from typing import Any

from ..interpreter import Interpreter
from ..protocol import Json
from ..sources import SourceError, TimedOut

# The memory of an interpreter that has imported Ray.
RAY_MEGABYTES = 90
_REPLY = b"raydoctor-reply "
# The first reply includes the time to import Ray.
_REPLY_SECONDS, _FIRST_REPLY_SECONDS = 20, 45
_A_YEAR = 365 * 86400


class Gcs:
    """A thread-safe GCS client. After its subprocess hangs or ends, every query fails at once."""

    def __init__(self, interpreter: Interpreter, address: str) -> None:
        self.failure: SourceError | None = None
        self._interpreter, self._address = interpreter, address
        self._lock = threading.Lock()
        self._replies: queue.Queue[Json | None] = queue.Queue()
        self._resources = ExitStack()
        self._input: int | None = None

    def get(self, query: str, **arguments: object) -> Any:
        """Return the result of a function of `gcs_script`. Raises `SourceError`."""
        with self._lock:
            if self.failure:
                raise self.failure
            try:
                reply = self._ask(json.dumps([query, arguments]))
            except SourceError as error:
                self.failure = error
                self._resources.close()
                raise
        if "error" in reply:
            raise SourceError(reply["error"])
        return reply["value"]

    def _ask(self, line: str) -> Json:
        seconds = _FIRST_REPLY_SECONDS if self._input is None else _REPLY_SECONDS
        if self._input is None:
            self._input = self._start()
        with suppress(OSError):
            os.write(self._input, line.encode() + b"\n")
        try:
            reply = self._replies.get(timeout=seconds)
        except queue.Empty:
            raise TimedOut(f"Ray's own client got no answer from the GCS in {seconds:.0f} s") from None
        if reply is None:
            raise SourceError("Ray's own client ended without an answer from the GCS")
        return reply

    def _start(self) -> int:
        """Start the subprocess, and return the descriptor that leads to its input."""
        reading, writing = os.pipe()
        self._resources.callback(os.close, writing)
        with open(reading, "rb") as stdin:
            arguments = ["-c", script_source("state.gcs_script"), self._address]
            output = self._resources.enter_context(self._interpreter.stream(arguments, _A_YEAR, stdin=stdin))
        # The reader needs its own descriptor: a file cannot be closed while it is being read.
        threading.Thread(target=self._read_replies, args=(os.dup(output.fileno()),), daemon=True).start()
        return writing

    def _read_replies(self, descriptor: int) -> None:
        with open(descriptor, "rb") as lines:
            for line in lines:
                if line.startswith(_REPLY) and line.endswith(b"\n"):
                    self._replies.put(json.loads(line[len(_REPLY) :]))
        self._replies.put(None)


def script_source(name: str) -> str:
    """Return the source of a module of the probe, which on a node exists only in memory."""
    spec: Any = importlib.util.find_spec(f"..{name}", __package__)
    return str(spec.loader.get_source(spec.name))
