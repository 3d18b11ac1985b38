"""What happened when: nodes joining and dying, workers dying, scaling and jobs, all on one clock."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Literal

from msgspec import Struct

from raydoctor.facts.base import Facts, Missing, optional, view
from raydoctor.facts.history.samples import history_events
from raydoctor.facts.state import tables
from raydoctor.logs.model import scan_for
from raydoctor.text.lazy_regex import lazy_regex

Kind = Literal[
    "node-joined", "node-left", "node-died", "worker-died", "scaled-up", "scaled-down", "job", "watched"
]

_SCALING = scan_for(
    "node(s) of type",
    "nodes of type",
    regex=r"(?P<text>(?P<verb>Adding|Removing|Restarting) \d+ node(?:s|\(s\)) of type [^\"]{1,200})",
)
# The autoscaler's message reaches its log, its event file and every driver, a moment apart.
_SAME_MESSAGE_SECONDS = 3
_ON_PURPOSE = lazy_regex(r"(?i)^expected termination|due to idle")
_ABNORMAL_EXITS = ("SYSTEM_ERROR", "NODE_OUT_OF_MEMORY", "USER_ERROR")


class TimelineEvent(Struct, frozen=True):
    time: float
    kind: Kind
    text: str
    node_id: str = ""
    # A job's status and its end. For a running job, the end is the time of collection.
    status: str = ""
    end: float | None = None


@view
def events(facts: Facts) -> list[TimelineEvent]:
    found = [*_nodes(facts), *_workers(facts), *_jobs(facts), *_scaling(facts)]
    found += [TimelineEvent(seen.time, "watched", seen.text) for seen in optional(history_events, facts)]
    return sorted((event for event in found if facts.clock.iso(event.time)), key=lambda event: event.time)


def left_on_purpose(node: tables.Node) -> bool:
    return bool(_ON_PURPOSE.search(node.state_message))


def _nodes(facts: Facts) -> Iterator[TimelineEvent]:
    for node in optional(tables.nodes, facts):
        if node.start_time_ms > 0:
            yield TimelineEvent(node.start_time_ms / 1000, "node-joined", "Joined", node.node_id)
        if node.end_time_ms > 0 and not node.alive:
            kind: Kind = "node-left" if left_on_purpose(node) else "node-died"
            text = node.state_message or "Marked dead"
            yield TimelineEvent(node.end_time_ms / 1000, kind, text, node.node_id)


def _workers(facts: Facts) -> Iterator[TimelineEvent]:
    for worker in optional(tables.workers, facts):
        if worker.exit_type in _ABNORMAL_EXITS and worker.end_time_ms > 0:
            text = f"Worker {worker.pid} exited with {worker.exit_type}"
            yield TimelineEvent(worker.end_time_ms / 1000, "worker-died", text, worker.node_id)


def _jobs(facts: Facts) -> Iterator[TimelineEvent]:
    for job in optional(tables.jobs, facts):
        if job.start_time > 0:
            end = job.end_time / 1000 if job.end_time > 0 else None if job.finished else facts.clock.now
            text = f"Job {job.label}: {job.status.lower()}"
            end = end if facts.clock.iso(end) else None
            yield TimelineEvent(job.start_time / 1000, "job", text, status=job.status, end=end)


def _scaling(facts: Facts) -> Iterator[TimelineEvent]:
    last_seen: dict[str, float] = {}
    with suppress(Missing):
        hits = facts.hits(_SCALING)
        times = {(time, h.groups["text"].strip(" ."), h.groups["verb"]) for h in hits if (time := h.time)}
        for time, text, verb in sorted(times):
            if time - last_seen.get(text, 0) > _SAME_MESSAGE_SECONDS:
                yield TimelineEvent(time, "scaled-up" if verb == "Adding" else "scaled-down", text)
            last_seen[text] = time
