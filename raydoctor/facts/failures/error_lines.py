"""Find the lines that are logged as errors without a traceback, except those that healthy clusters log."""

import re
from itertools import takewhile

from msgspec import Struct

from raydoctor.facts.base import Facts, view
from raydoctor.logs.model import Hit, Line, scan_for
from raydoctor.parsers.traceback.syntax import HEADER

_LEVEL = (
    r"^\[[\d-]+ [\d:,]+ [EC] \d+ \d+\] (?:\(\w+\) )?\S+:\d+: +"
    r"|^\[?[\d-]{10}[ T][\d:,.]+\]?\s+(?:- )?(?:[\w.]+ - )?\[?(?:ERROR|CRITICAL"
    r"|ERR)\b\]?[\s:-]*(?:\S+:\d+ -- )?|^(?:ERROR|CRITICAL)[ :](?:[\d-]{10} [\d:,]+ .{0,200}? -- )?"
)
_NEXT_RECORD = r"\s*(?:\[?\d{4}-\d\d-\d\d|(?:INFO|WARNING|ERROR) )"
# In collected logs, only Ray's own formats: programs can log an error for every record that they skip.
_LOGGED = scan_for(" E ", " C ", "\tERROR ", "\tCRITICAL ", "\tERR ", regex=_LEVEL, after=8)
_LOGGED_BY_SERVE = scan_for("ERROR", "CRITICAL", regex=_LEVEL, after=8, files=("controller_*", "proxy_*"))

_ROUTINE = (
    # Start-up and shutdown, and what was asked for.
    r"Failed to look up actor with name|SIGTERM|KeyboardInterrupt|SystemExit|CancelledError|GeneratorExit"
    r"|Quick exit|Force exit the process|Termination is graceful|Disconnecting client due to connection error"
    r"|KillActor|metrics (?:exporter )?agent|^:info_message:|Failed to (?:kill|send local GC|publish|export)"
    r"|Report event failed|Connect to dashboard failed|Usage report (?:failed|request)"
    # Train and Data log this for their own actors.
    r"|has constructor arguments in the object store and max_restarts > 0"
    # The dashboard's view of a node that was scaled down; one that died is a finding.
    r"|Cannot reach the node, |Error updating node stats"
    # A client broke off a download from the dashboard.
    r"|Cannot write to closing transport"
    # Advice or a summary that follows an error.
    r"|Error should be written to|^Remaining processes will be killed|^Trials did not complete"
    r"|^-+$|^Job '\S+' failed$"
    r"|^An exception was raised from a task of operator|^Exception occurred in user code"
    # The job manager leaves its HTTP sessions to the garbage collector.
    r"|^Unclosed (?:client session|connector)"
    # Lines of a crash trace, which is reported as a whole.
    r"|^(?:PC: )?\s*@ |^\*\*\* |^Stack trace:|^\s*$"
)


class ErrorLine(Struct):
    hit: Hit
    # Without the time and the level.
    message: str

    @property
    def last_line(self) -> Line:
        """The message goes on until the next log record."""
        pid = self.hit.line.origin.pid
        rest = takewhile(
            lambda line: not re.match(_NEXT_RECORD, line.text) and line.origin.pid == pid, self.hit.after
        )
        return [self.hit.line, *rest][-1]


@view
def error_lines(facts: Facts) -> list[ErrorLine]:
    hits = {
        (h.member, h.line.number, h.line.text): h
        for h in (*facts.hits(_LOGGED), *facts.hits(_LOGGED_BY_SERVE))
    }
    found = (ErrorLine(hit, re.sub(_LEVEL, "", hit.line.text, count=1)) for hit in hits.values())
    return [
        error for error in found if not re.search(_ROUTINE, error.message) and not _has_traceback(error.hit)
    ]


def _has_traceback(hit: Hit) -> bool:
    return any(HEADER in line.text or "ray::" in line.text for line in (hit.line, *hit.after[:1]))
