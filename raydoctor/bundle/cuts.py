"""The line that stands in a log where lines were left out, so that later lines keep their numbers."""

import re

MARKER_START = "[raydoctor cut "
_MARKER = re.compile(r"\[raydoctor cut (?:(\d{1,15})|an unknown number of) lines\]")
_COUNTED_MARKER = re.compile(rb"^\[raydoctor cut (\d{1,15}) lines\]$", re.MULTILINE)


def marker(line_count: int | None) -> bytes:
    return f"{MARKER_START}{'an unknown number of' if line_count is None else line_count} lines]\n".encode()


def is_marker(line: str) -> bool:
    return _MARKER.fullmatch(line) is not None


def lines_cut(line: str) -> int | None:
    """How many lines a marker stands for; None where that is unknown."""
    match = _MARKER.fullmatch(line)
    return int(match[1]) if match and match[1] else None


def lines_spanned(content: bytes) -> int:
    """How many of the original file's lines end in `content`, which may itself hold markers."""
    marked = _COUNTED_MARKER.findall(content) if MARKER_START.encode() in content else []
    return content.count(b"\n") + sum(int(count) - 1 for count in marked)
