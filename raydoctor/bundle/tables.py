"""Encode JSON with one row per line, so that `grep` finds a record and evidence can cite it."""

import msgspec

FIRST_ROW_LINE = 2


def encode(value: object) -> bytes:
    if isinstance(value, list):
        return b"[\n" + b",\n".join(map(msgspec.json.encode, value)) + b"\n]\n"
    return msgspec.json.format(msgspec.json.encode(value), indent=1) + b"\n"


def has_row_per_line(content: bytes, row_count: int) -> bool:
    return content.startswith(b"[\n") and content.count(b"\n") == row_count + 2
