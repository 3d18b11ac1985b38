"""Sources: Python stacks and profiles from py-spy. Locals are never read, and only `--native` pauses."""

from __future__ import annotations

import json
import os
import re
import shutil
import tempfile
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Callable

from .. import commands
from ..context import Context
from ..interpreter import Interpreter
from ..operating_system import procfs
from ..operating_system.system import system
from ..protocol import Json
from ..roles import NATIVE_ROLES, OTHER_CLUSTER
from ..sources import NotApplicable, Partial, Skipped, SourceError

MAX_PROFILES = 4
_NEEDS_PTRACE = (
    "py-spy may not read other processes: run as root, or give the container the SYS_PTRACE capability "
    "(securityContext.capabilities.add on Kubernetes, --cap-add with Docker)"
)
# The commands of raydoctor itself, which may run inside a job.
_RAYDOCTOR = re.compile(r"\S+ (?:-m |\S*/)raydoctor |.* from raydoctor\.run\.saving import")


def read_stacks(context: Context) -> None:
    processes = _python_processes(ray_processes(context))
    py_spy = _PySpy(context)
    py_spy.for_each(processes, py_spy.dump)


def read_profiles(context: Context) -> None:
    processes = busiest(_python_processes(ray_processes(context)))
    busy = [process for process in processes if _cpu_demand(process) >= 1]
    if not busy:
        raise Skipped("no Python process of Ray's was using the CPU")
    # Only one tracer can attach to a process at a time.
    context.result("stacks")
    py_spy = _PySpy(context)
    py_spy.for_each(busy, py_spy.record)


def ray_processes(context: Context) -> list[Json]:
    """Wait for the process table. The calling source ends if no process of Ray's is running."""
    processes: list[Json] | None = context.result("processes")
    if not processes:
        raise NotApplicable
    return processes


class _PySpy:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._mode = "--native" if context.request.get("native") else "--nonblocking"
        self._program, self._user = _find(context.interpreter, context.request.get("py_spy"))

    def dump(self, pid: int) -> None:
        threads = json.loads(self._run(["dump", "--json", "--pid", str(pid)], 10))
        if not threads:
            raise SourceError("py-spy found no threads")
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
        self._context.output.json(f"stacks/{pid}.json", rows)

    def record(self, pid: int) -> None:
        seconds = self._context.request["profile"]
        # Only the full path tells the user's code from a library's.
        options = ["--format=raw", "--threads", "--full-filenames"]
        options += [f"--duration={round(seconds) or 1}", "--pid", str(pid)]
        if os.name == "nt":
            with tempfile.TemporaryDirectory() as folder:
                self._run(["record", *options, f"--output={folder}/profile"], seconds + 10)
                text = procfs.read(f"{folder}/profile")
        else:
            # This leaves no file on the node if the probe is killed.
            text = self._run(["record", *options, "--output=/dev/stdout"], seconds + 10)
        folded = [line for line in text.splitlines(True) if line.strip() and not line.startswith("py-spy>")]
        if not folded:
            raise Skipped("py-spy took no samples")
        self._context.output.text(f"profiles/py-spy-{pid}.folded", "".join(folded))

    def _run(self, arguments: list[str], seconds: float) -> str:
        argv = [self._program, *arguments, self._mode]
        return commands.run(argv, self._context.seconds_left(seconds), **self._user)

    def for_each(self, processes: list[Json], capture: Callable[[int], None]) -> None:
        def failure(process: Json) -> str | None:
            reason = None
            # A running process can change under a read that does not pause it, so try again.
            for _ in range(3):
                try:
                    capture(process["pid"])
                except Skipped as error:
                    return str(error)
                except SourceError as error:
                    reason = str(error)
                else:
                    return None
                if "ermission" in reason or "not permitted" in reason:
                    return _NEEDS_PTRACE
                now = system.process(process["pid"])
                if not now or now.state == "Z":
                    return None
            return reason

        with ThreadPoolExecutor(MAX_PROFILES) as pool:
            failures = list(filter(None, pool.map(failure, processes)))
        if len(failures) == len(processes) > 0:
            raise SourceError(failures[0])
        if failures:
            raise Partial(f"{len(failures)} of {len(processes)} processes could not be read: {failures[0]}")


def busiest(processes: list[Json]) -> list[Json]:
    sampled = [process for process in processes if process.get("cpu_percent") is not None]
    return sorted(sampled, key=_cpu_demand, reverse=True)[:MAX_PROFILES]


def _cpu_demand(process: Json) -> float:
    """Add the time spent waiting for a core to the CPU time: on a loaded host, a busy worker mostly waits."""
    waiting = max((thread.get("waiting_percent", 0) for thread in process["threads"]), default=0)
    return float(process["cpu_percent"] + waiting)


def _python_processes(processes: list[Json]) -> list[Json]:
    """Select the Python processes, with workers and drivers first in case time runs out."""
    python = [
        process
        for process in processes
        if process["state"] != "Z"
        and process["role"] not in ("", "gpu", OTHER_CLUSTER, *NATIVE_ROLES)
        and (process["role"] != "descendant" or process["name"].startswith(("python", "pt_")))
        and not _RAYDOCTOR.match(process["command"])
    ]
    return sorted(python, key=lambda process: process["role"] not in ("worker", "driver"))


def _find(interpreter: Interpreter, ours: str | None) -> tuple[str, dict[str, Any]]:
    """Prefer the cluster's py-spy, which supports its Python, unless that must run with fewer rights."""
    theirs = shutil.which("py-spy", path=os.path.dirname(interpreter.path)) if interpreter.path else None
    ours = shutil.which(ours or "py-spy") or shutil.which("py-spy")
    user = interpreter.user() if theirs else {}
    if theirs and not (user and ours):
        return theirs, user
    if ours:
        return ours, {}
    raise Skipped(
        "py-spy is not installed on this host; run `pip install py-spy` in Ray's environment there, "
        "or `pip install 'raydoctor[stacks]'` if raydoctor runs on that host"
    )
