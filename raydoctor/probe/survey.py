"""Step: everything small about this host, and a list of its logs."""

from __future__ import annotations

import json
import os

from . import perf, procfs, sessions
from .gpus import read_gpus
from .host import host_figures
from .interpreter import Interpreter
from .kernel import kernel_messages
from .listing import list_logs
from .processes import sample_processes, telling_details
from .protocol import Json, Output
from .pyspy import PySpy, busiest
from .sources import Skipped, Sources

_DEFAULT_PERF_SECONDS = 3
_LIST_PACKAGES = """
import importlib.metadata as m, platform
print("# Python", platform.python_version())
print(*sorted({f"{d.metadata['Name']}=={d.version}" for d in m.distributions()}, key=str.lower), sep="\\n")
"""


def run(request: Json, output: Output) -> None:
    _Survey(request, output).run()


class _Survey:
    def __init__(self, request: Json, output: Output) -> None:
        self._request, self._output = request, output
        self._cluster: Json = request["cluster"]
        self._session_dir: str = self._cluster["session_dir"]
        self._sources = Sources(output, request["seconds"])
        self._interpreter = Interpreter(self._cluster)
        self._gpus: list[Json] = []

    def run(self) -> None:
        start = self._sources.start
        if self._interpreter.token:
            self._output.secret(self._interpreter.token)
        self._output.info(users=_user_names(self._cluster))
        previous = sessions.previous_logs(self._session_dir, self._request.get("running_sessions", []))
        start("log list", lambda: list_logs(f"{self._session_dir}/logs", previous, self._output))
        start("kernel messages", self._kernel)
        if self._interpreter.path:
            start("packages", self._packages)
        self._sources.wait(
            start("gpus", lambda: self._gpus.extend(read_gpus(self._sources.seconds_left(10))))
        )
        start("host", self._host)
        start("processes", self._processes)
        self._sources.finish()

    def _kernel(self) -> None:
        self._output.text("kernel.log", kernel_messages(sessions.start_time(self._session_dir)))

    def _packages(self) -> None:
        listing = self._interpreter.run(["-c", _LIST_PACKAGES], self._sources.seconds_left(20))
        self._output.text("packages.txt", listing)

    def _host(self) -> None:
        figures = host_figures(self._session_dir, self._cluster.get("pid"))
        self._output.json(
            "host.json", {**figures, "sample_seconds": self._request["sample"], "gpus": self._gpus}
        )

    def _processes(self) -> None:
        if not os.path.isdir("/proc/self"):
            raise Skipped("only Linux hosts' processes can be collected")
        holders = {process["pid"] for gpu in self._gpus for process in gpu["processes"]}
        rows = sample_processes(self._request["sample"], self._session_dir, holders)
        ray = [row for row in rows if "environment" in row]
        for detail in telling_details(rows):
            self._output.learn(json.loads(detail))
        self._output.json("processes.json", rows)
        if ray:
            self._capture(ray)

    def _capture(self, processes: list[Json]) -> None:
        sources, seconds = self._sources, self._request.get("profile") or 0

        def py_spy() -> PySpy:
            return PySpy(self._request, self._interpreter, sources, self._output)

        # Two tracers cannot hold one process, so stacks come before profiles.
        sources.wait(sources.start("stacks", lambda: py_spy().dump(processes)))
        if seconds:
            sources.start("profiles", lambda: py_spy().record(processes, seconds))
        if self._request.get("perf"):
            pids, seconds = [row["pid"] for row in busiest(processes)], seconds or _DEFAULT_PERF_SECONDS
            text = self._output.text
            sources.start(
                "perf record",
                lambda: text("profiles/perf-record.folded", perf.record(pids, seconds, sources)),
            )
            sources.start(
                "perf sched",
                lambda: text("profiles/perf-sched-latency.txt", perf.scheduler_latency(seconds, sources)),
            )


def _user_names(cluster: Json) -> list[str]:
    uids = {str(uid) for uid in (os.geteuid(), *(cluster.get("owner") or ())[:1])}
    entries = (line.split(":") for line in procfs.read("/etc/passwd").splitlines())
    return [entry[0] for entry in entries if len(entry) > 2 and entry[2] in uids]
