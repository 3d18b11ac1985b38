"""raydoctor diff"""

from contextlib import ExitStack
from enum import Enum
from pathlib import Path
from typing import Annotated

import typer

from raydoctor.cli.options import Keep
from raydoctor.cli.output import check_destination, format_of, open_output
from raydoctor.errors import RaydoctorError

EXAMPLES = """
  raydoctor diff monday.zip tuesday.zip
  raydoctor diff works.zip fails.zip -o changes.md
  raydoctor diff bundle.zip --job nightly-41 --job nightly-42
"""


class Format(str, Enum):
    terminal = "terminal"
    json = "json"
    markdown = "markdown"


def diff(
    a: Annotated[str, typer.Argument(metavar="A", help="The earlier bundle, or the one that works.")],
    b: Annotated[
        str | None, typer.Argument(metavar="[B]", help="The later bundle, or the one that does not.")
    ] = None,
    job: Annotated[
        list[str] | None,
        typer.Option(
            "--job", metavar="JOB", help="Give it twice: the job that works, then the one that does not."
        ),
    ] = None,
    format: Annotated[
        Format | None,
        typer.Option(
            "--format",
            metavar="FORMAT",
            help="terminal, json or markdown. By default it follows -o's suffix, else terminal.",
        ),
    ] = None,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="FILE", help="Write the comparison to this file.")
    ] = None,
    keep: Keep = None,
) -> None:
    """Show what changed between two bundles, or two jobs.

    Compares findings, jobs, nodes, versions, configuration and counts. Either input can also be anything that
    `analyze` reads. Exits with 0 whether or not they differ.
    """
    from raydoctor.api.analysis import analyzed
    from raydoctor.diagnosis.engine import diagnose
    from raydoctor.diagnosis.scope import Scope
    from raydoctor.diff import render
    from raydoctor.diff.compare import compare

    chosen = format.value if format else format_of(output)
    if chosen == "html":
        raise RaydoctorError("diff writes no HTML. Give -o a .md, .json or .txt file.")
    if a == b == "-":
        raise RaydoctorError("Only one of A and B can be standard input.")
    jobs = job or []
    if len(jobs) not in (0, 2) or not (b or jobs):
        raise RaydoctorError(
            "Give two inputs, or --job twice: the job that works, then the one that does not."
        )
    check_destination(output, [a, b or a])
    with ExitStack() as stack:
        before = stack.enter_context(analyzed([a], Scope(jobs=tuple(jobs[:1])), keep=keep or ()))
        later = Scope(jobs=tuple(jobs[1:]))
        if b:
            after = stack.enter_context(analyzed([b], later, keep=keep or ()))
            result = compare((before.facts, after.facts), (before.report, after.report), jobs)
        else:
            reports = before.report, diagnose(before.facts, before.catalogue, later)
            result = compare((before.facts, before.facts), reports, jobs)
    with open_output(output, document=chosen != "terminal") as file:
        if chosen == "terminal":
            render.print_diff(result, file)
        else:
            file.write(render.render_json(result) if chosen == "json" else render.render_markdown(result))
