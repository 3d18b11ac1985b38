"""Find the first hosts of the cluster: this one, those that a connector names, or the dashboard."""

from pathlib import PurePath

from raydoctor import phrases
from raydoctor.bundle.manifest import HostEntry, Outcome
from raydoctor.collect.connections import Connections
from raydoctor.collect.connectors.base import Connector, create_connectors
from raydoctor.collect.discovery.targets import EntryPoint, HostScan, Target, scan_host, session_name
from raydoctor.collect.settings import DASHBOARD_PORT, Deadline, Settings
from raydoctor.collect.transports.base import Transport, TransportError
from raydoctor.errors import RaydoctorError
from raydoctor.probe.protocol import Json
from raydoctor.redact.redactor import Redactor

_FIND_HEAD_SECONDS = 40
_IN_CONTAINER = (
    ". A raylet runs in a container there. To reach it, run raydoctor in the container, or give --host with"
    " a command that enters it, as in --exec 'ssh {host} docker exec -i CONTAINER'"
)


def find_head(settings: Settings, redactor: Redactor) -> Target:
    """Return the best host to watch the cluster from. The caller closes its transport."""
    with Connections(settings, redactor) as connections:
        entry = EntryPointFinder(
            connections, create_connectors(connections), Deadline(_FIND_HEAD_SECONDS)
        ).find()
        if not (head := entry.head or next(iter(entry.targets), None)):
            raise RaydoctorError(f"Cannot reach any of the cluster's hosts{_first_reason(entry.gaps)}.")
        connections.close(but=head.transport)
    return head


class EntryPointFinder:
    def __init__(self, connections: Connections, connectors: list[Connector], deadline: Deadline) -> None:
        self._connections, self._connectors, self._deadline = connections, connectors, deadline
        self._settings, self._entry = connections.settings, EntryPoint()
        self._address = self._settings.access.gcs_address
        self._session = PurePath(self._settings.session or "").name

    def find(self) -> EntryPoint:
        entry, deadline, named = self._entry, self._deadline, dict[str, Transport]()
        for connector in self._connectors:
            named |= connector.named_hosts(entry, deadline)
        entry.host_names += named
        entry.lists_all_hosts = bool(named)
        pool = self._connections.pool(len(named))
        elsewhere = any(connector.excludes_this_host for connector in self._connectors)
        here = None if elsewhere else pool.submit(self._connections.scan_this_host, deadline)
        services = [pool.submit(connector.scan_cluster, entry, deadline) for connector in self._connectors]
        scans = list(filter(None, pool.map(self._scan, named, named.values())))
        service = next(filter(None, [future.result() for future in services]), None)
        self._choose(scans, here.result() if here else None, service)
        live = [target for target in entry.targets if "gcs_address" in target.cluster]
        head = next((target for target in live if "is_head" in target.cluster), None)
        # A worker is a better source than the dashboard, because the GCS has more than the dashboard shows.
        entry.head = head or next(iter(live), None) or entry.head
        if not (entry.targets or entry.head or self._connections.platforms):
            raise RaydoctorError(f"Nothing to collect{_first_reason(entry.gaps)}.")
        return entry

    def _choose(self, named: list[HostScan], here: HostScan | None, service: HostScan | None) -> None:
        """Decide which cluster is meant. This host is left out if it runs another one."""
        entry = self._entry
        choices = [cluster for scan in named if (cluster := self._cluster_on(scan))]
        meant = max(choices, key=lambda c: ("is_head" in c, "pid" in c, session_name(c)), default=None)
        session = session_name(meant) if meant else service.found.get("session") if service else None
        if service:
            via = service.transport.via
            entry.head = Target(HostEntry(name=via, via=via), service.transport, {})
        if here and (meant or service):
            if session and (cluster := here.cluster(session=session)):
                entry.targets.append(here.target(cluster))
        elif here:
            self._take_this_host(here)
        identities = {target.identity for target in entry.targets}
        for scan in named:
            cluster = (session and scan.cluster(session=session)) or self._cluster_on(scan)
            if not cluster:
                entry.miss(scan.label, f"it has no Ray session in {_looked_in(scan)}")
            elif not (target := scan.target(cluster)).identity or target.identity not in identities:
                entry.targets.append(target)
                identities.add(target.identity)

    def _cluster_on(self, scan: HostScan, *, or_default: bool = True) -> Json | None:
        if self._session:
            return scan.cluster(session=self._session)
        if self._address and ((cluster := scan.cluster(self._address)) or not or_default):
            return cluster
        return scan.cluster(accept=self._connections.may_own)

    def _take_this_host(self, here: HostScan) -> None:
        entry, access, cluster = self._entry, self._settings.access, self._cluster_on(here, or_default=False)
        # What the user named has failed. A cluster that runs here is likely the same; an old session is not.
        named_failed = entry.gaps and (access.hosts or access.dashboard_url)
        if named_failed and (
            not cluster or "pid" not in cluster or (access.address and access.dashboard_url)
        ):
            return
        if cluster:
            entry.targets.append(target := here.target(cluster))
            if named_failed:
                entry.notes.append("What was named did not answer, so this is the cluster on this host.")
            if others := list(filter(None, target.others.values())):
                entry.notes.append(
                    f"This host also runs Ray at {phrases.listing(others)}; --address picks one."
                )
        elif self._address:
            dashboard = f"{self._address.rpartition(':')[0]}:{DASHBOARD_PORT}"
            python = here.found.get("python")
            entry.head = here.target({"gcs_address": self._address, "python": python, "dashboard": dashboard})
        elif self._connections.platforms:
            entry.notes.append(
                f"The bundle has none of Ray's logs: no session of this job is in {_looked_in(here)}."
            )
        else:
            missing = f"no session {self._session}" if self._session else "no Ray processes"
            failed = "".join(
                f"Cannot read {gap.host or gap.source}: {gap.reason}. " for gap in entry.gaps[:1]
            )
            raise RaydoctorError(
                f"{failed}Found {missing} on this host, and no session folder in"
                f" {_looked_in(here)}. Run this on a Ray node, or give --address,"
                " --cluster, --host or --session-dir."
            )

    def _scan(self, label: str, transport: Transport) -> HostScan | None:
        redactor = self._connections.redactor
        try:
            return scan_host(transport, label, self._deadline.share(), redactor, self._settings.temp_dirs)
        except TransportError as error:
            self._entry.miss(label, f"not reached by {transport.via}: {error}")
            return None


def _looked_in(scan: HostScan) -> str:
    return ", ".join(scan.found["looked_in"]) + (_IN_CONTAINER if scan.found.get("has_container") else "")


def _first_reason(gaps: list[Outcome]) -> str:
    return "".join(f": {f'{gap.host}: ' if gap.host else ''}{gap.reason.rstrip('.')}" for gap in gaps[:1])
