"""One name for each node, however a finding or a table refers to it."""

import re
from collections import Counter

from raydoctor.facts.base import Facts, optional, view
from raydoctor.facts.state.tables import nodes


@view
def _names(facts: Facts) -> dict[str, str]:
    known = optional(nodes, facts)
    sharing = Counter(node.node_ip for node in known)
    return {
        alias: node.node_ip if node.node_ip and sharing[node.node_ip] == 1 else node.label
        for node in known
        for alias in (node.node_id, node.label)
    }


def node_name(facts: Facts, id_or_label: str) -> str:
    """Return a node's address, with the start of its id if several nodes share the address."""
    return _names(facts).get(id_or_label, id_or_label)


def natural_order(name: str) -> list[str]:
    """Return a sort key that puts 10.0.0.9 before 10.0.0.10."""
    return [part.zfill(12) if part.isdecimal() else part for part in re.split(r"(\d+)", name)]
