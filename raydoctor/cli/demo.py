"""raydoctor demo"""

from raydoctor.api import bundles
from raydoctor.api.options import CollectOptions
from raydoctor.bundle.own_files import is_bundle
from raydoctor.cli import bundling, options
from raydoctor.cli.output import check_destination

EXAMPLES = """
  raydoctor demo
  raydoctor demo -o demo.zip && raydoctor analyze demo.zip -o demo.html
"""


@options.bundle_file
def demo(output: str | None) -> None:
    """Break a throwaway Ray cluster, and diagnose it.

    Stages a failed job, a slow job and five other faults. Needs Linux and Ray. It uses loopback and its own
    folders and ports, and leaves other clusters alone.
    """
    from raydoctor.demo.cluster import troubled_cluster
    from raydoctor.report.terminal import print_report

    destination = bundling.parse_destination(output)
    check_destination(destination, [], is_bundle)
    with bundling.progress_line() as progress, troubled_cluster(progress) as address:
        written = bundles.collect(CollectOptions(output, address=address, via="local", profile=2), progress)
    assert written.report
    print_report(written.report, bundling.screen_for(destination))
    bundling.say(f"\n{written.notes[-1]}")
