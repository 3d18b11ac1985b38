"""Find the crash traces, tracebacks and Ray's markers in user output. --no-user-logs sends only those."""

from __future__ import annotations

import re

from .excerpts import BANNERS, MARKERS, Log, Ranges, merged

# A traceback starts with one of these, and ends with its exception, behind any prefix.
TRACEBACKS = (b"Traceback (most recent call last)", b"() (pid=")
_EXCEPTION = re.compile(
    rb"(?m)(?:^|(?:\)|\[0m|\]:?|\d:|\|) )(?!File |Traceback )[\w.]*[A-Z][\w.()]*(?::.*)?\r?$\n?"
)
_MAX_TRACES, _MAX_TRACE_BYTES = 50, 32 << 10
TRACE_LINE = re.compile(
    rb"(?:\[[^\]]{10,60}\] (?:\(\w+\) )?[\w.]+:\d+: +)?"
    rb"(?:\*\*\* SIG[A-Z]+ received at time=\d+[\w ]* \*\*\*"
    rb"|(?:PC: | *)@ +0x[0-9a-f]+ .*| *@ \.\.\. and at least \d+ more frames"
    rb"|Fatal Python error: [\w :-]+|(?:Stack|(?:Current t|T)hread 0x\w+) \(most recent call first\):"
    rb'|  File "[^"]+", line \d+ in \S+|\*\*\* StackTrace Information \*\*\*'
    rb"|\S+\([\w+]*\) \[0x[0-9a-f]+\].*)?\s*"
    rb"|\[[^\]]{10,60} C [\d ]+\] .*Check failed: .*\s*"
)


def traces(log: Log) -> Ranges:
    """A traceback still has its source lines and its message. The collector removes them."""
    ranges: Ranges = []
    for banner in BANNERS:
        for offset in log.found.get(banner, [])[:_MAX_TRACES]:
            position = log.line_at(offset)[0]
            for line in log.read(position, min(position + _MAX_TRACE_BYTES, log.size)).splitlines(True):
                if not TRACE_LINE.fullmatch(line):
                    break
                ranges.append((position, position + len(line)))
                position += len(line)
    for opening in TRACEBACKS:
        offsets = log.found.get(opening, [])
        for offset in {*offsets[:_MAX_TRACES], *offsets[-_MAX_TRACES:]}:
            start, end = log.line_at(offset)
            if raised := _EXCEPTION.search(log.read(end, min(end + _MAX_TRACE_BYTES, log.size))):
                ranges.append((start, end + raised.end()))
    for marker in MARKERS:
        for offset in log.found.get(marker, [])[-_MAX_TRACES:]:
            start, end = log.line_at(offset)
            if start == offset:
                ranges.append((start, end))
    return merged(ranges)
