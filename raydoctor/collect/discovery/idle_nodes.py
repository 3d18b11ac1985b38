"""Which nodes a task would keep from scaling down. Even one that asks for no CPU restarts the idle clock."""

import base64
import re

import msgspec

from raydoctor.collect.discovery.replies import Reply
from raydoctor.probe.protocol import Json

# Without a cloud to manage, v1 makes up a node type for each node.
_MADE_UP_TYPE = re.compile(r"node_[0-9a-f]{56}")


def why_left_idle(node: Json, state: Reply, cluster: Json) -> str | None:
    """None if a task does no harm there. `cluster` is the probe's description of it."""
    frame = state.files.get("autoscaler.json")
    autoscaler: Json = msgspec.json.decode(frame.data) if frame else {}
    if node.get("is_head_node") or _is_fixed(autoscaler, cluster):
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


def _is_fixed(autoscaler: Json, cluster: Json) -> bool:
    types = (autoscaler.get("v1_status") or {}).get("autoscaler_report", {}).get("active_nodes")
    if types:
        return all(map(_MADE_UP_TYPE.fullmatch, types))
    # KubeRay's autoscaler is in another container, so having seen none says nothing.
    return cluster.get("has_autoscaler") is False
