"""Finish a staged bundle: mask it again, diagnose it, fit it into the size cap and write the zip.

Imports are inside the functions so that `run`, and a collection without a diagnosis, start quickly.
"""

from datetime import datetime, timezone
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from raydoctor import phrases

if TYPE_CHECKING:
    from raydoctor.bundle.writer import BundleWriter
    from raydoctor.collect.settings import Settings
    from raydoctor.diagnosis.model import Report
    from raydoctor.diagnosis.scope import Scope
    from raydoctor.logs.evidence import Evidence
    from raydoctor.rules.catalogue import Catalogue


def default_name() -> str:
    return datetime.now(timezone.utc).strftime("raydoctor-%Y%m%dT%H%M%SZ.zip")


def add_diagnosis(writer: "BundleWriter", settings: "Settings", scope: "Scope | None" = None) -> "Report":
    """Diagnose the staged members, and stage the report as report.md."""
    from raydoctor.bundle.model import REPORT
    from raydoctor.diagnosis.engine import diagnose
    from raydoctor.facts.base import Facts
    from raydoctor.report.markdown import render_markdown

    _finish_masking(writer, settings.user_logs)
    rules = catalogue(settings.rules_dir)
    report = diagnose(Facts(writer.staged(), rules.patterns), rules, scope)
    writer.add(REPORT, [render_markdown(report).encode()])
    return report


def commit(writer: "BundleWriter", settings: "Settings", report: "Report | None" = None) -> list[str]:
    """Write the zip within the size cap, keeping the lines that `report` cites. Return notes for the user."""
    from raydoctor.collect.logs.size_cap import enforce
    from raydoctor.probe.steps.logs import SIZE_CAP

    _finish_masking(writer, settings.user_logs)
    if cap := settings.max_size:
        enforce(writer, cap, settings.literals, _citations(report) if report else ())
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
    if settings.user_logs:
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
    from raydoctor.bundle.archive import write_atomically

    path = (writer.destination or Path(default_name())).with_suffix(".private-map.json")
    try:
        write_atomically(path, lambda file: file.write(tables.encode(writer.redactor.stand_ins)))
    except OSError as error:
        return f"The original names could not be saved in {path}: {error.strerror}."
    return f"The original names are in {path}. Do not share that file."


@cache
def catalogue(rules_dir: Path | None) -> "Catalogue":
    from raydoctor.rules.catalogue import Catalogue

    return Catalogue(rules_dir)
