"""Poll the state tables of a cluster that can be reached only through its dashboard."""

from collections.abc import Iterator
from contextlib import suppress
from functools import partial

import msgspec

from raydoctor.bundle.manifest import Manifest
from raydoctor.bundle.model import Bundle, Member
from raydoctor.collect.discovery.replies import timed
from raydoctor.collect.discovery.targets import Target
from raydoctor.facts.autoscaler.live_snapshot import live_snapshot
from raydoctor.facts.base import Facts, Missing, optional
from raydoctor.facts.state.tables import node_stats
from raydoctor.probe.protocol import Json, WireFrame
from raydoctor.resources import OBJECT_STORE, minus

_SECONDS = 40


def must_be_polled(target: Target) -> bool:
    """Return True if there is no Python with Ray on the target, which is needed to query the GCS."""
    return not (target.transport.runs_probe and (target.entry.session_dir or target.cluster.get("python")))


def poll(target: Target) -> Iterator[WireFrame]:
    """Yield one snapshot and one "usage" frame, as the probe's "monitor" step does."""
    request = timed({"step": "cluster", "cluster": target.cluster}, _SECONDS)
    frames = list(target.transport.ask(request, _SECONDS))
    for frame in frames:
        yield frame._replace(meta={**frame.meta, "part": "cluster"})
    yield WireFrame("usage", {}, msgspec.json.encode(_usage(frames)))
    yield WireFrame("snapshot", {})


def _usage(frames: list[WireFrame]) -> Json:
    tables = [
        Member(f"cluster/{frame.meta['name']}", len(frame.data), partial(_chunks, frame))
        for frame in frames
        if frame.kind == "json"
    ]
    facts = Facts(Bundle(Manifest(), tables), ())
    with suppress(Missing):
        snapshot = live_snapshot(facts)
        stored = {stats.node_id: stats.object_store_used for stats in optional(node_stats, facts)}
        return {
            "nodes": [
                {
                    "node_id": node.node_id,
                    "address": node.address,
                    "total": node.total,
                    "available": minus(
                        node.total, {**node.in_use, OBJECT_STORE: stored.get(node.node_id, 0)}
                    ),
                    "idle_seconds": node.idle_seconds,
                    "activity": node.activity,
                }
                for node in snapshot.nodes
            ],
            "pending": sum(demand.count for demand in snapshot.demands) + len(snapshot.groups),
        }
    reasons = (frame.meta["reason"] for frame in frames if frame.kind == "outcome")
    return {"error": next(filter(None, reasons), "the dashboard gave no nodes")}


def _chunks(frame: WireFrame) -> Iterator[bytes]:
    yield frame.data
