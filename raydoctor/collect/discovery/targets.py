"""The hosts of a collection: scanned, chosen as a target, or still to be reached."""

import os
import re
import socket
import time
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from pathlib import Path, PureWindowsPath

from raydoctor.bundle.manifest import HostEntry, Outcome
from raydoctor.collect.discovery.replies import Reply, ask
from raydoctor.collect.transports.base import Transport, TransportError
from raydoctor.errors import RaydoctorError
from raydoctor.probe.protocol import Json
from raydoctor.probe.sessions import sessions_in
from raydoctor.redact.redactor import Redactor
from raydoctor.text.short_ids import is_short_for

_LOOPBACK = ("localhost", "127.0.0.1", "[::1]", "0.0.0.0")


@dataclass
class Target:
    """A host, its transport, and the probe's description of the cluster on it."""

    entry: HostEntry
    transport: Transport
    cluster: Json
    # The GCS addresses and session folders of the host's other running clusters.
    others: dict[str, str] = field(default_factory=dict)
    survey: Reply = field(default_factory=Reply)
    # What the user, or the table of nodes, calls it.
    label: str = ""
    identity: str | None = None
    # The transports that are left to try, and why better ones were not used.
    fallbacks: Sequence[Transport] = ()
    gaps: list[Outcome] = field(default_factory=list)

    @property
    def live(self) -> bool:
        return "pid" in self.cluster


@dataclass
class EntryPoint:
    """What is known of the cluster before Ray is asked for its nodes."""

    # Hosts that have been reached and hold a session of the cluster.
    targets: list[Target] = field(default_factory=list)
    # The source of the cluster's state. None if nothing is running.
    head: Target | None = None
    # The names under which hosts were contacted, for --anonymize.
    host_names: list[str] = field(default_factory=list)
    # A connector named the hosts, so Ray's list of nodes is not needed to find them.
    lists_all_hosts: bool = False
    gaps: list[Outcome] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    @property
    def here(self) -> Target | None:
        """This host, if it runs a node of the cluster."""
        return next((target for target in self.targets if target.transport.is_local and target.live), None)

    def miss(self, host: str, reason: str) -> None:
        self.gaps.append(Outcome(source="host", host=host, status="failed", reason=reason))


@dataclass
class Route:
    """The transports to try, best first, for a host that Ray lists."""

    address: str
    # The host's live nodes, or its dead ones if it has no others.
    nodes: list[Json]
    transports: list[Transport] = field(default_factory=list)
    # Why better transports were not used.
    gaps: list[Outcome] = field(default_factory=list)
    # The node gets no Ray task because that would delay its scale-down.
    left_idle: bool = False

    @property
    def alive(self) -> bool:
        return self.nodes[0].get("state") == "ALIVE"

    def skip(self, via: str, reason: str) -> None:
        self.gaps.append(Outcome(source=via, status="skipped", reason=reason))


@dataclass
class HostScan:
    """What the probe found on a host, before it is known which of its clusters is meant."""

    transport: Transport
    label: str
    found: Json

    def cluster(
        self, address: str | None = None, session: str | None = None, accept: Callable[[Json], bool] = bool
    ) -> Json | None:
        """Return the cluster with that session, else the one at that address, else the likeliest one."""
        clusters: list[Json] = list(filter(accept, self.found.get("clusters", [])))
        if session:
            return next((each for each in clusters if session_name(each) == session), None)
        if address:
            return next((each for each in clusters if _same_gcs(each, address, self.found["hostname"])), None)
        # On a shared machine, the user most likely means their own cluster.
        own = (each for each in clusters if each.get("owner", [None])[0] == self.found.get("uid"))
        return next((each for each in own if "pid" in each), clusters[0] if clusters else None)

    def target(self, cluster: Json) -> Target:
        found, nodes, transport = self.found, cluster.get("nodes", []), self.transport
        addresses = [*(node["address"] for node in nodes), cluster.get("head_address")]
        entry = HostEntry(
            name=folder_name(transport.host_name or found.get("hostname", self.label)),
            via=transport.via,
            addresses=list(dict.fromkeys(filter(None, addresses))),
            node_ids=[node["node_id"] for node in nodes if node["node_id"]],
            utc_offset=found.get("utc_offset"),
            clock_offset=0 if transport.is_local else found.get("clock_offset"),
            clock_error=0 if transport.is_local else found.get("clock_error"),
            session_dir=cluster.get("session_dir") or None,
        )
        running = (each for each in found.get("clusters", []) if "pid" in each and each != cluster)
        others = {each["session_dir"]: each.get("gcs_address", "") for each in running}
        # Two pods are never one host, whatever namespaces they share.
        identity = transport.host_name or found.get("identity")
        return Target(entry, transport, cluster, others, label=self.label, identity=identity)


def scan_host(
    transport: Transport, label: str, seconds: float, redactor: Redactor, temp_dirs: Sequence[str] = ()
) -> HostScan:
    """List the Ray clusters on a host, or raise `TransportError`."""
    request = {"step": "discover", "clock": not transport.is_local, "temp_dirs": temp_dirs}
    reply = ask(transport, request, seconds, redactor)
    if reply.failure:
        raise TransportError(reply.failure)
    return HostScan(transport, label, reply.info)


def folder_target(transport: Transport, folder: Path) -> Target:
    logs = _log_folder(folder)
    entry = HostEntry(
        name=folder_name(socket.gethostname()),
        via=transport.via,
        utc_offset=time.localtime().tm_gmtoff,
        session_dir=str(logs.parent if logs.name == "logs" else logs),
    )
    return Target(entry, transport, {"logs": str(logs)})


def _log_folder(folder: Path) -> Path:
    """Find the logs of a session folder, a logs folder or Ray's temp folder.

    Any other folder is refused, because it may hold code, data and keys.
    """
    try:
        # `absolute` fails here, and not in a later `resolve`, if the working directory has been deleted.
        names = os.listdir(folder.absolute())
    except NotADirectoryError:
        raise RaydoctorError(f"--session-dir {folder} is not a folder.") from None
    except OSError as error:
        raise RaydoctorError(f"Cannot read --session-dir {folder}: {error.strerror}.") from error
    # In a copy, `session_latest` is often missing, or still points into the machine that it came from.
    for session in (folder, folder / "session_latest", *map(Path, sessions_in(str(folder))[-1:])):
        if os.path.isdir(session / "logs"):
            return (session / "logs").resolve()
    # The importers are slow to load, and no other collection needs them.
    from raydoctor.bundle.importers.log_folders import RAY_LOG

    if folder.resolve().name == "logs" or any(map(RAY_LOG.match, names)):
        return folder.resolve()
    raise RaydoctorError(
        f"Found no Ray logs in {folder}. Give a session's folder, such as /tmp/ray/session_latest."
    )


def complete_entry(target: Target, nodes: list[Json]) -> None:
    """Fill in the host's manifest entry from its survey and from Ray's list of nodes."""
    entry = target.entry
    previous = target.survey.info.get("previous_logs")
    entry.previous_session_dir = previous.removesuffix("/logs") if previous else None
    entry.utc_offset = target.survey.info.get("utc_offset", entry.utc_offset)
    # An old raylet's arguments do not name its node, and a dead raylet has no arguments to read.
    # But pods with hostNetwork share an address, so it identifies a live node only if nothing else does.
    here = [node for node in nodes if node.get("node_ip") in entry.addresses]
    here = [node for node in here if node.get("state") != "ALIVE" or not entry.node_ids]
    entry.node_ids = list(dict.fromkeys([*entry.node_ids, *(node["node_id"] for node in here)]))


def is_named(wanted: Collection[str], names: Collection[str | None], node_ids: Collection[str]) -> bool:
    """Return True if --node names this host, or gives one of its node ids in short."""
    return any(each in names or any(is_short_for(each, full) for full in node_ids) for each in wanted)


def session_name(cluster: Json) -> str:
    # The host may run Windows, whose kind of path takes both separators.
    return PureWindowsPath(cluster.get("session_dir", "")).name


def folder_name(host: str) -> str:
    return re.sub(r"[^\w.-]", "_", host).strip(".") or "host"


def _same_gcs(cluster: Json, address: str, hostname: str) -> bool:
    host, _, port = address.rpartition(":")
    its_host, _, its_port = cluster.get("gcs_address", "").rpartition(":")
    return port == its_port and (
        host == its_host or ("is_head" in cluster and host in (*_LOOPBACK, hostname))
    )
