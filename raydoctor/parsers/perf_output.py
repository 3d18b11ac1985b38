"""CPU time by thread name, as `perf report`, `perf top` and `perf sched latency` print it.

+   88.2%     0.1%  ray::IDLE  python3.9  [.] _PyEval_EvalFrameDefault
  ray::IDLE:(12)  |  9021.4 ms |  4410 | avg:  0.1 ms | ...
"""

from collections.abc import Iterable
from typing import NamedTuple

from raydoctor.logs.model import Line
from raydoctor.text.lazy_regex import lazy_regex

# A name, then its pid or the number of threads that have the name.
_SCHED_ROW = lazy_regex(r"\s*(?P<name>\S.{0,30}?):(?:\(\d+\)|\d+)\s*\|?\s+(?P<ms>\d{1,12}\.\d+) ms\b")
_SCHED_TOTAL = lazy_regex(r"\s*TOTAL:\s*\|?\s*(?P<ms>\d{1,12}\.\d+) ms\b")
# The share with children if it is shown, the share without them, then a name.
_REPORT_ROW = lazy_regex(
    r"[\s+-]*(?:\d{1,3}\.\d+%\s+)?(?P<percent>\d{1,3}\.\d+)%\s+(?:\d+\s+)?(?:\d+:)?(?P<name>\S+)"
)


class Share(NamedTuple):
    name: str
    # Of all the time in the profile.
    percent: float
    line: Line


def parse(lines: Iterable[Line]) -> list[Share]:
    shares, runtimes, total = [], [], 0.0
    for line in lines:
        text = line.text[:200]
        if match := _SCHED_TOTAL.match(text):
            total += float(match["ms"])
        elif match := _SCHED_ROW.match(text):
            runtimes.append((match["name"], float(match["ms"]), line))
        elif (match := _REPORT_ROW.match(text)) and match["name"].startswith("ray::"):
            shares.append(Share(match["name"], float(match["percent"]), line))
    total = max(total, sum(runtime for _, runtime, _ in runtimes), 1)
    return shares + [Share(name, 100 * ms / total, line) for name, ms, line in runtimes]
