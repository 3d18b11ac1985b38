"""Pasted scripts and prose name errors that did not happen: `# avoids Too many open files`."""

import re

# A bare `#` is no sign: it is also root's prompt, a heading, and how people add output to a script.
_HYPOTHETICAL = (
    r"(?i)(?:(?:^|\s)# .{0,60}?\b(?:avoid|prevent|work[ -]?around|fix|in case|otherwise)\w{0,3}\b"
    r"|\bif you (?:see|get|hit|encounter|run into)\b(?![^\n]*[.!] ))"
)
_REACH = 120


def is_mention(line: str, anchor: str) -> bool:
    place = line.find(anchor)
    return re.search(_HYPOTHETICAL, line[max(place - _REACH, 0) : place]) is not None
