"""Cluster state from the dashboard's HTTP API."""

from __future__ import annotations

import http.client
import json
import re
import socket
import time
import uuid
from contextlib import suppress
from typing import Any, Callable, Mapping, NamedTuple, Sequence, Tuple
from urllib.parse import urlencode

from .gcs_health import split_address
from .protocol import Json
from .sources import SourceError, TimedOut

# Takes a path with its query and a time limit; gives the status and the body.
Fetch = Callable[[str, float], Tuple[int, bytes]]

# Older dashboards answer 500 without one, and newer ones hold back from what looks like a browser.
USER_AGENT = "raydoctor"
MAX_ROWS = 10_000
_HEALTH_SECONDS = 2
_PAUSES = (0.5, 1, 2, 0)
_BUSY = b"Max number of in-progress requests"
# When Ray truncates a table, the rows in these states are asked for by name.
_WANTED_STATES = {
    "actors": ("state", "ALIVE", "PENDING_CREATION", "RESTARTING"),
    "tasks": ("state", "RUNNING", "FAILED", "PENDING_NODE_ASSIGNMENT", "SUBMITTED_TO_WORKER"),
    "workers": ("exit_type", "SYSTEM_ERROR", "NODE_OUT_OF_MEMORY", "USER_ERROR"),
    "placement_groups": ("state", "CREATED", "PENDING", "RESCHEDULING"),
    "nodes": ("state", "ALIVE"),
}


class Table(NamedTuple):
    rows: list[Json]
    rows_cut: int | None = 0
    warning: str = ""


def plain_http(address: str, token: str | None) -> Fetch:
    """Straight to the dashboard: no proxy, and no redirect that could carry the token away."""
    headers = {"User-Agent": USER_AGENT, **({"Authorization": f"Bearer {token}"} if token else {})}

    def fetch(path: str, seconds: float) -> tuple[int, bytes]:
        connection = http.client.HTTPConnection(*split_address(address), timeout=seconds)
        try:
            connection.request("GET", path, headers=headers)
            response = connection.getresponse()
            return response.status, response.read()
        except socket.timeout:
            raise TimedOut(f"the dashboard at {address} did not answer in {seconds:.0f} s") from None
        except (OSError, http.client.HTTPException) as error:
            raise SourceError(f"the dashboard at {address} cannot be reached: {error}") from error
        finally:
            connection.close()

    return fetch


class Refused(SourceError):
    """The dashboard is there, but will not serve us."""


def patiently(fetch: Fetch, path: str, seconds: float) -> tuple[int, bytes]:
    """Ask again while the dashboard is too busy."""
    for pause in _PAUSES:
        status, body = fetch(path, seconds)
        if not _is_busy(status, body):
            break
        time.sleep(pause)
    return status, body


def refusal(status: int, text: str) -> SourceError:
    if status == 401:
        return Refused(
            "HTTP 401: the dashboard wants a token; set RAY_AUTH_TOKEN, or for a proxy give --header"
        )
    if status == 403:
        return Refused("HTTP 403: the dashboard turned us away; check RAY_AUTH_TOKEN and --header")
    kind = Refused if _is_busy(status, text.encode(errors="replace")) else SourceError
    return kind(f"HTTP {status}: {_gist(text)}")


def _is_busy(status: int, body: bytes) -> bool:
    return status == 429 or (status == 500 and _BUSY in body)


class Dashboard:
    def __init__(self, fetch: Fetch, seconds: float, max_rows: int = MAX_ROWS) -> None:
        self._fetch, self._seconds, self._max_rows = fetch, seconds, max_rows

    def get(self, path: str, query: Mapping[str, object] | None = None) -> Any:
        """A route's JSON, out of its envelope if it has one."""
        status, body = patiently(self._fetch, f"{path}?{urlencode(query)}" if query else path, self._seconds)
        try:
            reply = json.loads(body)
        except ValueError:
            raise refusal(status, body.decode(errors="replace")) from None
        enveloped = isinstance(reply, dict) and {"result", "msg"} <= set(reply)
        if status != 200 or (enveloped and not reply["result"]):
            raise refusal(status, str(reply["msg"] if enveloped else reply))
        return reply["data"] if enveloped else reply

    def reaches_gcs(self) -> bool:
        """The route gives up after a tenth of a second, so only its "yes" counts."""
        with suppress(SourceError):
            return self._fetch("/api/gcs_healthz", min(self._seconds, _HEALTH_SECONDS)) == (200, b"success")
        return False

    def node_summaries(self) -> list[Json]:
        """The dashboard's own copy of the nodes, which outlives the GCS."""
        summaries: list[Json] = self.get("/nodes", {"view": "summary", "fresh": uuid.uuid4().hex})["summary"]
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

    def events(self) -> Table:
        """From the route that still works after a worker's crash has broken the state API's."""
        by_job = self.get("/events", {"fresh": uuid.uuid4().hex})["events"]
        return Table([_snake_cased(event) for events in by_job.values() for event in events])

    def table(self, name: str) -> Table:
        if name == "jobs":
            # An older state API leaves out jobs' times and metadata.
            with suppress(SourceError):
                jobs = self.get("/api/jobs/")
                jobs.sort(key=lambda job: (job.get("status") != "RUNNING", -(job.get("start_time") or 0)))
                return Table(jobs[: self._max_rows][::-1], max(len(jobs) - self._max_rows, 0))
        reply = self._list(name)
        rows: list[Json] = reply["result"]
        if reply["total"] > len(rows) and name in _WANTED_STATES:
            key, *states = _WANTED_STATES[name]
            filters = [(key, state) for state in states] + ([("is_alive", "True")] * (name == "workers"))
            wanted = [row for each in filters for row in self._list(name, each)["result"]]
            identity = (f"{name[:-1]}_id", "attempt_number")
            rows = list({tuple(map(row.get, identity)): row for row in wanted + rows}.values())
        truncated = (
            len(reply["result"]) < reply["num_filtered"] or reply["num_after_truncation"] < reply["total"]
        )
        return Table(
            rows,
            max(reply["total"] - len(rows), 0) if truncated else 0,
            reply.get("partial_failure_warning") or "",
        )

    def node_detail(self, node_id: str) -> Json:
        # The dashboard answers a URL that it has seen from its cache, however old.
        detail: Json = self.get(f"/nodes/{node_id}", {"fresh": uuid.uuid4().hex})["detail"]
        return detail

    def _list(self, name: str, only: Sequence[str] = ()) -> Any:
        query = {
            "limit": self._max_rows,
            "detail": 1,
            "timeout": max(int(self._seconds) - 1, 1),
            "exclude_driver": True,
        }
        filtered = (
            {"filter_keys": only[0], "filter_predicates": "=", "filter_values": only[1]} if only else {}
        )
        return self.get(f"/api/v0/{name}", {**query, **filtered})["result"]


def _snake_cased(value: Any) -> Any:
    if not isinstance(value, dict):
        return value
    return {
        re.sub("(?<=[a-z])(?=[A-Z])", "_", key).lower(): _snake_cased(item) for key, item in value.items()
    }


def _gist(text: str) -> str:
    lines = text.strip().splitlines()
    return (lines[-1] if text.startswith("Traceback") else " ".join(lines))[:300]
