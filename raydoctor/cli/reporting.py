"""The output and the exit status of the commands that print a report."""

from collections.abc import Callable
from typing import TYPE_CHECKING, TextIO

if TYPE_CHECKING:
    from raydoctor.api.analysis import Analysis
    from raydoctor.diagnosis.model import Report


def exit_if_severe(report: "Report", fail_on: str | None) -> None:
    if fail_on and any(finding.severity in ("error", fail_on) for finding in report.findings):
        raise SystemExit(1)


def writer_for(format: str, inputs: list[str]) -> "Callable[[Analysis, TextIO], object]":
    """Return the function that writes this format. The other formats are not imported."""
    if format == "html":
        from raydoctor.report.html.document import render_html

        return lambda analysis, file: file.write(render_html(analysis.report, analysis.facts))
    if format == "json":
        from raydoctor.report.json import render_json

        return lambda analysis, file: file.write(render_json(analysis.report))
    if format == "markdown":
        from raydoctor.report.markdown import render_markdown

        return lambda analysis, file: file.write(render_markdown(analysis.report))
    from raydoctor.report.terminal import print_report

    return lambda analysis, file: print_report(analysis.report, file, inputs)
