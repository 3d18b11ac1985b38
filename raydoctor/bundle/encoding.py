"""Tell text files from binary files."""

import re

from raydoctor.encoding import as_utf8, decode

__all__ = ["as_utf8", "decode", "has_text_name", "is_text"]

_TEXT_NAME = re.compile(r"\.(?:out|err|log|txt|json|md|folded)(?:\.\d+)?$")
_NOT_TEXT = re.compile(r"[\x01-\x07\x0e-\x1a\x1c-\x1f\ufffd]")


def has_text_name(path: str) -> bool:
    return _TEXT_NAME.search(path) is not None


def is_text(head: bytes) -> bool:
    """Return True if the bytes are mostly characters. Zeros are ignored: truncating a log leaves them."""
    text = decode(b"".join(as_utf8([head]))).replace("\0", "")
    return len(_NOT_TEXT.findall(text)) <= len(text) / 5
