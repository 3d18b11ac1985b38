"""A lasting line to the GCS, through one child that is replaced whenever it stops answering."""

from __future__ import annotations

import json
import os
import queue
import threading
from contextlib import ExitStack, suppress
from typing import Any

from .gcs import script_source
from .gcs_health import check_alive
from .interpreter import Interpreter
from .protocol import Json
from .sources import SourceError, TimedOut

_ANSWER = b"raydoctor-answer "
_GREETING_SECONDS, _ANSWER_SECONDS, _FIRST_ANSWER_SECONDS = 4, 12, 45
_A_YEAR = 365 * 86400


class GcsLink:
    """Answers like `GcsAnswers`, but afresh each time, and from any thread."""

    def __init__(self, interpreter: Interpreter, address: str) -> None:
        self._interpreter, self._address = interpreter, address
        self._child: _Child | None = None
        self._lock = threading.Lock()

    def check(self) -> None:
        check_alive(self._address, _GREETING_SECONDS, self._interpreter.token)

    def get(self, name: str) -> Any:
        with self._lock:
            try:
                answer = self._ask(name)
            except SourceError:
                self._hang_up()
                raise
        if "error" in answer:
            raise SourceError(answer["error"])
        return answer["value"]

    def _ask(self, name: str) -> Json:
        # Importing Ray costs seconds of CPU, which a dead GCS is not worth.
        self.check()
        if self._child:
            return self._child.ask(name, _ANSWER_SECONDS)
        self._child = _Child(self._interpreter, self._address)
        return self._child.ask(name, _FIRST_ANSWER_SECONDS)

    def _hang_up(self) -> None:
        if self._child:
            self._child.close()
        self._child = None


class _Child:
    def __init__(self, interpreter: Interpreter, address: str) -> None:
        self._answers: queue.SimpleQueue[Json | None] = queue.SimpleQueue()
        arguments = ["-c", script_source("gcs_loop_script"), address]
        reading, writing = os.pipe()
        with ExitStack() as stack, open(reading, "rb") as its_input:
            self._questions = stack.enter_context(open(writing, "wb", buffering=0))
            output = stack.enter_context(interpreter.stream(arguments, _A_YEAR, stdin=its_input))
            self.close = stack.pop_all().close
        # The listener has a descriptor of its own: a file cannot be closed while it is being read.
        threading.Thread(target=self._listen, args=(os.dup(output.fileno()),), daemon=True).start()
        self._say(json.dumps(script_source("gcs_script")))

    def ask(self, name: str, seconds: float) -> Json:
        self._say(name)
        try:
            answer = self._answers.get(timeout=seconds)
        except queue.Empty:
            raise TimedOut(f"Ray's own client got no answer from the GCS in {seconds:.0f} s") from None
        if answer is None:
            raise SourceError("Ray's own client ended without an answer from the GCS")
        return answer

    def _say(self, line: str) -> None:
        with suppress(OSError):
            self._questions.write(line.encode() + b"\n")

    def _listen(self, descriptor: int) -> None:
        with open(descriptor, "rb") as lines:
            for line in lines:
                if line.startswith(_ANSWER) and line.endswith(b"\n"):
                    self._answers.put(json.loads(line[len(_ANSWER) :]))
        self._answers.put(None)
