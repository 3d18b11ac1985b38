"""Source: each raylet's object store figures, and how many objects each of its workers owns."""

from __future__ import annotations

from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

from ..context import Context
from ..protocol import Json
from ..sources import Partial, SourceError

_STORE_FIELDS = {
    "object_store_used": "objectStoreBytesUsed",
    "object_store_capacity": "objectStoreBytesAvail",
    "object_store_primary": "objectStoreBytesPrimaryCopy",
    "object_count": "numLocalObjects",
    "spilled_bytes": "spilledBytesTotal",
}


def read(context: Context) -> None:
    # The GCS client takes one query at a time, and a frozen raylet delays this one.
    context.result("autoscaler")
    dashboard = context.result("dashboard")
    try:
        replies = context.ask_gcs("raylets")
    except SourceError:
        if not dashboard:
            raise
        replies = _from_dashboard(context)
    if not replies:
        raise SourceError("Ray listed no live nodes")
    answered = {node_id: reply for node_id, reply in replies.items() if reply}
    context.output.json("node-stats.json", [{"node_id": n, **reply["node"]} for n, reply in answered.items()])
    workers = [{"node_id": n, **worker} for n, reply in answered.items() for worker in reply["workers"]]
    context.output.json("worker-stats.json", workers)
    silent = [node_id for node_id in replies if node_id not in answered]
    # If no raylet answered, our request is more likely at fault than all of them.
    context.output.info(silent_nodes=silent if answered else [])
    if silent:
        raise Partial(f"no answer from the raylet of node {', '.join(each[:8] for each in silent[:10])}")
    if any(reply["node"]["object_store_capacity"] is None for reply in answered.values()):
        raise Partial("the dashboard has no object store figures for some nodes")


def _from_dashboard(context: Context) -> dict[str, Json | None]:
    def ask(node_id: str) -> Json | None:
        with suppress(SourceError):
            return _convert(context.dashboard().node_detail(node_id))
        return None

    alive = [row["node_id"] for row in context.table("nodes") if row.get("state") == "ALIVE"]
    with ThreadPoolExecutor(8) as pool:
        return dict(zip(alive, pool.map(ask, alive)))


def _convert(detail: Json) -> Json:
    """Give the dashboard's figures for a node the shape of `gcs_script.raylets`."""
    store = detail.get("raylet", {}).get("storeStats") or {}
    return {
        "node": {ours: int(store[key]) if key in store else None for ours, key in _STORE_FIELDS.items()},
        "workers": [
            {
                "pid": worker["pid"],
                "worker_id": stats.get("workerId"),
                "job_id": stats.get("jobId"),
                "owned_objects": int(stats.get("numOwnedObjects", 0)),
            }
            for worker in detail.get("workers", [])
            for stats in worker.get("coreWorkerStats", [])[:1]
        ],
    }
