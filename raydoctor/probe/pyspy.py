"""Python stacks and profiles. Locals are never asked for, and only `--native` pauses a process."""

from __future__ import annotations

import json
import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Callable

from . import commands
from .interpreter import Interpreter
from .protocol import Json, Output
from .roles import NATIVE_ROLES, OTHER_CLUSTER
from .sources import Partial, Skipped, SourceError, Sources

MAX_PROFILES = 4
_NEEDS_PTRACE = (
    "py-spy may not read other processes: run as root, or give the container the SYS_PTRACE capability "
    "(securityContext.capabilities.add on Kubernetes, --cap-add with Docker)"
)
_GONE = ("No such process", "No such file", "Failed to get process executable")


class PySpy:
    def __init__(self, request: Json, interpreter: Interpreter, sources: Sources, output: Output) -> None:
        self._sources, self._output = sources, output
        self._mode = "--native" if request.get("native") else "--nonblocking"
        self._program, self._user = _find(interpreter, request.get("py_spy"))

    def dump(self, processes: list[Json]) -> None:
        self._each(_python_processes(processes), self._dump_one)

    def record(self, processes: list[Json], seconds: float) -> None:
        busy = [process for process in busiest(_python_processes(processes)) if _appetite(process) >= 1]
        if not busy:
            raise Skipped("no Python process of Ray's was using the CPU")
        self._each(busy, lambda pid: self._record_one(pid, seconds))

    def _dump_one(self, pid: int) -> None:
        threads = json.loads(self._run(["dump", "--json", "--pid", str(pid)], 10))
        kept = ("os_thread_id", "thread_name", "active", "owns_gil")
        rows = [
            {
                "pid": pid,
                **{key: thread.get(key) for key in kept},
                "frames": [
                    {key: f.get(key) for key in ("name", "filename", "line")} for f in thread["frames"]
                ],
            }
            for thread in threads
        ]
        self._output.json(f"stacks/{pid}.json", rows)

    def _record_one(self, pid: int, seconds: float) -> None:
        options = ["--format=raw", "--threads", "--output=/dev/stdout", f"--duration={round(seconds) or 1}"]
        lines = self._run(["record", *options, "--pid", str(pid)], seconds + 10).splitlines(keepends=True)
        folded = [line for line in lines if line.strip() and not line.startswith("py-spy>")]
        self._output.text(f"profiles/py-spy-{pid}.folded", "".join(folded))

    def _run(self, arguments: list[str], seconds: float) -> str:
        argv = [self._program, *arguments, self._mode]
        return commands.run(argv, self._sources.seconds_left(seconds), **self._user)

    def _each(self, processes: list[Json], capture: Callable[[int], None]) -> None:
        def failure(process: Json) -> str | None:
            reason = None
            # A running process can change under a read that does not pause it, so try again.
            for _ in range(3):
                try:
                    capture(process["pid"])
                except SourceError as error:
                    reason = str(error)
                else:
                    return None
                if "ermission" in reason or "not permitted" in reason:
                    return _NEEDS_PTRACE
                if any(words in reason for words in _GONE):
                    return None
            return reason

        with ThreadPoolExecutor(MAX_PROFILES) as pool:
            failures = list(filter(None, pool.map(failure, processes)))
        if len(failures) == len(processes) > 0:
            raise SourceError(failures[0])
        if failures:
            raise Partial(f"{len(failures)} of {len(processes)} processes gave none: {failures[0]}")


def busiest(processes: list[Json]) -> list[Json]:
    sampled = [process for process in processes if process.get("cpu_percent") is not None]
    return sorted(sampled, key=_appetite, reverse=True)[:MAX_PROFILES]


def _appetite(process: Json) -> float:
    """Waiting for a core counts too: on a loaded host, that is how a busy worker spends its time."""
    waiting = max((thread.get("waiting_percent", 0) for thread in process["threads"]), default=0)
    return float(process["cpu_percent"] + waiting)


def _python_processes(processes: list[Json]) -> list[Json]:
    """Workers and drivers first, in case time runs out."""
    python = [
        process
        for process in processes
        if process["state"] != "Z"
        and process["role"] not in ("", "gpu", OTHER_CLUSTER, *NATIVE_ROLES)
        and (process["role"] != "descendant" or process["name"].startswith(("python", "pt_")))
    ]
    return sorted(python, key=lambda process: process["role"] not in ("worker", "driver"))


def _find(interpreter: Interpreter, ours: str | None) -> tuple[str, dict[str, Any]]:
    """The cluster's copy suits its Python best, unless it would have to run with fewer rights than ours."""
    theirs = shutil.which("py-spy", path=os.path.dirname(interpreter.path)) if interpreter.path else None
    ours = shutil.which(ours or "py-spy") or shutil.which("py-spy")
    user = interpreter.user() if theirs else {}
    if theirs and not (user and ours):
        return theirs, user
    if ours:
        return ours, {}
    raise Skipped("py-spy is not installed on this host: `pip install py-spy`")
