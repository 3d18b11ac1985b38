"""Step: report on this host and its cluster until the collector disconnects or Ray is restarted here.

Beside the frames of `follow`, it sends:

- "gauges" and "usage" (JSON), every `interval` seconds; "usage" has only an `error` if the GCS is silent.
- A snapshot every `snapshot_interval` seconds: the frames of a survey and of the cluster's state, with
  `part` set to "host" or "cluster" in their meta, and then "snapshot".
"""

from __future__ import annotations

import json
import queue
import threading
import time
from functools import partial
from typing import Callable

from ..context import Context
from ..interpreter import Interpreter
from ..log_files.follow import Follower
from ..node.host_usage import Gauges
from ..protocol import Json, Output, WireFrame
from ..roles import NATIVE_ROLES
from ..source_table import CLUSTER_SOURCES, HOST_SOURCES
from ..sources import SourceError
from ..state.gcs import Gcs
from . import survey

_SNAPSHOT_SECONDS, _HEALTH_SECONDS = 40, 4
# Whole tables would burden the dashboard, and be masked again for every checkpoint.
_MAX_ROWS = 1000
# On a large host, snapshots are spaced out so that they take about this much of a core at the default pace.
_SNAPSHOT_CPU_SHARE, _DEFAULT_SNAPSHOT_INTERVAL = 0.006, 45
_YOUNG_SECONDS = 30


def run(request: Json, output: Output) -> None:
    _Monitor(request, output).run()


class _Monitor:
    def __init__(self, request: Json, output: Output) -> None:
        self._request, self._output = request, output
        self._cluster: Json = request["cluster"]
        self._session_dir: str | None = self._cluster.get("session_dir")
        self._interpreter = Interpreter(self._cluster)
        self._address: str = self._cluster.get("gcs_address", "")
        self._gcs = Gcs(self._interpreter, self._address)
        self._gcs_lock = threading.Lock()
        self._surveyed = False
        # The texts that the last snapshot and this one have sent to be searched for secrets.
        self._searched_before: set[bytes] = set()
        self._searched: set[bytes] = set()

    def run(self) -> None:
        if self._interpreter.token:
            self._output.secret(self._interpreter.token)
        # Each job has its own thread, so that a frozen GCS delays nothing else.
        jobs: list[Callable[[], None]] = [self._take_snapshots]
        if self._address:
            jobs.append(partial(self._repeat, self._send_usage))
        if self._session_dir:
            jobs.append(partial(self._watch_host, self._session_dir))
        _until_one_ends(jobs)

    def _repeat(self, look: Callable[[], bool]) -> None:
        while True:
            due = time.monotonic() + self._request["interval"]
            if not look():
                return
            time.sleep(max(due - time.monotonic(), 0))

    def _send(self, kind: str, value: object) -> None:
        self._output.send(WireFrame(kind, {}, json.dumps(value, ensure_ascii=False).encode(errors="replace")))

    def _live_gcs(self) -> Gcs:
        """Check that the GCS answers, and replace a client that has failed. Raises `SourceError`."""
        # Importing Ray costs seconds of CPU, which would be wasted on a dead GCS.
        self._interpreter.check_gcs(self._address, _HEALTH_SECONDS)
        with self._gcs_lock:
            if self._gcs.failure:
                self._gcs = Gcs(self._interpreter, self._address)
            return self._gcs

    def _send_usage(self) -> bool:
        try:
            self._send("usage", self._live_gcs().get("usage"))
        except SourceError as error:
            self._send("usage", {"error": str(error)})
        return True

    def _watch_host(self, session_dir: str) -> None:
        gauges = Gauges(session_dir, self._cluster.get("pid"))
        follower = Follower(f"{session_dir}/logs", self._output.send)
        ours = self._cluster.get("pid")
        # A daemon that has only just started may have been missed by discovery.
        known = {
            pid
            for pid in _daemons(gauges)
            if pid == ours or gauges.processes[pid].started < time.time() - _YOUNG_SECONDS
        }

        def look() -> bool:
            self._send("gauges", gauges.read())
            follower.look()
            daemons = _daemons(gauges)
            return bool(ours in daemons and self._cluster["nodes"]) or daemons <= known

        self._repeat(look)

    def _take_snapshots(self) -> None:
        interval = self._request["snapshot_interval"]
        while True:
            started, cpu, first = time.monotonic(), time.process_time(), not self._surveyed
            parts = [
                threading.Thread(target=part, daemon=True) for part in (self._read_host, self._read_state)
            ]
            for thread in parts:
                thread.start()
            for thread in parts:
                thread.join()
            self._output.send(WireFrame("snapshot", {}))
            cost = 0 if first else time.process_time() - cpu
            stretch = max(cost / (_SNAPSHOT_CPU_SHARE * _DEFAULT_SNAPSHOT_INTERVAL), 1)
            time.sleep(max(started + interval * stretch - time.monotonic(), 0))

    def _context(self, part: str) -> Context:
        def send(frame: WireFrame) -> None:
            if frame.kind == "learn":
                self._searched.add(frame.data)
            if frame.kind != "learn" or frame.data not in self._searched_before:
                self._output.send(frame._replace(meta={**frame.meta, "part": part}))

        context = Context(
            {**self._request, "seconds": _SNAPSHOT_SECONDS, "max_rows": _MAX_ROWS}, Output(send)
        )
        context.interpreter = self._interpreter
        return context

    def _read_host(self) -> None:
        context, surveyed, self._surveyed = self._context("host"), self._surveyed, True
        self._searched_before, self._searched = self._searched, set()
        if self._session_dir and not surveyed:
            survey.run(context.request, context.output)
        elif self._session_dir:
            context.start_all(source for source in HOST_SOURCES if source.repeat)
            context.finish()

    def _read_state(self) -> None:
        context = self._context("cluster")

        def start_sources() -> None:
            context.gcs = self._live_gcs()
            context.start_all(source for source in CLUSTER_SOURCES if source.repeat)

        if self._address:
            context.start("gcs", start_sources)
            context.finish()


def _until_one_ends(jobs: list[Callable[[], None]]) -> None:
    """Run the jobs until one ends or fails. `watch` then starts the step again, with all of its jobs."""
    endings: queue.Queue[Exception | None] = queue.Queue()

    def do(job: Callable[[], None]) -> None:
        try:
            job()
        except Exception as error:
            endings.put(error)
        else:
            endings.put(None)

    for job in jobs:
        threading.Thread(target=do, args=(job,), daemon=True).start()
    failure = endings.get()
    if failure:
        raise failure


def _daemons(gauges: Gauges) -> set[int]:
    return {pid for pid, each in gauges.processes.items() if each.name in NATIVE_ROLES and each.state != "Z"}
