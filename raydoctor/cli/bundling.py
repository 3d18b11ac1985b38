"""What the commands that write a bundle share: the SAFETY options, and finishing the bundle."""

import re
import signal
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import datetime, timezone
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from raydoctor import phrases
from raydoctor.errors import RaydoctorError

if TYPE_CHECKING:
    from raydoctor.bundle.writer import BundleWriter
    from raydoctor.diagnosis.model import Report
    from raydoctor.diagnosis.scope import Scope
    from raydoctor.rules.catalogue import Catalogue

DEFAULT_MAX_SIZE = "25MB"

BundleFile = Annotated[
    str | None,
    typer.Option(
        "--output",
        "-o",
        metavar="FILE",
        help="The bundle; - is standard output. [default: raydoctor-<UTC time>.zip]",
    ),
]
MaxSize = Annotated[
    str, typer.Option("--max-size", metavar="SIZE", help="Cut logs so that the zip fits; 0 is no cap.")
]
Anonymize = Annotated[
    bool,
    typer.Option("--anonymize", help="Also replace addresses, host names, user names and e-mail addresses."),
]
RedactPatterns = Annotated[
    list[str] | None, typer.Option("--redact", metavar="REGEX", help="Also mask this. May be repeated.")
]
NoUserLogs = Annotated[
    bool, typer.Option("--no-user-logs", help="Of workers' and drivers' own output, keep only crash traces.")
]

_SIZE = re.compile(r"(\d{1,15}(?:\.\d+)?) ?(?:([kmgt])(i)?)?b?", re.IGNORECASE)


def parse_size(text: str) -> int | None:
    """None is no cap."""
    match = _SIZE.fullmatch(text.strip())
    if not match:
        raise RaydoctorError(f"--max-size cannot read {text!r}. Give a size such as 10MB, or 0 for no cap.")
    power = " kmgt".index((match[2] or " ").lower())
    return int(float(match[1]) * (1024 if match[3] else 1000) ** power) or None


def parse_destination(output: str | None) -> Path | None:
    """None is standard output."""
    if output == "-":
        if sys.stdout.isatty():
            raise RaydoctorError("-o - would write a zip to the terminal. Redirect it, or name a file.")
        return None
    return Path(output or datetime.now(timezone.utc).strftime("raydoctor-%Y%m%dT%H%M%SZ.zip"))


def say(message: str) -> None:
    print(message, file=sys.stderr)


@contextmanager
def progress_line() -> Iterator[Callable[[str], None]]:
    """A spinner on a terminal, plain lines elsewhere. SIGTERM unwinds like Ctrl-C meanwhile."""
    previous = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        if sys.stderr.isatty():
            from rich.console import Console
            from rich.text import Text

            with Console(stderr=True).status("", spinner="line") as status:
                yield lambda step: status.update(Text(step))
        else:
            yield lambda step: say(f"{step}...")
    finally:
        signal.signal(signal.SIGTERM, previous)


def add_diagnosis(writer: "BundleWriter", catalogue: "Catalogue", scope: "Scope | None" = None) -> "Report":
    """Diagnose what is staged, and stage the result as report.md."""
    from raydoctor.bundle.model import REPORT
    from raydoctor.diagnosis.engine import diagnose
    from raydoctor.facts.base import Facts
    from raydoctor.report.markdown import render_markdown

    report = diagnose(Facts(writer.staged(), catalogue.patterns), catalogue, scope)
    writer.add(REPORT, [render_markdown(report).encode()])
    return report


def commit(writer: "BundleWriter", cap: int | None, user_logs: bool) -> list[str]:
    """Write the bundle within its cap, and return what the user should know of it."""
    from raydoctor.collect.logs.size_cap import enforce
    from raydoctor.probe.logs import SIZE_CAP

    enforce(writer, cap)
    manifest = writer.staged().manifest
    size = writer.commit()
    notes = []
    cut = sum(any(cut.reason == SIZE_CAP for cut in entry.cuts) for entry in manifest.files)
    if cap and (cut or any(SIZE_CAP in outcome.reason for outcome in manifest.sources)):
        notes.append(
            f"To fit {phrases.size(cap)}, {phrases.plural(cut, 'file was', 'files were')} cut, errors last. "
            "`raydoctor inspect` lists what is missing; --max-size 0 keeps everything."
        )
    if manifest.anonymized:
        notes.append(_save_stand_ins(writer))
    if user_logs:
        notes.append(
            "Credentials are masked, but not data that your code printed: --no-user-logs leaves that out."
        )
    return [*notes, f"Wrote {writer.destination or 'the bundle'} ({phrases.size(size)})."]


def _save_stand_ins(writer: "BundleWriter") -> str:
    from raydoctor.bundle import tables
    from raydoctor.bundle.archive import atomic_file

    path = (writer.destination or parse_destination(None) or Path()).with_suffix(".private-map.json")
    try:
        with atomic_file(path) as file:
            file.write(tables.encode(writer.redactor.stand_ins))
    except OSError as error:
        return f"The names behind the stand-ins could not be saved in {path}: {error.strerror}."
    return f"The names behind the stand-ins are in {path}: keep that file to yourself."
