"""Every exception and every line logged as an error, less those that healthy clusters log."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from raydoctor.bundle.model import Member
from raydoctor.facts.base import Facts, view
from raydoctor.logs.evidence import Position
from raydoctor.logs.model import Hit, Line, scan_for

_EXCEPTION = r"^\s{0,8}(?:[A-Za-z_][\w.]{0,120})?(?:Error|Exception)(?:\([\w.]+\))?(?:: |$)"
_LEVEL = (
    r"^\[[\d-]+ [\d:,]+ [EC] \d+ \d+\] (?:\(\w+\) )?\S+:\d+: +"
    r"|^\[?[\d-]{10}[ T][\d:,.]+\]?\s+(?:- )?(?:[\w.]+ - )?\[?(?:ERROR|CRITICAL"
    r"|ERR)\b\]?[\s:-]*(?:\S+:\d+ -- )?|^(?:ERROR|CRITICAL)[ :](?:[\d-]{10} [\d:,]+ .{0,200}? -- )?"
)
_HEADER = r"\s*(?:\[?\d{4}-\d\d-\d\d|(?:INFO|WARNING|ERROR) )"
_CHAINED = ("During handling of the above", "The above exception was the direct")

_RAISED = scan_for("Error: ", "Exception: ", regex=_EXCEPTION, after=8)
_WRAPPER = scan_for("RayTaskError(", "raised in its creation task", regex=_EXCEPTION, after=60)
_TRACEBACK = scan_for("Traceback (most recent call last)", after=100)
# In collected logs, only Ray's own formats: programs can log an error for every record that they skip.
_LOGGED = scan_for(" E ", " C ", "\tERROR ", "\tCRITICAL ", "\tERR ", regex=_LEVEL, after=8)
_LOGGED_ELSEWHERE = scan_for("ERROR", "CRITICAL", regex=_LEVEL, after=8, files=("controller_*", "proxy_*"))
# An agent logs these, with a traceback, for as long as there is no dashboard or no internet.
_ROUTINE_TRACEBACK = scan_for(
    "Report event failed: ",
    "Report event failed, reconnect",
    "Connect to dashboard failed",
    "Usage report failed",
    "Usage report request",
    # Older dashboards trip over any node that has left, or one that shared its address.
    "assert len(node_ids) == len(responses)",
    "assert ip in self._ip_to_node_id",
    after=100,
)
# Reading the lines around a match is slow, and a flood's first tracebacks show how it ends.
_MAX_TRACEBACKS = 300

_ROUTINE = (
    # Start-up and shutdown, and what was asked for.
    r"Failed to look up actor with name|SIGTERM|KeyboardInterrupt|SystemExit|CancelledError|GeneratorExit"
    r"|Quick exit|Force exit the process|Termination is graceful|Disconnecting client due to connection error"
    r"|KillActor|metrics (?:exporter )?agent|^:info_message:"
    # The dashboard's view of a node that was scaled down; one that died is a finding.
    r"|Cannot reach the node, |Error updating node stats"
    # A client broke off a download from the dashboard.
    r"|Cannot write to closing transport"
    # Advice that follows an error.
    r"|Error should be written to|^Remaining processes will be killed"
    # Lines of a crash trace, which is reported as a whole.
    r"|^(?:PC: )?\s*@ |^\*\*\* |^Stack trace:|^\s*$"
)
# Ray logs these in passing. In an exception, the same words are a program's own.
_ROUTINE_IF_LOGGED = r"Failed to (?:kill|send local GC|publish|export)"
_INTENDED_DEATH = r"killed by `ray\.kill`|INTENDED_|all references to the actor were removed"


@dataclass
class Error:
    hit: Hit
    line: Line
    message: str

    @property
    def lines(self) -> list[Line]:
        """Its message, or its traceback, runs until the next log line or the next failure."""
        lines = [self.hit.line]
        raised = re.match(_EXCEPTION, self.hit.line.text)
        for line in self.hit.after:
            if re.match(_HEADER, line.text) or line.origin.pid != self.hit.line.origin.pid:
                break
            if raised and (line.text.startswith("Traceback") or re.match(_EXCEPTION, line.text)):
                break
            lines.append(line)
            if line is self.line:
                break
        return lines


@view
def errors(facts: Facts) -> list[Error]:
    routine: dict[Member, set[Position]] = defaultdict(set)
    for hit in facts.hits(_ROUTINE_TRACEBACK):
        routine[hit.member].update(line.position for line in Error(hit, hit.line, "").lines if line.number)
    found = (*_exceptions(facts), *_logged(facts))
    return [e for e in found if not _is_routine(e) and e.line.position not in routine[e.hit.member]]


def _exceptions(facts: Facts) -> Iterator[Error]:
    """Of a chain of exceptions, and of Ray's wrapper and what it wraps, the last one stands for all."""
    for hit in facts.hits(_RAISED):
        is_chained = any(line.text.lstrip().startswith(_CHAINED) for line in hit.after[:3])
        if not is_chained and not re.search(
            r"RayTaskError\(|in its creation task|: Traceback \(most", hit.line.text
        ):
            yield Error(hit, hit.line, hit.line.text.strip())
    for hit in facts.hits(_WRAPPER)[:_MAX_TRACEBACKS]:
        if not any(re.match(_EXCEPTION, line.text) for line in hit.after):
            yield Error(hit, hit.line, hit.line.text.strip())
    for hit in facts.hits(_TRACEBACK)[:_MAX_TRACEBACKS]:
        # The usual endings were found by themselves, also where the traceback's start is lost.
        line = _ending(hit)
        if line and not (re.match(_EXCEPTION, line.text) and re.search(r": |\(", line.text)):
            yield Error(hit, line, line.text.strip())


def _logged(facts: Facts) -> Iterator[Error]:
    hits = (*facts.hits(_LOGGED), *facts.hits(_LOGGED_ELSEWHERE))
    for hit in {(hit.member, hit.line.number, hit.line.text): hit for hit in hits}.values():
        # Where a traceback follows, its exception says more.
        if not (hit.after and hit.after[0].text.startswith("Traceback")):
            yield Error(hit, hit.line, re.sub(_LEVEL, "", hit.line.text, count=1))


def _ending(hit: Hit) -> Line | None:
    own = (line for line in hit.after if line.origin.pid == hit.line.origin.pid)
    line = next((line for line in own if line.text[:1].strip() and not line.text.startswith("File ")), None)
    return line if line and re.match(r"[A-Za-z_][\w.]*(?:: |$)", line.text) else None


def _is_routine(error: Error) -> bool:
    # Libraries log the calls that they lose by killing their own actors; a person pastes one that hurt.
    if "The actor died unexpectedly" in error.message and not error.hit.member.is_pasted:
        return any(re.search(_INTENDED_DEATH, line.text) for line in (error.line, *error.hit.after[:8]))
    logged = re.match(_LEVEL, error.line.text) and re.search(_ROUTINE_IF_LOGGED, error.message)
    return bool(logged or re.search(_ROUTINE, error.message))
