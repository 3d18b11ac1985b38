"""The hooks through which a connector reaches hosts. Override only those that apply."""

import pkgutil

from raydoctor.collect.connections import Connections
from raydoctor.collect.connectors.registry import AUTO, CONNECTORS
from raydoctor.collect.discovery.replies import Reply
from raydoctor.collect.discovery.targets import EntryPoint, HostScan, Route
from raydoctor.collect.settings import Deadline
from raydoctor.collect.transports.base import Transport


class Connector:
    """Every connector is created once per collection, and its hooks are called in the order below."""

    def __init__(self, name: str, connections: Connections) -> None:
        self.name, self.connections = name, connections
        self.settings, self.access = connections.settings, connections.settings.access
        # The user chose this connector, with --via or with an option that belongs to it.
        self.selected = self.access.selected == name
        # --via does not rule it out.
        self.allowed = self.access.via in (AUTO, name)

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

    def extend_route(self, route: Route, entry: EntryPoint, state: Reply) -> None:
        """Add a transport to the route, if this connector can reach that Ray node."""

    def explain_unreachable(self, route: Route, entry: EntryPoint) -> str | None:
        """Say why no transport leads to this Ray node. An empty string means that no gap is needed."""
        return None


def create_connectors(connections: Connections) -> list[Connector]:
    classes = {name: f"raydoctor.collect.{via.connector}" for name, via in CONNECTORS.items()}
    return [pkgutil.resolve_name(path)(name, connections) for name, path in classes.items()]
