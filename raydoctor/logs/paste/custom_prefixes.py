"""Remove prefixes of an unknown kind, such as a pod's name. They are what precedes Ray's own lines."""

import re
from collections import Counter

from raydoctor.logs.lines.prefixes import CPP_HEADER, EXCEPTION, PYTHON_HEADER, RAY_HEADER, strip_prefixes
from raydoctor.text.lazy_regex import lazy_regex

# What Ray puts at the start of a line; whatever precedes it there was added by something else.
_LINE_START = lazy_regex(
    rf"{CPP_HEADER}|{PYTHON_HEADER}|\([A-Za-z_]\S{{0,200}} pid=\d|\(raylet[,)]"
    r'|Traceback \(most|  File "|======== Autoscaler|\*\*\* SIG|ray\.exceptions\.'
)
_MAX_LEAD = 160
_MIN_LINES = 3
_WORD = r"[^\s:|\[\]()]"
# A message that ends in a traceback, and a log header that is repeated on each line of a trace.
_PART_OF_THE_LINE = lazy_regex(rf"{EXCEPTION}:|\.(?:cc|h|py):\d")


def without_common_lead(lines: list[str]) -> list[str]:
    shapes = Counter(filter(None, map(_shape, lines)))
    if not shapes:
        return lines
    lead = re.compile("|".join(shape for shape, _ in shapes.most_common(4)))
    found = {index: match.end() for index, line in enumerate(lines) if (match := lead.match(line))}
    if len(found) < _MIN_LINES:
        return lines
    if len(found) < 0.8 * (max(found) - min(found) + 1):
        # It is only on the first line of each record.
        found = {index: end for index, end in found.items() if RAY_HEADER.match(lines[index], end)}
    return [line[found.get(index, 0) :] for index, line in enumerate(lines)]


def _shape(line: str) -> str | None:
    """Return a pattern for the line's prefix, in which any word with a digit may differ."""
    start = _LINE_START.search(line, 0, _MAX_LEAD + 80)
    lead = line[: start.start()].lstrip() if start else ""
    if not lead or lead[-1] not in " \t:|]" or len(lead) > _MAX_LEAD or lead[0] in "{\"'":
        return None
    if _PART_OF_THE_LINE.search(lead) or not strip_prefixes(lead)[0].strip():
        return None
    parts = re.split(f"({_WORD}+)", lead.removesuffix(" "))
    pattern = "".join(f"{_WORD}{{1,80}}" if re.search(r"\d", part) else re.escape(part) for part in parts)
    return f" *{pattern}(?: |$)" if lead.endswith(" ") else f" *{pattern}"
