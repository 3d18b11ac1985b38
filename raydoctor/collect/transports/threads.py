"""Work that is done in this process and may hang. Its threads are left behind, never waited for."""

import queue
import threading
import time
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future
from typing import TypeVar

from raydoctor.collect.transports.base import STOPPED, TransportError
from raydoctor.probe.protocol import Frame, Output
from raydoctor.probe.sources import SourceError

T = TypeVar("T")
U = TypeVar("U")
_GLANCE_SECONDS = 0.1


def in_background(work: Callable[[], T]) -> Future[T]:
    future: Future[T] = Future()

    def run() -> None:
        try:
            future.set_result(work())
        except Exception as error:
            future.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return future


def side_by_side(work: Callable[[T], U], items: Iterable[T]) -> list[U]:
    def begin(item: T) -> Future[U]:
        return in_background(lambda: work(item))

    return [future.result() for future in [*map(begin, items)]]


def frames_of(
    step: Callable[[Output], None], seconds: float, stopped: threading.Event
) -> Generator[Frame, None, None]:
    """Run a step as the probe would, and yield what it says."""
    deadline = time.monotonic() + seconds
    frames: queue.SimpleQueue[Frame | None] = queue.SimpleQueue()
    done = in_background(lambda: step(Output(frames.put)))
    done.add_done_callback(lambda _: frames.put(None))
    while not stopped.is_set():
        try:
            frame = frames.get(timeout=_GLANCE_SECONDS)
        except queue.Empty:
            if time.monotonic() < deadline:
                continue
            raise TransportError(f"not done in {seconds:.0f} s; a longer --timeout may help") from None
        if frame is None:
            if error := done.exception():
                said = str(error) if isinstance(error, SourceError) else f"{type(error).__name__}: {error}"
                raise TransportError(said) from error
            return
        yield frame
    raise TransportError(STOPPED)
