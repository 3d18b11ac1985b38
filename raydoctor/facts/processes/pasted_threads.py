"""CPU use by thread name, from pasted `top -H`, `perf report`, `perf top` and `perf sched latency`."""

import re
from dataclasses import dataclass
from typing import Literal

from raydoctor.facts.base import Facts, Missing, view
from raydoctor.facts.pasted import pastes
from raydoctor.facts.processes.pasted_processes import pasted_listings
from raydoctor.logs.evidence import Evidence
from raydoctor.logs.pasted import Paste

# "  ray::IDLE:(12)  |  9021.4 ms |  4410 | avg: ...": a name, then its pid or how many threads share it.
_SCHED_ROW = re.compile(r"\s*(?P<name>\S.{0,30}?):(?:\(\d+\)|\d+)\s*\|?\s+(?P<ms>\d{1,12}\.\d+) ms\b")
_SCHED_TOTAL = re.compile(r"\s*TOTAL:\s*\|?\s*(?P<ms>\d{1,12}\.\d+) ms\b")
# "+ 88.2%  0.1%  ray::IDLE  python3.9  [.] ...": the share with children, perhaps the share without, a name.
_REPORT_ROW = re.compile(
    r"[\s+-]*(?:\d{1,3}\.\d+%\s+)?(?P<percent>\d{1,3}\.\d+)%\s+(?:\d+\s+)?(?:\d+:)?(?P<name>\S+)"
)


@dataclass(frozen=True)
class ThreadUsage:
    tool: Literal["perf", "top"]
    name: str
    # Of one core for top; of all the time in the profile for perf.
    percent: float
    evidence: Evidence


@view
def pasted_thread_usage(facts: Facts) -> list[ThreadUsage]:
    usage = [row for paste in pastes(facts) for row in _perf_rows(paste)]
    for listing in pasted_listings(facts):
        if listing.of_threads:
            usage += [
                ThreadUsage("top", row.name, row.cpu_percent or 0, row.cite_row()) for row in listing.rows
            ]
    if not usage:
        raise Missing("the input has no CPU time per thread")
    return usage


def _perf_rows(paste: Paste) -> list[ThreadUsage]:
    rows, runtimes, total = [], [], 0.0
    for line in paste.lines:
        text = line.text[:200]
        if match := _SCHED_TOTAL.match(text):
            total += float(match["ms"])
        elif match := _SCHED_ROW.match(text):
            runtimes.append((match["name"], float(match["ms"]), line))
        elif (match := _REPORT_ROW.match(text)) and match["name"].startswith("ray::"):
            rows.append(ThreadUsage("perf", match["name"], float(match["percent"]), line.cite(paste.member)))
    total = max(total, sum(runtime for _, runtime, _ in runtimes), 1)
    return rows + [
        ThreadUsage("perf", name, 100 * ms / total, line.cite(paste.member)) for name, ms, line in runtimes
    ]
