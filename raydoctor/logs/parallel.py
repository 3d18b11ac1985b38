"""Run work on two threads, and return the results in the order of the input."""

from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from threading import Event
from typing import TypeVar

T = TypeVar("T")
R = TypeVar("R")

# Inflating and Hyperscan release the GIL; with more threads, the rest would only queue for it.
_THREADS = 2
# While one thread is in a large file, what the other finds in later ones waits its turn.
_MAX_WAITING, _MAX_WAITING_BYTES = 300, 16_000_000


def in_order(
    work: Callable[[T, Event], R], items: Iterable[T], weigh: Callable[[R], int]
) -> Generator[R, None, None]:
    """Yield each item's result. `work` must return soon once its event is set; `weigh` gives bytes."""
    pending: deque[Future[R]] = deque()
    unfinished: set[Future[R]] = set()
    abandoned = Event()

    def holds_too_much() -> bool:
        waiting = [future.result() for future in pending if future.done()]
        return len(waiting) > _MAX_WAITING or sum(map(weigh, waiting)) > _MAX_WAITING_BYTES

    with ThreadPoolExecutor(_THREADS) as pool:
        try:
            for item in items:
                pending.append(pool.submit(work, item, abandoned))
                unfinished.add(pending[-1])
                if len(unfinished) > _THREADS:
                    unfinished = wait(unfinished, return_when=FIRST_COMPLETED).not_done
                while pending and (pending[0].done() or holds_too_much()):
                    yield pending.popleft().result()
            while pending:
                yield pending.popleft().result()
        finally:
            abandoned.set()
