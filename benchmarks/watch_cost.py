"""The CPU that `raydoctor watch` takes at its default interval, its children included.

It watches a private one-node cluster that runs ten small tasks a second. The figure is the user and system
time of the whole process tree, after start-up. The history and the log buffers are filled first, as days of
watching would fill them.
"""

import os
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from subprocess import DEVNULL

from tests.support.analysis import ROOT
from tests.support.hosts import Host, wait_until

WORKLOAD = """
import itertools, ray, time
ray.init("auto", log_to_driver=False)
step = ray.remote(lambda number: print("finished step", number))
print("READY")
for number in itertools.count():
    ray.get(step.remote(number))
    time.sleep(0.1)
"""

# Every reading is recorded many times over, at earlier and earlier moments, before the real one.
AGED = """
from raydoctor.cli.app import main
from raydoctor.watch.history import History

def aged(name):
    add = getattr(History, name)
    def first(self, moment, *reading):
        for age in range(3 * 86400, -1, -300):
            add(self, moment - age, *reading)
        setattr(History, name, add)
    setattr(History, name, first)

aged("add_gauges")
aged("add_usage")
main()
"""


def family(pid: int) -> Iterator[int]:
    yield pid
    for thread in Path(f"/proc/{pid}/task").iterdir():
        for child in (thread / "children").read_text().split():
            yield from family(int(child))


def usage(pid: int) -> tuple[float, int]:
    """CPU seconds, with those of children that have ended; and resident bytes."""
    rows = [Path(f"/proc/{member}/stat").read_text().rpartition(")")[2].split() for member in family(pid)]
    ticks = sum(int(field) for row in rows for field in row[11:15])
    return ticks / os.sysconf("SC_CLK_TCK"), sum(int(row[21]) for row in rows) * os.sysconf("SC_PAGE_SIZE")


def fill_logs(host: Host) -> None:
    folder = next(host.ray_tmp.glob("session_2*")) / "logs"
    lines = (folder / "raylet.out").read_bytes() + (folder / "gcs_server.out").read_bytes()
    for number in range(200):
        (folder / f"python-core-worker-{number:056x}_{number}.log").write_bytes(lines)


def measure(seconds: float = 180) -> tuple[float, int]:
    """The share of a core, and resident bytes."""
    with Host() as host:
        host.start_ray()
        host.drive(WORKLOAD)
        fill_logs(host)
        command = [sys.executable, "-c", AGED, "watch", "-o", "watch.zip"]
        watch = host.spawn(*command, env={"PYTHONPATH": str(ROOT)}, stdout=DEVNULL, stderr=DEVNULL)
        wait_until((host.folder / "watch.zip").exists, "the first checkpoint")
        time.sleep(5)
        (start_up, _), started = usage(watch.pid), time.monotonic()
        time.sleep(seconds)
        total, memory = usage(watch.pid)
        return (total - start_up) / (time.monotonic() - started), memory
