"""Parse the values that the commands and the Python functions both accept."""

import re
from collections.abc import Sequence
from datetime import datetime, timedelta, timezone
from typing import TYPE_CHECKING

from raydoctor.errors import RaydoctorError

if TYPE_CHECKING:
    from raydoctor.diagnosis.scope import Scope

DEFAULT_MAX_SIZE = "25MB"

Since = str | datetime | timedelta | None

_SIZE = re.compile(r"(\d{1,15}(?:\.\d+)?) ?(?:([kmgt])(i)?)?b?", re.IGNORECASE)
_SPAN = re.compile(r"(\d{1,9}(?:\.\d+)?) ?([smhdw])")
_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400, "w": 604800}


def as_tuple(values: Sequence[str] | None) -> tuple[str, ...]:
    """Treat a single string as one value, not as a sequence of characters."""
    return (values,) if isinstance(values, str) else tuple(values or ())


def parse_size(size: str | int | None) -> int | None:
    """Return the size in bytes, or None for no cap."""
    match = _SIZE.fullmatch(str(0 if size is None else size).strip())
    if not match:
        raise RaydoctorError(f"--max-size cannot read {size!r}. Give a size such as 10MB, or 0 for no cap.")
    power = " kmgt".index((match[2] or " ").lower())
    return int(float(match[1]) * (1024 if match[3] else 1000) ** power) or None


def parse_scope(nodes: Sequence[str] | None, jobs: Sequence[str] | None, since: Since) -> "Scope":
    from raydoctor.diagnosis.scope import Scope

    start = _parse_since(since.strip()) if isinstance(since, str) else since
    moment = span = None
    if isinstance(start, datetime):
        moment = start.replace(tzinfo=start.tzinfo or timezone.utc).timestamp()
    elif start is not None:
        span = start.total_seconds() if isinstance(start, timedelta) else start
        if span <= 0:
            raise RaydoctorError(f"--since {since} leaves no time to look at. Give a span such as 90m or 2d.")
    return Scope(nodes=as_tuple(nodes), jobs=as_tuple(jobs), since=moment, last_seconds=span)


def _parse_since(text: str) -> datetime | float:
    if re.fullmatch(f"(?:{_SPAN.pattern})+", text):
        return sum(float(number) * _SECONDS[unit] for number, unit in _SPAN.findall(text))
    try:
        # Accept times as reports, Ray's logs and ISO 8601 write them. Python 3.10 does not read "Z".
        return datetime.fromisoformat(re.sub(r" ?(Z|UTC)$", "+00:00", text).replace(",", "."))
    except ValueError:
        raise RaydoctorError(
            f"--since cannot read {text!r}. Give a span such as 90m or 2d, or a time like 2026-03-01T14:00."
        ) from None
