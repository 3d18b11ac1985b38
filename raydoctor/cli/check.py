"""raydoctor check"""

from typing import Annotated

import typer

from raydoctor.api.options import CollectOptions
from raydoctor.cli import cluster_options as reach
from raydoctor.cli import reporting
from raydoctor.cli.options import Keep
from raydoctor.cli.output import check_destination, format_of, open_output
from raydoctor.cli.reporting import Format
from raydoctor.collect.connectors.registry import AUTO

EXAMPLES = """
  raydoctor check
  raydoctor check --python .venv/bin/python --fail-on warning
  raydoctor check --cluster my-cluster --namespace ml
"""


def check(
    python: Annotated[
        str | None,
        typer.Option(
            "--python", metavar="PATH", help="Check this interpreter and this host, and no cluster."
        ),
    ] = None,
    format: reporting.ReportFormat = None,
    output: reporting.ReportFile = None,
    fail_on: reporting.FailOn = None,
    ignore: reporting.Ignore = None,
    address: reach.Address = None,
    via: reach.Via = AUTO,
    header: reach.Headers = None,
    ca_cert: reach.CaCert = None,
    cluster: reach.Cluster = None,
    namespace: reach.Namespace = None,
    context: reach.Context = None,
    host: reach.Hosts = None,
    exec_template: reach.Exec = None,
    keep: Keep = None,
) -> None:
    """Find what will break Ray, before anything has failed.

    Checks a Python environment and this host. If a cluster runs here or is named, it checks every node,
    compares their packages, and tries the ports between them.
    """
    from raydoctor.api.check import checked

    options = CollectOptions(
        address=address,
        via=via,
        headers=header or (),
        ca_cert=ca_cert,
        cluster=cluster,
        namespace=namespace,
        context=context,
        hosts=host or (),
        exec_template=exec_template,
        keep=keep or (),
    )
    check_destination(output, [])
    format = format or Format(format_of(output))
    with (
        checked(options, python, ignore or ()) as analysis,
        open_output(output, document=format is not Format.terminal) as file,
    ):
        report = analysis.report
        if format is Format.terminal and not (report.findings or report.gaps or report.not_checked):
            print(report.verdict, file=file)
        else:
            reporting.writer_for(format, [])(analysis, file)
    reporting.exit_if_severe(report, fail_on)
