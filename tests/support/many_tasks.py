"""Stage more tasks than the State API lists, and measure what a collection costs the GCS."""

import re
from pathlib import Path

from tests.support.hosts import children

# Two actors deadlock first. Then `finished` calls run, a few of which fail, and `queued` calls pile up.
_SCRIPT = """
import os, sys, time
import ray

ray.init(address="auto")
finished, queued = map(int, sys.argv[1:])

@ray.remote(num_cpus=0)
class Peer:
    def ping(self): pass
    def fail(self): raise KeyError("user_id")
    def ask(self, other, name, others_name):
        open(name, "w").close()
        while not os.path.exists(others_name):
            time.sleep(0.05)
        call = other.ping.remote()
        open(name + "-called", "w").close()
        return ray.get(call)

left, right, healthy = Peer.remote(), Peer.remote(), Peer.remote()
stuck = [left.ask.remote(right, "left", "right"), right.ask.remote(left, "right", "left")]
while not (os.path.exists("left-called") and os.path.exists("right-called")):
    time.sleep(0.05)
deadlocked = time.time()
for _ in range(FAILED_TASKS):
    ray.wait([healthy.fail.remote()])
    for _ in range(0, finished // FAILED_TASKS, 500):
        ray.get([healthy.ping.remote() for _ in range(500)])
waiting = [left.ping.remote() for _ in range(queued)]

# The GCS learns of tasks up to a few seconds late, and a wait counts as a deadlock only after five seconds.
from ray.util.state import list_tasks
last = [("task_id", "=", (waiting or stuck)[-1].task_id().hex())]
while time.time() < deadlocked + 6 or not list_tasks(filters=last, raise_on_missing_output=False):
    time.sleep(0.5)
print("READY")
"""
FAILED_TASKS = 4


def stage(host, finished=0, queued=0):
    host.drive(_SCRIPT.replace("FAILED_TASKS", str(FAILED_TASKS)), finished, queued)


def gcs_megabytes(host):
    """Return the GCS's resident memory now, and its peak since the previous call."""
    folders = (Path(f"/proc/{pid}") for pid in children(host.init_pid))
    (folder,) = (folder for folder in folders if (folder / "comm").read_text() == "gcs_server\n")
    peak, now = (
        int(size) * 1024 / 1e6
        for size in re.findall(r"Vm(?:HWM|RSS):\s+(\d+)", (folder / "status").read_text())
    )
    (folder / "clear_refs").write_text("5")
    return now, peak
