"""raydoctor analyze"""

import sys
from typing import Annotated

import typer

from raydoctor.api.arguments import parse_scope
from raydoctor.cli.options import Inputs, Jobs, Keep, Nodes, RulesDir, Since
from raydoctor.cli.output import check_destination, format_of, open_output
from raydoctor.cli.reporting import (
    FailOn,
    Format,
    Ignore,
    ReportFile,
    ReportFormat,
    exit_if_severe,
    writer_for,
)
from raydoctor.phrases import listing

EXAMPLES = """
  raydoctor analyze bundle.zip
  raydoctor analyze /tmp/ray/session_latest/logs --since 90m
  kubectl logs my-head-pod | raydoctor analyze -
  raydoctor analyze train.ipynb
  raydoctor analyze bundle.zip -o report.html
  raydoctor analyze bundle.zip --fail-on error --ignore clock-skew
"""


def analyze(
    inputs: Inputs,
    node: Nodes = None,
    job: Jobs = None,
    since: Since = None,
    format: ReportFormat = None,
    output: ReportFile = None,
    fail_on: FailOn = None,
    rule: Annotated[
        list[str] | None, typer.Option("--rule", metavar="ID", help="Show only this rule. May be repeated.")
    ] = None,
    ignore: Ignore = None,
    rules_dir: RulesDir = None,
    keep: Keep = None,
) -> None:
    """Say what went wrong, from a bundle, logs or pasted output.

    Works offline. Exits with 0 whatever it finds, 1 if a finding reaches --fail-on, and 2 for wrong usage
    or unreadable input.
    """
    from raydoctor.api.analysis import analyzed

    scope = parse_scope(node, job, since)
    check_destination(output, inputs)
    format = format or Format(format_of(output))
    # Custom rules renumber the findings, which the suggested commands name.
    write = writer_for(format, [] if rules_dir else inputs)
    with (
        analyzed(inputs, scope, rule or (), ignore or (), rules_dir, keep or ()) as analysis,
        open_output(output, document=format is not Format.terminal) as file,
    ):
        write(analysis, file)
    is_calm = all(finding.severity == "info" for finding in analysis.report.findings)
    if is_calm and (flags := analysis.report.narrowed_by):
        print(f"Narrowed by {listing(flags, 5)}: a fault outside that would not show.", file=sys.stderr)
    exit_if_severe(analysis.report, fail_on)
