"""The ways to try, best first, for each host that Ray knows of and that has not been reached yet."""

from collections import defaultdict
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING

from raydoctor import phrases
from raydoctor.bundle.manifest import Outcome
from raydoctor.collect.discovery.entry_point import Entry
from raydoctor.collect.discovery.idle_nodes import why_left_idle
from raydoctor.collect.discovery.replies import Reply
from raydoctor.collect.discovery.targets import Target, is_named
from raydoctor.collect.settings import Settings
from raydoctor.collect.transports.base import Transport
from raydoctor.collect.transports.registry import Ways
from raydoctor.collect.transports.shell import is_host_name
from raydoctor.collect.transports.tasks import Relay, TaskTransport
from raydoctor.probe.interpreter import Interpreter
from raydoctor.probe.protocol import Json

if TYPE_CHECKING:
    from raydoctor.collect.transports.dashboard.client import Client

_SCALED_DOWN = ("Expected termination", "Terminated due to idle")


@dataclass
class Route:
    address: str
    nodes: list[Json]
    transports: list[Transport] = field(default_factory=list)
    # Why better ways were passed over.
    gaps: list[Outcome] = field(default_factory=list)


def known_nodes(state: Reply) -> list[Json]:
    return state.rows("nodes.json") or state.info.get("last_known_nodes", [])


class Router:
    def __init__(self, settings: Settings, entry: Entry, state: Reply, ways: Ways) -> None:
        self._settings, self._access = settings, settings.access
        self._entry, self._state, self._ways = entry, state, ways
        self._here: Target | None = next(
            (t for t in entry.targets if t.entry.via == "local" and t.live), None
        )
        # What is wrong with the cluster's reach as a whole, rather than with one host.
        self.gaps: list[Outcome] = []

    def routes(self) -> list[Route]:
        by_address: dict[str, list[Json]] = defaultdict(list)
        for node in known_nodes(self._state):
            if not any(target.runs(node) for target in self._entry.targets):
                by_address[node["node_ip"]].append(node)
        routes = [self._route(address, nodes) for address, nodes in by_address.items() if self._wanted(nodes)]
        missed = {gap.host for gap in self._entry.gaps}
        pods = self._entry.workload.pods if self._entry.workload else []
        missed |= {pod.get("status", {}).get("podIP") for pod in pods if pod["metadata"]["name"] in missed}
        self._note_unreachable([r for r in routes if not (r.transports or r.gaps or r.address in missed)])
        return [route for route in routes if route.transports or route.gaps]

    def _wanted(self, nodes: list[Json]) -> bool:
        if wanted := self._settings.nodes:
            names = [node.get(key) for node in nodes for key in ("node_ip", "node_name")]
            return is_named(wanted, names, [node["node_id"] for node in nodes])
        return any(not (node.get("state_message") or "").startswith(_SCALED_DOWN) for node in nodes)

    def _route(self, address: str, nodes: list[Json]) -> Route:
        alive, via = [node for node in nodes if node.get("state") == "ALIVE"], self._access.via
        route, spared = Route(address, alive or nodes), False
        if alive and via in ("auto", "ray") and self._may_schedule:
            spared = self._try_ray(route)
        over_http = via in ("auto", "dashboard") or spared or self._entry.client
        if alive and over_http and self._client:
            route.transports.append(self._ways.dashboard(self._client, *(node["node_id"] for node in alive)))
        # A node's address means something only on the cluster's network, and a dead node's may be reused.
        asked = (via == "ssh" or self._access.exec_template) and not self._access.hosts
        last_resort = (
            via == "auto" and self._here and not self._access.hosts and (alive or self._settings.nodes)
        )
        if (asked or last_resort) and is_host_name(address):
            route.transports.insert(0 if asked else len(route.transports), self._ways.host(address))
        return route

    def _try_ray(self, route: Route) -> bool:
        """True if the host was spared a task for being idle."""
        assert self._here
        silent = self._state.info.get("silent_nodes", [])
        answering = [node for node in route.nodes if node["node_id"] not in silent]
        if not answering or set(silent) & set(self._here.entry.node_ids):
            reason = "the raylet here does not answer" if answering else "its raylet does not answer"
            route.gaps.append(Outcome(source="ray", status="skipped", reason=reason))
            return False
        cluster = self._here.cluster
        reasons = [
            None if self._settings.wake_idle else why_left_idle(n, self._state, cluster) for n in answering
        ]
        if None not in reasons:
            route.gaps.append(
                Outcome(source="ray", status="skipped", reason=f"{reasons[0]}; --wake-idle overrides")
            )
            return True
        route.transports.append(
            self._ways.keep(TaskTransport(self._relay, answering[reasons.index(None)]["node_id"]))
        )
        return False

    @property
    def _may_schedule(self) -> bool:
        """A driver needs a raylet beside it."""
        has_raylet = bool(
            self._here and self._here.cluster["nodes"] and self._here.cluster.get("gcs_address")
        )
        return self._settings.schedule and has_raylet and self._state.status("gcs") == "ok"

    @cached_property
    def _relay(self) -> Relay:
        assert self._here
        return self._ways.keep(Relay(self._here.cluster))

    @cached_property
    def _client(self) -> "Client | None":
        head, state = self._entry.head, self._state
        # With the GCS down, the dashboard has not been tried yet.
        untried = "last_known_nodes" in state.info and "dashboard_address" in state.info
        usable = untried or state.status("dashboard") == "ok"
        if self._entry.client or not (usable and head and head.entry.via == "local"):
            return self._entry.client
        url = f"http://{state.info['dashboard_address']}"
        return self._ways.client(url, Interpreter(head.cluster).token, discovered=True)

    def _note_unreachable(self, routes: list[Route]) -> None:
        alive = [route.address for route in routes if route.nodes[0].get("state") == "ALIVE"]
        dead = [route.address for route in routes if route.address not in alive]
        if alive:
            self._skip("other hosts", f"{phrases.listing(alive)}: {self._why_no_way()}")
        if dead and not self._entry.workload:
            self._skip(
                "dead nodes' logs", f"Ray cannot reach {phrases.listing(dead)}; --host can, if still up"
            )

    def _why_no_way(self) -> str:
        if self._entry.workload:
            return "no pod has that address"
        if self._access.hosts:
            return "not among the hosts that --host names"
        if self._access.via == "local":
            return "left out by --via local"
        return "neither Ray nor the dashboard leads there from this host; try --via ssh"

    def _skip(self, source: str, reason: str) -> None:
        self.gaps.append(Outcome(source=source, status="skipped", reason=reason))
