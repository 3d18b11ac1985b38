"""Find text that must be decoded before it is searched: base64 JSON, and UTF-16 inside another file."""

import base64
from collections.abc import Callable, Iterator
from typing import NamedTuple

from raydoctor.redact.spans import MASK, Span, compiled
from raydoctor.redact.text.search import Finder, literals

BASE64 = "secret in base64"
WIDE = "secret in UTF-16"

# `{"` encodes to `eyJ`. The GCS is given its configuration, spill URIs included, in this way.
_BASE64_JSON = r"(?:config[_-]list[= ]|(?=eyJ))([A-Za-z0-9+/]{16,}={0,2})"
_WIDE_RUN = r"(?:[\t\n\r -~\xa0-\xff]\x00){6,}(?:[!-~](?![ -~]))?"


class Encoded(NamedTuple):
    content: bytes
    encode: Callable[[bytes], bytes]


def decode(kind: str, text: str) -> Encoded:
    if kind == WIDE:
        return Encoded(text[::2].encode(), _widen)
    digits = text.rstrip("=")
    # A shortened command line ends anywhere.
    digits = digits[:-1] if len(digits) % 4 == 1 else digits
    return Encoded(base64.b64decode(digits + "=="), base64.b64encode)


def _widen(content: bytes) -> bytes:
    return content.decode(errors="replace").encode("utf-16-le")


def _find_base64(text: str, start: int, end: int) -> Iterator[Span]:
    return (Span(*match.span(1), BASE64) for match in compiled(_BASE64_JSON).finditer(text, start, end))


def wide_runs(data: bytes) -> Iterator[Span]:
    if b"\0" in data:
        yield from (Span(*run.span(), WIDE) for run in compiled(_WIDE_RUN).finditer(data.decode("latin-1")))


def without_misread_text(data: bytes) -> bytes:
    """Mask plain ASCII that another program appended to a UTF-16 file.

    Decoding turned each pair of its bytes into one character, which hides secrets from patterns but not
    from a reader who converts it back.
    """
    if data.isascii():
        return data
    rows = "".join(f"{chr(row << 8 | 9)}-{chr(row << 8 | 126)}" for row in (9, 10, 13, *range(32, 127)))
    # A row of one character is a drawn line.
    run = compiled(f"([{rows}])(?!\\1{{3}})[{rows}]{{5,}}")
    return run.sub(MASK, data.decode(errors="replace")).encode()


FINDER = Finder(literals("eyJ|config_list|config-list"), _find_base64)
