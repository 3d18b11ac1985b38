"""Write the bundle of a watched command: its output, how it ended, and the Ray session that it used."""

import json
import os
import sys
import zipfile
from contextlib import suppress
from dataclasses import asdict, replace
from pathlib import Path

from raydoctor.api import bundles
from raydoctor.api.options import CollectOptions
from raydoctor.bundle.archive import set_aside
from raydoctor.bundle.manifest import Outcome
from raydoctor.bundle.masked_log import get_logger
from raydoctor.bundle.masking import learn_own_credentials
from raydoctor.bundle.model import Bundle, Member
from raydoctor.bundle.own_files import is_bundle
from raydoctor.bundle.writer import BundleWriter
from raydoctor.collect.collector import Collector
from raydoctor.collect.connectors.registry import AUTO
from raydoctor.collect.environment import record_packages
from raydoctor.collect.logs.size_cap import SMALLEST_CAP
from raydoctor.collect.repack import repack
from raydoctor.collect.settings import Settings
from raydoctor.errors import RaydoctorError
from raydoctor.facts.runs.command_record import OUTPUT, RECORD, CommandRecord
from raydoctor.finishing import default_name
from raydoctor.logs.lines.origins import NO_JOB
from raydoctor.run.sessions import ProcessTree
from raydoctor.run.submissions import submission_of, submitted_jobs
from raydoctor.text.encoding import decode, without_code_page

_log = get_logger(__name__)


def collect_command(
    options: CollectOptions, record: CommandRecord, output: bytes, processes: ProcessTree
) -> bundles.Written:
    """The bundle is written even if no cluster can be collected."""
    # Arguments and output can be any bytes. Left as they are, they could pass for UTF-16 or for gzip.
    argv, text = [decode(os.fsencode(word)) for word in record.argv], decode(without_code_page(output))
    cluster, job_ids = _cluster_of(options, argv, text, processes)
    record, output = replace(record, argv=argv, job_ids=job_ids), text.encode()
    settings = replace(cluster or options.settings(), job_output=False)
    options = replace(options, jobs=options.jobs or [job for job in settings.jobs if job in job_ids])
    with BundleWriter(_destination(options.output, record), options.redactor(), overwrite=False) as writer:
        writer.manifest.anonymized = options.anonymize
        learn_own_credentials(writer.redactor)
        writer.redactor.learn(asdict(record))
        writer.redactor.learn(output)
        if cluster:
            notes = _collect_cluster(_leaving_room(settings, len(output)), writer)
        else:
            record_packages([sys.executable] if record.exception else argv, writer)
            notes = ["The command used no Ray cluster on this host. --address names one elsewhere."]
        writer.add_json(RECORD, asdict(record))
        repack(
            Bundle(writer.manifest, [Member(OUTPUT, len(output), lambda: iter([output]))]), settings, writer
        )
        return bundles.finish(writer, settings, options.scope() if options.analyze else None, notes)


def _cluster_of(
    options: CollectOptions, argv: list[str], output: str, processes: ProcessTree
) -> tuple[Settings | None, list[str]]:
    """Return how to collect the command's cluster, if it has one, and the command's jobs."""
    # --host does not choose the cluster: it only says how to reach more nodes.
    is_named = options.address or options.session_dir or options.access().names_cluster
    # Beside a named cluster, only a session that the command connected to can be that one.
    used = [each for each in processes.used_sessions() if each.shared or not is_named]
    session = next(iter(used), None)
    submission = submission_of(argv, os.environ) or processes.submission
    job_ids = [*(session.job_ids if session else ()), *submitted_jobs(output)]
    if submission and not is_named and not session and options.access().selected == AUTO:
        headers, ca_cert = options.headers or submission.headers, options.ca_cert or submission.ca_cert
        with suppress(RaydoctorError):
            options = replace(options, address=submission.address, headers=headers, ca_cert=ca_cert)
    if session:
        is_shared = session.shared
    elif submission or is_named or options.hosts:
        is_shared = bool(submission or job_ids)
    elif _environment_names_a_cluster():
        is_shared = True
    elif scheduler := options.access().batch_scheduler:
        # The driver may have failed to connect. Only sessions of this batch job can be its cluster.
        options, is_shared = replace(options, via=scheduler), False
    else:
        return None, job_ids
    folder = session.folder if session and not is_named else None
    earlier = [each.folder for each in used[1:] if not each.shared]
    # For a command that never became a job of a shared cluster, only the daemons are left.
    jobs = options.jobs or (job_ids or [NO_JOB] if is_shared else ())
    return replace(options.settings(), session=folder, earlier_sessions=earlier, jobs=jobs), job_ids


def _destination(output: str | os.PathLike[str] | None, record: CommandRecord) -> Path:
    """A failure cannot be collected again, so no bundle is replaced. The writer numbers a name in use."""
    path = Path(output or ".")
    # If any of this fails, the writer says why.
    with suppress(OSError):
        if bundles.names_a_folder(output or "."):
            folder, path = path, path / default_name()
            folder.mkdir(parents=True)
        elif _started(path) == record.started:
            set_aside(path, path.with_stem(f"{path.stem}.stall"))
        # A newer file is another rank's.
        elif path.is_file() and path.stat().st_mtime < (record.started or 0):
            if is_bundle(path):
                set_aside(path, path)
            elif not path.stat().st_size:
                path.unlink()
    return path


def _started(bundle: Path) -> object:
    """Return when the command of an existing bundle started."""
    if bundle.is_file():
        with suppress(KeyError, ValueError, zipfile.BadZipFile), zipfile.ZipFile(bundle) as archive:
            return json.loads(archive.read(RECORD))["started"]
    return None


def _leaving_room(settings: Settings, output_size: int) -> Settings:
    """Keep part of the size cap for the output. It is staged last, once the cluster's secrets are known."""
    if cap := settings.max_size:
        return replace(settings, max_size=max(cap - min(output_size, cap // 3), SMALLEST_CAP))
    return settings


def _collect_cluster(settings: Settings, writer: BundleWriter) -> list[str]:
    try:
        collector = Collector(settings, writer, _log.info)
        collector.run()
    except Exception as error:
        _log.debug("the collection failed", exc_info=True)
        reason = str(error) if isinstance(error, RaydoctorError) else f"raydoctor raised {error!r}"
        writer.record(Outcome(source="cluster", status="failed", reason=reason))
        return [f"The cluster could not be collected: {reason}"]
    return collector.notes


def _environment_names_a_cluster() -> bool:
    return any(
        os.environ.get(name, "") not in ("", "local") for name in ("RAY_ADDRESS", "RAY_API_SERVER_ADDRESS")
    )
