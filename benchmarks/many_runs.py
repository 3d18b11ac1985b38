"""Analyze 2,500 submitted jobs in one file, and 1,000 Slurm logs in a folder, each beside a tenth as many."""

import json
import time
from collections import Counter
from pathlib import Path

from benchmarks.logs import START
from benchmarks.measure import RAYDOCTOR, in_turn, show

_TRACEBACK = 'Traceback (most recent call last):\n  File "train.py", line 8, in <module>\nKeyError: 5\n'
# One run in this many fails.
_FAILING = 10


def _output(number: int, steps: int) -> str:
    date = time.strftime("%Y-%m-%d %H:%M:%S", time.gmtime(START + 600 * number))
    lines = [f"{date},000\tINFO worker.py:1841 -- Connected to Ray cluster.\n"]
    lines += [f"(Trainer pid={number + 9}) step {n}/{steps} loss={1 / n:.6f}\n" for n in range(1, steps + 1)]
    return "".join(lines) + ("{'train_runtime': 9.0}\n" if number % _FAILING else _TRACEBACK)


def jobs_in_one_file(work: Path, count: int) -> Path:
    path = work / f"jobs-{count}.log"
    with path.open("w") as log:
        for number in range(count):
            job, status = f"Job 'job-{number}'", "succeeded" if number % _FAILING else "failed"
            log.write(f"{job} submitted successfully\n{_output(number, 30)}{job} {status}\n")
    return path


def logs_in_a_folder(work: Path, count: int) -> Path:
    folder = work / f"slurm-{count}"
    folder.mkdir(exist_ok=True)
    for number in range(count):
        (folder / f"slurm-{number}.out").write_text(_output(number, 400))
    return folder


def many_runs(work: Path) -> None:
    report = work / "report.json"
    for write, count, name in (
        (jobs_in_one_file, 2500, "jobs in one file"),
        (logs_in_a_folder, 1000, "logs in a folder"),
    ):
        inputs = [write(work, size) for size in (count // 10, count)]
        commands = ([*RAYDOCTOR, "analyze", path, "--format=json", "-o", report] for path in inputs)
        tenth, whole = in_turn(*commands, rounds=1)
        runs = Counter((run["outcome"], bool(run["cause"])) for run in json.loads(report.read_text())["runs"])
        assert runs == {("failed", True): count // _FAILING, ("succeeded", False): count - count // _FAILING}
        is_linear = whole.cpu_seconds <= 10 * tenth.cpu_seconds
        show(
            f"analyze {count:,} {name}", f"{whole}; a tenth of them {tenth}", "linear, no run lost", is_linear
        )
