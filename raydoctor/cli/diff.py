"""raydoctor diff"""

from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

import click

from raydoctor.cli import options
from raydoctor.cli.options import option
from raydoctor.cli.output import check_destination, format_of, open_output
from raydoctor.errors import RaydoctorError

EXAMPLES = """
  raydoctor diff monday.zip tuesday.zip
  raydoctor diff works.zip fails.zip -o changes.md
  raydoctor diff bundle.zip --job nightly-41 --job nightly-42
"""


@click.argument("a")
@click.argument("b", required=False)
@click.option(
    "--job",
    "jobs",
    metavar="JOB",
    multiple=True,
    help="Give it twice: the job that works, then the one that does not.",
)
@click.option(
    "--format",
    type=click.Choice(["terminal", "json", "markdown"]),
    help="[default: from -o's suffix, else terminal]",
)
@option("--output", "-o", value="FILE", type=Path, help="Write the comparison to this file.")
@options.masking
def diff(
    a: str,
    b: str | None,
    jobs: Sequence[str],
    format: str | None,
    output: Path | None,
    redact: Sequence[str],
    keep: Sequence[str],
) -> None:
    """Show what changed between two bundles, or two jobs.

    Compares findings, jobs, nodes, versions, configuration and counts. A is the earlier input, or the one
    that works. Each can be anything that `analyze` reads. Exits with 0 whether or not they differ.
    """
    from raydoctor.api.analysis import analyzed
    from raydoctor.diagnosis.engine import diagnose
    from raydoctor.diagnosis.scope import Scope
    from raydoctor.diff import render
    from raydoctor.diff.compare import compare
    from raydoctor.report.json import render_json

    chosen = format or format_of(output)
    if chosen == "html":
        raise RaydoctorError("diff writes no HTML. Give -o a .md, .json or .txt file.")
    if a == b == "-":
        raise RaydoctorError("Only one of A and B can be standard input.")
    if len(jobs) not in (0, 2) or not (b or jobs):
        raise RaydoctorError(
            "Give two inputs, or --job twice: the job that works, then the one that does not."
        )
    check_destination(output, [a, b or a])
    with ExitStack() as stack:
        before = stack.enter_context(analyzed([a], Scope(jobs=tuple(jobs[:1])), redact=redact, keep=keep))
        later = Scope(jobs=tuple(jobs[1:]))
        if b:
            after = stack.enter_context(analyzed([b], later, redact=redact, keep=keep))
            result = compare((before.facts, after.facts), (before.report, after.report), jobs)
        else:
            reports = before.report, diagnose(before.facts, before.catalogue, later)
            result = compare((before.facts, before.facts), reports, jobs)
    with open_output(output, document=chosen != "terminal") as file:
        if chosen == "terminal":
            render.print_diff(result, file)
        else:
            file.write(render_json(result) if chosen == "json" else render.render_markdown(result))
