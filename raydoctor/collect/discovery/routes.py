"""Plan which transports to try for each host that Ray lists and that has not been reached yet."""

from collections import defaultdict
from collections.abc import Sequence

from raydoctor import phrases
from raydoctor.bundle.manifest import Outcome
from raydoctor.collect.connectors.base import Connector
from raydoctor.collect.discovery.replies import Reply
from raydoctor.collect.discovery.targets import EntryPoint, Route, is_named
from raydoctor.probe.protocol import Json

_SCALED_DOWN = ("Expected termination", "Terminated due to idle")
_NO_ROUTE = "neither Ray nor the dashboard leads there from this host; try --via ssh"
_DEAD = "Ray cannot reach a dead node; --host can, if it is still up"


def known_nodes(state: Reply) -> list[Json]:
    return state.rows("nodes.json") or state.info.get("last_known_nodes", [])


def plan_routes(
    connectors: list[Connector], entry: EntryPoint, state: Reply, wanted: Sequence[str]
) -> tuple[list[Route], list[Outcome]]:
    """Return the routes to follow, and gaps for the hosts that no connector can reach."""
    reached = {name for target in entry.targets for name in (*target.entry.node_ids, *target.entry.addresses)}
    by_address: dict[str, list[Json]] = defaultdict(list)
    for node in known_nodes(state):
        if not reached & {node["node_id"], node["node_ip"]}:
            by_address[node["node_ip"]].append(node)
    routes, unreachable = [], defaultdict[tuple[str, str], list[str]](list)
    missed = {gap.host for gap in entry.gaps}
    for address, nodes in by_address.items():
        if not _is_wanted(nodes, wanted):
            continue
        route = Route(address, [node for node in nodes if node.get("state") == "ALIVE"] or nodes)
        for connector in connectors:
            connector.extend_route(route, entry, state)
        if route.transports or route.gaps:
            routes.append(route)
        elif address not in missed:
            source, default = ("other hosts", _NO_ROUTE) if route.alive else ("dead nodes' logs", _DEAD)
            reasons = (connector.explain_unreachable(route, entry) for connector in connectors)
            unreachable[source, next((each for each in reasons if each is not None), default)].append(address)
    return routes, [
        Outcome(source=source, status="skipped", reason=f"{phrases.listing(addresses)}: {reason}")
        for (source, reason), addresses in unreachable.items()
        if reason
    ]


def _is_wanted(nodes: list[Json], wanted: Sequence[str]) -> bool:
    if wanted:
        names = [node.get(key) for node in nodes for key in ("node_ip", "node_name")]
        return is_named(wanted, names, [node["node_id"] for node in nodes])
    return any(not (node.get("state_message") or "").startswith(_SCALED_DOWN) for node in nodes)
