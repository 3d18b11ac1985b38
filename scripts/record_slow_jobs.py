"""Remake fixtures/slow-jobs/ from real Ray: python -m scripts.record_slow_jobs [NAME...]

Each bundle takes about two minutes. `throttled` needs root and cgroup v1. For an older Ray, set
RAYDOCTOR_TEST_RAY_PYTHON to an interpreter that has it.
"""

import json
import os
import re
import sys
import time
from contextlib import contextmanager, nullcontext
from pathlib import Path

import msgspec

from raydoctor.bundle import tables
from raydoctor.bundle.importers.inputs import open_inputs
from raydoctor.bundle.writer import BundleWriter
from raydoctor.facts.performance.tasks import is_internal
from raydoctor.probe.node.metrics import KEPT
from raydoctor.redact.redactor import Redactor
from tests.support.analysis import FIXTURES, ROOT
from tests.support.hosts import Host, children, wait_until
from tests.support.slow_jobs import FEW_WORKERS, stage

# The CPUs of each cluster and its jobs. Ray Data divides a cluster among its datasets, so most have only one.
CLUSTERS = {
    "core": (8, "core:straggler core:get_in_loop core:one_actor train:waiting_for_data"),
    "tiny": (6, "core:oversized_tasks core:tiny_tasks"),
    "throttled": (6, "core:computing_tasks"),
    "data": (12, "data:slow_operator data:slow_consumer data:large_blocks"),
    "starved": (2, "data:starved_pipeline"),
    "train": (
        14,
        "train:stuck_in_report train:stuck_in_barrier train:restarting_workers train:unplaceable_workers"
        " data:slow_operator",
    ),
    "nested": (2, "train:nested_tasks"),
    "serve": (10, "serve:overloaded_deployments train:oversized_trials data:slow_consumer"),
    "ray-2.9": (10, "core:straggler core:get_in_loop core:one_actor data:slow_pool"),
    "ray-2.39": (8, "data:slow_pool serve:overloaded_deployments core:one_actor"),
    "healthy-core": (4, "core:even_tasks core:get_in_batches core:actor_pool"),
    "healthy-data": (4, "data:balanced_pipeline"),
    "healthy-train-serve": (8, "train:steady_training serve:steady_deployment"),
    "healthy-tune": (2, "train:steady_trials"),
}
_SECONDS, _MAX_FINISHED = 65, 600
_WANTED = re.compile(
    r"cluster/.*\.json|hosts/\w+/(?:host\.json|processes\.json|metrics\.txt|stacks/.*"
    r"|logs/(?:job-driver-.*|raylet\.out|(?:ray-data/)?ray-data.*|train/ray-train-app-.*|serve/.*))"
)
_UNREAD_KEYS = (
    "profiling_data",
    "task_log_info",
    "runtime_env_info",
    "environment",
)


def record(name: str) -> None:
    cpus, jobs = CLUSTERS[name]
    with _half_a_core() if name == "throttled" else nullcontext() as cgroup, Host(env=FEW_WORKERS) as host:
        host.start_ray(cpus=cpus)
        # The workers that the raylet starts inherit its cgroup.
        for pid in children(host.init_pid) if cgroup else ():
            if Path(f"/proc/{pid}/comm").read_text() == "raylet\n":
                (cgroup / "cgroup.procs").write_text(str(pid))
        stage(host, jobs.split())
        time.sleep(_SECONDS)
        shrink(host.collect("--no-analyze"), FIXTURES / "slow-jobs" / f"{name}.zip", _WANTED)


@contextmanager
def _half_a_core():
    cgroup = Path(f"/sys/fs/cgroup/cpu/raydoctor-{os.getpid()}")
    cgroup.mkdir()
    try:
        (cgroup / "cpu.cfs_quota_us").write_text("50000")
        yield cgroup
    finally:
        wait_until(lambda: not (cgroup / "cgroup.procs").read_text(), "the cgroup to empty")
        cgroup.rmdir()


def shrink(source: Path, destination: Path, wanted: re.Pattern) -> None:
    """Keep the wanted files, without the paths of this machine."""
    destination.parent.mkdir(exist_ok=True)
    with open_inputs([str(source)]) as bundle, BundleWriter(destination, Redactor()) as writer:
        writer.manifest = msgspec.structs.replace(bundle.manifest)
        entries = {entry.path: entry for entry in bundle.manifest.files}
        for member in bundle.members:
            if wanted.fullmatch(member.path) and (text := _essential(member.path, member.read().decode())):
                text = re.sub(r"/[\w./-]*/(lib/python3|bin/python)", r"/usr/\1", text)
                text = re.sub(rf"/tmp/rd-\w+|{ROOT}", "/srv/app", text).replace(os.uname().release, "6.1.0")
                if member.name.endswith(".json") and member.area != "trials":
                    writer.add_json(member.path, json.loads(text), cuts=entries[member.path].cuts)
                else:
                    writer.add(member.path, [text.encode()], modified=entries[member.path].modified)
        writer.commit()
    destination.chmod(0o644)


def _essential(path: str, text: str) -> str:
    lines = text.splitlines(keepends=True)
    if path.endswith("metrics.txt"):
        return "".join(line for line in lines if KEPT.match(line.rpartition(" ")[0]))
    if path.endswith("raylet.out"):
        return text if "kill details" in text else "".join(line for line in lines if "Spilled" in line)
    if path.endswith("ray-data.log") and "Registered dataset logger" in text:
        return ""
    if "/ray-data/" in path:
        return "".join(line for line in lines if "Executing map task" not in line)
    if "/stacks/" in path:
        return text if "_jobs.py" in text or "PythonGCThread" in text else ""
    if path.endswith(("tasks.json", "actors.json", "processes.json", "objects.json")):
        rows = [{k: v for k, v in row.items() if k not in _UNREAD_KEYS and v} for row in json.loads(text)]
        if path.endswith("objects.json"):
            rows = [
                r
                for r in rows
                if r.get("task_status") not in ("FINISHED", "NIL") or r.get("object_size", 0) > 1e6
            ]
        if path.endswith("tasks.json"):
            rows = [
                row
                for row in rows
                if row.get("state") != "FINISHED" or not is_internal(row["func_or_class_name"])
            ]
            ends = sorted(row.get("end_time_ms", 0) for row in rows)[-_MAX_FINISHED:]
            rows = [row for row in rows if row.get("end_time_ms", ends[0]) >= ends[0]]
            rows = [{**row, "events": []} if row.get("state") == "FINISHED" else row for row in rows]
        return tables.encode(rows).decode()
    return text


if __name__ == "__main__":
    for argument in sys.argv[1:] or CLUSTERS:
        record(argument)
