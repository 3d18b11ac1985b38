"""What node-idle-stuck makes of the nodes that it finds, in live state and in text alike."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from raydoctor.facts.autoscaler.config import Config
from raydoctor.facts.autoscaler.model import NodeState, Snapshot
from raydoctor.facts.scheduling.resources import fits
from raydoctor.phrases import duration, listing, plural
from raydoctor.rules.autoscaler import holds
from raydoctor.rules.autoscaler.holds import Hold
from raydoctor.rules.base import Observation, subjects

# The longer of Ray's two defaults: the cluster launcher's. KubeRay's is a minute.
DEFAULT_TIMEOUT = 300
# Time for the autoscaler to notice an idle node, drain it and have it removed.
REMOVAL_SECONDS = 60
_NODES_DESCRIBED = 3


@dataclass
class Stuck:
    node: NodeState
    hold: Hold
    # How long it has had no work, if that is known.
    seconds: float | None = None
    at_least: bool = False


def timeout_of(config: Config | None, node_type: str = "") -> float:
    timeout = config.idle_timeout(node_type) if config else None
    return DEFAULT_TIMEOUT if timeout is None else timeout


def overdue(snapshot: Snapshot, node: NodeState, timeout: float, config: Config | None) -> Stuck | None:
    """A node whose idle clock runs, and has passed the timeout."""
    shapes = [demand.shape for demand in snapshot.demands]
    shapes += [shape for group in snapshot.groups for shape, _ in group.bundles]
    if (node.idle_seconds or 0) <= timeout + REMOVAL_SECONDS or any(fits(s, node.total) for s in shapes):
        return None
    if any(fits(request.shape, node.total) for request in snapshot.requests):
        return Stuck(node, holds.held_by_request(snapshot.requests), node.idle_seconds)
    # Without the node types, `min_workers` is the likeliest reason.
    return Stuck(node, holds.held_by_nothing(), node.idle_seconds) if config and config.node_types else None


def beyond_minimum(stuck: list[Stuck], snapshot: Snapshot, config: Config | None) -> list[Stuck]:
    """Leave out as many nodes of each type as `min_workers` would keep anyway, the last to have worked."""
    types = config.node_types if config else {}
    stuck_ids = {id(entry.node) for entry in stuck}
    # An idle node that is not stuck is about to go, and so does not help to meet the minimum.
    staying = Counter(n.node_type for n in snapshot.nodes if id(n) in stuck_ids or not n.idle_seconds)
    found = []
    for entry in sorted(stuck, key=lambda entry: -(entry.seconds or 0)):
        node_type = entry.node.node_type
        minimum = (
            types[node_type].min_workers if node_type in types else sum(t.min_workers for t in types.values())
        )
        if staying[node_type] > minimum:
            staying[node_type] -= 1
            found.append(entry)
    return found


def report(snapshot: Snapshot, stuck: list[Stuck], config: Config | None) -> Iterator[Observation]:
    """One finding for each kind of hold."""
    by_kind = defaultdict(list)
    for entry in stuck:
        by_kind[entry.hold.kind].append(entry)
    for kind, entries in by_kind.items():
        first = entries[0]
        shown = entries[:_NODES_DESCRIBED]
        sentences = _sentences(entries)
        if not any(node.is_head or node.node_type for node in snapshot.nodes):
            sentences.append("The input does not say which node is the head, which always stays.")
        who = f"Idle node {first.node.label} is" if len(entries) == 1 else f"{len(entries):,} idle nodes are"
        yield Observation(
            severity="warning",
            title=f"{who} kept from scaling down by {first.hold.by}",
            summary=" ".join(
                [*sentences, timeout_sentence(config, first.node.node_type), first.hold.explanation]
            ),
            remedy=first.hold.remedy,
            evidence=[
                *(evidence for entry in shown for evidence in (entry.node.evidence, *entry.hold.evidence)),
                *([config.evidence] if config and config.evidence else []),
            ],
            key=kind,
            subjects=frozenset().union(
                *(
                    e.hold.subjects | subjects(("node", e.node.node_id), ("address", e.node.address))
                    for e in entries
                )
            ),
            nodes=[entry.node.label for entry in entries],
            count=len(entries),
            first_seen=snapshot.time - first.seconds if snapshot.time and first.seconds else None,
            last_seen=snapshot.time,
            ongoing=True,
            details={
                "held_by": kind,
                "idle_timeout_seconds": config.idle_timeout(first.node.node_type) if config else None,
                "nodes": [
                    {
                        "node_id": entry.node.node_id,
                        "address": entry.node.address,
                        "object_bytes": entry.node.object_bytes,
                        "seconds_without_work": entry.seconds and round(entry.seconds),
                    }
                    for entry in entries
                ],
            },
        )


def timeout_sentence(config: Config | None, node_type: str = "") -> str:
    timeout = config.idle_timeout(node_type) if config else None
    if timeout is None:
        return "The input does not give the idle timeout (by default 5 min, and 1 min on KubeRay)."
    return f"The idle timeout is {duration(timeout)}."


def _sentences(entries: list[Stuck]) -> list[str]:
    """Nodes of which the same is to be said share a sentence."""
    alike = defaultdict(list)
    for entry in entries:
        lasted = f"for {'at least ' * entry.at_least}{duration(entry.seconds)}" if entry.seconds else ""
        alike[entry.node.node_type, lasted, entry.hold.particulars].append(entry.node.label)
    sentences = []
    for (node_type, lasted, particulars), labels in list(alike.items())[:_NODES_DESCRIBED]:
        who = f"Node {labels[0]}" if len(labels) == 1 else f"Each of {listing(labels)}"
        kind = f", of type `{node_type}`," if node_type else ""
        idle = f"has had no work {lasted}" if lasted else "has no work (since when is unknown)"
        sentences.append(f"{who}{kind} {idle} and holds {particulars}.")
    if others := sum(map(len, list(alike.values())[_NODES_DESCRIBED:])):
        sentences.append(f"Much the same goes for {plural(others, 'more node')}.")
    return sentences
