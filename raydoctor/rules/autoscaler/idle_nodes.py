"""node-idle-stuck: worker nodes that have had no work for longer than the idle timeout."""

from collections import Counter, defaultdict
from collections.abc import Iterator

from msgspec.structs import replace

from raydoctor.facts.autoscaler.config import autoscaler_config
from raydoctor.facts.autoscaler.idle_nodes import HeldBy, NodeIdleState, idle_snapshot, idle_states
from raydoctor.facts.autoscaler.log_hits import session_hits
from raydoctor.facts.base import Absent, Facts
from raydoctor.parsers.autoscaler.config import CONFIG_PATTERNS, Config
from raydoctor.parsers.autoscaler.snapshot import Snapshot
from raydoctor.phrases import duration, listing, plural
from raydoctor.rules.autoscaler.idle_reasons import IdleReason, explain
from raydoctor.rules.base import Observation, check, subjects

# The cluster launcher's default. KubeRay's is one minute.
_DEFAULT_TIMEOUT = 300
# Time for the autoscaler to notice an idle node, drain it and remove it.
_REMOVAL_SECONDS = 60
_NODES_DESCRIBED = 3


@check("node-idle-stuck")
def stuck_nodes(facts: Facts) -> Iterator[Observation]:
    snapshot, config = idle_snapshot(facts), autoscaler_config(facts) or Config()
    if not (snapshot.live or snapshot.usage):
        # Raises if there are no logs either.
        session_hits(facts, *CONFIG_PATTERNS)
    is_static = (
        snapshot.node_counts and not snapshot.has_node_types and not (snapshot.live and config.evidence)
    )
    if is_static or not config.autoscales:
        return
    if snapshot.live and all(node.idle_seconds is None for node in snapshot.nodes):
        raise Absent("per-node idle state")
    overdue = [state for state in idle_states(facts) if _is_overdue(state, config)]
    by_reason = defaultdict(list)
    for state in _beyond_min_workers([s for s in overdue if s.node] or overdue, snapshot, config):
        reason = explain(facts, state)
        by_reason[reason.key].append((state, reason))
    for found in by_reason.values():
        yield _observe(found, snapshot, config)


def _is_overdue(state: NodeIdleState, config: Config) -> bool:
    timeout = config.idle_timeout(state.node.node_type if state.node else "")
    timeout = _DEFAULT_TIMEOUT if timeout is None else timeout
    if state.held_by is HeldBy.NOTHING and not config.node_types:
        # `min_workers` is unknown, and is the most likely reason.
        return False
    return state.period.exceeds(timeout + (_REMOVAL_SECONDS if state.node and state.node.idle_seconds else 0))


def _beyond_min_workers(
    states: list[NodeIdleState], snapshot: Snapshot, config: Config
) -> Iterator[NodeIdleState]:
    """Leave out the nodes that `min_workers` would keep anyway, choosing those that worked last."""
    minimums = {name: entry.min_workers for name, entry in config.node_types.items()}
    stuck = {id(state.node) for state in states}
    # An idle node that is not stuck is about to be removed, so it does not count towards the minimum.
    staying = Counter(n.node_type for n in snapshot.nodes if id(n) in stuck or not n.idle_seconds)
    for state in sorted(states, key=lambda state: -(state.period.seconds or 0)):
        minimum = minimums.get(state.node.node_type if state.node else "", sum(minimums.values()))
        if state.node and staying[state.node.node_type] > minimum:
            staying[state.node.node_type] -= 1
            yield state
        elif not state.node and (state.count is None or state.count > minimum):
            yield replace(state, count=state.count and state.count - minimum)


def _observe(
    found: list[tuple[NodeIdleState, IdleReason]], snapshot: Snapshot, config: Config
) -> Observation:
    first, reason = found[0]
    nodes, period = [state.node for state, _ in found if state.node], first.period
    count = len(nodes) or first.count
    who = (
        f"Idle node {nodes[0].label}"
        if len(nodes) == 1
        else plural(count, "idle node")
        if count
        else "Idle nodes"
    )
    timeout = config.idle_timeout(nodes[0].node_type if nodes else "")
    sentences = list(_describe(found))
    if samples := sum(sample.count for sample in period.samples):
        sentences.append(
            f"`NodeIdleSeconds` shows idle times that stay at 0, in {plural(samples, 'sample')}."
        )
    if not nodes:
        sentences.append("The input does not say which nodes they are; `ray status -v` does.")
    elif not any(node.is_head or node.node_type for node in snapshot.nodes):
        sentences.append("The input does not say which node is the head, which always stays.")
    if timeout is None:
        sentences.append("The input does not give the idle timeout (by default 5 min, and 1 min on KubeRay).")
    else:
        sentences.append(f"The idle timeout is {duration(timeout)}.")
    evidence = [sample.evidence for sample in period.samples[:1] + period.samples[-1:]]
    for state, own in found[:_NODES_DESCRIBED]:
        evidence += ([state.node.evidence] if state.node else state.evidence) + own.evidence
    return Observation(
        severity="warning",
        title=f"{who} {'is' if count == 1 else 'are'} kept from scaling down by {reason.name}",
        summary=" ".join([*sentences, reason.explanation]),
        remedy=reason.remedy,
        evidence=[*evidence, *filter(None, [config.evidence])],
        key=reason.key,
        subjects=subjects(
            *(subject for _, own in found for subject in own.subjects),
            *(("node", node.node_id) for node in nodes),
            *(("address", node.address) for node in nodes),
        ),
        nodes=[node.label for node in nodes],
        count=count or 1,
        times=[period.end - period.seconds if period.end and period.seconds else None, period.end],
        ongoing=True,
        details={
            "held_by": reason.key,
            "idle_timeout_seconds": timeout,
            "nodes": [
                {
                    "node_id": state.node.node_id,
                    "address": state.node.address,
                    "object_bytes": state.node.object_bytes,
                    "seconds_without_work": state.period.seconds and round(state.period.seconds),
                }
                for state, _ in found
                if state.node
            ],
        },
    )


def _describe(found: list[tuple[NodeIdleState, IdleReason]]) -> Iterator[str]:
    """Write one sentence for each set of nodes with the same type, idle time and contents."""
    alike = defaultdict(list)
    for state, reason in found:
        work = "no work (since when is unknown)"
        if seconds := state.period.seconds:
            work = f"had no work for {'at least ' * state.period.is_lower_bound}{duration(seconds)}"
        if state.node:
            alike[state.node.node_type, work, reason.contents].append(state.node.label)
        else:
            yield f"The nodes have {work} and hold {reason.contents}."
    for (node_type, work, contents), labels in list(alike.items())[:_NODES_DESCRIBED]:
        who = f"Node {labels[0]}" if len(labels) == 1 else f"Each of {listing(labels)}"
        yield f"{who}{f', of type `{node_type}`,' if node_type else ''} has {work} and holds {contents}."
    if others := sum(map(len, list(alike.values())[_NODES_DESCRIBED:])):
        yield f"The same applies to {plural(others, 'more node')}."
