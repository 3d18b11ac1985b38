"""Step: read the cluster's sources, from the GCS and the dashboard. Either one works without the other."""

from __future__ import annotations

from contextlib import suppress
from functools import partial

from ..context import Context
from ..log_files.registrations import logged_nodes
from ..protocol import Json, Output
from ..source_table import CLUSTER_SOURCES
from ..sources import NotApplicable, Partial, Skipped, SourceError
from ..state.dashboard import Dashboard, Fetch, plain_http
from ..state.gcs import RAY_MEGABYTES, Gcs
from ..state.gcs_health import split_address

_HEALTH_SECONDS, _HTTP_SECONDS, _CACHE_SECONDS = 8, 15, 3


def run(request: Json, output: Output) -> None:
    context = Context(request, output)
    context.send_token()
    context.start("gcs", partial(_start_sources, context))
    context.finish()


def _start_sources(context: Context) -> None:
    """Check the GCS first: if it is dead, every source would wait for it."""
    address = context.cluster["gcs_address"]
    try:
        context.interpreter.check_gcs(address, context.seconds_left(_HEALTH_SECONDS))
    except SourceError as error:
        if isinstance(error, Partial) or not _is_behind_firewall(context):
            raise
        context.start_all(source for source in CLUSTER_SOURCES if source.over_http)
    else:
        try:
            context.memory.reserve(RAY_MEGABYTES)
            context.gcs = Gcs(context.interpreter, address)
        except Skipped as error:
            context.why_no_gcs = error
        context.start_all(CLUSTER_SOURCES)


def _is_behind_firewall(context: Context) -> bool:
    """Return True if the dashboard reaches the GCS that we cannot. Otherwise send the last known nodes."""
    cluster = context.cluster
    logged = logged_nodes(cluster["session_dir"]) if "is_head" in cluster else []
    context.output.info(last_known_nodes=logged or None)
    with suppress(SourceError):
        dashboard = Dashboard(_dashboard_at(cluster.get("dashboard"), context), _CACHE_SECONDS)
        if "pid" not in cluster and dashboard.reaches_gcs():
            return True
        context.output.info(last_known_nodes=logged or dashboard.last_known_nodes())
    return False


def connect_dashboard(context: Context) -> Dashboard:
    address = context.cluster.get("dashboard")
    with suppress(SourceError):
        about = context.ask_gcs("cluster")
        context.output.info(**about)
        address = about["dashboard"]
    fetch = context.fetch or _dashboard_at(address, context)
    dashboard = Dashboard(fetch, _HTTP_SECONDS, context.max_rows, context.seconds_left)
    version = dashboard.get("/api/version")
    context.output.info(ray_version=version["ray_version"], session=version.get("session_name"))
    return dashboard


def _dashboard_at(address: str | None, context: Context) -> Fetch:
    if not address and isinstance(context.why_no_gcs, Skipped):
        # Away from the head, only the GCS knows the dashboard's address.
        raise context.why_no_gcs
    if not address:
        raise SourceError(
            "the cluster has no dashboard, which is the only source of tasks, workers, objects and events; "
            "it comes with `pip install 'ray[default]'`"
        )
    host, port = split_address(address.rpartition("//")[2])
    if not context.cluster.get("is_head") or host in ("0.0.0.0", "::"):
        host = split_address(context.cluster["gcs_address"])[0]
    address = f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
    context.output.info(dashboard_address=address)
    return plain_http(address, context.interpreter.token)


def read_autoscaler(context: Context) -> None:
    state = context.ask_gcs("autoscaler")
    if not (state["status"] or state["v1_status"]):
        raise SourceError("the GCS sent an empty status")
    context.output.json("autoscaler.json", state)


def read_serve(context: Context) -> None:
    # This route makes the dashboard a driver, so it is used only where Serve already runs.
    alive = {row.get("class_name") for row in context.table("actors") if row.get("state") == "ALIVE"}
    if "ServeController" not in alive:
        raise NotApplicable
    context.output.json("serve.json", context.dashboard().get("/api/serve/applications/"))
