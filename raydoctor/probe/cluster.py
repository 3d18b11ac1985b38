"""Step: the cluster's state, from the GCS and the dashboard. Either will do if the other is down."""

from __future__ import annotations

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from typing import Any, Callable

from .dashboard import MAX_ROWS, Dashboard, Fetch, Table, plain_http
from .gcs import Gcs, GcsAnswers
from .gcs_health import check_alive, split_address
from .interpreter import Interpreter
from .protocol import Json, Output
from .registrations import logged_nodes
from .sources import Partial, SourceError, Sources, TimedOut

_GREETING_SECONDS, _HTTP_SECONDS, _RAY_SECONDS = 8, 15, 45
# `ray memory` waits far longer than this for a frozen raylet, and then fails.
_COMMAND_SECONDS = 25
_CACHE_SECONDS = 3
_IN_GCS = ("nodes", "actors", "jobs", "placement_groups")
_DASHBOARD_ONLY = ("tasks", "workers", "objects", "cluster_events")


def run(request: Json, output: Output) -> None:
    _Step(request, output).run()


class _Step:
    def __init__(self, request: Json, output: Output) -> None:
        self._cluster: Json = request["cluster"]
        self._address: str = self._cluster["gcs_address"]
        self._output, self._sources = output, Sources(output, request["seconds"])
        self._interpreter = Interpreter(self._cluster)

    def run(self) -> None:
        if self._interpreter.token:
            self._output.secret(self._interpreter.token)
        self._sources.start("gcs", self._greet)
        self._sources.finish()

    def _greet(self) -> None:
        """A dead GCS is noticed here, once: everything else would wait for it."""
        try:
            check_alive(self._address, self._sources.seconds_left(_GREETING_SECONDS), self._interpreter.token)
        except SourceError:
            if not self._do_without_gcs():
                raise
        else:
            self._sources.start("cluster state", self._read_all)

    def _do_without_gcs(self) -> bool:
        """Name the nodes, at least. True if the GCS is well, and only a firewall hides it from us."""
        cluster, output = self._cluster, self._output
        logged = logged_nodes(cluster["session_dir"]) if "is_head" in cluster else []
        output.info(last_known_nodes=logged or None)
        with suppress(SourceError):
            fetch = _dashboard_at(cluster.get("dashboard"), cluster, self._interpreter, output)
            quick = Dashboard(fetch, _CACHE_SECONDS)
            if "pid" not in cluster and quick.hears_gcs():
                tables = partial(self._read_tables, None, lambda: Dashboard(fetch, _HTTP_SECONDS))
                self._sources.start("cluster state", tables)
                return True
            output.info(last_known_nodes=logged or quick.last_known_nodes())
        return False

    def _read_all(self) -> None:
        sources, output = self._sources, self._output
        gcs = GcsAnswers(self._interpreter, self._address, sources.seconds_left(_RAY_SECONDS))
        sources.start("autoscaler", lambda: output.json("autoscaler.json", gcs.get("autoscaler")))
        sources.start("ray status", partial(self._ray_command, "status", "--verbose"))
        sources.start("ray memory", partial(self._ray_command, "memory"))
        self._read_tables(gcs, partial(find_dashboard, self._cluster, gcs, self._interpreter, output))

    def _read_tables(self, gcs: Gcs | None, dashboard: Callable[[], Dashboard]) -> None:
        state = ClusterState(self._sources, self._output, gcs)
        self._sources.wait(self._sources.start("dashboard", lambda: state.connect(dashboard())))
        state.read()

    def _ray_command(self, name: str, *arguments: str) -> None:
        argv = ["-m", "ray.scripts.scripts", name, f"--address={self._address}", *arguments]
        printed = self._interpreter.run(argv, self._sources.seconds_left(_COMMAND_SECONDS))
        self._output.text(f"ray-{name}.txt", printed)


def find_dashboard(
    cluster: Json, gcs: Gcs, interpreter: Interpreter, output: Output, max_rows: int = MAX_ROWS
) -> Dashboard:
    address = cluster.get("dashboard")
    with suppress(SourceError):
        about = gcs.get("cluster")
        output.info(**about)
        address = about["dashboard"]
    return Dashboard(_dashboard_at(address, cluster, interpreter, output), _HTTP_SECONDS, max_rows)


def _dashboard_at(address: str | None, cluster: Json, interpreter: Interpreter, output: Output) -> Fetch:
    if not address:
        raise SourceError(
            "the cluster has no dashboard, which is the only source of tasks, workers, objects and events; "
            "it comes with `pip install 'ray[default]'`"
        )
    host, port = split_address(address.rpartition("//")[2])
    if not cluster.get("is_head") or host in ("0.0.0.0", "::"):
        host = split_address(cluster["gcs_address"])[0]
    address = f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
    output.info(dashboard_address=address)
    return plain_http(address, interpreter.token)


class ClusterState:
    """Sends the state tables, each from the best source that works."""

    def __init__(self, sources: Sources, output: Output, gcs: Gcs | None = None) -> None:
        self._sources, self._output, self._gcs = sources, output, gcs
        self._dashboard: Dashboard | None = None
        self._rows: dict[str, list[Json]] = {}
        self._readers: dict[str, threading.Thread] = {}

    def connect(self, dashboard: Dashboard) -> None:
        version = dashboard.get("/api/version")
        self._output.info(ray_version=version["ray_version"], session=version.get("session_name"))
        self._dashboard = dashboard

    def read(self) -> None:
        for name in _IN_GCS + (_DASHBOARD_ONLY if self._dashboard else ()):
            self._readers[name] = self._sources.start(name.replace("_", " "), partial(self._table, name))
        self._sources.start("raylet figures", self._raylets)
        self._sources.wait(self._readers["actors"])
        # Asking for Serve's status makes the dashboard a driver, so only ask where Serve runs.
        alive = {row.get("class_name") for row in self._rows.get("actors", []) if row.get("state") == "ALIVE"}
        if self._dashboard and "ServeController" in alive:
            get = self._dashboard.get
            self._sources.start(
                "serve", lambda: self._output.json("serve.json", get("/api/serve/applications/"))
            )

    def _table(self, name: str) -> None:
        table = self._fetch(name)
        if name == "placement_groups":
            with suppress(SourceError):
                strategies = {row["placement_group_id"]: row["strategy"] for row in self._from_gcs(name)}
                for row in table.rows:
                    row["strategy"] = strategies.get(row["placement_group_id"])
        self._rows[name] = table.rows
        file_name = name.replace("cluster_", "").replace("_", "-")
        self._output.json(f"{file_name}.json", table.rows, table.rows_cut)
        if table.warning:
            raise Partial(table.warning)

    def _fetch(self, name: str) -> Table:
        if not self._dashboard:
            return Table(self._from_gcs(name))
        try:
            return self._dashboard.table(name)
        except SourceError as error:
            if name == "cluster_events" and not isinstance(error, TimedOut):
                return self._dashboard.events()
            if name not in _IN_GCS or not self._gcs:
                raise
            return Table(self._from_gcs(name), warning=f"{error}; the GCS's shorter rows were kept instead")

    def _from_gcs(self, name: str) -> Any:
        if not self._gcs:
            raise SourceError("the GCS was not reached")
        return self._gcs.get(name)

    def _raylets(self) -> None:
        try:
            answers = self._from_gcs("raylets")
        except SourceError:
            if not self._dashboard:
                raise
            answers = self._raylets_from(self._dashboard)
        answered = {node_id: answer for node_id, answer in answers.items() if answer}
        self._output.json("node-stats.json", [{"node_id": n, **a["node"]} for n, a in answered.items()])
        workers = [{"node_id": n, **worker} for n, answer in answered.items() for worker in answer["workers"]]
        self._output.json("worker-stats.json", workers)
        silent = [node_id for node_id in answers if node_id not in answered]
        # If none answered, the fault may as well be the question's.
        self._output.info(silent_nodes=silent if answered else [])
        if silent:
            raise Partial(f"no answer from the raylet of node {', '.join(each[:8] for each in silent[:10])}")

    def _raylets_from(self, dashboard: Dashboard) -> dict[str, Json | None]:
        def ask(node_id: str) -> Json | None:
            with suppress(SourceError):
                return dashboard.raylet(node_id)
            return None

        self._sources.wait(self._readers["nodes"])
        alive = [row["node_id"] for row in self._rows.get("nodes", []) if row.get("state") == "ALIVE"]
        with ThreadPoolExecutor(8) as pool:
            return dict(zip(alive, pool.map(ask, alive)))
