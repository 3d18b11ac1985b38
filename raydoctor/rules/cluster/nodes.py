"""node-dead and node-preempted, from the node table."""

from collections.abc import Iterator

from raydoctor.facts.base import Facts, optional
from raydoctor.facts.state.tables import Node, actors, host_of_node, nodes, nodes_by_id
from raydoctor.phrases import listing, plural
from raydoctor.rules.base import Observation, Severity, check, subjects
from raydoctor.rules.matching import ignore_match_if
from raydoctor.rules.signatures import Match

# How `state_message` begins.
# Ray 2.9 lacks it, so there only the logs distinguish a death from a scale-down.
_UNEXPECTED, _PREEMPTED = "Unexpected termination", "Terminated due to preemption"


@check("node-dead")
def dead_nodes(facts: Facts) -> Iterator[Observation]:
    if dead := _ended(nodes(facts), _UNEXPECTED):
        reason = dead[0].state_message.partition(": ")[2] or "no reason was recorded"
        summary = f"The GCS marked {listing(node.label for node in dead)} dead: {reason}."
        yield from _observations(
            facts, dead, "error", f"{plural(len(dead), 'node')} died unexpectedly", summary
        )


@check("node-preempted")
def preempted_nodes(facts: Facts) -> Iterator[Observation]:
    if taken := _ended(nodes(facts), _PREEMPTED):
        title = f"{plural(len(taken), 'node was', 'nodes were')} preempted"
        summary = f"The provider reclaimed {listing(node.label for node in taken)}."
        yield from _observations(
            facts, taken, "error" if _lost_actors(facts, taken) else "warning", title, summary
        )


@ignore_match_if("node-dead")
def death_is_in_the_table(facts: Facts, match: Match) -> bool:
    """Ignore log lines about a death that the node table explains, unless they show an interrupted job."""
    if match.signature.key == "interrupted":
        return False
    if node := nodes_by_id(facts).get(match.captures.get("node", "")):
        return bool(node.state_message)
    return "node" not in match.captures and bool(_ended(optional(nodes, facts), _UNEXPECTED, _PREEMPTED))


@ignore_match_if("node-preempted")
def preemption_is_in_the_table(facts: Facts, match: Match) -> bool:
    return bool(_ended(optional(nodes, facts), _PREEMPTED))


def _ended(table: list[Node], *reasons: str) -> list[Node]:
    return [node for node in table if not node.alive and node.state_message.startswith(reasons)]


def _lost_actors(facts: Facts, gone: list[Node]) -> list[str]:
    ids = {node.node_id for node in gone}
    return [
        actor.class_name
        for actor in optional(actors, facts)
        if actor.node_id in ids and "its node has died" in str(actor.death_cause)
    ]


def _observations(
    facts: Facts, gone: list[Node], severity: Severity, title: str, summary: str
) -> Iterator[Observation]:
    if lost := _lost_actors(facts, gone):
        summary += f" That killed {plural(len(lost), 'actor')} ({listing(lost)})."
    for node in gone:
        time = node.end_time_ms / 1000 or None
        yield Observation(
            severity=severity,
            title=title,
            summary=summary,
            evidence=[node.cite(f"node {node.label} is DEAD: {node.state_message}")],
            subjects=subjects(
                ("node", node.node_id), ("address", node.node_ip), ("host", host_of_node(facts, node.node_id))
            ),
            times=[time],
        )
