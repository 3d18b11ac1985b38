"""The report as JSON, schema 1."""

import msgspec

from raydoctor.diagnosis.model import Report


def render_json(report: Report) -> str:
    return msgspec.json.format(msgspec.json.encode(report), indent=2).decode() + "\n"
