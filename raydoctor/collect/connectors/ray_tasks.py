"""`--via ray`: reach each node through a Ray task that is pinned to it."""

from raydoctor.collect.connectors.base import Connector
from raydoctor.collect.connectors.idle_nodes import why_left_idle
from raydoctor.collect.discovery.replies import Reply
from raydoctor.collect.discovery.targets import EntryPoint, Route
from raydoctor.collect.transports.tasks import RelayDriver, TaskTransport


class RayTaskConnector(Connector):
    _relay: RelayDriver | None = None

    def extend_route(self, route: Route, entry: EntryPoint, state: Reply) -> None:
        here = entry.here
        if not (self.allowed and self.settings.schedule and route.alive and state.status("gcs") == "ok"):
            return
        # A driver needs a raylet on its own host.
        if not (here and here.cluster["nodes"] and here.cluster.get("gcs_address")):
            return
        silent = state.info.get("silent_nodes", [])
        answering = [node for node in route.nodes if node["node_id"] not in silent]
        wake = self.settings.wake_idle
        reasons = [None if wake else why_left_idle(node, state, here.cluster) for node in answering]
        if not answering:
            route.skip(self.name, "its raylet does not answer")
        elif set(silent) & set(here.entry.node_ids):
            route.skip(self.name, "the raylet here does not answer")
        elif None not in reasons:
            route.left_idle = True
            route.skip(self.name, f"{reasons[0]}; --wake-idle overrides")
        else:
            self._relay = self._relay or self.connections.keep(RelayDriver(here.cluster))
            node_id = answering[reasons.index(None)]["node_id"]
            route.transports.append(self.connections.keep(TaskTransport(self._relay, node_id)))
