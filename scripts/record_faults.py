"""Remake fixtures/faults/ from real Ray: python -m scripts.record_faults [NAME...]

Each bundle takes about two minutes. The ranks need PyTorch, and those on memory need root and cgroup v1.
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
    "returned": "rank:returned_rank rank:returned_train_rank rank:missing_report",
    "healthy-train": "rank:steady_train_ranks rank:steady_ranks rank:dumping_ranks",
    "faults": "fault:kept_references fault:failing_requests fault:restarted_actor fault:retried_tasks"
    " fault:diverging_trial fault:native_crash fault:borrowed_references",
    "healthy": "fault:released_references fault:answered_requests fault:lasting_actor fault:reliable_tasks"
    " fault:converging_trial fault:native_call fault:returned_references",
    "memory": "fault:leaking_actor",
    "spared-memory": "fault:spared_actor",
    "crowded-memory": "fault:crowded_tasks",
    "healthy-memory": "fault:bounded_actor",
}
# These compute without a pause, which would keep the others from starting.
_PROFILED = {"faults": "fault:hot_line", "healthy": "fault:even_lines"}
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
        if name.endswith("memory"):
            return keep(_watch_memory(host, JOBS[name], seconds=60 if "healthy" in name else 20))
        host.start_ray(cpus=8)
        stage(host, JOBS[name].split(), timeout=500)
        if name in _PROFILED:
            stage(host, [_PROFILED[name]], timeout=500)
        time.sleep(65 if "rank:" in JOBS[name] else 10)
        return keep(host.collect("--no-analyze", *["--profile", "5"] * (name in _PROFILED)))


def _watch_memory(host: Host, job: str, seconds: int) -> Path:
    with memory_limit(3000) as limit:
        try:
            # Ray reads its limit and usage at the root of the cgroups, as it is in a container.
            host.run("mount", "--bind", limit.folder, "/sys/fs/cgroup/memory")
            start = ["start", "--head", "--node-ip-address=127.0.0.1", "--object-store-memory=100000000"]
            host.ray(*start, preexec_fn=limit.join, start_new_session=True)
            watch = Watch(host, "--interval", "2")
            stage(host, [job])
            time.sleep(seconds)
            watch.end(signal.SIGINT)
            return watch.bundle
        finally:
            limit.end_processes()


if __name__ == "__main__":
    for argument in sys.argv[1:] or JOBS:
        destination = FIXTURES / "faults" / f"{argument}.zip"
        record(argument, lambda bundle, to=destination: shrink(bundle, to, _WANTED))
