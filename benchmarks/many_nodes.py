"""Collect from 1,000 nodes. The transport is SIMULATED: a node sleeps, then sends made-up frames.

The collector, the size cap, masking, the diagnosis and the writer are real. A node's own work, such as
cutting its logs, is done once and reused, because real nodes do it in parallel.
"""

import random
import resource
import threading
import time
import zipfile
from dataclasses import dataclass
from functools import cache
from unittest.mock import patch

from raydoctor import collect_bundle
from raydoctor.collect.connections import Connections
from raydoctor.collect.connectors import ssh
from raydoctor.collect.logs.in_memory import HeldLog, send_logs
from raydoctor.collect.logs.selection import weight
from raydoctor.collect.transports.base import Transport, TransportError, too_slow
from raydoctor.probe.protocol import Output, WireFrame
from tests.support.analysis import ROOT

SESSION = "/tmp/ray/session_2026-01-01_00-00-00_000000_1"
FAULT = "OSError: [Errno 28] No space left on device"
_LOG_LINES = {"raylet.out": 15_000, **{f"worker-{n:056x}-01000000-{n}.out": 750 for n in range(100, 116)}}
_cutting = threading.Lock()


@dataclass(frozen=True)
class Result:
    seconds: float
    cpu_seconds: float
    megabytes: float
    log_bytes: int
    bundle_bytes: int
    # How many nodes' logs still hold the error that is buried in them.
    with_fault: int


def measure(output, nodes=1000, step_seconds=1.0, slowest_factor=5, max_size="25MB"):
    """Each step takes a node `step_seconds`; the last node is `slowest_factor` times as slow."""
    delays = {f"node-{n}": step_seconds * (slowest_factor if n == nodes - 1 else 1) for n in range(nodes)}
    log_bytes = nodes * sum(map(len, _logs().values()))
    started, cpu_before = time.perf_counter(), time.process_time()
    with (
        patch.object(ssh, "host_transport", lambda name, _: SimulatedHost(name, delays[name])),
        patch.object(Connections, "local", lambda _: SimulatedHost("laptop", 0)),
    ):
        collect_bundle(output=output, hosts=list(delays), max_size=max_size)
    seconds, cpu_seconds = time.perf_counter() - started, time.process_time() - cpu_before
    with zipfile.ZipFile(output) as bundle:
        raylets = [name for name in bundle.namelist() if name.endswith("/raylet.out")]
        with_fault = sum(FAULT.encode() in bundle.read(name) for name in raylets)
    megabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e6
    return Result(seconds, cpu_seconds, megabytes, log_bytes, output.stat().st_size, with_fault)


class SimulatedHost(Transport):
    via = "ssh"

    def __init__(self, name, delay):
        self._name, self._delay = name, delay

    def ask(self, request, seconds):
        time.sleep(min(self._delay, seconds))
        if self._delay > seconds:
            raise TransportError(too_slow(seconds))
        frames = []
        getattr(self, f"_{request['step']}")(request, Output(frames.append))
        yield from frames

    def close(self):
        pass

    def _discover(self, request, output):
        cluster = {"session_dir": SESSION, "pid": 2, "gcs_address": "node-0:6379", "nodes": []}
        output.info(
            hostname=self._name, identity=self._name, clusters=[] if self._name == "laptop" else [cluster]
        )

    def _cluster(self, request, output):
        output.json("nodes.json", [])

    def _visit(self, request, output):
        for frame in _host_files():
            output.send(frame)
        output.info(logs=[{"name": name, "size": len(log), "modified": 1} for name, log in _logs().items()])

    def _logs(self, request, output):
        with _cutting:
            frames = _cut_logs(request["budget"] // 1000 * 1000)
        for frame in frames:
            output.send(frame)


@cache
def _host_files():
    """Return the process table, the 20 stacks and the figures of a real node."""
    with zipfile.ZipFile(ROOT / "fixtures/bundles/ray-2.60-healthy.zip") as bundle:
        paths = [path for path in bundle.namelist() if path.startswith("hosts/") and "logs/" not in path]
        files = {path.split("/", 2)[2]: bundle.read(path) for path in paths}
    del files["process-tree.txt"]
    return [
        WireFrame("json" if name.endswith(".json") else "text", {"name": name, "rows_cut": 0}, content)
        for name, content in files.items()
    ]


@cache
def _logs():
    digits = random.Random(0)

    def text(count):
        lines = [
            f"[2026-01-01 00:00:00,000 I 2 2] leased {digits.getrandbits(224):x}\n" for _ in range(count)
        ]
        return "".join([*lines[: count // 2], f"{FAULT}\n" * (count > 1000), *lines[count // 2 :]]).encode()

    return {f"logs/{name}": text(count) for name, count in _LOG_LINES.items()}


@cache
def _cut_logs(allowance):
    frames = []
    logs = [HeldLog(name, content, weight(name), False, "") for name, content in _logs().items()]
    send_logs(logs, allowance, [FAULT], Output(frames.append))
    return frames
