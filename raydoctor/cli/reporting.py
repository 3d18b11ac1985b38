"""The options and the output of the commands that print a report."""

from collections.abc import Callable
from enum import Enum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, TextIO

import typer

if TYPE_CHECKING:
    from raydoctor.api.analysis import Analysis
    from raydoctor.diagnosis.model import Report


class Format(str, Enum):
    terminal = "terminal"
    json = "json"
    markdown = "markdown"
    html = "html"


class Threshold(str, Enum):
    warning = "warning"
    error = "error"


ReportFormat = Annotated[
    Format | None,
    typer.Option(
        "--format",
        metavar="FORMAT",
        help="terminal, json, markdown or html. [default: from -o's suffix, else terminal]",
    ),
]
ReportFile = Annotated[
    Path | None, typer.Option("--output", "-o", metavar="FILE", help="Write the report to this file.")
]
FailOn = Annotated[
    Threshold | None,
    typer.Option(
        "--fail-on",
        metavar="SEVERITY",
        help="Exit with status 1 if a finding is at least this severe: warning or error.",
    ),
]
Ignore = Annotated[
    list[str] | None, typer.Option("--ignore", metavar="ID", help="Skip this rule. May be repeated.")
]


def exit_if_severe(report: "Report", fail_on: Threshold | None) -> None:
    from raydoctor.diagnosis.model import SEVERITY_RANK

    if fail_on and any(
        SEVERITY_RANK[each.severity] <= SEVERITY_RANK[fail_on.value] for each in report.findings
    ):
        raise typer.Exit(1)


def writer_for(format: Format, inputs: list[str]) -> "Callable[[Analysis, TextIO], object]":
    """Return the function that writes this format. The other formats are not imported."""
    if format is Format.html:
        from raydoctor.report.html.document import render_html

        return lambda analysis, file: file.write(render_html(analysis.report, analysis.facts))
    if format is Format.json:
        from raydoctor.report.json import render_json

        return lambda analysis, file: file.write(render_json(analysis.report))
    if format is Format.markdown:
        from raydoctor.report.markdown import render_markdown

        return lambda analysis, file: file.write(render_markdown(analysis.report))
    from raydoctor.report.terminal import print_report

    return lambda analysis, file: print_report(analysis.report, file, inputs)
