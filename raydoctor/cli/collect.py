"""raydoctor collect"""

from typing import Any

from raydoctor.api import bundles
from raydoctor.api.options import CollectOptions
from raydoctor.cli import bundling, options
from raydoctor.cli.options import flag, option, seconds

EXAMPLES = """
  raydoctor collect
  raydoctor collect --since 90m --anonymize -o bundle.zip
  raydoctor collect --profile 10 --perf
  raydoctor collect --cluster my-cluster --namespace ml
  raydoctor collect --address http://localhost:8265
  raydoctor collect --host head --host worker-1
  raydoctor collect --session-dir /tmp/ray/session_latest
"""


@options.scope
@options.bundle_file
@option("--session-dir", value="DIR", help="Read only this folder; contact no cluster.")
@seconds("--timeout", "Stop collecting after this long.", 1, default=CollectOptions.timeout)
@seconds("--sample", "Time between the two CPU samples.", 0.1, default=CollectOptions.sample)
@seconds("--profile", "Profile the busiest processes with py-spy.", 1)
@flag("--native", help="Add native frames to stacks. This pauses each process briefly.")
@flag("--perf", help="Add `perf record` and `perf sched latency`.")
@flag("--wake-idle", help="Run tasks on idle nodes too, which delays their scale-down.")
@flag("--dry-run", help="List hosts, sources and sizes; write nothing.")
@flag("--no-analyze", "analyze", turns_off=True, help="Only collect; leave out the diagnosis.")
@options.cluster
@options.safety
@options.rules_dir
def collect(output: str | None, dry_run: bool, **values: Any) -> None:
    """Gather a cluster into a zip that is safe to post; diagnose it.

    Needs no arguments on a Ray node. It changes nothing in the cluster. If a source fails, the report says
    so and the other sources are still collected.
    """
    given = CollectOptions(output, **values)
    if dry_run:
        from raydoctor.collect.dry_run import describe_plan

        print(describe_plan(given.settings(), given.redactor()))
        return
    destination = bundling.parse_destination(output)
    with bundling.progress_line() as progress:
        written = bundles.collect(given, progress)
    if written.report:
        from raydoctor.report.terminal import print_report

        print_report(written.report, bundling.screen_for(destination), [str(written.path or "-")])
    bundling.say("\n".join(["", *written.notes]))
