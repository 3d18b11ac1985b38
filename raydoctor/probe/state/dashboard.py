"""Cluster state from the dashboard's HTTP API."""

from __future__ import annotations

import http.client
import json
import re
import socket
import time
from contextlib import suppress
from typing import Any, Callable, Mapping, NamedTuple, Tuple
from urllib.parse import urlencode

from ..protocol import Json
from ..sources import SourceError, TimedOut
from .gcs_health import split_address

# Takes a path with its query and a time limit, and returns the status and the body.
Fetch = Callable[[str, float], Tuple[int, bytes]]

# Older dashboards answer 500 without a user agent, and newer ones restrict what looks like a browser.
USER_AGENT = "raydoctor"
MAX_ROWS = 10_000
_HEALTH_SECONDS = 2
_PAUSES = (0.5, 1, 2, 0)
_BUSY = b"Max number of in-progress requests"
_UNWANTED_HEADER = "cluster has token authentication disabled"
_LOWERED_LIMIT = re.compile(r"exceeds the supported limit (\d+)")


class Filter(NamedTuple):
    key: str
    value: str
    predicate: str = "="


def _filters(key: str, *values: str) -> list[Filter]:
    return [Filter(key, value) for value in values]


# If a table is too long or too slow to list whole, these rows are asked for separately.
_IMPORTANT_ROWS = {
    "actors": _filters("state", "ALIVE", "PENDING_CREATION", "RESTARTING"),
    "workers": _filters("exit_type", "SYSTEM_ERROR", "NODE_OUT_OF_MEMORY", "USER_ERROR")
    + _filters("is_alive", "True"),
    "placement_groups": _filters("state", "CREATED", "PENDING", "RESCHEDULING"),
    "nodes": _filters("state", "ALIVE"),
    "objects": _filters("type", "WORKER"),
}


class FetchedTable(NamedTuple):
    rows: list[Json]
    # How many more rows Ray has. None if there are more, but Ray does not say how many.
    rows_cut: int | None = 0
    warning: str = ""

    def with_rows(self, rows: list[Json]) -> FetchedTable:
        """Return this incomplete table with a longer list of rows."""
        missing = (self.rows_cut or 0) - (len(rows) - len(self.rows))
        return FetchedTable(rows, missing if self.rows_cut and missing > 0 else None, self.warning)


def merge_rows(name: str, listings: list[list[Json]]) -> list[Json]:
    """Join listings of one table. A row that is in several keeps its first position and its last value."""
    identity = (f"{name[:-1]}_id", "attempt_number", *(("ip", "pid") if name == "objects" else ()))
    return list({tuple(map(row.get, identity)): row for rows in listings for row in rows}.values())


def plain_http(address: str, token: str | None, server: str = "the dashboard") -> Fetch:
    """Connect directly. A proxy or a redirect could send the token to another host.

    The token is sent only after a 401, because a Ray without authentication refuses a request that has one.
    """
    headers = {"User-Agent": USER_AGENT}

    def fetch(path: str, seconds: float) -> tuple[int, bytes]:
        sent = dict(headers)
        connection = http.client.HTTPConnection(*split_address(address), timeout=seconds)
        try:
            connection.request("GET", path, headers=sent)
            response = connection.getresponse()
            status, body = response.status, response.read()
        except socket.timeout:
            raise TimedOut(f"{server} at {address} did not answer in {seconds:.0f} s") from None
        except (OSError, http.client.HTTPException) as error:
            raise SourceError(f"{server} at {address} cannot be reached: {error}") from error
        finally:
            connection.close()
        if status == 401 and token and "Authorization" not in sent:
            headers["Authorization"] = f"Bearer {token}"
            return fetch(path, seconds)
        return status, body

    return fetch


class Refused(SourceError):
    """The dashboard is running, but it is too busy or it rejected the credentials."""


def patiently(fetch: Fetch, path: str, seconds: float) -> tuple[int, bytes]:
    """Fetch a path, and retry a few times while the dashboard is too busy."""
    for pause in _PAUSES:
        status, body = fetch(path, seconds)
        if not _is_busy(status, body):
            break
        time.sleep(pause)
    return status, body


def refusal(status: int, text: str) -> SourceError:
    if status == 401 and _UNWANTED_HEADER in text:
        return Refused(
            "HTTP 401: the cluster's authentication is off, so it refuses any Authorization header;"
            " leave out that --header, or have the proxy remove it"
        )
    if status == 401:
        return Refused(
            "HTTP 401: the dashboard needs a token; set RAY_AUTH_TOKEN, or for a proxy give --header"
        )
    if status == 403:
        return Refused("HTTP 403: the dashboard refused the request; check RAY_AUTH_TOKEN and --header")
    kind = Refused if _is_busy(status, text.encode(errors="replace")) else SourceError
    return kind(f"HTTP {status}: {_short_message(text) or 'the reply is empty'}")


def _is_busy(status: int, body: bytes) -> bool:
    return status == 429 or (status == 500 and _BUSY in body)


class Dashboard:
    """`seconds` limits each request. `time_left` can shorten that limit as a deadline comes near."""

    def __init__(
        self,
        fetch: Fetch,
        seconds: float,
        max_rows: int = MAX_ROWS,
        time_left: Callable[[float], float] = float,
    ) -> None:
        self._fetch, self._seconds, self._max_rows, self._time_left = fetch, seconds, max_rows, time_left

    def get(self, path: str, query: Mapping[str, object] | None = None) -> Any:
        """Return a route's JSON, without Ray's {result, msg, data} envelope."""
        url = f"{path}?{urlencode(query)}" if query else path
        status, body = patiently(self._fetch, url, self._time_left(self._seconds))
        try:
            reply = json.loads(body)
        except ValueError:
            raise refusal(status, body.decode(errors="replace")) from None
        enveloped = isinstance(reply, dict) and {"result", "msg"} <= set(reply)
        if status != 200 or (enveloped and not reply["result"]):
            raise refusal(status, str(reply["msg"] if enveloped else reply))
        data = reply["data"] if enveloped else reply
        if data in (None, {}):
            raise refusal(status, "")
        return data

    def reaches_gcs(self) -> bool:
        """Return True if the GCS is healthy. False proves nothing: the route gives up after 0.1 s."""
        with suppress(SourceError):
            return self._fetch("/api/gcs_healthz", min(self._seconds, _HEALTH_SECONDS)) == (200, b"success")
        return False

    def node_summaries(self) -> list[Json]:
        """Return the dashboard's own copy of the node table, which it keeps after the GCS dies."""
        summaries: list[Json] = self.get("/nodes", {"view": "summary", "fresh": time.time_ns()})["summary"]
        return summaries

    def last_known_nodes(self) -> list[Json]:
        raylets = (summary.get("raylet", {}) for summary in self.node_summaries())
        return [
            {
                "node_id": raylet["nodeId"],
                "node_ip": raylet["nodeManagerAddress"],
                "state": raylet.get("state"),
            }
            for raylet in raylets
            if "nodeManagerAddress" in raylet
        ]

    def events(self) -> FetchedTable:
        """Read events from /events, which still works after a worker's crash has broken the State API's."""
        by_job = self.get("/events", {"fresh": time.time_ns()})["events"]
        return FetchedTable([_snake_cased(event) for events in by_job.values() for event in events])

    def table(self, name: str) -> FetchedTable:
        if name == "jobs":
            # An older state API leaves out jobs' times and metadata.
            with suppress(SourceError):
                jobs = self.get("/api/jobs/")
                jobs.sort(key=lambda job: (job.get("status") != "RUNNING", -(job.get("start_time") or 0)))
                return FetchedTable(jobs[: self._max_rows][::-1], max(len(jobs) - self._max_rows, 0))
        try:
            table = self.list_rows(name)
        except TimedOut as error:
            if not (important := self._important_rows(name)):
                raise
            return FetchedTable(
                merge_rows(name, important), None, f"only live and failed rows were read: {error}"
            )
        if table.rows_cut == 0:
            return table
        return table.with_rows(merge_rows(name, [*self._important_rows(name), table.rows]))

    def _important_rows(self, name: str) -> list[list[Json]]:
        listings = []
        with suppress(SourceError):
            for only in _IMPORTANT_ROWS.get(name, ()):
                listings.append(self.list_rows(name, only).rows)
        return listings

    def list_rows(self, name: str, only: Filter | None = None) -> FetchedTable:
        """Make one State API listing."""
        limit, seconds = self._max_rows, self._time_left(self._seconds)
        query: Json = {
            "limit": limit,
            "detail": 1,
            "timeout": max(int(seconds) - 1, 1),
            "exclude_driver": True,
        }
        if only:
            query.update(zip(("filter_keys", "filter_values", "filter_predicates"), only))
        try:
            reply = self.get(f"/api/v0/{name}", query)["result"]
        except SourceError as error:
            lowered = _LOWERED_LIMIT.search(str(error))
            if not lowered or int(lowered[1]) >= limit:
                raise
            self._max_rows = int(lowered[1])
            return self.list_rows(name, only)
        rows, fetched, warning = (
            reply["result"],
            reply["num_after_truncation"],
            reply.get("partial_failure_warning"),
        )
        # The total of tasks leaves out those that the GCS withheld, so a full reply is the only sign of them.
        if name == "tasks" and fetched >= MAX_ROWS:
            return FetchedTable(rows, None, warning or "")
        is_cut = len(rows) < reply["num_filtered"] or fetched < reply["total"]
        return FetchedTable(rows, max(reply["total"] - len(rows), 0) if is_cut else 0, warning or "")

    def node_detail(self, node_id: str) -> Json:
        # The dashboard answers a URL that it has seen from its cache, however old.
        detail: Json = self.get(f"/nodes/{node_id}", {"fresh": time.time_ns()})["detail"]
        return detail


def _snake_cased(value: Any) -> Any:
    if not isinstance(value, dict):
        return value
    return {
        re.sub("(?<=[a-z])(?=[A-Z])", "_", key).lower(): _snake_cased(item) for key, item in value.items()
    }


def _short_message(text: str) -> str:
    lines = text.strip().splitlines()
    return (lines[-1] if text.startswith("Traceback") else " ".join(lines))[:300]
