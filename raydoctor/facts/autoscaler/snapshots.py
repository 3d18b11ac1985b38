"""The cluster's resources and demands, from live state or else from `ray status` and the autoscaler's log."""

from contextlib import suppress
from functools import partial

from msgspec.structs import replace

from raydoctor.facts.autoscaler.config import autoscaler_config
from raydoctor.facts.autoscaler.live_snapshot import live_snapshot
from raydoctor.facts.autoscaler.log_hits import is_autoscaler_log, optional_hits
from raydoctor.facts.base import Facts, Missing, view
from raydoctor.facts.pasted import pastes
from raydoctor.logs.excerpts import tail_lines
from raydoctor.logs.model import Line
from raydoctor.parsers.autoscaler import debug_log
from raydoctor.parsers.autoscaler.snapshot import Launch, NodeState, Snapshot
from raydoctor.parsers.autoscaler.status import parse_status
from raydoctor.resources import fits, summed

# About twenty minutes of a small cluster's log.
_TAIL_BYTES = 200_000
# Longer than a slow cloud takes to start a GPU node and pull its image.
SCALE_UP_SECONDS = 15 * 60


@view
def latest_snapshot(facts: Facts) -> Snapshot:
    """Return the live state if it was collected, else the last printed status, else an empty snapshot."""
    with suppress(Missing):
        return live_snapshot(facts)
    return last_printed(facts) or debug_snapshot(facts) or Snapshot()


@view
def printed_snapshots(facts: Facts) -> list[Snapshot]:
    """Return each status at the end of the autoscaler's log, in `ray-status.txt` and in pastes, in order."""
    config = autoscaler_config(facts)
    log_matters = not facts.bundle.get("cluster/nodes.json") or not config or config.autoscales
    texts = [
        (member, tail_lines(member, facts.clock, _TAIL_BYTES))
        for member in facts.bundle.members
        if member.path == "cluster/ray-status.txt" or (log_matters and is_autoscaler_log(member))
    ]
    return [
        replace(status, pasted=member.is_pasted, from_log=status.from_log or member.name == "monitor.log")
        for member, lines in [*texts, *((paste.member, paste.lines) for paste in pastes(facts))]
        for status in parse_status(lines, partial(Line.cite, member=member))
    ]


@view
def last_printed(facts: Facts) -> Snapshot | None:
    """Return the last complete status. A paste often stops in the middle of one."""
    snapshots = printed_snapshots(facts)[::-1]
    whole = (s for s in snapshots if s.usage and (s.has_demand_section or s.demands or s.groups))
    return next(whole, None) or next((s for s in snapshots if s.usage), None) or next(iter(snapshots), None)


@view
def debug_snapshot(facts: Facts) -> Snapshot | None:
    """Return the last complete summary that autoscaler v1 logged at debug level."""
    for hit in optional_hits(facts, debug_log.SUMMARY)[:-20:-1]:
        if snapshot := debug_log.parse_summary(hit):
            return replace(snapshot, pasted=hit.member.is_pasted)
    return None


@view
def idle_samples(facts: Facts) -> list[debug_log.IdleSample]:
    return [debug_log.parse_idle_sample(hit) for hit in optional_hits(facts, debug_log.IDLE_SECONDS)]


def debug_nodes(facts: Facts) -> list[NodeState]:
    """Return each node's usage from autoscaler v1's debug output, or nothing if it does not show that."""
    snapshot, samples = debug_snapshot(facts), idle_samples(facts)
    if stated := (snapshot and snapshot.nodes) or debug_log.parse_node_usage(
        optional_hits(facts, debug_log.NODE_USAGE)
    ):
        return stated
    if not samples or not (hits := optional_hits(facts, debug_log.FREE_RESOURCES)):
        return []
    # These nodes' sizes are estimates, so they must account for exactly the usage that the cluster reports.
    nodes = debug_log.parse_free_resources(hits[-1])
    estimated, reported = summed(node.in_use for node in nodes), samples[-1].cluster.in_use
    return nodes if fits(estimated, reported) and fits(reported, estimated) else []


def overdue_launches(facts: Facts) -> list[tuple[Launch, float]]:
    """Return the nodes that have been pending for over `SCALE_UP_SECONDS`, each with its wait in seconds."""
    timed = [(s.time, s.pending) for s in printed_snapshots(facts) if s.time and s.usage]
    timed.sort(key=lambda entry: -entry[0])
    found = []
    for launch in timed[0][1] if timed else ():
        key = launch.node_type, launch.address
        listed = [key in ((other.node_type, other.address) for other in pending) for _, pending in timed]
        if (waited := timed[0][0] - timed[[*listed, False].index(False) - 1][0]) > SCALE_UP_SECONDS:
            found.append((launch, waited))
    return found
