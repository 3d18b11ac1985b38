"""Download logs from the dashboard. It gives no sizes or ranges, only a whole file or its last lines."""

import time
from contextlib import suppress
from functools import partial
from urllib.parse import urlencode

from raydoctor.bundle import cuts
from raydoctor.collect.logs.in_memory import HeldLog, send_logs
from raydoctor.collect.settings import Deadline
from raydoctor.collect.transports.dashboard.client import Client
from raydoctor.collect.transports.threads import side_by_side
from raydoctor.probe.protocol import Json, Output
from raydoctor.probe.sources import SourceError, TimedOut
from raydoctor.probe.state.dashboard import Dashboard, patiently, refusal

BOUNDED = "the dashboard gives only a log's start and end"
# Older dashboards put "1" before each block, and "0" before an error, in a reply that still says 200.
_BLOCK = 1 << 16
_FRAMED_ERROR = b"0Closing HTTP stream"
_FILE_SECONDS, _LIST_SECONDS = 20, 8
_AT_ONCE = 8
# How much is downloaded: per byte of the host's budget, for the whole host, and for one file.
_RAW_PER_PACKED, _MAX_PER_HOST = 8, 64 << 20
_MIN_PER_FILE, _MAX_PER_FILE, _MAX_WITHOUT_CAP = 16 << 10, 4 << 20, 32 << 20


class NodeFiles:
    """The log files of one node. All downloads share `deadline`."""

    def __init__(self, client: Client, node_id: str, deadline: Deadline) -> None:
        self._client, self._node_id, self._deadline = client, node_id, deadline
        self._framed: bool | None = None

    def names(self) -> list[str]:
        query = {"node_id": self._node_id, "glob": "**/*", "timeout": _LIST_SECONDS}
        groups = Dashboard(self._client.get, _LIST_SECONDS).get("/api/v0/logs", query)["result"]
        return sorted({name for group in groups.values() for name in group if not name.endswith("/")})

    def head(self, name: str, limit: int) -> bytes:
        return self._download(name, -1, limit)

    def excerpt(self, name: str, limit: int) -> bytes:
        """Return the file, or its start, a cut marker and its end if it is over `limit` bytes."""
        start = self.head(name, limit + 1)
        if len(start) <= limit:
            return start
        # Together they are shorter than the file, so they cannot overlap.
        room = limit * 3 // 4
        lines = max(start.count(b"\n") * 3 // 4, 1)
        end = self._download(name, lines, 8 * limit)
        if len(end) == 8 * limit:
            end = self._download(name, max(lines // 32, 1), 8 * limit)
        if len(end) > room:
            end = b"" if len(end) == 8 * limit else end[-room:].partition(b"\n")[2]
        return start[: start.rfind(b"\n", 0, limit // 4) + 1] + cuts.marker(None) + end

    def send(self, request: Json, output: Output) -> None:
        """Perform the probe's "logs" step."""
        started, budget = time.monotonic(), request["budget"]
        wanted = [log for log in request["logs"] if log["name"].startswith("logs/")]
        wanted.sort(key=lambda log: -log["weight"])
        room = _MAX_PER_HOST if budget is None else min(budget * _RAW_PER_PACKED, _MAX_PER_HOST)
        held: list[HeldLog] = []
        errors: list[SourceError] = []
        problems: list[str] = []
        while wanted and room > 0 and not self._deadline.passed:
            # Most files are far smaller than their share.
            per_weight = 4 * room / sum(log["weight"] for log in wanted) if budget is not None else None
            batch, wanted = wanted[:_AT_ONCE], wanted[_AT_ONCE:]
            results = side_by_side(partial(self._hold, per_weight=per_weight), batch)
            errors += [result for result in results if isinstance(result, SourceError)]
            logs = [result for result in results if isinstance(result, HeldLog)]
            if budget is None:
                send_logs(logs, None, (), output)
            else:
                held += logs
                room -= sum(log.size for log in logs)
            if self._client.closed.is_set() or all(isinstance(result, TimedOut) for result in results):
                break
        problems += send_logs(held, budget, request["literals"], output)
        if wanted:
            problems.append(
                f"{len(wanted)} files " + ("came too late" if room > 0 else "did not fit the size cap")
            )
        if errors:
            problems.append(f"{len(errors)} files cannot be read ({errors[0]})")
        output.outcome(
            "logs", "partial" if problems else "ok", "; ".join(problems), time.monotonic() - started
        )

    def _hold(self, log: Json, per_weight: float | None) -> HeldLog | SourceError:
        share = _MAX_WITHOUT_CAP if per_weight is None else min(per_weight * log["weight"], _MAX_PER_FILE)
        try:
            content = self.excerpt(log["name"].removeprefix("logs/"), max(int(share), _MIN_PER_FILE))
        except SourceError as error:
            return error
        return HeldLog(log["name"], content, log["weight"], log["traces_only"], BOUNDED)

    def _download(self, name: str, lines: int, limit: int) -> bytes:
        if self._framed is None:
            # raylet.out never starts with a digit, so its first byte shows whether blocks are framed.
            status, start = self._fetch("raylet.out", -1, 1)
            self._framed = status == 200 and start[:1] in (b"0", b"1")
        status, body = self._fetch(name, lines, limit)
        if status != 200:
            raise refusal(status, body.decode(errors="replace"))
        return (_unframed(body) if self._framed else body)[:limit]

    def _fetch(self, name: str, lines: int, limit: int) -> tuple[int, bytes]:
        query = {"node_id": self._node_id, "filename": name, "lines": lines, "timeout": _FILE_SECONDS}
        # Enough for the frames, and for an error's text.
        fetch = partial(self._client.get, limit=limit + limit // _BLOCK + 1024)
        return patiently(
            fetch, f"/api/v0/logs/file?{urlencode(query)}", min(_FILE_SECONDS, self._deadline.share())
        )


def _unframed(body: bytes) -> bytes:
    with suppress(ValueError):
        at = body.rindex(_FRAMED_ERROR, max(len(body) - _BLOCK, 0))
        raise refusal(200, body[at + 1 :].decode(errors="replace"))
    return b"".join(body[start + 1 : start + 1 + _BLOCK] for start in range(0, len(body), _BLOCK + 1))
