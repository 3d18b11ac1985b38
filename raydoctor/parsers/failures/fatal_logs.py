"""Ray's fatal C++ log lines, after which the process aborts. Most come from a failed `RAY_CHECK`.

[2024-03-01 10:00:00,123 C 9 9] (raylet) worker.cc:171:  Check failed: assigned_job_id_ == job_id
[2024-03-01 10:00:00,123 C 9 9] (gcs_server) container_util.h:88: Key 7 doesn't exist
*** StackTrace Information ***
"""

import re

from msgspec import Struct

from raydoctor.logs.model import Hit, scan_for
from raydoctor.parsers.failures.stack_traces import NativeFrame, native_frames
from raydoctor.text.lazy_regex import lazy_regex

PATTERNS = (
    scan_for("Check failed: ", regex=r"Check failed: (?P<condition>\S.{0,400})", after=30),
    # The level C follows the milliseconds.
    scan_for(
        *(f"{digit} C " for digit in range(10)),
        regex=r":\d\d,\d{3} C \d+ \d+\] (?:\(\w+\) )?\w+\.(?:cc|h):\d+: +"
        r"(?!.*Check failed: |\*\*\* )(?P<message>\S.{0,400})",
        after=30,
    ),
)
_SOURCE = lazy_regex(r"\b(?P<file>\w+\.(?:cc|h)):(?P<line>\d+)")
# Other libraries print "Check failed" too, after the full path of a source file or in an exception.
_OTHER_LIBRARY = lazy_regex(r"/[\w.-]+\.(?:cc|cu|cuh|cpp|h|hpp)[:(]\d|Error: |\[Fatal\]|^[FE]0000 ")
_RAY = lazy_regex(r"discovered a bug in Ray|\(PID: \d+, TID|src/ray/|\[[\d-]+ [\d:,]+ [A-Z] \d+ \d+\]")


class FatalLog(Struct):
    hit: Hit
    is_check: bool
    # A check's condition, or else the whole message.
    message: str
    # Only an event gives the pid. A log line has it in its header.
    pid: int
    file: str
    line: str
    frames: list[NativeFrame]


def parse_fatal_log(hit: Hit) -> FatalLog | None:
    """Read a match of `PATTERNS`. Return None if another library wrote it."""
    is_check = "condition" in hit.groups
    message = hit.groups["condition" if is_check else "message"]
    start = hit.line.text.partition("Check failed: " if is_check else message)[0][-400:]
    source = _SOURCE.search(start)
    # Ray always names the source file, but a person may paste only the rest of the line.
    is_excerpt = hit.member.is_pasted and not re.search(r"[A-Za-z] ?$", start)
    if not _RAY.search(start) and (_OTHER_LIBRARY.search(start) or not (source or is_excerpt)):
        return None
    pid = re.search(r"\(PID: (\d{1,9})", start)
    file, line = source.groups() if source else ("", "")
    frames = native_frames(line for line in hit.after if line.origin.pid == hit.line.origin.pid)
    return FatalLog(
        hit,
        is_check,
        re.split(r"\*\*\* StackTrace|\[repeated \d", message)[0].strip(),
        int(pid[1]) if pid else 0,
        file,
        line,
        frames,
    )
