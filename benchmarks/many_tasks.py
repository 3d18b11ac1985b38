"""Collect from a head whose GCS stores 100,000 tasks, with memory to spare and under a memory limit."""

import json
import time
import zipfile

from benchmarks.measure import show
from tests.support import many_tasks as scene
from tests.support.analysis import alarms, diagnose_path
from tests.support.hosts import Host
from tests.support.memory_limit import memory_limit

# The GCS's allocator returns freed memory over about ten seconds.
_SETTLE_SECONDS = 15
# Under a flood of tasks Ray can lose a failed task's events, so the bundle is compared with Ray's own list.
_COUNT_FAILED = """
from ray.util.state import list_tasks
print(len(list_tasks(filters=[("state", "=", "FAILED")], raise_on_missing_output=False, timeout=60)))
"""


def many_tasks():
    with Host() as host:
        host.start_ray()
        scene.stage(host, finished=100_000)
        time.sleep(_SETTLE_SECONDS)
        with memory_limit(500) as limit:
            figures, _, peak_growth = _measure(host, preexec_fn=limit.join)
        show("collect 100,000 tasks under a 500 MB limit", figures, "GCS under +10%", peak_growth < 0.1)
        figures, failed, peak_growth = _measure(host)
        listed = int(host.run(host.python, "-c", _COUNT_FAILED).stdout)
        met = failed == listed > 0 and peak_growth < 0.1
        show(
            "collect 100,000 tasks", figures, f"the {listed} failed tasks that Ray lists, GCS under +10%", met
        )


def _measure(host, **options):
    """Return the figures as text, the number of failed tasks in the bundle, and the GCS's peak growth."""
    before, _ = scene.gcs_megabytes(host)
    started = time.perf_counter()
    bundle = host.collect(**options)
    seconds = time.perf_counter() - started
    time.sleep(_SETTLE_SECONDS)
    after, peak = scene.gcs_megabytes(host)
    with zipfile.ZipFile(bundle) as archive:
        failed = sum(row["state"] == "FAILED" for row in json.loads(archive.read("cluster/tasks.json")))
    deadlock = "found" if "actor-deadlock" in alarms(diagnose_path(bundle)) else "not found"
    figures = (
        f"{seconds:.1f} s; {failed} failed tasks; deadlock {deadlock}; "
        f"GCS {before:.0f} MB, at its peak {peak / before - 1:+.0%}, afterwards {after / before - 1:+.0%}"
    )
    return figures, failed, peak / before - 1
