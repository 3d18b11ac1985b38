"""Text in any encoding that shells and editors save, as UTF-8."""

import codecs
import re
from collections.abc import Iterable, Iterator
from itertools import chain

_SAMPLE = 512
# UTF-32's marks come first because one of them starts with UTF-16's.
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
_TEXT_NAME = re.compile(r"\.(?:out|err|log|txt|json|md|folded)(?:\.\d+)?$")
_NOT_TEXT = re.compile(r"[\x01-\x07\x0e-\x1a\x1c-\x1f\ufffd]")
_WINDOWS_PUNCTUATION = frozenset(b"\x85\x91\x92\x93\x94\x96\x97\xa0")


def as_utf8(chunks: Iterable[bytes]) -> Iterator[bytes]:
    """Transcode UTF-16 and UTF-32 and drop a byte order mark. Anything else passes unchanged."""
    rest = iter(chunks)
    head = b""
    for chunk in rest:
        head += chunk
        if len(head) >= _SAMPLE:
            break
    encoding = _wide_encoding(head[:_SAMPLE])
    if encoding is None:
        yield head.removeprefix(codecs.BOM_UTF8)
        yield from rest
    else:
        yield from (text.encode() for text in codecs.iterdecode(chain([head], rest), encoding, "replace"))


def has_text_name(path: str) -> bool:
    return _TEXT_NAME.search(path) is not None


def is_text(head: bytes) -> bool:
    """Whether the bytes are mostly characters. Zeros do not count: truncating a live log leaves them."""
    text = decode(b"".join(as_utf8([head]))).replace("\0", "")
    return len(_NOT_TEXT.findall(text)) <= len(text) / 5


def decode(content: bytes) -> str:
    """Never fails: stray Windows-1252 punctuation is read as such, and other invalid bytes become U+FFFD."""
    return content.decode("utf-8", "raydoctor")


def _wide_encoding(head: bytes) -> str | None:
    for mark, encoding in _MARKS:
        if head.startswith(mark):
            return encoding
    if b"\0" not in head:
        return None
    # Without a mark, mostly-ASCII UTF-16 shows as a zero in every other byte.
    even, odd = head[::2].count(0), head[1::2].count(0)
    if max(even, odd) > 0.35 * len(head) and min(even, odd) < 0.05 * len(head):
        return "utf-16-be" if even > odd else "utf-16-le"
    return None


def _replace(error: UnicodeError) -> tuple[str, int]:
    assert isinstance(error, UnicodeDecodeError)
    byte = error.object[error.start]
    return bytes([byte]).decode("cp1252") if byte in _WINDOWS_PUNCTUATION else "\ufffd", error.end


codecs.register_error("raydoctor", _replace)
