"""The short forms in which people give a long id."""

# Fewer hexadecimal digits than this are more likely a typing error than the start of an id.
_MIN_LENGTH = 4


def is_short_for(short: str, full: str) -> bool:
    """Accept an id's start, or `ff..` and its end, as reports print one that begins with many `f`s."""
    start, _, end = short.partition("..")
    return len(short) >= _MIN_LENGTH and full.startswith(start) and full.endswith(end)
