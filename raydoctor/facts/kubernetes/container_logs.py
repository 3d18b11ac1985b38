"""The end of a container's log, and the error with which the container ended."""

from raydoctor.bundle.model import Member
from raydoctor.facts.base import Facts
from raydoctor.facts.kubernetes.terminations import Termination
from raydoctor.logs.evidence import Evidence
from raydoctor.logs.excerpts import tail_lines
from raydoctor.logs.model import Line
from raydoctor.parsers.traceback.chains import parse_lines
from raydoctor.text.lazy_regex import lazy_regex

_TAIL_BYTES = 32_000
# An error further from the end is one that the container survived.
_LAST_LINES = 25
_ERROR = lazy_regex(
    r"(?i)\b(?:error|fatal|panic|cannot|can't|unable to)\b|Check failed|\[exit code=|command not found"
    r"|no such (?:file|option)|permission denied"
)
_HEALTH_CHECK_ERROR = lazy_regex(
    r"DNS resolution failed|[Ff]ailed to connect|Unauthenticated|handshake|command not found"
)


def container_log(
    facts: Facts, pod: str, container: str, previous: bool = False
) -> tuple[Member | None, list[Line]]:
    member = facts.bundle.get(f"kubernetes/logs/{pod}/{container}{'.previous' * previous}.log")
    return member, tail_lines(member, facts.clock, _TAIL_BYTES) if member else []


def last_error(facts: Facts, ended: Termination) -> tuple[str, Evidence] | None:
    """Return the root exception or the last error line at the end of the log of the run that ended."""
    for previous in (True,) if ended.is_previous else (False, True):
        member, lines = container_log(facts, ended.pod.name, ended.container, previous)
        last = lines[-_LAST_LINES:]
        if member is None:
            continue
        for chain in reversed(parse_lines(lines)):
            if chain.last_line in last and chain.root.lines:
                return str(chain.root), chain.root.lines[0].cite(member)
        for line in reversed(last):
            if _ERROR.search(line.text):
                return line.text.strip(), line.cite(member)
    return None


def health_check_error(lines: list[Line]) -> Line | None:
    """Return the last error of `ray health-check`."""
    return next((line for line in reversed(lines) if _HEALTH_CHECK_ERROR.search(line.text)), None)
