"""Arguments and options that several commands share."""

from pathlib import Path
from typing import Annotated

import typer

Inputs = Annotated[
    list[str],
    typer.Argument(
        metavar="INPUT",
        help="Bundles, log folders, archives, notebooks or text files; - is standard input.",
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
Keep = Annotated[
    list[str] | None,
    typer.Option(
        "--keep", metavar="REGEX", help="Do not mask a value that only looks secret. May be repeated."
    ),
]
RulesDir = Annotated[
    Path | None,
    typer.Option("--rules-dir", metavar="DIR", help="Also load the *.toml rules in this folder."),
]
