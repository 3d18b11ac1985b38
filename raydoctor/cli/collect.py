"""raydoctor collect"""

import sys
import time
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from raydoctor.cli import bundling
from raydoctor.cli import cluster_options as reach
from raydoctor.cli.bundling import Anonymize, BundleFile, MaxSize, NoUserLogs, RedactPatterns
from raydoctor.cli.options import Jobs, Nodes, Since, parse_scope
from raydoctor.errors import RaydoctorError

if TYPE_CHECKING:
    from raydoctor.rules.catalogue import Catalogue

EXAMPLES = """
  raydoctor collect
  raydoctor collect --since 90m --anonymize -o bundle.zip
  raydoctor collect --profile 10 --perf
  raydoctor collect --cluster my-cluster --namespace ml
  raydoctor collect --address http://localhost:8265
  raydoctor collect --host head --host worker-1
  raydoctor collect --session-dir /tmp/ray/session_latest
"""


def collect(
    address: reach.Address = None,
    via: reach.Via = reach.Way.auto,
    header: reach.Headers = None,
    ca_cert: reach.CaCert = None,
    cluster: reach.Cluster = None,
    namespace: reach.Namespace = None,
    context: reach.Context = None,
    host: reach.Hosts = None,
    exec_template: reach.Exec = None,
    node: Nodes = None,
    job: Jobs = None,
    since: Since = None,
    max_size: MaxSize = bundling.DEFAULT_MAX_SIZE,
    anonymize: Anonymize = False,
    redact: RedactPatterns = None,
    no_user_logs: NoUserLogs = False,
    output: BundleFile = None,
    session_dir: Annotated[
        Path | None,
        typer.Option("--session-dir", metavar="DIR", help="Read only this folder; contact no cluster."),
    ] = None,
    timeout: Annotated[
        float, typer.Option("--timeout", metavar="SECONDS", min=1, help="Stop collecting after this long.")
    ] = 120,
    sample: Annotated[
        float, typer.Option("--sample", metavar="SECONDS", min=0.1, help="Time between the two CPU samples.")
    ] = 2,
    profile: Annotated[
        float | None,
        typer.Option(
            "--profile", metavar="SECONDS", min=1, help="Profile the busiest processes with py-spy."
        ),
    ] = None,
    native: Annotated[
        bool, typer.Option("--native", help="Add native frames to stacks. This pauses each process briefly.")
    ] = False,
    perf: Annotated[bool, typer.Option("--perf", help="Add `perf record` and `perf sched latency`.")] = False,
    wake_idle: Annotated[
        bool, typer.Option("--wake-idle", help="Run tasks on idle nodes too, which delays their scale-down.")
    ] = False,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="List hosts, sources and sizes; write nothing.")
    ] = False,
    no_analyze: Annotated[
        bool, typer.Option("--no-analyze", help="Only collect; leave out the diagnosis.")
    ] = False,
) -> None:
    """Gather a cluster into a zip that is safe to post; diagnose it.

    Needs no arguments on a Ray node. It only reads, and a source that fails is recorded while the rest go on.
    """
    from raydoctor.bundle.writer import BundleWriter
    from raydoctor.collect.collector import Collector
    from raydoctor.collect.settings import Settings
    from raydoctor.redact.redactor import Redactor

    if sample + (profile or 0) > timeout / 2:
        raise RaydoctorError("--sample and --profile may take half of --timeout at most. Raise --timeout.")
    if session_dir and (address or cluster or namespace or context or host or exec_template):
        raise RaydoctorError(
            "--session-dir reads a folder on this host; drop the options that name a cluster."
        )
    scope, cap = parse_scope(node, job, since), bundling.parse_size(max_size)
    settings = Settings(
        access=reach.parse_access(
            address, via, header, ca_cert, cluster, namespace, context, host, exec_template
        ),
        nodes=scope.nodes,
        session_dir=session_dir,
        jobs=scope.jobs,
        since=time.time() - scope.last_seconds if scope.last_seconds else scope.since,
        max_size=cap,
        user_logs=not no_user_logs,
        literals=_catalogue().anchors if cap else (),
        timeout=timeout,
        sample=sample,
        profile=profile,
        native=native,
        perf=perf,
        wake_idle=wake_idle,
    )
    redactor = Redactor(redact or (), anonymize)
    if dry_run:
        from raydoctor.collect.dry_run import describe_plan

        print(describe_plan(settings, redactor))
        return
    destination = bundling.parse_destination(output)
    with BundleWriter(destination, redactor) as writer, bundling.progress_line() as progress:
        writer.manifest.anonymized = anonymize
        collector = Collector(settings, writer, progress)
        collector.run()
        progress("Writing the bundle" if no_analyze else "Diagnosing")
        report = None if no_analyze else bundling.add_diagnosis(writer, _catalogue(), scope)
        notes = [
            *map(redactor.text, collector.notes),
            *bundling.commit(writer, settings.max_size, settings.user_logs),
        ]
    if report:
        from raydoctor.report.terminal import print_report

        print_report(report, sys.stdout if destination else sys.stderr)
    bundling.say("\n".join(["", *notes]))


@cache
def _catalogue() -> "Catalogue":
    """Loaded only if it is needed, to choose lines or to diagnose."""
    from raydoctor.rules.catalogue import Catalogue

    return Catalogue()
