"""Collect from 200 nodes. The transport is SIMULATED: a node sleeps, then sends made-up frames.

The collector, the size budget, redaction and the writer are real. What a node does itself, such as cutting
its logs, is done once and reused, since on a real cluster the nodes do it side by side.
"""

import math
import random
import threading
import time
from dataclasses import dataclass
from functools import cache
from unittest.mock import patch

from raydoctor.bundle.writer import BundleWriter
from raydoctor.collect.collector import Collector
from raydoctor.collect.connections import MIN_CONCURRENCY, Connections
from raydoctor.collect.connectors import ssh
from raydoctor.collect.logs import size_cap
from raydoctor.collect.logs.in_memory import HeldLog, send_logs
from raydoctor.collect.logs.selection import weight
from raydoctor.collect.settings import Access, Settings
from raydoctor.collect.transports.base import Transport
from raydoctor.probe.protocol import Output
from raydoctor.redact.redactor import Redactor

SESSION = "/tmp/ray/session_2026-01-01_00-00-00_000000_1"
FAULT = "OSError: [Errno 28] No space left on device"
STEPS_PER_NODE = 3
_LOG_LINES = {"raylet.out": 20_000, **{f"worker-{n:056x}-01000000-{n}.out": 1000 for n in range(100, 116)}}
_cutting = threading.Lock()


@dataclass(frozen=True)
class Result:
    seconds: float
    # If the nodes were read one after another, and what the concurrency and the slowest node predict.
    sum_of_nodes: float
    predicted: float
    hosts: int
    log_bytes: int
    bundle_bytes: int


def measure(output, nodes=200, step_seconds=1.0, slowest_factor=5, cap=25_000_000):
    """Each step takes a node `step_seconds`; the last node is `slowest_factor` times as slow."""
    delays = {f"node-{n}": step_seconds * (slowest_factor if n == nodes - 1 else 1) for n in range(nodes)}

    settings = Settings(access=Access(via="ssh", hosts=list(delays)), max_size=cap, literals=[FAULT])
    log_bytes = nodes * sum(map(len, _logs().values()))
    started = time.perf_counter()
    with (
        patch.object(ssh, "host_transport", lambda name, _: SimulatedHost(name, delays[name])),
        patch.object(Connections, "local", lambda _: SimulatedHost("laptop", 0)),
        BundleWriter(output, Redactor()) as writer,
    ):
        Collector(settings, writer, lambda step: None).run()
        size_cap.enforce(writer, cap)
        size = writer.commit()
    rounds = math.ceil(nodes / MIN_CONCURRENCY) - 1 + slowest_factor
    return Result(
        seconds=time.perf_counter() - started,
        sum_of_nodes=STEPS_PER_NODE * sum(delays.values()),
        predicted=STEPS_PER_NODE * rounds * step_seconds,
        hosts=len(writer.manifest.hosts),
        log_bytes=log_bytes,
        bundle_bytes=size,
    )


class SimulatedHost(Transport):
    via = "ssh"

    def __init__(self, name, delay):
        self._name, self._delay = name, delay

    def ask(self, request, seconds):
        time.sleep(self._delay)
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
        threads = [{"tid": tid, "name": "worker.io", "cpu_seconds": [tid, tid]} for tid in range(30)]
        process = {"ppid": 1, "name": "ray::IDLE", "state": "S", "role": "worker", "threads": threads}
        output.json("processes.json", [{"pid": pid, **process} for pid in range(100, 132)])
        output.info(logs=[{"name": name, "size": len(log), "modified": 1} for name, log in _logs().items()])

    def _logs(self, request, output):
        with _cutting:
            frames = _cut_logs(request["budget"] // 1000 * 1000)
        for frame in frames:
            output.send(frame)


@cache
def _logs():
    digits = random.Random(0)

    def text(count):
        lines = [
            f"[2026-01-01 00:00:00,000 I 2 2] leased {digits.getrandbits(128):x}\n" for _ in range(count)
        ]
        return "".join([*lines[: count // 2], f"{FAULT}\n" * (count > 1000), *lines[count // 2 :]]).encode()

    return {f"logs/{name}": text(count) for name, count in _LOG_LINES.items()}


@cache
def _cut_logs(allowance):
    frames = []
    logs = [HeldLog(name, content, weight(name), False, "") for name, content in _logs().items()]
    send_logs(logs, allowance, [FAULT], Output(frames.append))
    return frames
