"""Render the report, or a part of the input, as JSON."""

import msgspec

from raydoctor.report.safe_text import UNPRINTABLE


def render_json(report: object) -> str:
    text = msgspec.json.format(msgspec.json.encode(report), indent=2).decode()
    # JSON allows some characters that steer a terminal. Escaped, they decode to the same value.
    return UNPRINTABLE.sub(lambda match: f"\\u{ord(match[0]):04x}", text) + "\n"
