"""Runs in the cluster's interpreter for as long as a watch lasts, so that Ray is imported only once.

The first line of its input is the source of `gcs_script`, as JSON; each later line names a question.
"""

from __future__ import annotations

import json
import os
import sys
from typing import Any

_SECONDS = 5
_script: dict[str, Any] = {"__name__": "gcs_script"}


def usage() -> object:
    """Each live node's resources and idle clock, from the GCS alone."""
    from ray.core.generated.autoscaler_pb2 import GetClusterStatusReply, NodeStatus

    reply = GetClusterStatusReply.FromString(_script["_client"]().get_cluster_status(timeout_s=_SECONDS))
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
    exec(json.loads(sys.stdin.readline()), _script)
    questions = {question.__name__: question for question in (usage, *_script["QUESTIONS"])}
    for line in sys.stdin:
        try:
            answer = {"value": questions[line.strip()]()}
        except Exception as error:
            answer = {"error": f"{type(error).__name__}: {error}"[:500]}
        print("\nraydoctor-answer", json.dumps(answer, default=str), flush=True)
    # Ray's clients can take seconds to shut down.
    os._exit(0)
