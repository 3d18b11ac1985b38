"""Run work that may hang on daemon threads, which the process does not wait for when it exits."""

import threading
import time
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future
from typing import TypeVar

from raydoctor.collect.transports.base import STOPPED, TransportError, too_slow
from raydoctor.probe.protocol import Output, WireFrame
from raydoctor.probe.sources import SourceError

T = TypeVar("T")
U = TypeVar("U")
_POLL_SECONDS = 0.1
# Frames are handed over in batches, because waking a thread costs more than reading a small log.
_BATCH_BYTES = 4 << 20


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
) -> Generator[WireFrame, None, None]:
    """Run a step on a thread, as the probe would run it, and yield its frames."""
    deadline, changed = time.monotonic() + seconds, threading.Condition()
    frames: list[WireFrame] = []
    size, abandoned = 0, False

    def send(frame: WireFrame) -> None:
        nonlocal size
        with changed:
            while frame.kind == "log_data" and (abandoned or size >= _BATCH_BYTES):
                if abandoned:
                    raise TransportError(STOPPED)
                changed.notify_all()
                changed.wait()
            frames.append(frame)
            size += len(frame.data)

    def wake(_: object = None) -> None:
        with changed:
            changed.notify_all()

    done, finished = in_background(lambda: step(Output(send))), False
    done.add_done_callback(wake)
    try:
        while not finished:
            if stopped.is_set() or time.monotonic() > deadline:
                raise TransportError(STOPPED if stopped.is_set() else too_slow(seconds))
            with changed:
                if size < _BATCH_BYTES and not done.done():
                    changed.wait(_POLL_SECONDS)
                finished, batch, frames, size = done.done(), frames, [], 0
                changed.notify_all()
            yield from batch
    finally:
        abandoned = True
        wake()
    if error := done.exception():
        reason = str(error) if isinstance(error, SourceError) else f"{type(error).__name__}: {error}"
        raise TransportError(reason) from error
