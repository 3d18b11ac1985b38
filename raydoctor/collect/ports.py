"""Have each host try the ports that Ray uses on the others."""

from raydoctor.bundle.manifest import Outcome
from raydoctor.collect.connections import Connections
from raydoctor.collect.discovery.reach_hosts import Discovered
from raydoctor.collect.discovery.replies import ask
from raydoctor.collect.discovery.targets import Target
from raydoctor.probe.protocol import Json
from raydoctor.probe.state.gcs_health import split_address

# A worker tries the head and this many others, so that the connections grow with the nodes and no faster.
_NEIGHBOURS = 16


def try_ports(found: Discovered, connections: Connections, seconds: float) -> None:
    nodes: list[Json] = sorted(found.state.info.get("ports", []), key=lambda node: node["address"])
    ranges = {
        a: each.survey.info.get("worker_ports", []) for each in found.targets for a in each.entry.addresses
    }

    def try_from(target: Target) -> None:
        own, is_head = target.entry.addresses, "is_head" in target.cluster
        others = [node for node in nodes if node["address"] not in own]
        others.sort(key=lambda node: (not node["is_head"], node["address"] < min(own, default="")))
        ports = [] if is_head else [(*split_address(target.cluster["gcs_address"]), "GCS")]
        for node in others if is_head else others[: _NEIGHBOURS + 1]:
            address = node["address"]
            # Only the dashboard, on the head, calls the agents.
            ports += [(address, port, use) for use, port in node["ports"] if is_head or "agent" not in use]
            ports += [(address, port, "workers") for port in ranges.get(address, ())]
        rows = [dict(zip(("address", "port", "use"), port, strict=True)) for port in ports]
        if rows:
            reply = ask(
                target.transport,
                {"step": "survey", "sources": ["ports"], "ports": rows},
                seconds,
                connections.redactor,
            )
            target.survey.files |= reply.files
            target.survey.outcomes += reply.outcomes
            target.gaps += (
                [Outcome(source="ports", status="failed", reason=reply.failure)] if reply.failure else []
            )

    probed = [each for each in found.targets if each.transport.runs_probe and "gcs_address" in each.cluster]
    list(connections.pool(len(probed)).map(try_from, probed))
