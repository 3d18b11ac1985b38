"""Step: report on this host and its cluster until hung up on, or until Ray is started anew here.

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

from . import procfs, sessions, survey
from .cluster import ClusterState, find_dashboard
from .follow import Follower
from .gauges import Gauges
from .gcs_link import GcsLink
from .host import host_figures
from .interpreter import Interpreter
from .kernel import kernel_messages
from .processes import sample_processes, telling_details
from .protocol import Frame, Json, Output
from .roles import NATIVE_ROLES
from .sources import SourceError, Sources

_SNAPSHOT_SECONDS = 40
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
        address = self._cluster.get("gcs_address")
        self._gcs = GcsLink(self._interpreter, address) if address else None
        self._surveyed = False
        self._told: set[str] = set()

    def run(self) -> None:
        if self._interpreter.token:
            self._output.secret(self._interpreter.token)
        # Each keeps its own time, so that a frozen GCS holds up nothing else.
        jobs: list[Callable[[], None]] = [self._take_snapshots]
        if self._gcs:
            jobs.append(partial(self._repeat, partial(self._send_usage, self._gcs)))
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
        self._output.send(Frame(kind, {}, json.dumps(value, ensure_ascii=False).encode(errors="replace")))

    def _send_usage(self, gcs: GcsLink) -> bool:
        try:
            self._send("usage", gcs.get("usage"))
        except SourceError as error:
            self._send("usage", {"error": str(error)})
        return True

    def _watch_host(self, session_dir: str) -> None:
        gauges = Gauges(session_dir, self._cluster.get("pid"))
        follower = Follower(f"{session_dir}/logs", self._output.send)
        ours, booted = self._cluster.get("pid"), procfs.boot_time()
        # A young daemon may have come too late to be discovered.
        known = {
            pid
            for pid in _daemons(gauges)
            if pid == ours or procfs.start_time(gauges.stats[pid], booted) < time.time() - _YOUNG_SECONDS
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
            self._output.send(Frame("snapshot", {}))
            cost = 0 if first else time.process_time() - cpu
            stretch = max(cost / (_SNAPSHOT_CPU_SHARE * _DEFAULT_SNAPSHOT_INTERVAL), 1)
            time.sleep(max(started + interval * stretch - time.monotonic(), 0))

    def _part(self, name: str) -> Output:
        return Output(lambda frame: self._output.send(frame._replace(meta={**frame.meta, "part": name})))

    def _read_host(self) -> None:
        session_dir, output, surveyed = self._session_dir, self._part("host"), self._surveyed
        self._surveyed = True
        if not session_dir:
            return
        if not surveyed:
            survey.run({**self._request, "seconds": _SNAPSHOT_SECONDS}, output)
            return
        sources, pid = Sources(output, _SNAPSHOT_SECONDS), self._cluster.get("pid")
        since = sessions.start_time(session_dir)
        sources.start("kernel messages", lambda: output.text("kernel.log", kernel_messages(since)))
        sources.start("host", lambda: output.json("host.json", host_figures(session_dir, pid)))
        sources.start("processes", lambda: self._read_processes(session_dir, output))
        sources.finish()

    def _read_processes(self, session_dir: str, output: Output) -> None:
        rows = sample_processes(self._request["sample"], session_dir, ())
        details = telling_details(rows)
        for detail in details - self._told:
            output.learn(json.loads(detail))
        self._told = details
        output.json("processes.json", rows)

    def _read_state(self) -> None:
        gcs, output = self._gcs, self._part("cluster")
        if not gcs:
            return
        sources = Sources(output, _SNAPSHOT_SECONDS)

        def read_all() -> None:
            gcs.check()
            state = ClusterState(sources, output, gcs)
            sources.start("autoscaler", lambda: output.json("autoscaler.json", gcs.get("autoscaler")))
            found = partial(find_dashboard, self._cluster, gcs, self._interpreter, output, _MAX_ROWS)
            sources.wait(sources.start("dashboard", lambda: state.connect(found())))
            state.read()

        sources.start("gcs", read_all)
        sources.finish()


def _until_one_ends(jobs: list[Callable[[], None]]) -> None:
    """A job that fails ends the step, which is then begun again, rather than leaving it half deaf."""
    endings: queue.SimpleQueue[Exception | None] = queue.SimpleQueue()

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
    return {pid for pid, stat in gauges.stats.items() if stat.name in NATIVE_ROLES and stat.state != "Z"}
