"""raydoctor check"""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from raydoctor.api.options import CollectOptions
from raydoctor.cli import options, reporting
from raydoctor.cli.options import option
from raydoctor.cli.output import check_destination, format_of, open_output

EXAMPLES = """
  raydoctor check
  raydoctor check --python .venv/bin/python --fail-on warning
  raydoctor check --cluster my-cluster --namespace ml
"""


@option("--python", value="PATH", help="Check this interpreter and this host, and no cluster.")
@options.report
@options.cluster
@options.masking
def check(
    python: str | None,
    format: str | None,
    output: Path | None,
    fail_on: str | None,
    ignore: Sequence[str],
    **values: Any,
) -> None:
    """Find what will break Ray, before anything has failed.

    Checks a Python environment and this host. If a cluster runs here or is named, it checks every node,
    compares their packages, and tries the ports between them.
    """
    from raydoctor.api.check import checked

    given = CollectOptions(**values)
    check_destination(output, [])
    format = format or format_of(output)
    with (
        checked(given, python, ignore) as analysis,
        open_output(output, document=format != "terminal") as file,
    ):
        report = analysis.report
        if format == "terminal" and not (report.findings or report.gaps or report.not_checked):
            print(report.verdict, file=file)
        else:
            reporting.writer_for(format, [])(analysis, file)
    reporting.exit_if_severe(report, fail_on)
