"""Round ticks for charts. Positions are percentages, so that a chart fits any width without a script."""

import math

from msgspec import Struct

from raydoctor.logs.lines.clock import Clock
from raydoctor.report import outline

_MINUTE, _HOUR, _DAY = 60, 3600, 86400
_TIME_STEPS = (
    *(1, 2, 5, 10, 15, 30),
    *(n * _MINUTE for n in (1, 2, 5, 10, 15, 30)),
    *(n * _HOUR for n in (1, 2, 3, 6, 12)),
)
_MAX_TICKS = 6


class Tick(Struct, frozen=True):
    at: float
    label: str


class TimeAxis:
    def __init__(self, clock: Clock, start: float, end: float) -> None:
        self._start, self._span = start, max(end - start, 1)
        days = _DAY * math.ceil(self._span / _DAY / _MAX_TICKS)
        step = next((step for step in _TIME_STEPS if self._span / step <= _MAX_TICKS), days)
        times = range(math.ceil(start / step) * step, math.floor(start + self._span) + 1, step)
        self.ticks = [Tick(self.at(time), self._label(clock.iso(time) or "", step)) for time in times]
        zone = "" if clock.zone_known else ", as the input gives it, in an unknown time zone"
        self.caption = outline.period(clock.iso(start), clock.iso(end)) + zone

    def at(self, time: float) -> float:
        return round(100 * (time - self._start) / self._span, 2)

    def _label(self, iso: str, step: int) -> str:
        if step >= _DAY or (self._span > _DAY and iso[11:16] == "00:00"):
            return iso[:10] if step > 30 * _DAY else iso[5:10]
        return iso[11:16] if step >= _MINUTE else iso[11:19]


def round_top(value: float) -> float:
    """Return the smallest round number that is at least `value` and whose half is also round."""
    magnitude = 10.0 ** math.floor(math.log10(max(value, 1)))
    return next(top for n in (1, 2, 3, 4, 6, 8, 10) if (top := n * magnitude) >= value and top % 2 == 0)
