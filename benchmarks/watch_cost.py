"""The CPU that `raydoctor watch` takes at its default interval, its children included.

    python -m benchmarks.watch_cost [--seconds 180] [--aged]

It watches a private one-node cluster that runs ten small tasks a second. The figure is the user and system
time of the whole process tree over `--seconds`, after start-up, which is given apart. `--aged` first fills
the history and the log buffers, as days of watching would.
"""

import argparse
import os
import sys
import time
from collections.abc import Iterator
from pathlib import Path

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


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--seconds", type=float, default=180)
    parser.add_argument("--aged", action="store_true")
    options = parser.parse_args()
    with Host() as host, open(os.devnull, "w") as nowhere:
        host.start_ray()
        host.drive(WORKLOAD)
        if options.aged:
            fill_logs(host)
        program = ["-c", AGED] if options.aged else ["-m", "raydoctor"]
        watch = host.spawn(
            sys.executable,
            *program,
            "watch",
            "-o",
            "watch.zip",
            env={"PYTHONPATH": str(ROOT)},
            stdout=nowhere,
        )
        wait_until((host.folder / "watch.zip").exists, "the first checkpoint")
        time.sleep(5)
        (start_up, _), started = usage(watch.pid), time.monotonic()
        time.sleep(options.seconds)
        (total, memory), elapsed = usage(watch.pid), time.monotonic() - started
        print(f"start-up: {start_up:.1f} s of CPU")
        print(f"then: {(total - start_up) / elapsed:.2%} of a core over {elapsed:.0f} s")
        print(f"resident: {memory / 1e6:.0f} MB")
        print(f"checkpoint: {(host.folder / 'watch.zip').stat().st_size / 1e3:.0f} kB")


if __name__ == "__main__":
    main()
