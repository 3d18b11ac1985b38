"""Patterns for a terminal's colour codes. Analysis and masking must remove the same ones."""

# `tput sgr0` also selects a character set.
INTACT = r"\x1b(?:\[[\d;?]*[A-Za-z]|\(B)"

# The escape byte is often lost, replaced or spelled out on the way to an issue.
_ESCAPE = r"(?:�|␛|←|\^\[|\\{1,8}(?:x1[bB]|033|u001[bB]|e)|#033|ESC|\?)"
DAMAGED = (
    rf"{_ESCAPE}(?:\[(?!masked\])[\d;]*[mAK]|\(B(?={_ESCAPE}\[))"
    # With no trace of it, a code must be told from a duration such as `[30m]` or `[1m, 5m]`.
    r"|\[(?:00?|39)m|\[(?:0?[012]|2[24]|[349][0-79]|[34]8;[25])(?:;\d{1,3}){0,6}m(?![\],]|\d*s\])"
)
