"""Read the cluster's nodes from gcs_server.out, for when the GCS does not answer."""

from __future__ import annotations

import re
from contextlib import suppress

from ..protocol import Json

_MAX_BYTES = 512 << 20
_JOINED = re.compile(rb"Registering (?:new node|node info).*?address\W{1,3}([\w.:-]*\w)")
_LEFT = re.compile(rb"Removing node|death reason = |HandleUnregisterNode")
_NODE_ID = re.compile(rb"\b[0-9a-f]{56}\b")


def logged_nodes(session_dir: str) -> list[Json]:
    """Return the nodes that registered and were not logged as removed."""
    nodes: dict[bytes, Json] = {}
    with suppress(OSError), open(f"{session_dir}/logs/gcs_server.out", "rb") as log:
        allowance = _MAX_BYTES
        for line in log:
            allowance -= len(line)
            if allowance < 0:
                break
            node_id = _NODE_ID.search(line) if b"gcs_node_manager" in line else None
            joined = _JOINED.search(line) if node_id else None
            if node_id and joined:
                nodes[node_id[0]] = {
                    "node_id": node_id[0].decode(),
                    "node_ip": joined[1].decode(),
                    "state": "ALIVE",
                }
            elif node_id and _LEFT.search(line):
                nodes.pop(node_id[0], None)
    return list(nodes.values())
