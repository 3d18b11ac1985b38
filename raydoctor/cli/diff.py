"""raydoctor diff"""

from enum import Enum
from pathlib import Path
from typing import Annotated

import typer

from raydoctor.cli.output import check_destination, format_of, open_output
from raydoctor.errors import RaydoctorError

EXAMPLES = """
  raydoctor diff monday.zip tuesday.zip
  raydoctor diff works.zip fails.zip -o changes.md
"""


class Format(str, Enum):
    terminal = "terminal"
    json = "json"
    markdown = "markdown"


def diff(
    a: Annotated[str, typer.Argument(metavar="A", help="The earlier bundle, or the one that works.")],
    b: Annotated[str, typer.Argument(metavar="B", help="The later bundle, or the one that does not.")],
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
) -> None:
    """Show what changed between two bundles.

    Compares findings, nodes, versions, configuration and counts. Either input can also be anything that
    `analyze` reads. Exits with 0 whether or not they differ.
    """
    from raydoctor.api.analysis import analyzed
    from raydoctor.diff import render
    from raydoctor.diff.compare import compare

    chosen = format.value if format else format_of(output)
    if chosen == "html":
        raise RaydoctorError("diff writes no HTML. Give -o a .md, .json or .txt file.")
    if a == b == "-":
        raise RaydoctorError("Only one of A and B can be standard input.")
    check_destination(output, [a, b])
    with analyzed([a]) as before, analyzed([b]) as after:
        result = compare((before.facts, after.facts), (before.report, after.report))
    with open_output(output, document=chosen != "terminal") as file:
        if chosen == "terminal":
            render.print_diff(result, file)
        else:
            file.write(render.render_json(result) if chosen == "json" else render.render_markdown(result))
