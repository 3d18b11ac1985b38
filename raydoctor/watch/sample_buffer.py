"""Samples in bounded memory, however long the watch lasts."""

from collections.abc import Callable, Sequence
from math import sqrt
from typing import Generic

from raydoctor.facts.history.samples import S

MAX_MOMENTS, MAX_ROWS = 360, 3000
# A large cluster keeps fewer sampling times, but enough to show a trend.
_MIN_MOMENTS = 16


class SampleBuffer(Generic[S]):
    """Keeps the first samples, the latest, and the peak of `memory`. Older ones are further apart."""

    def __init__(self, memory: Callable[[S], float]) -> None:
        self._memory = memory
        self._peak: Sequence[S] = ()
        self._moments: list[Sequence[S]] = []
        self._row_count = 0

    @property
    def first(self) -> Sequence[S]:
        return self._moments[0] if self._moments else ()

    def add(self, rows: Sequence[S]) -> None:
        """Add the samples that were taken at one time."""
        if rows:
            self._moments.append(rows)
            self._row_count += len(rows)
            self._peak = max(rows, self._peak, key=lambda each: sum(map(self._memory, each)))
        while len(self._moments) > (_MIN_MOMENTS if self._row_count > MAX_ROWS else MAX_MOMENTS):
            self._row_count -= len(self._moments.pop(self._least_missed()))

    def newest_first(self) -> list[S]:
        return [row for rows in reversed(self._moments) for row in rows]

    def _least_missed(self) -> int:
        times = [rows[0].time for rows in self._moments]

        def loss(index: int) -> float:
            return abs(times[index + 1] - times[index - 1]) / sqrt(abs(times[-1] - times[index]) + 1)

        return min((i for i in range(1, len(times) - 1) if self._moments[i] is not self._peak), key=loss)
