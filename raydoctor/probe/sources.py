"""Read sources side by side. Each has a deadline and may fail alone."""

from __future__ import annotations

import threading
import time
from typing import Callable

from .protocol import Output


class SourceError(Exception):
    """Why a source gave nothing, and if possible how to get it."""

    status = "failed"


class Partial(SourceError):
    """The source gave something, but not everything."""

    status = "partial"


class Skipped(SourceError):
    status = "skipped"


class TimedOut(SourceError):
    status = "timeout"


class Sources:
    def __init__(self, output: Output, seconds: float) -> None:
        self._output = output
        self._deadline = time.monotonic() + seconds
        self._threads: list[threading.Thread] = []
        self._unfinished: dict[str, float] = {}

    def seconds_left(self, at_most: float = float("inf")) -> float:
        """A little short of the deadline, so that a source can still say why it gave up."""
        return max(min(self._deadline - time.monotonic() - 0.5, at_most), 0.1)

    def start(self, name: str, read: Callable[[], object]) -> threading.Thread:
        """Begin reading in the background. A source may start others."""
        self._unfinished[name] = time.monotonic()
        thread = threading.Thread(target=self._read, args=(name, read), daemon=True)
        thread.start()
        self._threads.append(thread)
        return thread

    def wait(self, *threads: threading.Thread) -> None:
        for thread in threads:
            thread.join(self.seconds_left())

    def finish(self) -> None:
        for thread in self._threads:
            thread.join(max(self._deadline - time.monotonic(), 0))
        for name in list(self._unfinished):
            self._record(name, TimedOut.status, "no answer in time; a longer --timeout may help")

    def _read(self, name: str, read: Callable[[], object]) -> None:
        try:
            read()
        except SourceError as error:
            self._record(name, error.status, str(error))
        except Exception as error:
            self._record(name, SourceError.status, f"{type(error).__name__}: {error}")
        else:
            self._record(name, "ok", "")

    def _record(self, name: str, status: str, reason: str) -> None:
        started = self._unfinished.pop(name, None)
        if started is not None:
            self._output.outcome(name, status, reason, time.monotonic() - started)
