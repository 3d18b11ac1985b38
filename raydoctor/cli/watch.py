"""raydoctor watch"""

import signal
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

import click

from raydoctor.api.options import CollectOptions
from raydoctor.cli import bundling, options
from raydoctor.cli.options import seconds
from raydoctor.collect.connectors.registry import traits
from raydoctor.errors import RaydoctorError

EXAMPLES = """
  raydoctor watch
  raydoctor watch --duration 3600 -o hour.zip
  raydoctor watch --collect-on error -o /mnt/recordings/head.zip
"""


@options.bundle_file
@seconds("--interval", "Time between samples.", 0.2, 86400, default=10)
@seconds("--duration", "Stop after this long.", 1)
@click.option(
    "--collect-on",
    type=options.SEVERITY,
    help="Also collect a bundle when a finding at least this severe first appears.",
)
@options.cluster
@options.safety
@options.rules_dir
def watch(
    output: str | None,
    interval: float,
    duration: float | None,
    collect_on: Literal["warning", "error"] | None,
    **values: Any,
) -> None:
    """Record a cluster over time, and print each new finding.

    Schedules nothing on Ray. The bundle is rewritten at least once a minute, and a last time on Ctrl-C, on
    SIGTERM or at the end of --duration.
    """
    from raydoctor.bundle.archive import set_aside
    from raydoctor.bundle.own_files import is_bundle
    from raydoctor.finishing import catalogue
    from raydoctor.report.terminal import print_report
    from raydoctor.watch.bundles import Bundler
    from raydoctor.watch.display import Display
    from raydoctor.watch.watcher import Watcher

    given = CollectOptions(**values)
    if traits(given.access().via).starts_tasks:
        raise RaydoctorError(f"watch schedules nothing on Ray, so it cannot go --via {given.via}.")
    settings = given.settings()
    settings = replace(settings, schedule=False, literals=catalogue(settings.rules_dir).anchors)
    destination, redactor = bundling.parse_destination(output), given.redactor()
    bundler = Bundler(settings, redactor, given.anonymize)
    screen = bundling.screen_for(destination)
    watcher = Watcher(bundler, destination, interval, Display(screen, redactor.text))
    if collect_on:
        watcher.collect_on(collect_on, destination or bundling.parse_destination(None) or Path())
    if given.address or given.hosts or settings.access.names_cluster:
        watcher.connect()
    # After a container's restart, the last recording may be the only trace of why.
    if destination and is_bundle(destination):
        with suppress(OSError):
            set_aside(destination, destination)
    bundling.say(f"Recording to {destination or 'standard output'}, a sample every {interval:g} s.")
    with _stopping(watcher.stop):
        watcher.record(duration)
        with suppress(OSError):
            bundling.say("Collecting a last time...")
        report, notes = watcher.finish()
    # The terminal may be gone by now.
    with suppress(OSError):
        print(file=screen)
        print_report(report, screen)
    with suppress(OSError):
        bundling.say("\n".join(["", *notes]))


@contextmanager
def _stopping(stop: Callable[[], None]) -> Iterator[None]:
    """Make signals end the watch cleanly. A second Ctrl-C ends it at once, and keeps the last bundle."""

    def handle(number: int, frame: object) -> None:
        signal.signal(signal.SIGINT, signal.default_int_handler)
        stop()

    numbers = [signal.SIGINT, signal.SIGTERM]
    # Under nohup, SIGHUP is ignored.
    if hasattr(signal, "SIGHUP") and signal.getsignal(signal.SIGHUP) is not signal.SIG_IGN:
        numbers.append(signal.SIGHUP)
    previous = {number: signal.signal(number, handle) for number in numbers}
    try:
        yield
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)
