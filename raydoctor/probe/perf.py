"""Linux perf captures, kept as text: the binary files hold raw memory and mean nothing elsewhere."""

from __future__ import annotations

import re
import shutil
import tempfile
from collections import Counter

from . import commands, procfs
from .sources import Skipped, SourceError, Sources

_SAMPLE_HEADER = re.compile(r"\s*(.*?)\s+(\d+/\d+)\s*")


def record(pids: list[int], seconds: float, sources: Sources) -> str:
    capture = ["record", "-g", "--freq=99", "--pid=" + ",".join(map(str, pids))]
    return fold(_capture(capture, ["script", "--fields=comm,pid,tid,ip,sym"], seconds, sources))


def scheduler_latency(seconds: float, sources: Sources) -> str:
    # Every context switch on the machine is recorded, which adds up fast.
    return _capture(["sched", "record"], ["sched", "latency"], min(seconds, 2), sources)


def fold(script: str) -> str:
    """`perf script` samples as lines of `thread pid/tid;outermost;...;innermost count`."""
    stacks: Counter[str] = Counter()
    for sample in script.split("\n\n"):
        header, *frames = sample.strip("\n").split("\n")
        thread = _SAMPLE_HEADER.fullmatch(header)
        if thread:
            symbols = [frame.strip().partition(" ")[2].replace(";", ",") for frame in reversed(frames)]
            stacks[";".join([f"{thread[1]} {thread[2]}", *symbols])] += 1
    return "".join(f"{stack} {count}\n" for stack, count in stacks.most_common())


def _capture(capture: list[str], report: list[str], seconds: float, sources: Sources) -> str:
    if not shutil.which("perf"):
        raise Skipped("perf is not installed: it is in linux-perf (Debian) or linux-tools-generic (Ubuntu)")
    with tempfile.TemporaryFile() as data:
        # A nameless file leaves nothing behind, and `perf sched` cannot read from a pipe.
        path, shared = f"/proc/self/fd/{data.fileno()}", [data.fileno()]
        options = ["--no-buildid", "--no-buildid-cache", f"--output={path}"]
        argv = ["perf", *capture, *options, "--", "sleep", str(seconds)]
        try:
            commands.run(argv, sources.seconds_left(seconds + 20), pass_fds=shared)
        except SourceError as error:
            level = procfs.number("/proc/sys/kernel/perf_event_paranoid")
            raise SourceError(
                f"{error} (perf needs root, CAP_PERFMON or kernel.perf_event_paranoid below {level})"
            ) from error
        return commands.run(["perf", *report, "-i", path], sources.seconds_left(30), pass_fds=shared)
