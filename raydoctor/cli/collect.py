"""raydoctor collect"""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from raydoctor.api import bundles
from raydoctor.api.options import CollectOptions
from raydoctor.cli import bundling
from raydoctor.cli.bundling import BundleFile
from raydoctor.cli.collect_options import with_collect_options
from raydoctor.cli.options import Jobs, Nodes, Since

EXAMPLES = """
  raydoctor collect
  raydoctor collect --since 90m --anonymize -o bundle.zip
  raydoctor collect --profile 10 --perf
  raydoctor collect --cluster my-cluster --namespace ml
  raydoctor collect --address http://localhost:8265
  raydoctor collect --host head --host worker-1
  raydoctor collect --session-dir /tmp/ray/session_latest
"""


@with_collect_options
def collect(
    options: CollectOptions,
    node: Nodes = None,
    job: Jobs = None,
    since: Since = None,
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

    Needs no arguments on a Ray node. It changes nothing in the cluster. If a source fails, the report says
    so and the other sources are still collected.
    """
    options = replace(
        options,
        output=output,
        session_dir=session_dir,
        nodes=node or (),
        jobs=job or (),
        since=since,
        timeout=timeout,
        sample=sample,
        profile=profile,
        native=native,
        perf=perf,
        wake_idle=wake_idle,
        analyze=not no_analyze,
    )
    if dry_run:
        from raydoctor.collect.dry_run import describe_plan

        print(describe_plan(bundles.settings_of(options), options.redactor()))
        return
    destination = bundling.parse_destination(output)
    with bundling.progress_line() as progress:
        written = bundles.collect(options, progress)
    if written.report:
        from raydoctor.report.terminal import print_report

        print_report(written.report, bundling.screen_for(destination), [str(written.path or "-")])
    bundling.say("\n".join(["", *written.notes]))
