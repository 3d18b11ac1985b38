"""Exceptions that end the autoscaler, or one round of its update loop.

2024-03-01 10:00:00,000	ERROR monitor.py:396 -- Monitor: Execution exception. Trying again...
Traceback (most recent call last):
  File "/env/ray/autoscaler/_private/monitor.py", line 389, in _run
KeyError: 'worker-1'
"""

import re

from msgspec import Struct

from raydoctor.logs.model import Hit, Line, Pattern, scan_for
from raydoctor.parsers.autoscaler.log_format import message_of, rest_of_record
from raydoctor.parsers.traceback.chains import parse_lines
from raydoctor.parsers.traceback.model import Frame
from raydoctor.parsers.traceback.syntax import HEADER

EXITS = scan_for(
    "The autoscaler failed with the following error",
    "The monitor failed with the following error",
    "Error in monitor loop",
    "StandardAutoscaler: Too many errors, abort",
    after=120,
)
ROUNDS = scan_for(
    "Monitor: Execution exception",
    "Error during autoscaling",
    "StandardAutoscaler: Error parsing config",
    "No autoscaling state to report",
    "AuthenticationError detected, restarting autoscaler",
    after=120,
)
# For a traceback that was pasted without its heading, and for autoscaler v2, which logs no heading.
FRAMES = scan_for(
    ", in update_autoscaling_state",
    ", in run_kuberay_autoscaler",
    'autoscaler/_private/monitor.py", line',
    'autoscaler/v2/monitor.py", line',
    'ray/autoscaler/autoscaler.py", line',
    'autoscaler/_private/autoscaler.py", line',
    regex=r", in (?:update_autoscaling_state|run_kuberay_autoscaler|_?run|_?update|reset|_initialize_\w+)\b",
    before=12,
    after=120,
)
ASSERTIONS = scan_for(
    "Invalid status transition from", "ray node should not be None when", regex=r'^(?!\s*f?")'
)


class AutoscalerCrash(Struct):
    hit: Hit
    exited: bool
    exception: Line | None = None
    # The innermost frame in the autoscaler's own code.
    place: Frame | None = None

    @property
    def message(self) -> str:
        return message_of(self.exception.text).removeprefix("AssertionError: ") if self.exception else ""


def parse_crash(pattern: Pattern, hit: Hit) -> AutoscalerCrash | None:
    """Read a match of one of this module's patterns. Return None if it shows a normal shutdown."""
    if pattern is ASSERTIONS:
        return AutoscalerCrash(hit, False, hit.line)
    # `ray stop` sends SIGTERM, which the autoscaler reports as a failure.
    start = " ".join(line.text for line in (*hit.before, hit.line, *hit.after[:2]))
    if pattern is not ROUNDS and re.search(r"Terminated with signal (?:15|2)\b|NoneType: None", start):
        return None
    crash = AutoscalerCrash(hit, pattern is EXITS)
    # The header makes the parser keep frames whose exception is cut off.
    header = [Line(None, HEADER, HEADER)] if pattern is FRAMES else []
    for chain in parse_lines([*header, hit.line, *rest_of_record(hit)])[:1]:
        frames = [frame for e in chain.exceptions for frame in e.frames if "/autoscaler/" in frame.file]
        crash.exception, crash.place = next(iter(chain.surfaced.lines), None), next(reversed(frames), None)
    # A shutdown logs a stack with the same frames, but with no header and no exception.
    is_cut_off = hit.member.is_pasted and any(HEADER in line.text for line in hit.before)
    return crash if pattern is not FRAMES or crash.exception or is_cut_off else None
