"""Apply the patterns given with --redact and --keep."""

from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence

from raydoctor.redact import names
from raydoctor.redact.spans import CUSTOM, GUESSES, MASK, Span
from raydoctor.text.user_regex import UserRegex


def custom_spans(patterns: Sequence[UserRegex], data: bytes) -> Iterator[Span]:
    """Yield each match, with its character offsets converted to byte offsets."""
    if not patterns:
        return
    text = data.decode(errors="surrogateescape")
    for pattern in patterns:
        position = offset = 0
        for start, end in _unmasked_matches(pattern, text):
            span_start = offset + _size(text[position:start])
            position, offset = end, span_start + _size(text[start:end])
            yield Span(span_start, offset, CUSTOM)


def without_kept(patterns: Sequence[UserRegex], data: bytes, spans: Iterable[Span]) -> Iterable[Span]:
    """Drop the guesses that a pattern matches, alone or in their place. A certain credential is no guess."""
    for pattern in patterns:
        spans = list(spans)
        matches = list(custom_spans([pattern], data)) if spans else []
        spans = [span for span in spans if not _is_kept(pattern, matches, data, span)]
    return spans


def _is_kept(pattern: UserRegex, matches: list[Span], data: bytes, span: Span) -> bool:
    if span.kind not in GUESSES or names.secrecy(span.name) is names.Secrecy.CERTAIN:
        return False
    following = bisect_right(matches, span.start, key=lambda match: match.end)
    if following < len(matches) and matches[following].start < span.end:
        return True
    return any(custom_spans([pattern], data[span.start : span.end]))


def _unmasked_matches(pattern: UserRegex, text: str) -> Iterator[tuple[int, int]]:
    position = 0
    for match in pattern.matches(text):
        start, end = match.span()
        if start == end:
            continue
        # Widen a match that reaches into a mask to the whole of that mask.
        if (mask := text.find(MASK, max(0, start - len(MASK) + 1), start + len(MASK) - 1)) >= 0:
            start = mask
        if (mask := text.find(MASK, max(0, end - len(MASK) + 1), end + len(MASK) - 1)) >= 0:
            end = mask + len(MASK)
        if start < position:
            start = position
        if start < end:
            yield start, end
            position = end


def _size(text: str) -> int:
    return len(text.encode(errors="surrogateescape"))
