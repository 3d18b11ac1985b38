"""The one place where the bytes of an input file become text."""

import codecs
import json
from collections.abc import Iterable, Iterator
from itertools import chain

from raydoctor.text.lazy_regex import lazy_regex

_MARK_SIZE = 4
# The code pages that Windows writes logs in.
_CODE_PAGES = ("cp1252", "gb18030", "cp932", "cp949", "big5hkscs", "cp1250", "cp1251")
_NON_ASCII_LINE = lazy_regex(rb"(?<![^\r\n])[^\r\n\x80-\xff]*[\x80-\xff][^\r\n]*")
_LONGEST_LINE = 1 << 20
_TEXT_NAME = lazy_regex(r"\.(?:out|err|log|txt|json|md|folded)(?:\.\d+)?$")
_NOT_TEXT = lazy_regex(r"[\x01-\x07\x0e-\x1a\x1c-\x1f\ufffd]")


def encoding_of(head: bytes) -> str:
    """Name the Unicode encoding of a file that starts with these bytes. PowerShell writes UTF-16."""
    # A log that was truncated while in use starts with zeros, which say nothing about its encoding.
    return json.detect_encoding(head[:_MARK_SIZE].removeprefix(bytes(_MARK_SIZE)))


def as_utf8(chunks: Iterable[bytes]) -> Iterator[bytes]:
    """Convert a file to UTF-8 without a byte-order mark."""
    rest, head = iter(chunks), b""
    for chunk in rest:
        if len(head := head + chunk) >= _MARK_SIZE:
            break
    if (encoding := encoding_of(head)).startswith("utf-8"):
        yield from map(
            without_code_page, _whole_characters(chain([head.removeprefix(codecs.BOM_UTF8)], rest))
        )
    else:
        yield from (text.encode() for text in codecs.iterdecode(chain([head], rest), encoding, "replace"))


def without_code_page(content: bytes) -> bytes:
    """Convert the lines that are not UTF-8. A log has many writers, so its other lines stay as they are."""
    if _is_utf8(content):
        return content
    import chardet

    lines = b"\n".join(line for line in _NON_ASCII_LINE.findall(content) if not _is_utf8(line))
    if not (name := chardet.detect(lines, include_encodings=_CODE_PAGES)["encoding"]):
        return content
    return _NON_ASCII_LINE.sub(
        lambda line: line[0] if _is_utf8(line[0]) else line[0].decode(name, "replace").encode(), content
    )


def _is_utf8(content: bytes) -> bool:
    try:
        return content.isascii() or bool(content.decode())
    except UnicodeDecodeError:
        return False


def _whole_characters(chunks: Iterable[bytes]) -> Iterator[bytes]:
    held = b""
    for chunk in chunks:
        chunk = held + chunk
        end = len(chunk) if chunk.isascii() else chunk.rfind(b"\n") + 1
        if len(chunk) - end > _LONGEST_LINE:
            end = len(chunk.rstrip(bytes(range(0x80, 0x100)))) or len(chunk)
        held = chunk[end:]
        if end:
            yield chunk[:end]
    if held:
        yield held


def decode(content: bytes) -> str:
    """Decode part of what `as_utf8` yields. Invalid bytes become U+FFFD."""
    return content.decode(errors="replace")


def has_text_name(path: str) -> bool:
    return _TEXT_NAME.search(path) is not None


def is_text(head: bytes) -> bool:
    """Return True if the bytes are mostly characters. Zeros are ignored: truncating a log leaves them."""
    text = decode(b"".join(as_utf8([head]))).replace("\0", "")
    return len(_NOT_TEXT.findall(text)) <= len(text) / 5
