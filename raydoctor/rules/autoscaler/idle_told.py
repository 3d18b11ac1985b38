"""node-idle-stuck, from the autoscaler's log and from pasted output."""

import math
from collections.abc import Iterator
from dataclasses import replace

from raydoctor.facts.autoscaler.config import autoscaler_config
from raydoctor.facts.autoscaler.debug import debug_nodes, idle_series
from raydoctor.facts.autoscaler.model import NodeState, Snapshot, is_made_up_type
from raydoctor.facts.autoscaler.printed import printed_snapshots
from raydoctor.facts.base import Facts
from raydoctor.facts.pasted import pastes
from raydoctor.facts.scheduling.resources import OBJECT_STORE, describe, plain
from raydoctor.facts.state.object_references import references
from raydoctor.logs.model import scan_for
from raydoctor.phrases import duration, plural
from raydoctor.rules.autoscaler import holds
from raydoctor.rules.autoscaler.holds import Hold
from raydoctor.rules.autoscaler.idle_findings import (
    Stuck,
    beyond_minimum,
    overdue,
    report,
    timeout_of,
    timeout_sentence,
)
from raydoctor.rules.autoscaler.lull import Lull, find_lull
from raydoctor.rules.base import Observation, check
from raydoctor.rules.scheduling.told import last_told, live, logged

# A wording that Ray had dropped by 1.13.
_BEFORE_1_13 = scan_for("If this request is related to placement groups the", files=("monitor.*",))
# Less than this in a whole cluster is helper actors rather than work.
_TRIFLING_CPUS = 0.5

# How many workers are held, if that is known, and by what.
Held = tuple[int | None, Hold]


@check("node-idle-stuck")
def stuck_in_text(facts: Facts) -> Iterator[Observation]:
    old_wording = bool(logged(facts, _BEFORE_1_13))
    config = autoscaler_config(facts)
    if live(facts) or (config and not config.autoscales):
        return
    series = idle_series(facts)
    status = last_told(facts) if last_told(facts).usage or not series else series[-1].cluster
    static = status.node_counts and all(map(is_made_up_type, status.node_counts))
    waiting = status.groups or any(plain(demand.shape) for demand in status.demands)
    lull = None if static or waiting else find_lull(facts, timeout_of(config))
    if lull is None:
        return
    nodes = status.nodes or debug_nodes(facts)
    status = replace(status, nodes=nodes)
    secondary = _are_secondary(facts, nodes, old_wording)
    stuck = [found for node in nodes if (found := _examine(facts, status, node, lull, secondary))]
    for observation in report(status, beyond_minimum(stuck, status, config), config):
        evidence = lull.evidence + observation.evidence
        yield replace(observation, evidence=evidence, summary=lull.sentence + observation.summary)
    if not stuck:
        held = _from_clocks(facts, lull, secondary) or _from_totals(facts, status, lull, secondary)
        if held and (not nodes or held[1].kind in ("request", "small-actors")):
            yield _observation(facts, *held, lull)


def _are_secondary(facts: Facts, nodes: list[NodeState], old_wording: bool) -> bool | None:
    """Whether this Ray counts secondary copies as use: by its version, else by how its output looks."""
    if (known := holds.counts_secondary_copies(facts)) is not None:
        return known
    sizes = [node.object_bytes for node in nodes if node.object_bytes]
    if any(status.is_recent_format for status in printed_snapshots(facts)):
        return False
    # An object has one primary copy, so the very same bytes on every node are copies of the same objects.
    return old_wording or (len(sizes) > 2 and len(set(sizes)) == 1) or None


def _examine(
    facts: Facts, status: Snapshot, node: NodeState, lull: Lull, secondary: bool | None
) -> Stuck | None:
    config = autoscaler_config(facts)
    is_head = node.is_head or "head" in node.node_type or node.node_type == (config and config.head_node_type)
    if is_head or is_made_up_type(node.node_type) or node.in_use:
        return None
    if node.idle_seconds:
        return overdue(status, node, timeout_of(config, node.node_type), config)
    # Where a node's own share is not given, its stopped clock shows that it has one.
    holds_objects = node.object_bytes or (
        OBJECT_STORE not in node.total and lull.all_at_zero and status.object_bytes
    )
    if holds_objects and not any("Busy" in words for words in node.activity):
        return Stuck(node, _object_hold(facts, node.object_bytes, secondary), lull.seconds, at_least=True)
    return None


def _object_hold(facts: Facts, byte_count: float, secondary: bool | None) -> Hold:
    hold = holds.object_hold(byte_count, secondary)
    if held := sorted((r for r in references(facts) if r.object_size > 0), key=lambda r: -r.object_size):
        hold.explanation += f" `ray memory` shows references in {holds.referrers(facts, held)}."
        hold.evidence = [holds.cite_reference(held[0])]
    return hold


def _from_clocks(facts: Facts, lull: Lull, secondary: bool | None) -> Held | None:
    """More workers have their clock at 0 than the resources in use can account for."""
    if not lull.samples:
        return None
    last = lull.samples[-1]
    in_use = {
        name: n
        for name, n in last.cluster.in_use.items()
        if not name.startswith("node:") and name != "memory"
    }
    trifling = in_use.keys() == {"CPU"} and in_use["CPU"] < _TRIFLING_CPUS
    working = 0 if trifling else sum(map(math.ceil, in_use.values()))
    spare = (
        None if last.workers is None else last.workers - working - (not lull.all_at_zero) - _minimum(facts)
    )
    if (spare is None and working) or (spare is not None and spare < 1):
        return None
    if in_use and (trifling or not last.cluster.object_bytes):
        hold = holds.held_by_small_actors(describe(in_use))
    else:
        hold = _object_hold(facts, last.cluster.object_bytes, secondary)
    hold.evidence.insert(0, next(iter(last.cluster.usage.values())).evidence)
    return spare, hold


def _from_totals(facts: Facts, status: Snapshot, lull: Lull, secondary: bool | None) -> Held | None:
    """`ray status` without `-v` does not say which node holds what, so something else has to bear it out."""
    workers = sum(status.node_counts.values()) - 1 - _minimum(facts)
    if not status.usage or status.pending or (status.node_counts and workers < 1):
        return None
    if status.requests and all(
        amount <= status.usage[name].total / 10 for name, amount in status.in_use.items()
    ):
        return workers if workers > 0 and not status.in_use else None, holds.held_by_request(status.requests)
    if status.in_use or workers < 1 or not status.object_bytes:
        return None
    if status.idle_counts is not None:
        # Autoscaler v2 lists a node as active only while something holds it.
        active = (
            n for name, n in status.active_counts.items() if "head" not in name and not is_made_up_type(name)
        )
        workers = min(workers, sum(active))
    elif not (lull.outlasts_timeout or _has_ray_memory(facts)):
        return None
    hold = _object_hold(facts, status.object_bytes, secondary)
    hold.evidence.insert(0, status.usage[OBJECT_STORE].evidence)
    return (workers, hold) if workers else None


def _minimum(facts: Facts) -> int:
    config = autoscaler_config(facts)
    return sum(entry.min_workers for entry in config.worker_types.values()) if config else 0


def _has_ray_memory(facts: Facts) -> bool:
    lines = (line for paste in pastes(facts) for line in paste.lines)
    return bool(references(facts)) or any("Plasma memory usage" in line.text for line in lines)


def _observation(facts: Facts, workers: int | None, hold: Hold, lull: Lull) -> Observation:
    who = plural(workers, "idle node") if workers else "Idle nodes"
    lasted = (
        f"This has lasted at least {duration(lull.seconds)}." if lull.seconds else "Since when is unknown."
    )
    return Observation(
        severity="warning",
        title=f"{who} {'is' if workers == 1 else 'are'} kept from scaling down by {hold.by}",
        summary=(
            f"{lull.sentence}The nodes have no work and hold {hold.particulars}. {lasted} "
            f"{timeout_sentence(autoscaler_config(facts))} {hold.explanation} The input does not say which "
            "nodes they are; `ray status -v` does."
        ),
        remedy=hold.remedy,
        evidence=lull.evidence + hold.evidence,
        key=hold.kind,
        count=workers or 1,
        first_seen=lull.start,
        last_seen=lull.end,
        ongoing=True,
        details={"held_by": hold.kind},
    )
