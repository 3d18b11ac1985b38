"""How a figure changes over time, and whether that is a leak or only a warm-up."""

from collections.abc import Sequence
from itertools import pairwise
from statistics import fmean

from msgspec import Struct

# A time in seconds since the epoch, and the figure then.
Point = tuple[float, float]

STEADY_SECONDS = 600
_WINDOWS, _POINTS_PER_WINDOW = 5, 3


class Trend(Struct, frozen=True):
    start: float
    end: float
    first: float
    last: float
    per_hour: float

    @property
    def seconds(self) -> float:
        return self.end - self.start

    def seconds_until(self, limit: float | None) -> float | None:
        """Return the time from the last point until the figure reaches a limit, or None if it never does."""
        if not limit or self.per_hour <= 0:
            return None
        return max(limit - self.last, 0) / self.per_hour * 3600


def trend(points: Sequence[Point]) -> Trend | None:
    """Return the mean rate from the first point to the last. This suits a figure that seldom falls."""
    if not points or points[-1][0] <= points[0][0]:
        return None
    (start, first), (end, last) = points[0], points[-1]
    return Trend(start, end, first, last, (last - first) / (end - start) * 3600)


def steady_growth(points: Sequence[Point], min_seconds: float = STEADY_SECONDS) -> Trend | None:
    """Return lasting growth that is not slowing. Try all points, then the last half, and so on."""
    whole = trend(points)
    seconds = whole.seconds if whole else 0
    while seconds and seconds >= min_seconds:
        if found := _steady([point for point in points if point[0] >= points[-1][0] - seconds]):
            return found if found.seconds >= min_seconds else None
        seconds /= 2
    return None


def _steady(points: Sequence[Point]) -> Trend | None:
    """Judge growth by each window's lowest point, which bursts and garbage collection do not move."""
    whole = trend(points)
    if not whole:
        return None
    windows: list[list[Point]] = [[] for _ in range(_WINDOWS)]
    for time, value in points:
        windows[min(int((time - whole.start) / whole.seconds * _WINDOWS), _WINDOWS - 1)].append((time, value))
    if min(map(len, windows)) < _POINTS_PER_WINDOW:
        return None
    floors = [min(value for _, value in window) for window in windows]
    rises = [after - before for before, after in pairwise(floors)]
    mean_rise = fmean(rises)
    # During a warm-up the rises shrink, and after a single step some windows are level.
    if mean_rise <= 0 or min(rises) < mean_rise / 4 or rises[-1] < mean_rise * 0.7:
        return None
    scatter = fmean(fmean(value for _, value in window) for window in windows) - fmean(floors)
    if sum(rises) < 2 * scatter:
        return None
    # The growth may have ended inside the last window.
    if whole.last < floors[-1] + mean_rise / 2:
        return None
    per_hour = mean_rise * _WINDOWS / whole.seconds * 3600
    return Trend(whole.start, whole.end, whole.first, whole.last, per_hour)
