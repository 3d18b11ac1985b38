"""The line that stands in a log where lines were left out, so that later lines keep their numbers."""

import re

MARKER_START = "[raydoctor cut "
_MARKER = re.compile(r"\[raydoctor cut (?:(\d{1,15})|an unknown number of) lines\]")
_MARKER_LINE = re.compile(f"^{_MARKER.pattern}\n".encode(), re.MULTILINE)


def marker(line_count: int | None) -> bytes:
    return f"{MARKER_START}{'an unknown number of' if line_count is None else line_count} lines]\n".encode()


def is_marker(line: str) -> bool:
    return _MARKER.fullmatch(line) is not None


def lines_cut(line: str) -> int | None:
    """How many lines a marker stands for; None where that is unknown."""
    match = _MARKER.fullmatch(line)
    return int(match[1]) if match and match[1] else None


def split_at_markers(content: bytes) -> list[bytes | int | None]:
    """The content, with each marker replaced by the number of lines that it stands for."""
    if MARKER_START.encode() not in content:
        return [content]
    parts = _MARKER_LINE.split(content)
    return [part and int(part) if index % 2 else part for index, part in enumerate(parts)]


def lines_spanned(content: bytes) -> int:
    """How many of the original file's lines end in `content`, which may itself hold markers."""
    return sum(
        part.count(b"\n") if isinstance(part, bytes) else part or 0 for part in split_at_markers(content)
    )
