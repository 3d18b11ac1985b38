"""The layout of the autoscaler's log.

2024-03-01 10:00:00,000	ERROR monitor.py:583 -- Error in monitor loop
Traceback (most recent call last):
"""

import re
from itertools import takewhile

from raydoctor.logs.model import Hit, Line
from raydoctor.text.lazy_regex import lazy_regex

AUTOSCALER_FILES = ("monitor.*", "autoscaler*.log", "event_AUTOSCALER.log")
_NEW_RECORD = lazy_regex(r"\d{4}-\d\d-\d\d[ T]\d\d:\d\d:\d\d(?!.*Traceback)|=====")


def rest_of_record(hit: Hit) -> list[Line]:
    """Return the lines after the match, up to the next log record."""
    return list(takewhile(lambda line: not _NEW_RECORD.match(line.text), hit.after))


def message_of(text: str) -> str:
    """Remove the time, level and source file from the start of a line."""
    return re.sub(r"^.{0,80}? (?:--|- ERROR -) ", "", text.strip())
