"""Sources: Ray's state tables, from the dashboard or else from the GCS."""

from __future__ import annotations

from contextlib import suppress
from functools import partial

from ..context import Context
from ..sources import Partial, SourceError, TimedOut
from .dashboard import FetchedTable

_IN_GCS = ("nodes", "actors", "jobs", "placement_groups")


def _read(name: str, context: Context) -> None:
    table = _fetch(name, context)
    if name == "nodes" and not table.rows:
        raise SourceError(table.warning or "Ray listed no nodes")
    if name == "placement_groups":
        # The State API leaves out the strategy.
        with suppress(SourceError):
            strategies = {row["placement_group_id"]: row["strategy"] for row in context.ask_gcs(name)}
            for row in table.rows:
                row["strategy"] = strategies.get(row["placement_group_id"])
    send_table(context, name, table)


def send_table(context: Context, name: str, table: FetchedTable) -> None:
    """Write the table's file. Raises `Partial` if the table came with a warning."""
    context.rows[name.replace("_", " ")] = table.rows
    context.output.json(f"{name.replace('cluster_', '').replace('_', '-')}.json", table.rows, table.rows_cut)
    if table.warning:
        raise Partial(table.warning)


def _fetch(name: str, context: Context) -> FetchedTable:
    if name in _IN_GCS and not context.result("dashboard"):
        return FetchedTable(context.ask_gcs(name))
    try:
        return context.dashboard().table(name)
    except SourceError as error:
        if name == "cluster_events" and not isinstance(error, TimedOut):
            return context.dashboard().events()
        if name not in _IN_GCS or not context.gcs:
            raise
        return FetchedTable(
            context.ask_gcs(name), warning=f"{error}; the GCS's shorter rows were kept instead"
        )


nodes = partial(_read, "nodes")
actors = partial(_read, "actors")
jobs = partial(_read, "jobs")
placement_groups = partial(_read, "placement_groups")
workers = partial(_read, "workers")
objects = partial(_read, "objects")
cluster_events = partial(_read, "cluster_events")
