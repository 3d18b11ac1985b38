"""A stranger's text, made safe to show: what every format does before its own escaping."""

import re
from collections.abc import Iterator

_COLOUR = re.compile(r"\x1b\[[0-9;]{0,40}m")
# Control characters, line separators, lone surrogates, and the marks that reverse the order of text.
_UNPRINTABLE = re.compile(
    "[\x00-\x08\x0b-\x1f\x7f-\x9f\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069\ud800-\udfff]"
)
_CODE = re.compile(r"`([^`\n]+)`")


def printable(text: str) -> str:
    """Colour codes are dropped; whatever else could steer a terminal is spelled out, as in `\\x1b`."""
    text = _COLOUR.sub("", text).replace("\r\n", "\n").replace("\t", " ")
    return _UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], text)


def one_line(text: str) -> str:
    return " ".join(printable(text).split())


def spans(text: str) -> Iterator[tuple[str, bool]]:
    """A finding's text in pieces, each with whether it stood between backticks."""
    for index, piece in enumerate(_CODE.split(text)):
        if piece:
            yield piece, index % 2 == 1
