"""Find the crash traces and Ray's markers in user output. --no-user-logs keeps only those."""

from __future__ import annotations

import re

from .excerpts import BANNERS, MARKERS, Log, Ranges, merged

_MAX_TRACES, _MAX_TRACE_BYTES = 50, 32 << 10
_TRACE_LINE = re.compile(
    rb"(?:\[[^\]]{10,60}\] (?:\(\w+\) )?[\w.]+:\d+: +)?"
    rb"(?:\*\*\* SIG[A-Z]+ received at time=\d+[\w ]* \*\*\*"
    rb"|(?:PC: | *)@ +0x[0-9a-f]+ .*| *@ \.\.\. and at least \d+ more frames"
    rb"|Fatal Python error: [\w :-]+|(?:Stack|(?:Current t|T)hread 0x\w+) \(most recent call first\):"
    rb'|  File "[^"]+", line \d+ in \S+|\*\*\* StackTrace Information \*\*\*'
    rb"|\S+\([\w+]*\) \[0x[0-9a-f]+\].*)?\s*"
    rb"|\[[^\]]{10,60} C [\d ]+\] .*Check failed: .*\s*"
)


def crash_traces(log: Log) -> Ranges:
    ranges: Ranges = []
    for banner in BANNERS:
        for offset in log.found.get(banner, [])[:_MAX_TRACES]:
            position = log.line_at(offset)[0]
            for line in log.read(position, min(position + _MAX_TRACE_BYTES, log.size)).splitlines(True):
                if not _TRACE_LINE.fullmatch(line):
                    break
                ranges.append((position, position + len(line)))
                position += len(line)
    for marker in MARKERS:
        for offset in log.found.get(marker, [])[-_MAX_TRACES:]:
            start, end = log.line_at(offset)
            if start == offset:
                ranges.append((start, end))
    return merged(ranges)
