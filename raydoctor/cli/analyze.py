"""raydoctor analyze"""

import sys
from collections.abc import Sequence
from pathlib import Path

from raydoctor.api.arguments import parse_scope
from raydoctor.cli import options
from raydoctor.cli.output import check_destination, format_of, open_output
from raydoctor.cli.reporting import exit_if_severe, writer_for
from raydoctor.phrases import listing

EXAMPLES = """
  raydoctor analyze bundle.zip
  raydoctor analyze /tmp/ray/session_latest/logs --since 90m
  kubectl logs my-head-pod | raydoctor analyze -
  raydoctor analyze train.ipynb
  raydoctor analyze bundle.zip -o report.html
  raydoctor analyze bundle.zip --fail-on error --ignore clock-skew
"""


@options.inputs
@options.scope
@options.report
@options.rule
@options.rules_dir
@options.masking
def analyze(
    inputs: Sequence[str],
    nodes: Sequence[str],
    jobs: Sequence[str],
    since: str | None,
    format: str | None,
    output: Path | None,
    fail_on: str | None,
    ignore: Sequence[str],
    rule: Sequence[str],
    rules_dir: Path | None,
    redact: Sequence[str],
    keep: Sequence[str],
) -> None:
    """Say what went wrong, from a bundle, logs or pasted output.

    INPUT is a bundle, a log folder, an archive, a notebook or a text file; - is standard input. Works
    offline. Exits with 0 whatever it finds, 1 if a finding reaches --fail-on, and 2 for wrong usage or
    unreadable input.
    """
    from raydoctor.api.analysis import analyzed

    scope = parse_scope(nodes, jobs, since)
    check_destination(output, inputs)
    format = format or format_of(output)
    # Custom rules renumber the findings, which the suggested commands name.
    write = writer_for(format, [] if rules_dir else list(inputs))
    with (
        analyzed(inputs, scope, rule, ignore, rules_dir, redact, keep) as analysis,
        open_output(output, document=format != "terminal") as file,
    ):
        write(analysis, file)
    is_calm = all(finding.severity == "info" for finding in analysis.report.findings)
    if is_calm and (flags := analysis.report.narrowed_by):
        print(f"Narrowed by {listing(flags, 5)}: a fault outside that would not show.", file=sys.stderr)
    exit_if_severe(analysis.report, fail_on)
