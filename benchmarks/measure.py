"""Time commands, and print figures against their targets."""

import os
import statistics
import subprocess
import sys
import time
from typing import NamedTuple

RAYDOCTOR = [sys.executable, "-m", "raydoctor"]
ROUNDS = 3


class Cost(NamedTuple):
    seconds: float
    cpu_seconds: float
    # Of the largest process that the command ran.
    megabytes: float

    def __str__(self) -> str:
        return f"{self.seconds:.2f} s ({self.cpu_seconds:.2f} s of CPU), {self.megabytes:.0f} MB"


def once(command, env=None) -> Cost:
    # An installed package has its bytecode cached.
    env = {name: value for name, value in (env or os.environ).items() if name != "PYTHONDONTWRITEBYTECODE"}
    started = time.perf_counter()
    child = subprocess.Popen(
        list(map(str, command)), stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, env=env
    )
    _, status, usage = os.wait4(child.pid, 0)
    child.returncode = os.waitstatus_to_exitcode(status)
    if child.returncode:
        raise SystemExit(f"{command} ended with status {child.returncode}")
    return Cost(time.perf_counter() - started, usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024 / 1e6)


def in_turn(*commands, rounds=ROUNDS, env=None) -> list[Cost]:
    """Return each command's median times and highest memory. They take turns, to share any drift."""
    runs = [[once(command, env) for command in commands] for _ in range(rounds)]
    return [
        Cost(statistics.median(seconds), statistics.median(cpu), max(megabytes))
        for seconds, cpu, megabytes in (zip(*costs, strict=True) for costs in zip(*runs, strict=True))
    ]


def show(work: str, figures: object, target: str, met: bool) -> None:
    print(f"{'met   ' if met else 'MISSED'} {work}: {figures} (target: {target})", flush=True)
