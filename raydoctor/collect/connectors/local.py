"""`--via local`: this host and the cluster's state, and no other host."""

from raydoctor.collect.connectors.base import Connector
from raydoctor.collect.discovery.targets import EntryPoint, Route


class LocalConnector(Connector):
    """It adds no host, because every collection scans this one unless a connector excludes it."""

    def explain_unreachable(self, route: Route, entry: EntryPoint) -> str | None:
        return "left out by --via local" if self.selected and route.alive else None
