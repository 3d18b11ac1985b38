"""Arguments and options that several commands share."""

import re
from datetime import datetime, timezone
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from raydoctor.errors import RaydoctorError

if TYPE_CHECKING:
    from raydoctor.diagnosis.scope import Scope

Inputs = Annotated[
    list[str],
    typer.Argument(
        metavar="INPUT",
        help="Bundles, log folders, archives or files of pasted text; - is standard input.",
        show_default=False,
    ),
]
Nodes = Annotated[
    list[str] | None,
    typer.Option("--node", metavar="ID_OR_ADDRESS", help="Only this node. May be repeated."),
]
Jobs = Annotated[
    list[str] | None,
    typer.Option("--job", metavar="ID", help="Only this job, by job id or submission id. May be repeated."),
]
Since = Annotated[
    str | None,
    typer.Option(
        "--since",
        metavar="WHEN",
        help="Only the last 90m or 2d, or from a time such as 2026-03-01T14:00 (UTC unless it names a zone).",
    ),
]
RulesDir = Annotated[
    Path | None,
    typer.Option("--rules-dir", metavar="DIR", help="Also load the *.toml rules in this folder."),
]

_SPAN = re.compile(r"(\d{1,9}(?:\.\d+)?) ?([smhdw])")
_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400, "w": 604800}


def parse_scope(nodes: list[str] | None, jobs: list[str] | None, since: str | None) -> "Scope":
    from raydoctor.diagnosis.scope import Scope

    moment, span = (None, None) if since is None else _parse_since(since.strip())
    return Scope(nodes=tuple(nodes or ()), jobs=tuple(jobs or ()), since=moment, last_seconds=span)


def _parse_since(text: str) -> tuple[float | None, float | None]:
    if re.fullmatch(f"(?:{_SPAN.pattern})+", text):
        span = sum(float(number) * _SECONDS[unit] for number, unit in _SPAN.findall(text))
        if not span:
            raise RaydoctorError(f"--since {text} leaves no time to look at. Give a span such as 90m or 2d.")
        return None, span
    try:
        # As the report, Ray's logs and ISO 8601 each write it. Python 3.10 reads no "Z".
        moment = datetime.fromisoformat(re.sub(r" ?(Z|UTC)$", "+00:00", text).replace(",", "."))
    except ValueError:
        raise RaydoctorError(
            f"--since cannot read {text!r}. Give a span such as 90m or 2d, or a time like 2026-03-01T14:00."
        ) from None
    return (moment if moment.tzinfo else moment.replace(tzinfo=timezone.utc)).timestamp(), None
