"""From one line of a file to the lines that Ray wrote. Repairs that need several lines are in `pasted`."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from raydoctor.facts.logs import escapes, fused, origins, structured
from raydoctor.facts.logs.model import Line, Origin
from raydoctor.facts.logs.prefixes import strip_prefixes
from raydoctor.facts.logs.times import Times

# Patterns see this much of a line, which bounds what a regex can cost.
MAX_LINE = 1 << 16
_MAX_NESTING = 3
_REPEATED = re.compile(r" ?\[repeated (\d{1,9})x across cluster\](?: \(Ray deduplicates logs[^)]{0,400}\)?)?")


class Piece(NamedTuple):
    text: str
    # The process that a prefix names.
    writer: Origin | None = None
    repeats: int = 1


def clean(raw: str, writer: Origin | None = None, depth: int = 0) -> list[Piece]:
    """Never empty: a blank line is one blank piece."""
    text, named = strip_prefixes(escapes.without_colour(raw).rstrip())
    writer = named or writer
    record = structured.as_text(text) if text.startswith('{"') and depth < _MAX_NESTING else None
    if record is not None:
        return [piece for line in record.split("\n") for piece in clean(line, writer, depth + 1)]
    repeats = 1
    if "[repeated " in text and (repeated := _REPEATED.search(text)):
        text, repeats = (
            f"{text[: repeated.start()]}\r{text[repeated.end() :]}".rstrip(),
            int(repeated[1]) or 1,
        )
    repaired = escapes.unescaped(escapes.plain(text))
    parts = repaired.split("\r") if "\r" in repaired else fused.split_records(repaired)
    if parts == [text] or depth >= _MAX_NESTING:
        return [Piece(part, writer, repeats) for part in parts]
    pieces = [piece for part in parts for piece in clean(part, writer, depth + 1)]
    return [piece._replace(repeats=repeats) for piece in pieces] if repeats > 1 else pieces


def as_lines(
    pieces: list[Piece], number: int | None, raw: str, origin: Origin, times: Times, time: float | None
) -> Iterator[Line]:
    """`origin` is the file's at this place, and `time` the latest before it."""
    for index, (text, writer, repeats) in enumerate(pieces):
        time = times.of(text, text if index else raw, time)
        yield Line(number, raw, text[:MAX_LINE], origins.combined(origin, writer), time, repeats)
