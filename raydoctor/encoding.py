"""The one place where the bytes of an input file become text."""

import codecs
import json
import re
from collections.abc import Iterable, Iterator
from itertools import chain

_MARK_SIZE = 4
_TEXT_NAME = re.compile(r"\.(?:out|err|log|txt|json|md|folded)(?:\.\d+)?$")
_NOT_TEXT = re.compile(r"[\x01-\x07\x0e-\x1a\x1c-\x1f\ufffd]")


def encoding_of(head: bytes) -> str:
    """Name the Unicode encoding of a file that starts with these bytes. PowerShell writes UTF-16."""
    # A log that was truncated while in use starts with zeros, which say nothing about its encoding.
    return json.detect_encoding(head[:_MARK_SIZE].removeprefix(bytes(_MARK_SIZE)))


def as_utf8(chunks: Iterable[bytes]) -> Iterator[bytes]:
    """Convert a file to UTF-8 without a byte-order mark. UTF-8 is passed on as it is, which costs nothing."""
    rest, head = iter(chunks), b""
    for chunk in rest:
        if len(head := head + chunk) >= _MARK_SIZE:
            break
    if (encoding := encoding_of(head)).startswith("utf-8"):
        yield head.removeprefix(codecs.BOM_UTF8)
        yield from rest
    else:
        yield from (text.encode() for text in codecs.iterdecode(chain([head], rest), encoding, "replace"))


def decode(content: bytes) -> str:
    """Decode part of what `as_utf8` yields. Invalid bytes become U+FFFD."""
    return content.decode(errors="replace")


def has_text_name(path: str) -> bool:
    return _TEXT_NAME.search(path) is not None


def is_text(head: bytes) -> bool:
    """Return True if the bytes are mostly characters. Zeros are ignored: truncating a log leaves them."""
    text = decode(b"".join(as_utf8([head]))).replace("\0", "")
    return len(_NOT_TEXT.findall(text)) <= len(text) / 5
