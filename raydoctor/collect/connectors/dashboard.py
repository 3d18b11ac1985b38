"""`--via dashboard`: read the cluster's state and each node's logs over HTTP."""

import os
import re
from typing import TYPE_CHECKING
from urllib.parse import unquote, urlsplit

from raydoctor.bundle.manifest import Outcome
from raydoctor.collect.connectors.base import Connector
from raydoctor.collect.discovery.replies import Reply
from raydoctor.collect.discovery.targets import EntryPoint, HostScan, Route, scan_host
from raydoctor.collect.settings import DASHBOARD_PORT, Deadline
from raydoctor.collect.transports.base import Transport, TransportError
from raydoctor.errors import RaydoctorError
from raydoctor.probe.credentials import find_token
from raydoctor.probe.interpreter import Interpreter

if TYPE_CHECKING:
    from raydoctor.collect.transports.dashboard.client import Client

_GCS_PORT = "6379"
_SCHEME_WORD = re.compile(r"^(?:Bearer|Basic) +", re.IGNORECASE)
_COOKIE_VALUE = re.compile(r"=([^;]+)")
# A short header value, as in "X-Team: ml", would mask ordinary words.
_SHORTEST_SECRET = 8


class DashboardConnector(Connector):
    # For the URL that the user gave, and for the one that the cluster reports.
    _given: "Client | None" = None
    _discovered: "Client | None" = None

    @property
    def excludes_this_host(self) -> bool:
        return self.selected

    def scan_cluster(self, entry: EntryPoint, deadline: Deadline) -> HostScan | None:
        url = self.access.dashboard_url or (self._default_url(deadline) if self.selected else None)
        if not url:
            return None
        client = self._client(url)
        try:
            scan = scan_host(self._open(client), client.url, deadline.share(), self.connections.redactor)
        except TransportError as error:
            entry.gaps.append(Outcome(source=self.name, status="failed", reason=str(error)))
            return None
        self._given = client
        entry.host_names.append(client.host)
        return scan

    def extend_route(self, route: Route, entry: EntryPoint, state: Reply) -> None:
        client = self._given
        if route.alive and not client and (self.allowed or route.left_idle):
            client = self._discovered = self._discovered or self._discover(entry, state)
        if route.alive and client:
            route.transports.append(self._open(client, *(node["node_id"] for node in route.nodes)))

    def _default_url(self, deadline: Deadline) -> str:
        if address := self.access.gcs_address:
            host, _, port = address.rpartition(":")
            is_gcs = port == _GCS_PORT or not self.access.address
            return f"http://{host}:{DASHBOARD_PORT if is_gcs else port}"
        cluster = self.connections.scan_this_host(deadline).cluster() or {}
        if "gcs_address" not in cluster:
            raise RaydoctorError("--via dashboard needs its URL here, as in --address http://localhost:8265.")
        beside_gcs = f"{cluster['gcs_address'].rpartition(':')[0]}:{DASHBOARD_PORT}"
        return f"http://{cluster.get('dashboard', beside_gcs)}"

    def _discover(self, entry: EntryPoint, state: Reply) -> "Client | None":
        # When the GCS is down, the dashboard has not been tried yet.
        untried = "last_known_nodes" in state.info and "dashboard_address" in state.info
        if not (
            (untried or state.status("dashboard") == "ok") and entry.head and entry.head.transport.is_local
        ):
            return None
        token = Interpreter(entry.head.cluster).token
        return self._client(f"http://{state.info['dashboard_address']}", token, direct=True)

    def _client(self, url: str, token: str | None = None, *, direct: bool = False) -> "Client":
        # Importing requests takes a tenth of a second, and most collections do not need it.
        from raydoctor.collect.transports.dashboard.client import Client

        url, token, headers = _as_http(url), token or find_token(os.environ), self.access.headers
        values = [_SCHEME_WORD.sub("", value) for value in headers.values()]
        values += _COOKIE_VALUE.findall(headers.get("Cookie", ""))
        for secret in (token, unquote(urlsplit(url).password or ""), *values):
            if secret and len(secret) >= _SHORTEST_SECRET:
                self.connections.redactor.learn_secret(secret)
        return Client(url, headers, token, self.access.ca_cert, direct=direct)

    def _open(self, client: "Client", *node_ids: str) -> Transport:
        from raydoctor.collect.transports.dashboard.transport import DashboardTransport

        return self.connections.keep(DashboardTransport(client, node_ids))


def _as_http(url: str) -> str:
    try:
        parts = urlsplit(url)
        is_usable = parts.hostname and parts.port != 0
    except ValueError:
        is_usable = False
    if not is_usable or parts.scheme not in ("http", "https", "ray"):
        raise RaydoctorError(
            "Cannot read the address. Give HOST:PORT, or a URL such as http://localhost:8265."
        )
    # Ray Client needs a matching Ray on this host, so use the dashboard on the same host instead.
    host = f"[{parts.hostname}]" if ":" in str(parts.hostname) else parts.hostname
    return f"http://{host}:{DASHBOARD_PORT}" if parts.scheme == "ray" else url
