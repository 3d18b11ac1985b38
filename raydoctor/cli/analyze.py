"""raydoctor analyze"""

import sys
from collections.abc import Callable
from enum import Enum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, TextIO

import typer

from raydoctor.api.arguments import parse_scope
from raydoctor.cli.options import Inputs, Jobs, Keep, Nodes, RulesDir, Since
from raydoctor.cli.output import check_destination, format_of, open_output
from raydoctor.phrases import listing

if TYPE_CHECKING:
    from raydoctor.api.analysis import Analysis

EXAMPLES = """
  raydoctor analyze bundle.zip
  raydoctor analyze /tmp/ray/session_latest/logs --since 90m
  kubectl logs my-head-pod | raydoctor analyze -
  raydoctor analyze train.ipynb
  raydoctor analyze bundle.zip -o report.html
  raydoctor analyze bundle.zip --fail-on error --ignore clock-skew
"""


class Format(str, Enum):
    terminal = "terminal"
    json = "json"
    markdown = "markdown"
    html = "html"


class Threshold(str, Enum):
    warning = "warning"
    error = "error"


def analyze(
    inputs: Inputs,
    node: Nodes = None,
    job: Jobs = None,
    since: Since = None,
    format: Annotated[
        Format | None,
        typer.Option(
            "--format",
            metavar="FORMAT",
            help="terminal, json, markdown or html. [default: from -o's suffix, else terminal]",
        ),
    ] = None,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="FILE", help="Write the report to this file.")
    ] = None,
    fail_on: Annotated[
        Threshold | None,
        typer.Option(
            "--fail-on",
            metavar="SEVERITY",
            help="Exit with status 1 if a finding is at least this severe: warning or error.",
        ),
    ] = None,
    rule: Annotated[
        list[str] | None, typer.Option("--rule", metavar="ID", help="Show only this rule. May be repeated.")
    ] = None,
    ignore: Annotated[
        list[str] | None, typer.Option("--ignore", metavar="ID", help="Skip this rule. May be repeated.")
    ] = None,
    rules_dir: RulesDir = None,
    keep: Keep = None,
) -> None:
    """Say what went wrong, from a bundle, logs or pasted output.

    Works offline. Exits with 0 whatever it finds, 1 if a finding reaches --fail-on, and 2 for wrong usage
    or unreadable input.
    """
    from raydoctor.api.analysis import analyzed
    from raydoctor.diagnosis.model import SEVERITY_RANK

    scope = parse_scope(node, job, since)
    check_destination(output, inputs)
    format = format or Format(format_of(output))
    # Custom rules renumber the findings, which the suggested commands name.
    write = _writer(format, [] if rules_dir else inputs)
    with (
        analyzed(inputs, scope, rule or (), ignore or (), rules_dir, keep or ()) as analysis,
        open_output(output, document=format is not Format.terminal) as file,
    ):
        write(analysis, file)
    is_calm = all(finding.severity == "info" for finding in analysis.report.findings)
    if is_calm and (flags := analysis.report.narrowed_by):
        print(f"Narrowed by {listing(flags, 5)}: a fault outside that would not show.", file=sys.stderr)
    ranks = [SEVERITY_RANK[finding.severity] for finding in analysis.report.findings]
    if fail_on and any(rank <= SEVERITY_RANK[fail_on.value] for rank in ranks):
        raise typer.Exit(1)


def _writer(format: Format, inputs: list[str]) -> "Callable[[Analysis, TextIO], object]":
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
