"""Sources: Linux perf captures, as text. The binary files hold raw memory and cannot be read elsewhere."""

from __future__ import annotations

import re
import shutil
import tempfile
from collections import Counter

from .. import commands
from ..context import Context
from ..operating_system import procfs
from ..sources import Skipped, SourceError
from .pyspy import busiest, ray_processes

_SAMPLE_HEADER = re.compile(r"\s*(.*?)\s+(\d+/\d+)\s*")
_DEFAULT_SECONDS = 3


def read_profile(context: Context) -> None:
    pids = ",".join(str(row["pid"]) for row in busiest(ray_processes(context)))
    capture = ["record", "-g", "--freq=99", f"--pid={pids}"]
    script = _capture(capture, ["script", "--fields=comm,pid,tid,ip,sym"], _seconds(context), context)
    context.output.text("profiles/perf-record.folded", fold(script))


def read_scheduler_latency(context: Context) -> None:
    ray_processes(context)
    # Every context switch on the machine is recorded, which adds up fast.
    table = _capture(["sched", "record"], ["sched", "latency"], min(_seconds(context), 2), context)
    context.output.text("profiles/perf-sched-latency.txt", table)


def _seconds(context: Context) -> float:
    return float(context.request.get("profile") or _DEFAULT_SECONDS)


def fold(script: str) -> str:
    """Convert the samples of `perf script` to lines of `thread pid/tid;outermost;...;innermost count`."""
    stacks: Counter[str] = Counter()
    for sample in script.split("\n\n"):
        header, *frames = sample.strip("\n").split("\n")
        thread = _SAMPLE_HEADER.fullmatch(header)
        if thread:
            symbols = [frame.strip().partition(" ")[2].replace(";", ",") for frame in reversed(frames)]
            stacks[";".join([f"{thread[1]} {thread[2]}", *symbols])] += 1
    return "".join(f"{stack} {count}\n" for stack, count in stacks.most_common())


def _capture(capture: list[str], report: list[str], seconds: float, context: Context) -> str:
    if not shutil.which("perf"):
        raise Skipped("perf is not installed: it is in linux-perf (Debian) or linux-tools-generic (Ubuntu)")
    # py-spy's own work would show in the capture.
    context.result("stacks")
    with tempfile.TemporaryFile() as data:
        # A nameless file leaves nothing behind, and `perf sched` cannot read from a pipe.
        path, shared = f"/proc/self/fd/{data.fileno()}", [data.fileno()]
        options = ["--no-buildid", "--no-buildid-cache", f"--output={path}"]
        argv = ["perf", *capture, *options, "--", "sleep", str(seconds)]
        try:
            commands.run(argv, context.seconds_left(seconds + 20), pass_fds=shared)
        except SourceError as error:
            level = procfs.number("/proc/sys/kernel/perf_event_paranoid")
            raise SourceError(
                f"{error} (perf needs root, CAP_PERFMON or kernel.perf_event_paranoid below {level})"
            ) from error
        text = commands.run(["perf", *report, "-i", path], context.seconds_left(30), pass_fds=shared)
    if not text.strip():
        raise SourceError("perf took no samples")
    return text
