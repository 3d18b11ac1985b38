"""Remake fixtures/faults/ from real Ray: python -m scripts.record_faults [NAME...]

Each bundle takes about two minutes. `ranks` and `train` need PyTorch, and `memory` needs root and cgroup v1.
"""

import re
import signal
import sys
import time
from pathlib import Path

from scripts.record_slow_jobs import shrink
from tests.support.analysis import FIXTURES
from tests.support.hosts import Host
from tests.support.memory_limit import memory_limit
from tests.support.slow_jobs import FEW_WORKERS, stage
from tests.support.watching import Watch

JOBS = {
    "ranks": "rank:different_collectives rank:timed_out_ranks rank:steady_ranks",
    "train": "rank:skipped_all_reduce rank:mismatched_sizes",
    "faults": "fault:kept_references fault:failing_requests fault:restarted_actor fault:retried_tasks"
    " fault:diverging_trial fault:native_crash fault:borrowed_references",
    "healthy": "fault:released_references fault:answered_requests fault:lasting_actor fault:reliable_tasks"
    " fault:converging_trial fault:bounded_actor",
    "memory": "fault:leaking_actor",
}
_ENV = {
    **FEW_WORKERS,
    "RAY_AUTH_MODE": "disabled",
    "GLOO_SOCKET_IFNAME": "lo",
    "RAY_worker_niceness": "0",
    "RAY_worker_register_timeout_seconds": "300",
}
_WANTED = re.compile(
    r"cluster/.*\.json|history/.*|hosts/\w+/(?:host\.json|processes\.json|metrics\.txt|(?:stacks|profiles|ranks|trials)/.*"
    r"|logs/(?:job-driver-.*|raylet\.out|worker-.*|train/ray-train-app-.*|serve/.*))"
)


def record(name: str, keep) -> None:
    """Stage the jobs, and pass the whole bundle to `keep`."""
    with Host(env={**_ENV, "RAY_record_ref_creation_sites": "1"}) as host:
        if name == "memory":
            return keep(_watch_out_of_memory(host))
        host.start_ray(cpus=8)
        stage(host, JOBS[name].split(), timeout=170)
        if name == "faults":
            # It would keep the others from starting.
            stage(host, ["fault:hot_line"])
        time.sleep(35 if "rank:" in JOBS[name] else 10)
        return keep(host.collect("--no-analyze", *["--profile", "5"] * (name == "faults")))


def _watch_out_of_memory(host: Host) -> Path:
    with memory_limit(3000) as limit:
        try:
            # Ray reads its limit and usage at the root of the cgroups, as it is in a container.
            host.run("mount", "--bind", limit.folder, "/sys/fs/cgroup/memory")
            start = ["start", "--head", "--node-ip-address=127.0.0.1", "--object-store-memory=100000000"]
            host.ray(*start, preexec_fn=limit.join, start_new_session=True)
            watch = Watch(host, "--interval", "2")
            stage(host, JOBS["memory"].split())
            time.sleep(10)
            watch.end(signal.SIGINT)
            return watch.bundle
        finally:
            limit.end_processes()


if __name__ == "__main__":
    for argument in sys.argv[1:] or JOBS:
        destination = FIXTURES / "faults" / f"{argument}.zip"
        record(argument, lambda bundle, to=destination: shrink(bundle, to, _WANTED))
