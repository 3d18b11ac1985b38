"""node-idle-stuck, from the autoscaler's log and from pasted output."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import takewhile

from raydoctor.facts.autoscaler.config import autoscaler_config
from raydoctor.facts.autoscaler.debug import IdleSample, debug_snapshot, idle_series
from raydoctor.facts.autoscaler.model import NodeState, Snapshot, is_made_up_type
from raydoctor.facts.autoscaler.printed import printed_snapshots
from raydoctor.facts.base import Facts
from raydoctor.facts.logs.model import scan_for
from raydoctor.facts.pasted import pastes
from raydoctor.facts.references import references
from raydoctor.facts.resources import OBJECT_STORE, describe, plain
from raydoctor.phrases import duration, plural
from raydoctor.rules.autoscaler import holds
from raydoctor.rules.autoscaler.holds import Hold
from raydoctor.rules.autoscaler.idle_nodes import (
    Stuck,
    beyond_minimum,
    overdue,
    report,
    timeout_of,
    timeout_sentence,
)
from raydoctor.rules.autoscaler.outcome import logged
from raydoctor.rules.base import Observation, check
from raydoctor.rules.scheduling.told import last_told, live

_FILES = ("monitor.*", "autoscaler*.log")
# Wordings that Ray had dropped by 1.13.
_BEFORE_1_13 = scan_for("If this request is related to placement groups the", files=_FILES)


@check("node-idle-stuck")
def stuck_in_text(facts: Facts) -> Iterator[Observation]:
    logged(facts, _BEFORE_1_13)
    config = autoscaler_config(facts)
    if live(facts) or (config and not config.autoscales):
        return
    status, series = last_told(facts), idle_series(facts)
    types = status.node_counts or (series[-1].cluster.node_counts if series else {})
    if types and all(map(is_made_up_type, types)):
        return
    pinned = _pinned_run(series)
    seconds = _quiet_seconds(facts, pinned)
    if _worked_lately(facts, series, pinned, seconds):
        return
    extra = [sample.evidence for sample in pinned[:1] + pinned[-1:]]
    detailed = next((s for s in (status, debug_snapshot(facts)) if s and s.nodes), None)
    examined = [_examine(facts, detailed, node, seconds) for node in detailed.nodes] if detailed else []
    stuck = list(filter(None, examined))
    if detailed and (stuck or not pinned):
        for observation in report(detailed, beyond_minimum(stuck, detailed, config), config):
            yield replace(
                observation,
                evidence=extra + observation.evidence,
                summary=_flat(pinned) + observation.summary,
            )
    elif found := (_from_series(facts, pinned, status) if pinned else _from_totals(facts, status, seconds)):
        yield _observation(facts, *found, seconds, pinned)


def _is_quiet(status: Snapshot) -> bool:
    """Nothing runs or waits. Under half a CPU in the whole cluster is helper actors rather than work."""
    in_use = {name: amount for name, amount in status.in_use.items() if not name.startswith("node:")}
    waiting = any(plain(demand.shape) for demand in status.demands) or status.groups
    return bool(status.usage) and not waiting and in_use.keys() <= {"CPU"} and in_use.get("CPU", 0) < 0.5


def _pinned_run(series: list[IdleSample]) -> list[IdleSample]:
    """The last samples in which no resource is in use, yet some worker's idle clock is at 0."""

    def is_pinned(sample: IdleSample) -> bool:
        # The head may be one of those at 0. The mean tells whether there is a second.
        nodes = (sample.workers or 0) + 1
        running = sample.mean * nodes / sample.maximum if sample.maximum else 0
        several = sample.maximum <= 1 or (running < 1.2 and nodes >= 3)
        return sample.minimum == 0 and several and sample.workers != 0 and _is_quiet(sample.cluster)

    whole = [sample for sample in series if sample.cluster.usage]
    return list(takewhile(is_pinned, whole[::-1]))[::-1]


def _quiet_run(facts: Facts) -> list[Snapshot]:
    whole = [status for status in printed_snapshots(facts) if status.usage]
    return list(takewhile(_is_quiet, whole[::-1]))[::-1]


def _quiet_seconds(facts: Facts, pinned: list[IdleSample]) -> float | None:
    times = [time for sample in pinned for time in (sample.time, sample.last_time) if time]
    times += [status.time for status in _quiet_run(facts) if status.time]
    return (max(times) - min(times) or None) if times else None


def _worked_lately(
    facts: Facts, series: list[IdleSample], pinned: list[IdleSample], seconds: float | None
) -> bool:
    """A short excerpt is pasted because it goes on like that. A log has to show the whole timeout itself."""
    if (seconds or 0) > timeout_of(autoscaler_config(facts)):
        return False
    statuses = [s for s in (*printed_snapshots(facts), *(sample.cluster for sample in series)) if s.usage]
    from_logs = not any(member.is_pasted for member in facts.bundle.members)
    in_one_run = any(s.from_log for s in statuses) or len(series) > len(pinned) > 0
    return from_logs or (in_one_run and not all(map(_is_quiet, statuses)))


def _examine(facts: Facts, status: Snapshot, node: NodeState, seconds: float | None) -> Stuck | None:
    config = autoscaler_config(facts)
    is_head = node.is_head or "head" in node.node_type or node.node_type == (config and config.head_node_type)
    if is_head or is_made_up_type(node.node_type) or node.in_use:
        return None
    if node.idle_seconds:
        return overdue(status, node, timeout_of(config, node.node_type), config)
    if node.object_bytes and _is_quiet(status) and not any("Busy" in words for words in node.activity):
        return Stuck(node, _object_hold(facts, node.object_bytes), seconds, at_least=True)
    return None


def _object_hold(facts: Facts, byte_count: float) -> Hold:
    secondary = holds.counts_secondary_copies(facts)
    if secondary is None and logged(facts, _BEFORE_1_13):
        secondary = True
    elif secondary is None and any(status.is_recent_format for status in printed_snapshots(facts)):
        secondary = False
    hold = holds.object_hold(byte_count, secondary)
    if held := sorted((r for r in references(facts) if r.object_size > 0), key=lambda r: -r.object_size):
        hold.explanation += f" `ray memory` shows references in {holds.referrers(facts, held)}."
        hold.evidence = [holds.cite_reference(held[0])]
    return hold


def _from_series(facts: Facts, pinned: list[IdleSample], status: Snapshot) -> tuple[int | None, Hold] | None:
    last = pinned[-1]
    if status.usage and not _is_quiet(status):
        return None
    if last.cluster.in_use:
        hold = holds.held_by_small_actors(describe(last.cluster.in_use))
    else:
        hold = _object_hold(facts, status.object_bytes or last.cluster.object_bytes)
    hold.evidence = [next(iter(last.cluster.usage.values())).evidence, *hold.evidence]
    return last.workers, hold


def _from_totals(facts: Facts, status: Snapshot, seconds: float | None) -> tuple[int | None, Hold] | None:
    """`ray status` without `-v` does not say which node holds what, so something else has to bear it out."""
    config = autoscaler_config(facts)
    minimum = sum(entry.min_workers for entry in config.node_types.values()) if config else 0
    workers = sum(status.node_counts.values()) - 1 - minimum
    if workers < 1 or status.pending or status.in_use or not _is_quiet(status):
        return None
    if status.requests:
        return workers, holds.held_by_request(status.requests)
    # Autoscaler v2 lists a node as active only while something holds it.
    active = sum(
        count
        for name, count in status.active_counts.items()
        if "head" not in name and not is_made_up_type(name)
    )
    borne_out = (
        active
        if status.idle_counts is not None
        else (seconds or 0) > timeout_of(config) or _has_ray_memory(facts)
    )
    if not (status.object_bytes and borne_out):
        return None
    hold = _object_hold(facts, status.object_bytes)
    hold.evidence.insert(0, status.usage[OBJECT_STORE].evidence)
    return min(workers, active) or workers, hold


def _has_ray_memory(facts: Facts) -> bool:
    return any("Plasma memory usage" in line.text for paste in pastes(facts) for line in paste.lines)


def _flat(pinned: list[IdleSample]) -> str:
    samples = plural(sum(sample.count for sample in pinned), "sample")
    return f"`NodeIdleSeconds` stays at 0 in {samples} in which nothing runs. " if pinned else ""


def _observation(
    facts: Facts, workers: int | None, hold: Hold, seconds: float | None, pinned: list[IdleSample]
) -> Observation:
    who = plural(workers, "worker node") if workers else "Worker nodes"
    lasted = (
        f"has been without work for at least {duration(seconds)}"
        if seconds
        else "has no work (since when is unknown)"
    )
    return Observation(
        severity="warning",
        title=f"{who} without work {'is' if workers == 1 else 'are'} kept from scaling down by {hold.by}",
        summary=(
            f"{_flat(pinned)}The cluster {lasted}, and its nodes hold {hold.particulars}. "
            f"{timeout_sentence(autoscaler_config(facts))} {hold.explanation} `ray status -v` shows each "
            "node's share."
        ),
        remedy=hold.remedy,
        evidence=[*(sample.evidence for sample in pinned[:1] + pinned[-1:]), *hold.evidence],
        key=hold.kind,
        count=workers or 1,
        first_seen=pinned[0].time if pinned else None,
        last_seen=pinned[-1].last_time if pinned else last_told(facts).time,
        ongoing=True,
        details={"held_by": hold.kind},
    )
