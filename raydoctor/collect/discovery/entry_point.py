"""Find the way into the cluster: this host, the hosts or pods that the user names, or the dashboard."""

import re
import sys
from concurrent.futures import Executor, ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from raydoctor import phrases
from raydoctor.bundle.manifest import HostEntry, Outcome
from raydoctor.collect.discovery.targets import Sighting, Target, look, session_name
from raydoctor.collect.settings import CONCURRENCY, Access, Deadline, Settings
from raydoctor.collect.transports.base import Transport, TransportError
from raydoctor.collect.transports.kubernetes.workload import Workload, find_workload, why_not_running
from raydoctor.collect.transports.registry import DASHBOARD_PORT, Ways
from raydoctor.collect.transports.shell import template_words
from raydoctor.errors import RaydoctorError
from raydoctor.probe.protocol import Json
from raydoctor.redact.redactor import Redactor

if TYPE_CHECKING:
    from raydoctor.collect.transports.dashboard.client import Client

_GCS_ADDRESS = re.compile(r"([\w.-]+|\[[\w:]+\]):(\d{1,5})")
_GCS_PORT = "6379"
_FIND_HEAD_SECONDS = 40


@dataclass
class Entry:
    # Hosts that have been reached and hold a session of the cluster.
    targets: list[Target] = field(default_factory=list)
    # Who is asked for the cluster's state. None if nothing is running.
    head: Target | None = None
    # The dashboard at the address that the user gave.
    client: "Client | None" = None
    workload: Workload | None = None
    gaps: list[Outcome] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def find_head(settings: Settings, redactor: Redactor) -> Target:
    """The best place to watch the cluster from. The caller closes its transport."""
    ways, head = Ways(settings.access, redactor), None
    with ThreadPoolExecutor(CONCURRENCY) as pool:
        try:
            entry = Finder(settings.access, ways, redactor, Deadline(_FIND_HEAD_SECONDS), pool).find()
            head = entry.head or next(iter(entry.targets), None)
        finally:
            ways.close(but=head.transport if head else None)
    if not head:
        raise RaydoctorError(f"Cannot reach any of the cluster's hosts{_first_reason(entry.gaps)}.")
    return head


class Finder:
    def __init__(
        self, access: Access, ways: Ways, redactor: Redactor, deadline: Deadline, pool: Executor
    ) -> None:
        self._access, self._ways, self._redactor = access, ways, redactor
        self._deadline, self._pool = deadline, pool
        self._entry = Entry()
        self._address = access.gcs_address
        if self._address and not _GCS_ADDRESS.fullmatch(self._address):
            raise RaydoctorError(
                "Cannot read the address. Give the GCS as HOST:PORT, or the dashboard's URL."
            )
        if access.exec_template is not None:
            template_words(access.exec_template)

    def find(self) -> Entry:
        access, entry = self._access, self._entry
        named = (
            self._pods() if access.on_kubernetes else {host: self._ways.host(host) for host in access.hosts}
        )
        url = access.dashboard_url or (self._usual_dashboard() if access.via == "dashboard" else None)
        # Only Linux hosts' processes can be told apart, and a pod's cluster is never this host's.
        elsewhere = (
            access.on_kubernetes or access.via == "dashboard" or (sys.platform != "linux" and (url or named))
        )
        here = None if elsewhere else self._pool.submit(self._look_here)
        over_http = self._pool.submit(self._look_at_dashboard, url) if url else None
        sightings = list(filter(None, self._pool.map(self._look, named, named.values())))
        dashboard = over_http.result() if over_http else None
        self._choose(sightings, here.result() if here else None, dashboard)
        live = [target for target in entry.targets if "gcs_address" in target.cluster]
        head = next((target for target in live if "is_head" in target.cluster), None)
        # From a worker the dashboard is often out of reach, but the GCS has more than the dashboard shows.
        entry.head = head or next(iter(live), None) or entry.head
        if not (entry.targets or entry.head or entry.workload):
            raise RaydoctorError(f"Nothing to collect{_first_reason(entry.gaps)}.")
        return entry

    def _choose(self, named: list[Sighting], here: Sighting | None, dashboard: Sighting | None) -> None:
        """Settle which cluster is meant. This host may run another, and then takes no part."""
        entry = self._entry
        choices = [cluster for each in named if (cluster := self._own_choice(each))]
        meant = max(choices, key=lambda c: ("is_head" in c, "pid" in c, session_name(c)), default=None)
        session = session_name(meant) if meant else dashboard.found.get("session") if dashboard else None
        if dashboard:
            entry.head = Target(HostEntry(name="dashboard", via="dashboard"), dashboard.transport, {})
        if here and (meant or dashboard):
            if session and (cluster := here.cluster(session=session)):
                entry.targets.append(here.target(cluster))
        elif here:
            self._take_this_host(here)
        for each in named:
            cluster = (session and each.cluster(session=session)) or self._own_choice(each)
            if not cluster:
                self._miss(each.label, f"it has no Ray session in {', '.join(each.found['looked_in'])}")
            elif each.found.get("identity", "") not in [target.identity for target in entry.targets]:
                entry.targets.append(each.target(cluster))

    def _own_choice(self, sighting: Sighting) -> Json | None:
        return sighting.cluster(self._address) or sighting.cluster()

    def _take_this_host(self, here: Sighting) -> None:
        entry, access, cluster = self._entry, self._access, here.cluster(self._address)
        # What the user named has failed. A cluster that runs here is likely the same; an old session is not.
        if entry.gaps and (not cluster or "pid" not in cluster or (access.address and access.dashboard_url)):
            return
        if cluster:
            entry.targets.append(target := here.target(cluster))
            if entry.gaps:
                entry.notes.append("What was named did not answer, so this is the cluster on this host.")
            if others := list(filter(None, target.others.values())):
                entry.notes.append(
                    f"This host also runs Ray at {phrases.listing(others)}; --address picks one."
                )
        elif self._address:
            dashboard = f"{self._address.rpartition(':')[0]}:{DASHBOARD_PORT}"
            remote = {
                "gcs_address": self._address,
                "python": here.found.get("python"),
                "dashboard": dashboard,
            }
            entry.head = here.target(remote)
        else:
            raise RaydoctorError(
                "Found no Ray processes on this host, and no session folder in"
                f" {', '.join(here.found['looked_in'])}. Run this on a Ray node, or give --address,"
                " --cluster, --host or --session-dir."
            )

    def _pods(self) -> dict[str, Transport]:
        workload = find_workload(self._ways.kubectl(), self._access.cluster, self._deadline.part(0.6))
        self._entry.workload = workload
        for other in workload.clusters[1:]:
            self._entry.notes.append(
                f"The service is moving to a new cluster: --cluster {other} collects that."
            )
        transports = {}
        for pod in workload.ray_pods:
            if reason := why_not_running(pod):
                self._miss(pod["metadata"]["name"], reason)
            else:
                transports[pod["metadata"]["name"]] = self._ways.keep(workload.kubectl.transport(pod))
        return transports

    def _usual_dashboard(self) -> str:
        """For `--via dashboard` with no URL."""
        if self._address:
            host, _, port = self._address.rpartition(":")
            is_gcs = port == _GCS_PORT or not self._access.address
            return f"http://{host}:{DASHBOARD_PORT if is_gcs else port}"
        cluster = self._look_here().cluster() or {}
        if "gcs_address" not in cluster:
            raise RaydoctorError("--via dashboard needs its URL here, as in --address http://localhost:8265.")
        beside_gcs = f"{cluster['gcs_address'].rpartition(':')[0]}:{DASHBOARD_PORT}"
        return f"http://{cluster.get('dashboard', beside_gcs)}"

    def _look_here(self) -> Sighting:
        try:
            return look(self._ways.local(), "localhost", self._deadline.share(), self._redactor)
        except TransportError as error:
            raise RaydoctorError(f"Cannot look for Ray on this host: {error}.") from error

    def _look_at_dashboard(self, url: str) -> Sighting | None:
        client = self._ways.client(url)
        try:
            sighting = look(self._ways.dashboard(client), client.url, self._deadline.share(), self._redactor)
        except TransportError as error:
            self._entry.gaps.append(Outcome(source="dashboard", status="failed", reason=str(error)))
            return None
        self._entry.client = client
        return sighting

    def _look(self, label: str, transport: Transport) -> Sighting | None:
        try:
            return look(transport, label, self._deadline.share(), self._redactor)
        except TransportError as error:
            self._miss(label, f"not reached by {transport.via}: {error}")
            return None

    def _miss(self, host: str, reason: str) -> None:
        self._entry.gaps.append(Outcome(source="host", host=host, status="failed", reason=reason))


def _first_reason(gaps: list[Outcome]) -> str:
    return "".join(f": {f'{gap.host}: ' if gap.host else ''}{gap.reason.rstrip('.')}" for gap in gaps[:1])
