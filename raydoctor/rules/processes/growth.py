"""Warn of file descriptors and threads that grow steadily in the history of `watch`."""

from collections.abc import Callable, Iterator

from raydoctor.facts.base import Facts, optional
from raydoctor.facts.history.samples import (
    ProcessSample,
    cluster_history,
    host_history,
    process_history,
    series,
)
from raydoctor.facts.history.trends import Trend, steady_growth
from raydoctor.phrases import duration
from raydoctor.rules.base import Observation, check, subjects

# Growth counts if it is large in itself, or if it is noticeable and reaches its limit within the horizon.
_NOTICEABLE, _LARGE = 50, 500
_HORIZON_SECONDS = 7 * 86400
_CLUSTER_GROWTH = 1.1


@check("fd-exhaustion")
def growing_descriptors(facts: Facts) -> Iterator[Observation]:
    for life, growth in _growing(facts, lambda sample: sample.descriptors):
        left = growth.seconds_until(life[-1].descriptor_limit)
        remedy = (
            f"See what it keeps open with `ls -l /proc/{life[-1].pid}/fd`, and close those files or "
            "connections after use. A higher `ulimit -n` only buys time."
        )
        yield from _observe(facts, life, growth, "file descriptors", left, remedy)


@check("thread-exhaustion")
def growing_threads(facts: Facts) -> Iterator[Observation]:
    for life, growth in _growing(facts, lambda sample: sample.threads):
        host = host_history(facts).get(life[-1].host, [])[-1:]
        rooms = [h.pids_limit - h.pids_used for h in host if h.pids_limit and h.pids_used]
        left = growth.seconds_until(growth.last + rooms[0]) if rooms else None
        remedy = (
            f"See what they are with `py-spy dump --pid {life[-1].pid}`. Make thread pools and clients once "
            "and reuse them, or shut each down after use."
        )
        yield from _observe(facts, life, growth, "threads", left, remedy)


def _growing(
    facts: Facts, figure: Callable[[ProcessSample], int | None]
) -> Iterator[tuple[list[ProcessSample], Trend]]:
    for life in process_history(facts):
        growth = steady_growth(series(life, figure))
        if growth and not _grew_with_the_cluster(facts, life[-1], growth):
            yield life, growth


def _grew_with_the_cluster(facts: Facts, process: ProcessSample, growth: Trend) -> bool:
    """Return True if nodes or workers were added meanwhile. Ray keeps a connection to each."""
    nodes = series(optional(cluster_history, facts), lambda sample: sample.nodes)
    processes = series(host_history(facts).get(process.host, []), lambda sample: sample.processes)
    spans = [[count for time, count in points if time >= growth.start] for points in (nodes, processes)]
    return any(counts[-1] > _CLUSTER_GROWTH * counts[0] for counts in spans if counts)


def _observe(
    facts: Facts, life: list[ProcessSample], growth: Trend, noun: str, left: float | None, remedy: str
) -> Iterator[Observation]:
    soon = left is not None and left < _HORIZON_SECONDS
    if growth.last - growth.first < (_NOTICEABLE if soon else _LARGE):
        return
    first, last = next(sample for sample in life if sample.time >= growth.start), life[-1]
    outlook = f" At that rate the limit is reached in {duration(left)}." if left and soon else ""
    yield Observation(
        severity="warning",
        title=f"`{last.title}` keeps gaining {noun}",
        summary=f"In {duration(growth.seconds)}, process {last.pid} went from {growth.first:,.0f} to "
        f"{growth.last:,.0f} {noun} without levelling off, about {growth.per_hour:,.0f} an hour. That "
        f"suggests a leak.{outlook}",
        remedy=remedy,
        evidence=[
            sample.cite(f"{sample.title}, pid {sample.pid}: {count:.0f} {noun}")
            for sample, count in ((first, growth.first), (last, growth.last))
        ],
        key=f"growth {last.host} {last.title}",
        subjects=subjects(("host", last.host), ("pid", last.pid)),
        times=[growth.start, growth.end],
        ongoing=True,
        details={"per_hour": round(growth.per_hour), "seconds_to_limit": left and round(left)},
    )
