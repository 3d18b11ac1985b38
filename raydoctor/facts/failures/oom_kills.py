"""Processes that Ray's memory monitor or the kernel's OOM killer ended."""

from collections.abc import Iterator

from msgspec import Struct
from msgspec.structs import replace

from raydoctor.facts.base import Facts, optional, view
from raydoctor.facts.processes.identity import ProcessIdentity, by_process
from raydoctor.facts.processes.worker_lookup import roster
from raydoctor.facts.state import tables
from raydoctor.logs.evidence import Evidence
from raydoctor.logs.model import Hit
from raydoctor.parsers.failures import kernel_oom
from raydoctor.parsers.failures.memory_monitor import (
    MENTION,
    REPORT,
    RETRY,
    MonitorReport,
    parse_hit,
    parse_report,
)


class MonitorKill(Struct):
    who: ProcessIdentity
    report: MonitorReport
    evidence: list[Evidence]
    time: float | None
    own_gb: float | None = None
    repeats: list[Evidence] = []
    count: int = 1


@view
def kernel_kills(facts: Facts) -> list[kernel_oom.KernelKill]:
    return kernel_oom.parse_kills(facts.hits(kernel_oom.KILL), facts.hits(kernel_oom.LIMIT))


@view
def monitor_kills(facts: Facts) -> list[MonitorKill]:
    reports = list(_from_table(facts))
    hits = facts.any_hits(REPORT) if reports else facts.hits(REPORT)
    reports += [kill for hit in hits for kill in _from_log(hit)]
    reports = [replace(kill, who=roster(facts).complete(kill.who)) for kill in reports]
    kills = [_merge(who, copies) for who, copies in by_process(reports, lambda kill: kill.who)]
    mentioned = facts.any_hits(MENTION, RETRY)
    # The raylet also lists the largest processes when it finds nothing to kill.
    mentions = [hit for hit in mentioned if hit.member.is_pasted or "Top 10" not in hit.anchor]
    if not kills:
        return _from_mentions(mentions)
    # The raylet's count includes the kills whose reports went to a log that is not here.
    total = _raylet_count(mentions)
    kills[0].count += max(total - sum(kill.count for kill in kills), 0)
    kills[0].repeats += [hit.cite() for hit in mentions]
    return kills


def _from_table(facts: Facts) -> Iterator[MonitorKill]:
    for worker in optional(tables.workers, facts):
        if worker.exit_type == "NODE_OUT_OF_MEMORY":
            cited = worker.cite(f"worker {worker.worker_id[:8]} (pid {worker.pid}): NODE_OUT_OF_MEMORY")
            kills = _kills(parse_report(worker.exit_detail), [cited], worker.end_time_ms / 1000 or None)
            own = next((kill for kill in kills if kill.who.pid == worker.pid), kills[0])
            yield replace(own, who=replace(own.who, worker_id=worker.worker_id, pid=worker.pid))


def _from_log(hit: Hit) -> list[MonitorKill]:
    report, largest = parse_hit(hit)
    return _kills(report, [hit.cite(), *([hit.cite(largest)] if largest else [])], hit.time)


def _kills(report: MonitorReport, evidence: list[Evidence], time: float | None) -> list[MonitorKill]:
    node, kills = ProcessIdentity(role="worker", address=report.address, node_id=report.node_id), []
    for victim in report.victims:
        # A named actor is shown as `name:Class`.
        name, _, class_name = victim.name.rpartition(":")
        supervised = name.partition(tables.SUPERVISOR_PREFIX)[2]
        who = replace(
            node,
            name=(class_name if supervised else victim.name).removesuffix(".__init__"),
            runs="actor" if victim.is_actor else "task" if victim.name else "",
            pid=victim.pid,
            worker_id=victim.worker_id,
            actor_id=victim.actor_id,
            job=supervised or victim.job_id,
        )
        kills.append(MonitorKill(who, report, evidence, time, victim.gb))
    return kills or [MonitorKill(node, report, evidence, time)]


def _merge(who: ProcessIdentity, copies: list[MonitorKill]) -> MonitorKill:
    best = max(copies, key=lambda kill: (len(kill.report.consumers), len(kill.evidence)))
    # A driver prints the report without a time, so it has only that of some earlier line.
    dated = (copy.time for copy in (best, *copies) if "job-driver-" not in copy.evidence[0].file)
    time = next(filter(None, dated), best.time)
    return replace(best, who=who, time=time, repeats=[copy.evidence[0] for copy in copies])


def _raylet_count(mentions: list[Hit]) -> int:
    """Return the raylet's own count of kills, ignoring the copies of its lines in drivers' logs."""
    distinct = {
        hit.line.text: int(hit.groups["count"]) * hit.count for hit in mentions if "count" in hit.groups
    }
    return sum(distinct.values())


def _from_mentions(mentions: list[Hit]) -> list[MonitorKill]:
    if not mentions:
        return []
    first = min(mentions, key=lambda hit: "count" not in hit.groups)
    kill = _kills(parse_report(first.window), [first.cite()], first.time)[0]
    return [replace(kill, count=_raylet_count(mentions) or 1, repeats=[hit.cite() for hit in mentions])]
