"""Access to what Ray logged in its current session."""

from raydoctor.bundle.model import Member
from raydoctor.facts.base import Facts, Missing, view
from raydoctor.facts.performance.jobs import of_this_session
from raydoctor.logs.excerpts import tail_lines
from raydoctor.logs.model import Hit, Pattern

_END_BYTES = 20_000


def session_hits(facts: Facts, *patterns: Pattern) -> list[Hit]:
    """Return the matches in the current session. Raise `Missing` if there are neither logs nor state."""
    try:
        return of_this_session([hit for pattern in patterns for hit in facts.hits(pattern)])
    except Missing:
        if any(
            facts.bundle.get(f"cluster/{name}")
            for name in ("nodes.json", "autoscaler.json", "ray-status.txt")
        ):
            return []
        raise


def optional_hits(facts: Facts, *patterns: Pattern) -> list[Hit]:
    """Like `session_hits`, but return no matches if the input has no logs."""
    return of_this_session(facts.any_hits(*patterns))


def is_autoscaler_log(member: Member) -> bool:
    return (member.area, member.name) in (("logs", "monitor.log"), ("kubernetes", "autoscaler.log"))


@view
def end_of_log(facts: Facts) -> float | None:
    """Return the collection time of a live cluster, or else the time of the autoscaler's last log line."""
    if facts.bundle.manifest.live:
        return facts.clock.now
    logs = filter(is_autoscaler_log, facts.bundle.members)
    lines = (line for member in logs for line in tail_lines(member, facts.clock, _END_BYTES))
    return max((line.time for line in lines if line.time), default=None)
