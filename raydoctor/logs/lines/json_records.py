"""Convert JSON log records to the format of Ray's text logs."""

from typing import Any

import msgspec

# Ray's own, then Docker's, Google Cloud's, CloudWatch's, Loki's and zap's.
_MESSAGE_KEYS = ("message", "log", "textPayload", "@message", "line", "msg")
_IDENTIFIERS = ("job_id", "worker_id", "node_id", "actor_id", "task_id")


def as_text(line: str) -> str | None:
    """Return the record's header and message, or None if the line is not a log record."""
    try:
        record = msgspec.json.decode(line.rstrip().removesuffix(","), type=dict[str, Any])
    except (msgspec.DecodeError, UnicodeError, RecursionError):
        return None
    if isinstance(record.get("jsonPayload"), dict):
        record = record["jsonPayload"]
    message = next((record[key] for key in _MESSAGE_KEYS if isinstance(record.get(key), str)), None)
    if not message:
        return None
    identifiers = "".join(f" {key}={record[key]}" for key in _IDENTIFIERS if record.get(key))
    trace = record.get("exc_text") or record.get("error") or record.get("reason")
    text = _header(record) + message.rstrip("\n") + (identifiers if "levelname" in record else "")
    return f"{text}\n{trace}" if isinstance(trace, str) else text


def _header(record: dict[str, Any]) -> str:
    level, time = record.get("levelname"), record.get("asctime", "")
    if not isinstance(level, str):
        return ""
    place = f"{record.get('filename', '')}:{record.get('lineno', 0)}"
    if len(level) > 1:
        return f"{time}\t{level} {place} -- "
    component = f"({record['component']}) " if record.get("component") else ""
    return f"[{time} {level} 0 0] {component}{place}: "
