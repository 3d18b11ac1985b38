"""Source: the task table, with the running and failed tasks first when there are too many to list.

The GCS has an index only for task and job ids. For any other query, with or without a filter or a limit,
it first copies every task that it stores. So a listing is skipped if the head lacks the memory for that
copy, and tasks are then looked up by id.
"""

from __future__ import annotations

import itertools
from collections import defaultdict
from contextlib import suppress
from typing import Iterator

from ..context import Context
from ..memory import MemoryBudget, headroom
from ..operating_system.system import system
from ..protocol import Json
from ..sources import Partial, SourceError
from .dashboard import FetchedTable, Filter, merge_rows
from .state_tables import send_table

_FIRST = (Filter("state", "RUNNING"), Filter("state", "FAILED"))
_IF_CUT = (Filter("state", "PENDING_NODE_ASSIGNMENT"), Filter("state", "FINISHED", "!="))
# The rows that are kept from a listing that is too long to keep whole.
_SAMPLE_ROWS = 3000
_MAX_LOOKUPS = 300
# The size of the copy of 100,000 tasks, which is the most that the GCS stores by default.
_FULL_COPY_MEGABYTES = 350
# Measured with 100,000 tasks: the GCS grows by this multiple of what the tasks take.
_COPY_RATIO = 1.2
# The GCS's memory without tasks, and an allowance for the dashboard to convert 10,000 rows.
_EMPTY_GCS_MEGABYTES, _DASHBOARD_MEGABYTES = 45, 120
# Tasks matter more than the sources that start before them, so they may use more of the headroom.
_HEADROOM_SHARE = 0.75
# Time for sending the rows before the deadline.
_SPARE_SECONDS = 2


def read(context: Context) -> None:
    context.dashboard()
    listings: dict[Filter | None, FetchedTable] = {}
    problem = None
    try:
        _reserve_memory_for_copy(context)
        for only in (*_FIRST, None, *_IF_CUT):
            listing = listings[only] = _list(context, only)
            if not only and listing.rows_cut == 0:
                break
    except SourceError as error:
        problem = error
    unfiltered = listings.get(None, FetchedTable([], None))
    if unfiltered.rows_cut == 0:
        send_table(context, "tasks", unfiltered)
        return
    rows = merge_rows("tasks", [listing.rows for listing in listings.values()])
    rows = _look_up_awaited_tasks(context, rows) + rows
    if problem and not rows:
        raise problem
    send_table(context, "tasks", unfiltered.with_rows(rows))
    if problem:
        raise Partial(f"not every task was listed: {problem}")


def _reserve_memory_for_copy(context: Context) -> None:
    """Raise `Skipped` if the head cannot hold a copy of the tasks, which are most of the GCS's memory."""
    gcs = system.process(context.cluster["gcs_pid"]) if "gcs_pid" in context.cluster else None
    if gcs:
        copy = _COPY_RATIO * max(gcs.rss / 1e6 - _EMPTY_GCS_MEGABYTES, 0)
        conversion = 0 if context.gcs else min(4 * copy, _DASHBOARD_MEGABYTES)
        context.memory.reserve(copy + conversion, _HEADROOM_SHARE)
        return
    memory = None
    with suppress(SourceError, StopIteration):
        head = next(
            row for row in context.table("nodes") if row.get("is_head_node") and row["state"] == "ALIVE"
        )
        memory = context.dashboard().node_detail(head["node_id"]).get("mem")
    if memory:
        total, available = memory[:2]
        MemoryBudget(headroom(total - available, total) / 1e6).reserve(_FULL_COPY_MEGABYTES, _HEADROOM_SHARE)


def _list(context: Context, only: Filter | None) -> FetchedTable:
    """Prefer the GCS: the dashboard converts 10,000 rows whatever the limit, and stalls meanwhile."""
    if context.seconds_left() < _SPARE_SECONDS:
        raise SourceError("time ran out; a longer --timeout may help")
    with suppress(SourceError):
        state = {"state": only.value, "equal": only.predicate == "="} if only else {}
        sample = min(_SAMPLE_ROWS, context.max_rows)
        table = FetchedTable(*context.ask_gcs("tasks", limit=context.max_rows, sample=sample, **state))
        # Ray can be set to keep tasks in the dashboard instead of the GCS.
        if table.rows or only:
            return table
    return context.dashboard().list_rows("tasks", only)


def _look_up_awaited_tasks(context: Context, rows: list[Json]) -> list[Json]:
    """Fetch by id the missing tasks whose results someone still waits for, and the tasks that called them."""
    references = [
        row for row in context.table("objects") if row.get("task_status") not in ("FINISHED", "NIL")
    ]
    # Take one call of each holder in turn, so that a flood from one does not use up the lookups.
    turns: dict[object, Iterator[int]] = defaultdict(itertools.count)
    references.sort(key=lambda row: next(turns[row.get("ip"), row.get("pid")]))
    # An object's id starts with its task's id.
    wanted = [row["object_id"][:48] for row in reversed(references)]
    known, found, lookups = {row["task_id"] for row in rows}, [], 0
    with suppress(SourceError):
        while wanted and lookups < _MAX_LOOKUPS and context.seconds_left() > _SPARE_SECONDS:
            task_id = wanted.pop()
            if task_id not in known:
                known.add(task_id)
                lookups += 1
                attempts = context.dashboard().list_rows("tasks", Filter("task_id", task_id)).rows
                found += attempts
                wanted += [row["parent_task_id"] for row in attempts if row.get("parent_task_id")]
    return found
