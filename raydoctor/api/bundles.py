"""Write bundles: collect a cluster or repack files, diagnose the result, and write the zip.

Imports are inside the functions so that `--help`, and a collection without a diagnosis, start quickly.
"""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import datetime, timezone
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from raydoctor import phrases
from raydoctor.api.arguments import parse_size
from raydoctor.api.options import CollectOptions, with_arguments_of
from raydoctor.bundle.masked_log import get_logger
from raydoctor.errors import RaydoctorError

if TYPE_CHECKING:
    from raydoctor.bundle.writer import BundleWriter
    from raydoctor.collect.settings import Settings
    from raydoctor.diagnosis.model import Report
    from raydoctor.diagnosis.scope import Scope
    from raydoctor.logs.evidence import Evidence
    from raydoctor.redact.redactor import Redactor
    from raydoctor.rules.catalogue import Catalogue

STDOUT = "-"

Progress = Callable[[str], None]

_log = get_logger(__name__)


@dataclass(frozen=True)
class Written:
    # None if the bundle went to standard output.
    path: Path | None
    report: "Report | None"
    # What the user should know about the bundle. The last note says where it is.
    notes: list[str]


@with_arguments_of(CollectOptions)
def collect_bundle(options: CollectOptions) -> Path:
    """Gather a Ray cluster into a zip that is safe to post, and return its path.

    The arguments are the flags of `raydoctor collect`, and none is needed on a Ray node. `output` defaults
    to raydoctor-<UTC time>.zip. A source that fails is recorded in the bundle, and does not raise.

    Raises:
        RaydoctorError: An argument is wrong, there is nothing to collect, or the file cannot be written.
    """
    written = collect(to_a_file(options), _log.info)
    _log.info("%s", " ".join(written.notes))
    assert written.path
    return written.path


def collect(options: CollectOptions, progress: Progress) -> Written:
    from raydoctor.collect.collector import Collector

    settings = settings_of(options)
    with open_writer(options.output, options.redactor(), options.anonymize) as writer:
        collector = Collector(settings, writer, progress)
        collector.run()
        progress("Diagnosing" if options.analyze else "Writing the bundle")
        return finish(writer, settings, options.scope() if options.analyze else None, collector.notes)


def redact(
    inputs: Sequence[str],
    output: str,
    max_size: str,
    anonymize: bool,
    patterns: Sequence[str],
    user_logs: bool,
    progress: Progress,
    keep: Sequence[str] = (),
) -> Written:
    from raydoctor.api.masked_input import redactor_for
    from raydoctor.bundle.importers.inputs import open_inputs
    from raydoctor.collect.repack import repack
    from raydoctor.collect.settings import Settings
    from raydoctor.diagnosis.scope import Scope

    settings = Settings(max_size=parse_size(max_size), user_logs=user_logs, literals=_catalogue().anchors)
    with open_inputs(inputs) as bundle:
        progress("Masking secrets")
        with open_writer(output, redactor_for(bundle, patterns, anonymize, keep), anonymize) as writer:
            repack(bundle, settings, writer)
            progress("Diagnosing")
            return finish(writer, settings, Scope())


def to_a_file(options: CollectOptions) -> CollectOptions:
    if options.output == STDOUT:
        raise RaydoctorError("This bundle cannot go to standard output. Give a file name.")
    return options


def settings_of(options: CollectOptions) -> "Settings":
    return options.settings(lambda: _catalogue().anchors)


def default_name() -> str:
    return datetime.now(timezone.utc).strftime("raydoctor-%Y%m%dT%H%M%SZ.zip")


def names_a_folder(output: str | os.PathLike[str]) -> bool:
    """A trailing slash names a folder that need not exist yet."""
    return os.path.isdir(output) or os.fspath(output).endswith(("/", os.sep))


def destination_of(output: str | os.PathLike[str] | None) -> Path | None:
    """Return the file that -o names, or None for standard output."""
    if output == STDOUT:
        return None
    if output and names_a_folder(output):
        raise RaydoctorError(f"{output} is a folder. Give -o a file name, such as bundle.zip.")
    return Path(output or default_name())


def open_writer(
    output: str | os.PathLike[str] | None, redactor: "Redactor", anonymize: bool
) -> "BundleWriter":
    from raydoctor.bundle.writer import BundleWriter

    writer = BundleWriter(destination_of(output), redactor, overwrite=bool(output))
    writer.manifest.anonymized = anonymize
    return writer


def finish(
    writer: "BundleWriter", settings: "Settings", scope: "Scope | None", notes: Sequence[str] = ()
) -> Written:
    """Diagnose within `scope`, or not at all if it is None, and write the zip."""
    report = None if scope is None else add_diagnosis(writer, _catalogue(), scope, settings.user_logs)
    advice = commit(writer, settings.max_size, settings.user_logs, report)
    return Written(writer.destination, report, [*map(writer.redactor.text, notes), *advice])


def add_diagnosis(
    writer: "BundleWriter", catalogue: "Catalogue", scope: "Scope | None" = None, user_logs: bool = True
) -> "Report":
    """Diagnose the staged members, and stage the report as report.md."""
    from raydoctor.bundle.model import REPORT
    from raydoctor.diagnosis.engine import diagnose
    from raydoctor.facts.base import Facts
    from raydoctor.report.markdown import render_markdown

    _finish_masking(writer, user_logs)
    report = diagnose(Facts(writer.staged(), catalogue.patterns), catalogue, scope)
    writer.add(REPORT, [render_markdown(report).encode()])
    return report


def commit(
    writer: "BundleWriter", cap: int | None, user_logs: bool, report: "Report | None" = None
) -> list[str]:
    """Write the zip within the size cap, keeping the lines that `report` cites. Return notes for the user."""
    from raydoctor.collect.logs.size_cap import enforce
    from raydoctor.probe.logs import SIZE_CAP

    _finish_masking(writer, user_logs)
    if cap:
        enforce(writer, cap, _catalogue().anchors, _citations(report) if report else ())
    manifest = writer.staged().manifest
    size = writer.commit()
    notes = []
    cut = sum(any(cut.reason == SIZE_CAP for cut in entry.cuts) for entry in manifest.files)
    if cap and (cut or any(SIZE_CAP in outcome.reason for outcome in manifest.sources)):
        notes.append(
            f"To fit {phrases.size(cap)}, {phrases.plural(cut, 'file was', 'files were')} cut; errors were "
            "kept first. `raydoctor inspect` lists what is missing; --max-size 0 keeps everything."
        )
    if manifest.anonymized:
        notes.append(_save_original_names(writer))
    if user_logs:
        notes.append(
            "Credentials are masked, but not data that your code printed: --no-user-logs leaves that out."
        )
    return [*notes, f"Wrote {writer.destination or 'the bundle'} ({phrases.size(size)})."]


def _finish_masking(writer: "BundleWriter", user_logs: bool) -> None:
    """Apply the masking that needs every file to be staged. Doing it twice changes nothing."""
    from raydoctor.bundle.review import mask_again
    from raydoctor.collect.state.user_output import drop_exception_messages

    if not user_logs:
        drop_exception_messages(writer)
    mask_again(writer)


def _citations(report: "Report") -> list["Evidence"]:
    cited = [each.evidence for each in report.runs] + [each.evidence for each in report.findings]
    return [line for evidence in cited for line in evidence]


def _save_original_names(writer: "BundleWriter") -> str:
    from raydoctor.bundle import tables
    from raydoctor.bundle.archive import atomic_file

    path = (writer.destination or Path(default_name())).with_suffix(".private-map.json")
    try:
        with atomic_file(path) as file:
            file.write(tables.encode(writer.redactor.stand_ins))
    except OSError as error:
        return f"The original names could not be saved in {path}: {error.strerror}."
    return f"The original names are in {path}. Do not share that file."


@cache
def _catalogue() -> "Catalogue":
    from raydoctor.rules.catalogue import Catalogue

    return Catalogue()
