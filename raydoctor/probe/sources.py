"""Read sources in parallel. Each has a deadline, and its failure is recorded without affecting the others."""

from __future__ import annotations

import threading
import time
from typing import Any, Callable, NamedTuple

from .protocol import Json, Output


class Source(NamedTuple):
    """A row of `source_table`."""

    # Its name in the manifest, the report's gaps and the dry run.
    name: str
    # "module.function" in this package. It is called with a `Context`, in a thread of its own.
    reader: str
    # A key of the request. The source is read only if that is set. "sources" lists all that are to be read.
    option: str = ""
    # The memory that it takes on the node. When memory is short, earlier rows get theirs first.
    megabytes: int = 0
    # It also works with only the dashboard's HTTP API.
    over_http: bool = False
    # `watch` reads it for every snapshot.
    repeat: bool = False

    def is_requested(self, request: Json) -> bool:
        if request.get("sources"):
            return self.name in request["sources"]
        return not self.option or bool(request.get(self.option))


class SourceError(Exception):
    """A source gave nothing. The message says why and, if possible, what to do."""

    status = "failed"


class Partial(SourceError):
    """A source gave only part of its data. The sources that wait for it get `result`."""

    status = "partial"

    def __init__(self, reason: str, result: object = None) -> None:
        super().__init__(reason)
        self.result = result


class Skipped(SourceError):
    status = "skipped"


class TimedOut(SourceError):
    status = "timeout"


class NotApplicable(Exception):
    """There is nothing for this source to read, such as Serve's status without Serve. No gap is recorded."""


class Sources:
    """Runs each source in a thread, and sends its outcome."""

    def __init__(self, output: Output, seconds: float) -> None:
        self.output = output
        self._deadline = time.monotonic() + seconds
        self._ended: dict[str, threading.Event] = {}
        self._unfinished: dict[str, float] = {}
        self._results: dict[str, Any] = {}

    def seconds_left(self, at_most: float = float("inf")) -> float:
        """Return the time until just before the deadline, so that a source can still say why it gave up."""
        return max(min(self._deadline - time.monotonic() - 0.5, at_most), 0.1)

    def start(self, name: str, read: Callable[[], object]) -> None:
        """Start reading in the background. A source may start others."""
        self.start_together({name: read})

    def start_together(self, readers: dict[str, Callable[[], object]]) -> None:
        """Start sources that may wait for each other's `result`."""
        for name in readers:
            self._unfinished[name], self._ended[name] = time.monotonic(), threading.Event()
        for name, read in readers.items():
            threading.Thread(target=self._read, args=(name, read), daemon=True).start()

    def result(self, name: str) -> Any:
        """Wait for another source, and return its value. None if it failed or was not started."""
        if name in self._ended:
            self._ended[name].wait(self.seconds_left())
        return self._results.get(name)

    def finish(self) -> None:
        """Wait until the deadline, and record the sources that are still running as timed out."""
        while running := [ended for ended in list(self._ended.values()) if not ended.is_set()]:
            if not running[0].wait(self._deadline - time.monotonic()):
                break
        for name in list(self._unfinished):
            self._record(name, TimedOut.status, "no answer in time; a longer --timeout may help")

    def _read(self, name: str, read: Callable[[], object]) -> None:
        try:
            self._results[name] = read()
        except NotApplicable:
            self._unfinished.pop(name, None)
        except SourceError as error:
            self._results[name] = error.result if isinstance(error, Partial) else None
            self._record(name, error.status, str(error))
        except Exception as error:
            self._record(name, SourceError.status, f"{type(error).__name__}: {error}")
        else:
            self._record(name, "ok", "")
        finally:
            self._ended[name].set()

    def _record(self, name: str, status: str, reason: str) -> None:
        started = self._unfinished.pop(name, None)
        if started is not None:
            self.output.outcome(name, status, reason, time.monotonic() - started)
