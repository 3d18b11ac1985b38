"""The marker line that replaces the lines cut from a log, so that later lines keep their numbers."""

import re

from raydoctor.text.lazy_regex import lazy_regex

MARKER_START = "[raydoctor cut "
_MARKER = lazy_regex(r"\[raydoctor cut (?:(\d{1,15})|an unknown number of) lines\]")
_MARKER_LINE = lazy_regex(f"^{_MARKER.pattern}\n".encode(), re.MULTILINE)


def marker(line_count: int | None) -> bytes:
    return f"{MARKER_START}{'an unknown number of' if line_count is None else line_count} lines]\n".encode()


def is_marker(line: str) -> bool:
    return _MARKER.fullmatch(line) is not None


def lines_cut(line: str) -> int | None:
    """Return how many lines a marker replaces, or None if that is unknown."""
    match = _MARKER.fullmatch(line)
    return int(match[1]) if match and match[1] else None


def split_at_markers(content: bytes) -> list[bytes | int | None]:
    """Split the content at its markers. Each marker becomes the number of lines that it replaces."""
    if MARKER_START.encode() not in content:
        return [content]
    parts = _MARKER_LINE.split(content)
    return [part and int(part) if index % 2 else part for index, part in enumerate(parts)]


def lines_spanned(content: bytes) -> int:
    """Count the original file's lines that end in `content`, including those that markers replace."""
    return sum(
        part.count(b"\n") if isinstance(part, bytes) else part or 0 for part in split_at_markers(content)
    )
