"""Turn one line of a file into the lines that Ray wrote. Repairs across lines are in `pasted.py`."""

from collections.abc import Iterator
from typing import NamedTuple

from raydoctor.logs.lines import escapes, json_records, origins
from raydoctor.logs.lines.prefixes import strip_prefixes
from raydoctor.logs.lines.times import Times
from raydoctor.logs.model import Line, Origin
from raydoctor.logs.paste import joined_lines
from raydoctor.text.lazy_regex import lazy_regex

# Patterns see this much of a line, which bounds what a regex can cost.
MAX_LINE = 1 << 16
_MAX_NESTING = 5
_REPEATED = lazy_regex(r" ?\[repeated (\d{1,9})x across cluster\](?: \(Ray deduplicates logs[^)]{0,400}\)?)?")


class Piece(NamedTuple):
    text: str
    # The process that a prefix names.
    writer: Origin | None = None
    repeats: int = 1


def clean(raw: str, writer: Origin | None = None, depth: int = 0) -> list[Piece]:
    """Return the lines inside one raw line, without colours or prefixes. There is always at least one."""
    text, named = strip_prefixes(escapes.without_colour(raw).rstrip())
    writer = named or writer
    parts = _inner_lines(text) if depth < _MAX_NESTING else [text]
    if len(parts) > 1 or parts[0] != text:
        return [piece for part in parts for piece in clean(part, writer, depth + 1)]
    if "[repeated " in text and (repeated := _REPEATED.search(text)):
        line = Piece(text[: repeated.start()], writer, int(repeated[1]) or 1)
        rest = text[repeated.end() :] if depth < _MAX_NESTING else ""
        return [line, *clean(rest, None, depth + 1)] if rest else [line]
    return [Piece(text, writer)]


def _inner_lines(text: str) -> list[str]:
    """Undo one level of escaping or joining, and return the lines that result."""
    record = json_records.as_text(text) if text.startswith('{"') else None
    repaired = escapes.plain(escapes.unescaped(text) if record is None else record)
    if "\n" in repaired:
        return repaired.split("\n")
    if "\r" in repaired:
        # What a progress bar drew before its last state was never there to be read.
        *drawn_over, last = repaired.split("\r")
        return [*(part for part in drawn_over if part.strip() and not joined_lines.is_bar(part)), last]
    return joined_lines.split_records(repaired)


def as_lines(
    pieces: list[Piece],
    number: int | None,
    raw: str,
    origin: Origin,
    times: Times,
    time: float | None,
    first_part: int = 0,
) -> Iterator[Line]:
    """Give each piece its writer and time. `origin` and `time` are those of the line before."""
    for part, (text, writer, repeats) in enumerate(pieces, first_part):
        time = times.of(text, text if part else raw, time)
        yield Line(number, raw, text[:MAX_LINE], origins.combined(origin, writer), time, repeats, part)
