"""raydoctor demo"""

from raydoctor.cli import bundling
from raydoctor.cli.bundling import BundleFile

EXAMPLES = """
  raydoctor demo
  raydoctor demo -o demo.zip && raydoctor analyze demo.zip -o demo.html
"""


def demo(output: BundleFile = None) -> None:
    """Break a throwaway Ray cluster in five ways, and diagnose it.

    Needs Linux and Ray. It uses loopback and its own folders and ports, and leaves other clusters alone.
    """
    import sys

    from raydoctor.bundle.writer import BundleWriter
    from raydoctor.collect.collector import Collector
    from raydoctor.collect.settings import Access, Settings
    from raydoctor.demo.cluster import troubled_cluster
    from raydoctor.redact.redactor import Redactor
    from raydoctor.report.terminal import print_report
    from raydoctor.rules.catalogue import Catalogue

    destination, catalogue = bundling.parse_destination(output), Catalogue()
    cap = bundling.parse_size(bundling.DEFAULT_MAX_SIZE)
    with BundleWriter(destination, Redactor()) as writer, bundling.progress_line() as progress:
        with troubled_cluster(progress) as address:
            settings = Settings(
                access=Access(address=address, via="local"),
                max_size=cap,
                literals=catalogue.anchors,
                profile=2,
            )
            Collector(settings, writer, progress).run()
        report = bundling.add_diagnosis(writer, catalogue)
        written = bundling.commit(writer, cap, user_logs=True)[-1]
    print_report(report, sys.stdout if destination else sys.stderr)
    bundling.say(f"\n{written}")
