"""The destination and the progress display of the commands that write a bundle."""

import logging
import signal
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO

from raydoctor.api.bundles import STDOUT, destination_of
from raydoctor.cli.output import check_stdout_is_open
from raydoctor.errors import RaydoctorError


def parse_destination(output: str | None) -> Path | None:
    """Return the path that -o names, or None for standard output."""
    if output == STDOUT:
        check_stdout_is_open()
        if sys.stdout.isatty():
            raise RaydoctorError("-o - would write a zip to the terminal. Redirect it, or name a file.")
    return destination_of(output)


def screen_for(destination: Path | None) -> TextIO:
    """Return where the report goes: standard output, unless that is closed or gets the zip."""
    return sys.stdout if destination and sys.stdout else sys.stderr


def say(message: str) -> None:
    print(message, file=sys.stderr)


@contextmanager
def progress_line() -> Iterator[Callable[[str], None]]:
    """Show progress as a spinner on a terminal, else as lines. Meanwhile, SIGTERM acts like Ctrl-C."""
    previous = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        # The lines of --verbose would break a spinner.
        if sys.stderr.isatty() and not logging.getLogger("raydoctor").isEnabledFor(logging.DEBUG):
            from rich.console import Console
            from rich.text import Text

            with Console(stderr=True).status("", spinner="line") as status:
                yield lambda step: status.update(Text(step))
        else:
            yield lambda step: say(f"{step}...")
    finally:
        signal.signal(signal.SIGTERM, previous)
