"""The hooks through which a connector takes part in a collection. Override only those that apply."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from raydoctor.bundle.writer import BundleWriter
from raydoctor.collect.connectors.registry import AUTO
from raydoctor.collect.discovery.replies import Reply
from raydoctor.collect.discovery.targets import EntryPoint, HostScan, Route
from raydoctor.collect.settings import Deadline
from raydoctor.collect.transports.base import Transport
from raydoctor.probe.protocol import Json

if TYPE_CHECKING:
    from raydoctor.collect.connections import Connections


class Connector:
    """Every connector is created once per collection, and its hooks are called in the order below."""

    def __init__(self, name: str, connections: "Connections") -> None:
        self.name, self.connections = name, connections
        self.settings, self.access = connections.settings, connections.settings.access
        # The user chose this connector, with --via or with an option that belongs to it.
        self.selected = self.access.selected == name
        # --via does not rule it out.
        self.allowed = self.access.via in (AUTO, name)
        # It found a platform's own record of the cluster, so `read` and `store` are called.
        self.has_data = False

    @property
    def excludes_this_host(self) -> bool:
        """True if a cluster that runs on this host cannot be the one that the user means."""
        return False

    def named_hosts(self, entry: EntryPoint, deadline: Deadline) -> dict[str, Transport]:
        """Return the hosts that are known without asking Ray, by name."""
        return {}

    def scan_cluster(self, entry: EntryPoint, deadline: Deadline) -> HostScan | None:
        """Contact a service that answers for the whole cluster and is not a host."""
        return None

    def may_own(self, cluster: Json) -> bool:
        """Return False for a Ray session, as the probe describes it, that must not be the default choice."""
        return True

    def read(self, deadline: Deadline) -> None:
        """Read the platform's records, and show the redactor their secrets. Runs on its own thread."""

    def extend_route(self, route: Route, entry: EntryPoint, state: Reply) -> None:
        """Add a transport to the route, if this connector can reach that Ray node."""

    def explain_unreachable(self, route: Route, entry: EntryPoint) -> str | None:
        """Say why no transport leads to this Ray node. An empty string means that no gap is needed."""
        return None

    def describe(self) -> list[str]:
        """Return the lines that `--dry-run` prints about the platform's records."""
        return []

    def store(self, writer: BundleWriter) -> None:
        """Write the platform's tables."""

    @property
    def log_size(self) -> int:
        """The bytes of logs that `read` fetched, which decides their share of the size cap."""
        return 0

    def store_logs(self, budget: int | None, literals: Sequence[str], writer: BundleWriter) -> None:
        """Write the logs that `read` fetched, cut to `budget` compressed bytes."""
