"""Runs in the cluster's interpreter, and queries the GCS and the raylets directly.

Each line of its input names a function of this module with its arguments, and gets one line of JSON in reply.
It connects no driver and schedules nothing, so no node's idle time is reset. Ray has no public API for most
of this, so each function may fail alone.
"""

from __future__ import annotations

import importlib
import itertools
import json
import os
import sys
import threading
import time
from collections import defaultdict
from functools import lru_cache
from typing import Any, Iterator

_SECONDS = 8
# The state API's words for each NodeDeathInfo.Reason.
_DEATHS = {
    1: "Expected termination",
    2: "Unexpected termination",
    3: "Terminated due to preemption",
    4: "Terminated due to idle (no Ray activity)",
}


@lru_cache(None)
def _client() -> Any:
    return importlib.import_module("ray._raylet").GcsClient(address=sys.argv[1])


@lru_cache(None)
def _state() -> Any:
    from ray._private.internal_api import get_state_from_address

    return get_state_from_address(sys.argv[1])


def _stored(key: bytes, namespace: bytes | None) -> str | None:
    value = _client().internal_kv_get(key, namespace, _SECONDS)
    return value.decode() if value else None


def cluster() -> object:
    metadata = json.loads(_stored(b"CLUSTER_METADATA", b"cluster") or "{}")
    return {
        "ray_version": metadata.get("ray_version"),
        "python_version": metadata.get("python_version"),
        "session": _stored(b"session_name", b"session"),
        "dashboard": _stored(b"dashboard", b"dashboard"),
    }


def autoscaler() -> object:
    from google.protobuf.json_format import MessageToDict
    from ray.core.generated.autoscaler_pb2 import GetClusterStatusReply

    reply = GetClusterStatusReply.FromString(_client().get_cluster_status(timeout_s=_SECONDS))
    return {
        "version": 2 if _stored(b"__autoscaler_v2_enabled", b"__autoscaler") == "1" else 1,
        "status": MessageToDict(reply, preserving_proto_field_name=True),
        "v1_status": json.loads(_stored(b"__autoscaling_status", None) or "null"),
    }


def _state_message(node: dict[str, Any]) -> str | None:
    return (
        ": ".join(filter(None, [_DEATHS.get(node.get("DeathReason", 0)), node.get("DeathReasonMessage")]))
        or None
    )


def nodes() -> object:
    return [
        {
            "node_id": node["NodeID"],
            "node_ip": node["NodeManagerAddress"],
            "node_name": node.get("NodeName"),
            "state": "ALIVE" if node["Alive"] else "DEAD",
            "state_message": _state_message(node),
            "is_head_node": "node:__internal_head__" in node["Resources"],
            "resources_total": node["Resources"],
            "labels": node.get("Labels"),
        }
        for node in _state().node_table()
    ]


def ports() -> object:
    """List the ports on which each live node is called by others. An old Ray does not name its agent's."""
    uses = {
        "NodeManagerPort": "raylet",
        "ObjectManagerPort": "object manager",
        "MetricsAgentPort": "agent",
        "DashboardAgentListenPort": "agent HTTP",
    }
    return [
        {
            "address": node["NodeManagerAddress"],
            "is_head": "node:__internal_head__" in node["Resources"],
            "ports": [(use, node[key]) for key, use in uses.items() if node.get(key, 0) > 0],
        }
        for node in _state().node_table()
        if node["Alive"]
    ]


def placement_groups() -> object:
    return [
        {
            **{key: group.get(key) for key in ("placement_group_id", "name", "state", "strategy", "stats")},
            "bundles": [
                {
                    "unit_resources": resources,
                    "node_id": group.get("bundles_to_node_id", {}).get(index) or None,
                }
                for index, resources in group["bundles"].items()
            ],
        }
        for group in _state().placement_group_table().values()
    ]


def actors() -> object:
    return [
        {
            "actor_id": actor["ActorID"],
            "class_name": actor["ActorClassName"],
            "name": actor["Name"],
            "state": actor["State"],
            "job_id": actor["JobID"],
            "node_id": actor["Address"]["NodeID"],
            "pid": actor["Pid"],
            "is_detached": actor["IsDetached"],
        }
        for actor in _state().actor_table(None).values()
    ]


def jobs() -> object:
    return [
        {
            "job_id": job["JobID"],
            "type": "DRIVER",
            "status": "SUCCEEDED" if job["IsDead"] else "RUNNING",
            "entrypoint": job.get("Entrypoint"),
            "driver_info": {"node_ip_address": job["DriverIPAddress"], "pid": job["DriverPid"]},
            "start_time": job["StartTime"],
            "end_time": job["EndTime"],
        }
        for job in _state().job_table()
    ]


def tasks(limit: int, sample: int, state: str = "", equal: bool = True) -> object:
    """Return the State API's rows, and how many were left out. Of more than `limit`, `sample` are kept."""
    from ray._private.gcs_utils import create_gcs_channel
    from ray.core.generated import gcs_service_pb2, gcs_service_pb2_grpc
    from ray.util.state.common import protobuf_to_task_state_dict

    # Fetching a task costs far less than converting it, so a filtered query fetches more to choose from.
    request = gcs_service_pb2.GetTaskEventsRequest(limit=5 * limit if state else limit)
    request.filters.exclude_driver = True
    fields = request.filters.DESCRIPTOR.fields_by_name
    if state and "state_filters" in fields:
        request.filters.state_filters.add(state=state, predicate="EQUAL" if equal else "NOT_EQUAL")
    elif state and "state" in fields:
        # This Ray has no "not equal". Queued actor calls are the unfinished tasks that matter most.
        request.filters.state = state if equal else "SUBMITTED_TO_WORKER"
    with create_gcs_channel(sys.argv[1]) as channel:
        reply = gcs_service_pb2_grpc.TaskInfoGcsServiceStub(channel).GetTaskEvents(request, timeout=_SECONDS)
    events = list(reply.events_by_task)
    if state and not {"state", "state_filters"} & set(fields):
        events = [event for event in events if (_state_in_old_ray(event) == state) == equal]
    if state:
        # Take one call of each caller in turn, so that a flood from one does not hide the others' calls.
        turns: dict[bytes, Iterator[int]] = defaultdict(itertools.count)
        events.sort(key=lambda event: next(turns[event.task_info.parent_task_id]))
    kept = events[:sample] if reply.num_truncated or len(events) > limit else events
    # Ray counts the truncated tasks among the dropped ones.
    left_out = len(events) - len(kept) + max(reply.num_status_task_events_dropped, reply.num_truncated)
    return [protobuf_to_task_state_dict(event) for event in kept], left_out


def _state_in_old_ray(event: Any) -> str:
    """Return the last state that a task has a time for. The GCS of Ray 2.9 cannot filter by state."""
    states = ("FAILED", "FINISHED", "RUNNING", "SUBMITTED_TO_WORKER", "PENDING_NODE_ASSIGNMENT")
    return next((state for state in states if getattr(event.state_updates, f"{state.lower()}_ts")), "")


def raylets() -> object:
    """Ask each raylet for its figures. The dashboard's copy of them is older."""
    from ray._private.internal_api import node_stats

    answers: dict[str, object] = {}

    def ask(node: dict[str, Any]) -> None:
        reply = node_stats(node["NodeManagerAddress"], node["NodeManagerPort"], include_memory_info=False)
        store = reply.store_stats
        answers[node["NodeID"]] = {
            "node": {
                "object_store_used": store.object_store_bytes_used,
                "object_store_capacity": store.object_store_bytes_avail,
                "object_store_primary": store.object_store_bytes_primary_copy,
                "object_count": store.num_local_objects,
                "spilled_bytes": store.spilled_bytes_total,
            },
            "workers": [
                {
                    "pid": worker.pid,
                    "worker_id": worker.worker_id.hex(),
                    "job_id": worker.job_id.hex(),
                    "owned_objects": worker.num_owned_objects,
                }
                for worker in reply.core_workers_stats
            ],
        }

    alive = [node for node in _state().node_table() if node["Alive"]]
    threads = [threading.Thread(target=ask, args=(node,), daemon=True) for node in alive]
    deadline = time.monotonic() + _SECONDS
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join(max(deadline - time.monotonic(), 0))
    return {node["NodeID"]: answers.get(node["NodeID"]) for node in alive}


def usage() -> object:
    """Return each live node's resources and idle time, for `watch`."""
    from ray.core.generated.autoscaler_pb2 import GetClusterStatusReply, NodeStatus

    reply = GetClusterStatusReply.FromString(_client().get_cluster_status(timeout_s=_SECONDS))
    state = reply.cluster_resource_state
    return {
        "nodes": [
            {
                "node_id": node.node_id.hex(),
                "address": node.node_ip_address,
                "total": dict(node.total_resources),
                "available": dict(node.available_resources),
                "idle_seconds": node.idle_duration_ms / 1000 if node.status == NodeStatus.IDLE else 0,
                # Ray leaves the last activity in place when a node turns idle.
                "activity": [] if node.status == NodeStatus.IDLE else list(node.node_activity),
            }
            for node in state.node_states
            if node.status != NodeStatus.DEAD
        ],
        "pending": sum(entry.count for entry in state.pending_resource_requests)
        + len(state.pending_gang_resource_requests),
    }


if __name__ == "__main__":
    for line in sys.stdin:
        query, arguments = json.loads(line)
        try:
            reply = {"value": globals()[query](**arguments)}
        except Exception as error:
            reply = {"error": f"{type(error).__name__}: {error}"[:500]}
        print("\nraydoctor-reply", json.dumps(reply, default=str), flush=True)
    # Ray's clients can take seconds to shut down.
    os._exit(0)
