"""The dashboard transport: it performs the probe's steps with HTTP requests."""

import time
from collections.abc import Callable, Generator, Sequence
from contextlib import suppress
from functools import partial

from raydoctor.collect.settings import Deadline
from raydoctor.collect.transports.dashboard import figures
from raydoctor.collect.transports.dashboard.client import Client
from raydoctor.collect.transports.dashboard.files import NodeFiles
from raydoctor.collect.transports.threads import frames_of, side_by_side
from raydoctor.probe.context import Context
from raydoctor.probe.log_files.secret_sources import logs_with_secrets
from raydoctor.probe.protocol import Json, Output, WireFrame
from raydoctor.probe.roles import worker_ports
from raydoctor.probe.source_table import CLUSTER_SOURCES, HOST_SOURCES
from raydoctor.probe.sources import Source, SourceError, Sources
from raydoctor.probe.state.dashboard import Dashboard, Refused

_QUICK_SECONDS, _CACHE_SECONDS = 8, 3
_MAX_SECRET_SOURCES = 64
_ONLY_ON_THE_NODE = "the dashboard does not show them; --via ray, ssh or kubernetes does"


class DashboardTransport:
    """Reads the host that runs `node_ids`. Without any, it reads only the cluster's state."""

    via = "dashboard"
    is_local = False
    runs_probe = False
    host_name: str | None = None

    def __init__(self, client: Client, node_ids: Sequence[str] = ()) -> None:
        self._client, self._node_ids = client, node_ids
        self._quick = Dashboard(client.get, _QUICK_SECONDS)
        self._details: dict[str, Json] = {}

    def ask(self, request: Json, seconds: float) -> Generator[WireFrame, None, None]:
        steps: dict[str, Callable[[Json, Output], None]] = {
            "discover": self._discover_node if self._node_ids else self._discover_cluster,
            "cluster": self._cluster,
            "visit": self._survey,
            "logs": lambda request, output: self._files(request).send(request, output),
        }
        return frames_of(partial(steps[request["step"]], request), seconds, self._client.closed)

    def close(self) -> None:
        self._client.close()

    def _files(self, request: Json) -> NodeFiles:
        """Use the first node: all nodes of a host share its log folder."""
        return NodeFiles(self._client, self._node_ids[0], Deadline(0.8 * request["seconds"]))

    def _discover_cluster(self, request: Json, output: Output) -> None:
        session = self._quick.get("/api/version").get("session_name")
        if not session:
            with suppress(SourceError):
                session = next(filter(None, map(figures.session_dir, self._quick.node_summaries())), None)
        output.info(session=session and session.rpartition("/")[2])

    def _discover_node(self, request: Json, output: Output) -> None:
        details = side_by_side(self._quick.node_detail, self._node_ids)
        self._details = dict(zip(self._node_ids, details, strict=True))
        first = self._details[self._node_ids[0]]
        raylet = first.get("raylet", {})
        address = raylet.get("nodeManagerAddress") or first.get("ip")
        cluster = {
            "session_dir": figures.session_dir(first) or "",
            "nodes": [{"node_id": node_id, "address": address} for node_id in self._node_ids],
        }
        output.info(hostname=first.get("hostname") or raylet.get("nodeManagerHostname"), clusters=[cluster])

    def _cluster(self, request: Json, output: Output) -> None:
        context = Context(request, output, self._client.get)
        connect, *sources = (source for source in CLUSTER_SOURCES if source.over_http)
        context.start_all([connect])
        # The GCS is checked first: if it is dead, every source would wait for it.
        if context.result(connect.name) and self._gcs_answers(output):
            context.start_all(sources)
            _record_skipped(CLUSTER_SOURCES, request, output)
        context.finish()

    def _gcs_answers(self, output: Output) -> bool:
        started = time.monotonic()
        try:
            if not self._quick.reaches_gcs():
                self._quick.get("/api/v0/nodes", {"limit": 1, "timeout": _QUICK_SECONDS - 1})
        except Refused:
            return True
        except SourceError as error:
            self._record_dead_gcs(error, time.monotonic() - started, output)
            return False
        output.outcome("gcs", "ok", "", time.monotonic() - started)
        return True

    def _record_dead_gcs(self, error: SourceError, seconds: float, output: Output) -> None:
        try:
            self._quick.get("/api/version")
        except SourceError as dashboard_error:
            output.outcome("cluster state", dashboard_error.status, str(dashboard_error), seconds)
            return
        output.outcome("gcs", error.status, f"the dashboard gets no answer from the GCS ({error})", seconds)
        output.info(last_known_nodes=[])
        # Newer dashboards need the GCS even for this.
        with suppress(SourceError):
            output.info(last_known_nodes=Dashboard(self._client.get, _CACHE_SECONDS).last_known_nodes())

    def _survey(self, request: Json, output: Output) -> None:
        sources, first = Sources(output, request["seconds"]), self._details[self._node_ids[0]]

        def read_figures() -> None:
            if "now" not in first:
                raise SourceError("the node's agent has reported nothing")
            # The raylet's arguments can hold the Redis password.
            output.learn(" ".join(first.get("cmdline") or []))
            output.info(worker_ports=worker_ports(first.get("cmdline") or []))
            output.json("host.json", figures.host_figures(first))
            rows = [row for each in self._details.items() for row in figures.process_rows(*each)]
            output.json("processes.json", list({row["pid"]: row for row in rows}.values()))

        sources.start("processes", read_figures)
        sources.start("log list", lambda: _list_logs(self._files(request), first, output))
        _record_skipped(
            HOST_SOURCES, request, output, *(() if request.get("sources") else ("zombies", "threads"))
        )
        sources.finish()


def _list_logs(files: NodeFiles, detail: Json, output: Output) -> None:
    logs = [{"name": f"logs/{name}", "size": None, "modified": None} for name in files.names()]

    def learn(log_and_length: tuple[Json, int]) -> None:
        with suppress(SourceError):
            head = files.head(log_and_length[0]["name"].removeprefix("logs/"), log_and_length[1])
            output.learn(head.decode(errors="replace"))

    with suppress(SourceError):
        output.info(utc_offset=figures.utc_offset(detail, files.head("raylet.out", 256)))
    side_by_side(learn, list(logs_with_secrets(logs))[:_MAX_SECRET_SOURCES])
    output.info(logs=logs)
    if not logs:
        raise SourceError("the dashboard listed no logs")


def _record_skipped(sources: Sequence[Source], request: Json, output: Output, *others: str) -> None:
    names = [source.name for source in sources if not source.over_http and source.is_requested(request)]
    output.outcome(", ".join([*others, *names]), "skipped", _ONLY_ON_THE_NODE)
