"""Each `ray status` in the input: logged by the autoscaler, collected, or pasted."""

from raydoctor.bundle.model import Member
from raydoctor.facts.autoscaler.config import autoscaler_config
from raydoctor.facts.autoscaler.model import Launch, Snapshot
from raydoctor.facts.autoscaler.status_text import parse_status
from raydoctor.facts.base import Facts, view
from raydoctor.facts.pasted import pastes
from raydoctor.logs.excerpts import tail_lines

AUTOSCALER_FILES = ("monitor.*", "autoscaler*.log", "event_AUTOSCALER.log")
# About twenty minutes of a small cluster's log.
_TAIL_BYTES = 200_000
_END_BYTES = 20_000


@view
def printed_snapshots(facts: Facts) -> list[Snapshot]:
    """In the order printed: from the end of the autoscaler's log, from `ray-status.txt`, and from pastes."""
    config = autoscaler_config(facts)
    needless = facts.bundle.get("cluster/nodes.json") and config and not config.autoscales
    found = []
    for member in facts.bundle.members:
        if member.path == "cluster/ray-status.txt" or (is_autoscaler_log(member) and not needless):
            found += parse_status(member, tail_lines(member, facts.clock, _TAIL_BYTES))
    for paste in pastes(facts):
        found += parse_status(paste.member, paste.lines)
    return found


def is_autoscaler_log(member: Member) -> bool:
    return (member.area, member.name) in (("logs", "monitor.log"), ("kubernetes", "autoscaler.log"))


@view
def last_logged(facts: Facts) -> float | None:
    """The time of the last line in the autoscaler's own log."""
    logs = filter(is_autoscaler_log, facts.bundle.members)
    lines = (line for member in logs for line in tail_lines(member, facts.clock, _END_BYTES))
    return max((line.time for line in lines if line.time), default=None)


@view
def last_printed(facts: Facts) -> Snapshot | None:
    """The last whole one, since a paste often stops in the middle of one."""
    snapshots = printed_snapshots(facts)[::-1]
    whole = (s for s in snapshots if s.usage and (s.has_demand_section or s.demands or s.groups))
    return next(whole, None) or next((s for s in snapshots if s.usage), None) or next(iter(snapshots), None)


def long_pending(facts: Facts, seconds: float) -> list[tuple[Launch, float]]:
    """The nodes that are pending in the last status, and were in each one for longer than this."""
    timed = [
        (status.time, status.pending) for status in printed_snapshots(facts) if status.time and status.usage
    ]
    timed.sort(key=lambda entry: -entry[0])
    found = []
    for launch in timed[0][1] if timed else ():
        key = launch.node_type, launch.address
        there = [key in ((other.node_type, other.address) for other in pending) for _, pending in timed]
        if (lasted := timed[0][0] - timed[[*there, False].index(False) - 1][0]) > seconds:
            found.append((launch, lasted))
    return found
