"""Write bundles: collect a cluster or repack files, diagnose the result, and write the zip.

Imports are inside the functions so that `--help`, and a collection without a diagnosis, start quickly.
"""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from raydoctor.api.options import CollectOptions, with_arguments_of
from raydoctor.bundle.masked_log import get_logger
from raydoctor.errors import RaydoctorError
from raydoctor.finishing import add_diagnosis, commit, default_name

if TYPE_CHECKING:
    from raydoctor.bundle.writer import BundleWriter
    from raydoctor.collect.settings import Settings
    from raydoctor.diagnosis.model import Report
    from raydoctor.diagnosis.scope import Scope
    from raydoctor.redact.redactor import Redactor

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

    settings = options.settings()
    with open_writer(options.output, options.redactor(), options.anonymize) as writer:
        collector = Collector(settings, writer, progress)
        collector.run()
        progress("Diagnosing" if options.analyze else "Writing the bundle")
        return finish(writer, settings, options.scope() if options.analyze else None, collector.notes)


def redact(inputs: Sequence[str], options: CollectOptions, progress: Progress) -> Written:
    from raydoctor.api.masked_input import redactor_for
    from raydoctor.bundle.importers.inputs import open_inputs
    from raydoctor.collect.repack import repack

    settings = options.settings()
    with open_inputs(inputs) as bundle:
        progress("Masking secrets")
        redactor = redactor_for(bundle, options.redact, options.anonymize, options.keep)
        with open_writer(options.output, redactor, options.anonymize) as writer:
            repack(bundle, settings, writer)
            progress("Diagnosing")
            return finish(writer, settings, options.scope())


def to_a_file(options: CollectOptions) -> CollectOptions:
    if options.output == STDOUT:
        raise RaydoctorError("This bundle cannot go to standard output. Give a file name.")
    return options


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
    report = None if scope is None else add_diagnosis(writer, settings, scope)
    advice = commit(writer, settings, report)
    return Written(writer.destination, report, [*map(writer.redactor.text, notes), *advice])
