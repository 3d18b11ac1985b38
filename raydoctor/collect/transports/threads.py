"""Work that is done in this process and may hang. Its threads are left behind, never waited for."""

import queue
import threading
import time
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future
from contextlib import suppress
from typing import TypeVar

from raydoctor.collect.transports.base import STOPPED, TransportError
from raydoctor.probe.protocol import Frame, Output
from raydoctor.probe.sources import SourceError

T = TypeVar("T")
U = TypeVar("U")
_GLANCE_SECONDS = 0.1
_CHUNKS_AHEAD = 16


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
    room, abandoned = threading.Semaphore(_CHUNKS_AHEAD), threading.Event()

    def send(frame: Frame) -> None:
        if frame.kind == "log_data":
            room.acquire()
            if abandoned.is_set():
                room.release()
                raise TransportError(STOPPED)
        frames.put(frame)

    done = in_background(lambda: step(Output(send)))
    done.add_done_callback(lambda _: frames.put(None))
    try:
        while frame := _next(frames, deadline, seconds, stopped):
            if frame.kind == "log_data":
                room.release()
            yield frame
    finally:
        abandoned.set()
        room.release()
    if error := done.exception():
        said = str(error) if isinstance(error, SourceError) else f"{type(error).__name__}: {error}"
        raise TransportError(said) from error


def _next(
    frames: queue.SimpleQueue[Frame | None], deadline: float, seconds: float, stopped: threading.Event
) -> Frame | None:
    while not stopped.is_set():
        if time.monotonic() > deadline:
            raise TransportError(f"not done in {seconds:.0f} s; a longer --timeout may help")
        with suppress(queue.Empty):
            return frames.get(timeout=_GLANCE_SECONDS)
    raise TransportError(STOPPED)
