"""Find the nodes that a task would keep from scaling down. Any task restarts a node's idle timer."""

import base64
import re

import msgspec

from raydoctor.collect.discovery.replies import Reply
from raydoctor.probe.protocol import Json

# Without a cloud to manage, v1 makes up a node type for each node.
_MADE_UP_TYPE = re.compile(r"node_[0-9a-f]{56}")


def why_left_idle(node: Json, state: Reply, cluster: Json) -> str | None:
    """Return why this node must not get a task, or None. `cluster` is the probe's description of Ray here."""
    frame = state.files.get("autoscaler.json")
    autoscaler: Json = msgspec.json.decode(frame.data) if frame else {}
    if node.get("is_head_node") or _has_fixed_size(autoscaler, cluster):
        return None
    node_id = base64.b64encode(bytes.fromhex(node["node_id"])).decode()
    states = (autoscaler.get("status") or {}).get("cluster_resource_state", {}).get("node_states", [])
    its = next((each for each in states if each.get("node_id") == node_id), None)
    if its is None:
        return "the autoscaler's state is unknown, and a task could delay this node's scale-down"
    # v2 manages only the nodes that say which instance they are.
    if its.get("status") == "RUNNING" or (autoscaler["version"] == 2 and not its.get("instance_id")):
        return None
    return "the node is idle, and a task would delay its scale-down"


def _has_fixed_size(autoscaler: Json, cluster: Json) -> bool:
    types = (autoscaler.get("v1_status") or {}).get("autoscaler_report", {}).get("active_nodes")
    if types:
        return all(map(_MADE_UP_TYPE.fullmatch, types))
    # KubeRay's autoscaler runs in another container, so a missing process proves nothing.
    return cluster.get("has_autoscaler") is False
