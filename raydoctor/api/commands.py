"""Write the bundle of a watched command: its output, how it ended, and the Ray session that it used."""

import os
import signal
from contextlib import suppress
from dataclasses import asdict, replace
from pathlib import Path

from raydoctor.api import bundles
from raydoctor.api.options import CollectOptions
from raydoctor.api.sessions import ProcessTree
from raydoctor.bundle.manifest import Outcome
from raydoctor.bundle.masked_log import get_logger
from raydoctor.bundle.masking import learn_own_credentials
from raydoctor.bundle.model import Bundle, Member
from raydoctor.bundle.writer import BundleWriter
from raydoctor.collect.collector import Collector
from raydoctor.collect.connectors.registry import AUTO
from raydoctor.collect.logs.size_cap import SMALLEST_CAP
from raydoctor.collect.repack import repack
from raydoctor.collect.settings import Settings
from raydoctor.collect.state.user_output import tracebacks_only
from raydoctor.encoding import decode
from raydoctor.errors import RaydoctorError
from raydoctor.facts.runs.command_record import OUTPUT, RECORD, CommandRecord

_log = get_logger(__name__)


def collect_command(
    options: CollectOptions, record: CommandRecord, output: bytes, processes: ProcessTree
) -> bundles.Written:
    """The bundle is written even if no cluster can be collected."""
    # --host does not choose the cluster: it only says how to reach more nodes.
    is_named = options.address or options.session_dir or options.access().selected == "kubernetes"
    session = None if is_named else processes.used_session()
    has_cluster = session or is_named or options.hosts or _environment_names_a_cluster()
    # Arguments and output can be any bytes. Left as they are, they could pass for UTF-16 or for gzip.
    argv, output = [decode(os.fsencode(word)) for word in record.argv], decode(output).encode()
    record = replace(record, argv=argv, job_ids=session.job_ids if session else [])
    if session and session.shared:
        options = replace(options, jobs=options.jobs or session.job_ids)
    if os.environ.get("SLURM_JOB_ID") and not has_cluster and options.access().selected in (AUTO, "slurm"):
        # The driver may have failed to connect. Only sessions of this Slurm job can be its cluster.
        options, has_cluster = replace(options, via="slurm"), True
    folder = session.folder if session else None
    settings = replace(bundles.settings_of(options), session=folder, job_output=False)
    destination = path = Path(options.output or ".")
    if bundles.names_a_folder(options.output or "."):
        # If this fails, the writer says why.
        with suppress(OSError):
            path.mkdir(parents=True)
        destination = path / bundles.default_name()
    with BundleWriter(destination, options.redactor(), overwrite=destination is path) as writer:
        writer.manifest.anonymized = options.anonymize
        learn_own_credentials(writer.redactor)
        writer.redactor.learn(asdict(record))
        writer.redactor.learn(output)
        if has_cluster:
            notes = _collect_cluster(_leaving_room(settings, len(output)), writer)
        else:
            notes = ["The command used no Ray cluster on this host. --address names one elsewhere."]
        writer.add_json(RECORD, asdict(record))
        _add_output(output, record, settings, writer)
        return bundles.finish(writer, settings, options.scope() if options.analyze else None, notes)


def _add_output(output: bytes, record: CommandRecord, settings: Settings, writer: BundleWriter) -> None:
    """With --no-user-logs, `repack` keeps a fatal signal's trace. Any other failure keeps its tracebacks."""
    # A shell reports its child's signal as an exit status.
    was_killed = record.signal or record.exit_code in range(129, 128 + signal.NSIG)
    if not settings.user_logs and not was_killed:
        output, settings = tracebacks_only(decode(output)).encode(), replace(settings, user_logs=True)
    repack(Bundle(writer.manifest, [Member(OUTPUT, len(output), lambda: iter([output]))]), settings, writer)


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
