"""raydoctor watch"""

import signal
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from raydoctor.api import bundles
from raydoctor.api.options import CollectOptions
from raydoctor.cli import bundling
from raydoctor.cli.bundling import BundleFile
from raydoctor.cli.collect_options import with_collect_options
from raydoctor.cli.reporting import Threshold
from raydoctor.collect.connectors.registry import traits
from raydoctor.errors import RaydoctorError

EXAMPLES = """
  raydoctor watch
  raydoctor watch --duration 3600 -o hour.zip
  raydoctor watch --collect-on error -o /mnt/recordings/head.zip
"""


@with_collect_options
def watch(
    options: CollectOptions,
    output: BundleFile = None,
    interval: Annotated[
        float, typer.Option("--interval", metavar="SECONDS", min=0.2, max=86400, help="Time between samples.")
    ] = 10,
    duration: Annotated[
        float | None, typer.Option("--duration", metavar="SECONDS", min=1, help="Stop after this long.")
    ] = None,
    collect_on: Annotated[
        Threshold | None,
        typer.Option(
            "--collect-on",
            metavar="SEVERITY",
            help="Also collect a bundle when a finding at least this severe first appears: warning or error.",
        ),
    ] = None,
) -> None:
    """Record a cluster over time, and print each new finding.

    Schedules nothing on Ray. The bundle is rewritten at least once a minute, and a last time on Ctrl-C, on
    SIGTERM or at the end of --duration.
    """
    from raydoctor.report.terminal import print_report
    from raydoctor.rules.catalogue import Catalogue
    from raydoctor.watch.bundles import Bundler
    from raydoctor.watch.display import Display
    from raydoctor.watch.watcher import Watcher

    if traits(options.access().via).starts_tasks:
        raise RaydoctorError(f"watch schedules nothing on Ray, so it cannot go --via {options.via}.")
    catalogue = Catalogue()
    settings = replace(
        options.settings(lambda: catalogue.anchors), schedule=False, literals=catalogue.anchors
    )
    destination, redactor = bundling.parse_destination(output), options.redactor()
    bundler = Bundler(
        settings,
        redactor,
        options.anonymize,
        diagnose=partial(bundles.add_diagnosis, catalogue=catalogue, user_logs=settings.user_logs),
        commit=partial(bundles.commit, cap=settings.max_size, user_logs=settings.user_logs),
    )
    screen = bundling.screen_for(destination)
    watcher = Watcher(bundler, destination, interval, Display(screen, redactor.text))
    if collect_on:
        watcher.collect_on(collect_on.value, destination or bundling.parse_destination(None) or Path())
    if options.address or options.hosts or settings.access.selected == "kubernetes":
        watcher.connect()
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
