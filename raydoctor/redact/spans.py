"""Ranges of text to mask, and their replacement.

Finders see bytes decoded as Latin-1, so that any content has a text form and offsets agree with Hyperscan's.
"""

import json
import re
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterable, Iterator
from functools import cache
from typing import NamedTuple

MASK = "[masked]"

# Kinds are counted in the manifest. Shapes have kinds of their own.
NAMED = "secret by name"
ENVIRONMENT = "environment value"
KNOWN = "secret by value"
CUSTOM = "--redact match"
IN_URL = "token in URL"
GENERATED = "generated value"
# What --keep can spare.
GUESSES = (NAMED, ENVIRONMENT, IN_URL, GENERATED)


class Span(NamedTuple):
    start: int
    end: int
    kind: str
    # The variable or option that the value belongs to.
    name: str = ""
    # What to write in place of the mask.
    replacement: str | None = None


@cache
def compiled(pattern: str) -> re.Pattern[str]:
    """Compile a pattern on first use. Most runs need only a few."""
    return re.compile(pattern, re.ASCII)


def replace_spans(text: str, spans: Iterable[Span], counts: Counter[str]) -> str:
    """Mask the spans, and count those that change the text. Line breaks and earlier masks are kept."""
    pieces, position = [], 0
    for span in _merged(spans):
        old = text[span.start : span.end]
        new = _mask(old) if span.replacement is None else span.replacement
        if new != old:
            pieces += [text[position : span.start], new]
            position = span.end
            counts[span.kind] += 1
    return "".join([*pieces, text[position:]])


def keeping_json_valid(text: str, start: int, end: int, spans: list[Span]) -> Iterator[Span]:
    """If the line is a JSON record, end each span with the string in which it begins."""
    if not spans or not text.startswith('{"', start) or not _is_json(text[start:end]):
        yield from spans
        return
    quotes = [found.start() for found in compiled(r'\\.|"').finditer(text, start, end) if found[0] == '"']
    for span in spans:
        passed = bisect_left(quotes, span.start)
        if span.replacement is not None or not start <= span.start < end:
            yield span
        elif passed % 2:
            yield span._replace(end=min(span.end, quotes[passed]))


def _is_json(line: str) -> bool:
    try:
        json.loads(line)
    except (ValueError, RecursionError):
        return False
    return True


def _mask(value: str) -> str:
    return compiled(r"[^ \t\r\n][^\r\n]*").sub(MASK, value)


def _merged(spans: Iterable[Span]) -> Iterator[Span]:
    """Merge overlapping spans. For the same range, a mask is preferred to a replacement."""
    current = None
    for span in sorted(
        spans, key=lambda span: (span.start, -span.end, span.replacement is not None, span.kind == GENERATED)
    ):
        if current and span.start < current.end:
            if span.end > current.end:
                current = Span(current.start, span.end, current.kind)
            continue
        if current:
            yield current
        current = span
    if current:
        yield current
