"""Find the matches of the patterns given with --redact."""

from collections.abc import Iterator, Sequence

from raydoctor.redact.spans import CUSTOM, MASK, Span
from raydoctor.user_regex import UserRegex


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
