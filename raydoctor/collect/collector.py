"""Run one collection. Small sources are read first, so that their secrets can be masked in the logs."""

from collections import Counter
from collections.abc import Callable
from contextlib import closing
from itertools import filterfalse
from pathlib import PureWindowsPath

from msgspec.structs import replace

from raydoctor import phrases
from raydoctor.bundle.importers.limits import Intake
from raydoctor.bundle.manifest import Outcome
from raydoctor.bundle.masking import learn_own_credentials
from raydoctor.bundle.model import Bundle, Member
from raydoctor.bundle.writer import BundleWriter
from raydoctor.collect.connections import Connections
from raydoctor.collect.discovery.reach_hosts import Discovered, Discovery
from raydoctor.collect.discovery.replies import TOO_LATE
from raydoctor.collect.discovery.routes import known_nodes
from raydoctor.collect.discovery.targets import Target, complete_entry
from raydoctor.collect.logs import size_cap
from raydoctor.collect.logs.compressed import is_compressed, unpacked_logs
from raydoctor.collect.logs.selection import choose_logs, ids_of
from raydoctor.collect.logs.writing import receive_logs
from raydoctor.collect.ports import try_ports
from raydoctor.collect.repack import repack
from raydoctor.collect.settings import Deadline, Settings
from raydoctor.collect.state.other_jobs import remove_other_jobs
from raydoctor.collect.state.own_job import remove_own_traces
from raydoctor.collect.state.writing import store
from raydoctor.collect.transports.base import STOPPED, TransportError
from raydoctor.errors import RaydoctorError
from raydoctor.probe.protocol import Json

# The rest of --timeout is for stopping subprocesses, the diagnosis and writing the zip.
_COLLECTING_SHARE = 0.9
# Of the time that is left for logs.
_COMPRESSED_SHARE = 0.3
# The assumed size of a log, for a transport that gives no sizes.
_GUESSED_SIZE = 200_000


class Collector:
    """Stages a cluster in `writer`. It prints nothing, and any thread may run it.

    `progress` is called with the name of each phase. `notes` holds messages to show the user afterwards.
    """

    def __init__(self, settings: Settings, writer: BundleWriter, progress: Callable[[str], None]) -> None:
        self.notes: list[str] = []
        self._settings, self._writer, self._progress = settings, writer, progress
        self._deadline = Deadline(settings.timeout * _COLLECTING_SHARE)
        self._connections = Connections(settings, writer.redactor)

    def run(self) -> None:
        size_cap.check_cap(self._settings.max_size)
        self._writer.mark_start()
        learn_own_credentials(self._writer.redactor)
        with self._writer.redactor.masking_errors(), self._connections:
            found = Discovery(self._connections).survey(self._deadline, self._progress)
            if "ports" in self._settings.sources:
                try_ports(found, self._connections, self._deadline.share())
            self._check_not_stopped()
            remove_own_traces(found.state, [target.survey for target in found.targets])
            self._describe(found)
            self._store_small_sources(found)
            if not self._settings.sources:
                self._collect_logs(found)
            if self._settings.jobs:
                remove_other_jobs(self._writer, self._settings.jobs)
            self._check_not_stopped()

    def stop(self) -> None:
        """Make `run` raise at once. Call this from another thread."""
        self._connections.close()

    def _check_not_stopped(self) -> None:
        if self._connections.closed:
            raise RaydoctorError(f"The {STOPPED}.")

    def _describe(self, found: Discovered) -> None:
        manifest, info, head = self._writer.manifest, found.state.info, found.entry.head
        nodes, seen = known_nodes(found.state), Counter[str]()
        found.targets.sort(key=lambda target: (target is not head, target.entry.name, target.label))
        for target in found.targets:
            complete_entry(target, nodes)
            self._writer.redactor.learn_identity("host", target.entry.name)
            # Containers often share a host name.
            seen[name := target.entry.name] += 1
            target.entry.name = name if seen[name] == 1 else f"{name}~{seen[name]}"
            manifest.hosts.append(target.entry)
        sessions = (PureWindowsPath(host.session_dir).name for host in manifest.hosts if host.session_dir)
        manifest.session = info.get("session") or next(sessions, None)
        manifest.ray_version, manifest.python_version = info.get("ray_version"), info.get("python_version")
        manifest.gcs_address = head.cluster.get("gcs_address") if head else None
        manifest.live = found.answered or any(target.live for target in found.targets)
        self.notes += [*found.entry.notes, *_notes(found, self._settings)]

    def _store_small_sources(self, found: Discovered) -> None:
        writer = self._writer
        for target in found.targets:
            for user in target.survey.info.get("users", []):
                writer.redactor.learn_identity("user", user)
        for label in filter(None, [*found.entry.host_names, *(gap.host for gap in found.gaps)]):
            writer.redactor.learn_identity("host", label.rpartition("@")[2])
        store(found.state, None, writer, self._settings.user_logs)
        for platform in self._connections.platforms:
            platform.store(writer)
        for gap in found.gaps:
            writer.record(gap)
        for target in found.targets:
            for gap in target.gaps:
                writer.record(replace(gap, host=target.entry.name))
            store(target.survey, target.entry.name, writer)

    def _collect_logs(self, found: Discovered) -> None:
        chosen = {target.entry.name: chosen_logs(target, found, self._settings) for target in found.targets}
        self._progress(f"Reading {describe_logs([log for logs in chosen.values() for log in logs])}")
        with closing(Intake()) as intake:
            # Compressed logs are read first, for their secrets. Being older, they get the room that is left.
            unpacked, early = list[Member](), self._deadline.part(_COMPRESSED_SHARE)
            for target in found.targets:
                logs = chosen[target.entry.name]
                unpacked += unpacked_logs(target, logs, early.share(), intake, self._writer)
                logs[:] = filterfalse(is_compressed, logs)
            self._collect_plain_logs(found, chosen)
            if unpacked:
                repack(Bundle(self._writer.manifest, unpacked), self._settings, self._writer)
            for gap in intake.gaps:
                self._writer.record(gap)

    def _collect_plain_logs(self, found: Discovered, chosen: dict[str, list[Json]]) -> None:
        settings, literals = self._settings, list(self._settings.literals)
        sizes = {
            host: sum(_GUESSED_SIZE if log["size"] is None else log["size"] for log in logs)
            for host, logs in chosen.items()
        }
        # The slash keeps these keys apart from the hosts' names.
        platforms = {f"{each.name}/": each for each in self._connections.platforms}
        sizes |= {name: platform.log_size for name, platform in platforms.items()}
        budgets = size_cap.log_budgets(self._writer, settings.max_size, sizes)

        def receive(target: Target) -> None:
            host = target.entry.name
            self._receive(
                target, {"step": "logs", "logs": chosen[host], "budget": budgets[host], "literals": literals}
            )

        pool = self._connections.pool(len(found.targets))
        transfers = [pool.submit(receive, target) for target in found.targets if chosen[target.entry.name]]
        for name, platform in platforms.items():
            platform.store_logs(budgets[name], literals, self._writer)
        for transfer in transfers:
            transfer.result()

    def _receive(self, target: Target, request: Json) -> None:
        """Fetch a host's logs. If a transport fails, the next one fetches the missing files."""
        host, reasons = target.entry.name, list[str]()
        # Only the probe knows the paths that its own listing holds.
        for transport in (target.transport, *(target.fallbacks if "path" in request["logs"][0] else ())):
            if self._deadline.passed:
                reasons = reasons or [TOO_LATE]
                break
            if reasons:
                staged = {member.path for member in self._writer.staged().members}
                missing = [log for log in request["logs"] if f"hosts/{host}/{log['name']}" not in staged]
                request = {**request, "logs": missing}
            try:
                receive_logs(transport, request, self._deadline.share(), host, self._writer)
            except TransportError as error:
                reasons.append(f"by {transport.via}: {error}" if target.fallbacks else str(error))
            else:
                reasons += [f"the rest came by {transport.via}"] if reasons else []
                break
        if reasons:
            self._writer.record(
                Outcome(source="logs", host=host, status="partial", reason="; ".join(reasons))
            )


def chosen_logs(target: Target, found: Discovered, settings: Settings) -> list[Json]:
    jobs = ids_of(settings.jobs, found.state.rows("jobs.json")) if settings.jobs else ()
    logs = target.survey.info.get("logs", [])
    return choose_logs(logs, jobs, settings.since, settings.user_logs)


def describe_logs(logs: list[Json]) -> str:
    sizes = [log["size"] for log in logs]
    return phrases.plural(len(logs), "log") + ("" if None in sizes else f" ({phrases.size(sum(sizes))})")


def _notes(found: Discovered, settings: Settings) -> list[str]:
    notes, entry = [], found.entry
    if found.targets and not entry.head and not (settings.session_dir or settings.session):
        where = " here" if found.targets[0].transport.is_local else ""
        notes.append(
            f"No Ray cluster is running{where}: this is the last session,"
            f" {found.targets[0].entry.session_dir}."
        )
    elif entry.head and not known_nodes(found.state) and not entry.lists_all_hosts:
        notes.append("Ray could not list its nodes. If there are others, name each with --host.")
    reached = {name for target in found.targets for name in (target.label, target.entry.name)}
    if missed := [gap.host for gap in found.gaps if gap.source == "host" and gap.host not in reached]:
        notes.append(f"Could not collect {phrases.listing(missed)}; the report's gaps say why.")
    return notes
