"""Recognise the lines in a program's output that say that a run began or ended.

Job 'raysubmit_Tvn5' submitted successfully
2025-03-13 16:39:28,177 INFO worker.py:1841 -- Started a local Ray instance.
train.sh: line 7: 3509 Killed                  python train.py
slurmstepd: error: *** JOB 15101 ON gpu-07 CANCELLED AT 2025-03-13T16:52:03 DUE TO TIME LIMIT ***
Job entrypoint command failed with exit code 137, last available logs (truncated to 20,000 chars):
"""

import re
from enum import Enum, auto

from msgspec import Struct


class Event(Enum):
    COMMAND_TYPED = auto()
    JOB_SUBMITTED = auto()
    RAY_CONNECTED = auto()
    # A library says that its work is done. The program may still go on, and fail.
    LIBRARY_FINISHED = auto()
    # raydoctor's notebook importer writes this line.
    EVERY_CELL_RAN = auto()
    JOB_SUCCEEDED = auto()
    JOB_FAILED = auto()
    JOB_STOPPED = auto()
    # The shell, Python or argparse rejects a command line.
    BAD_COMMAND = auto()
    EXITED = auto()
    SIGNALLED = auto()
    INTERRUPTED = auto()
    # Slurm also cancels the remaining steps of a job that has ended well.
    STEP_CANCELLED = auto()
    CANCELLED = auto()
    TIME_LIMIT = auto()
    OUT_OF_MEMORY = auto()
    NODE_FAILURE = auto()
    PREEMPTED = auto()


class RunEvent(Struct, frozen=True):
    event: Event
    # A Ray job's submission id.
    job: str | None = None
    slurm_job: str | None = None
    exit_code: int | None = None
    signal: str | None = None


# Linux's numbers, whatever system reads the log.
_SIGNALS = {
    1: "HUP",
    2: "INT",
    3: "QUIT",
    4: "ILL",
    6: "ABRT",
    7: "BUS",
    8: "FPE",
    9: "KILL",
    11: "SEGV",
    15: "TERM",
}
_WINDOWS_STATUSES = {0xC000013A: "SIGINT", 0xC0000005: "SIGSEGV", 0xC0000409: "SIGABRT"}
_SHELL_WORDS = {
    "Killed": 9,
    "Terminated": 15,
    "Segmentation fault": 11,
    "Aborted": 6,
    "Abort trap": 6,
    "Bus error": 7,
    "Illegal instruction": 4,
    "Floating point exception": 8,
    "Hangup": 1,
}
_JOB = r"Job '(?P<job>[^'\s]{1,200})' "
_SLURM = r"\*\*\* (?:JOB|STEP) (?P<slurm>\d+)\S* ON \S+ CANCELLED AT \S+ "
_CODE = r"(?P<code>-?\d{1,10})\b"

# Each has the literals to search for, then its pattern. The first that matches counts.
_EVENTS: list[tuple[Event, tuple[str, ...], str]] = [
    (Event.JOB_SUBMITTED, ("' submitted successfully",), _JOB + "submitted"),
    (Event.RAY_CONNECTED, ("Started a local Ray instance", "Connected to Ray cluster"), ""),
    (
        Event.COMMAND_TYPED,
        ("$ python", "$ ray ", "$ torchrun ", "$ serve ", "# python", "# ray "),
        r"^(?:\$|.{0,40}\w@.{1,150}[$#]) (?:python[\d.]*|torchrun|serve run|ray (?:start|job submit)) ",
    ),
    (Event.EXITED, ("entrypoint command failed with exit code",), "with exit code " + _CODE),
    (
        Event.BAD_COMMAND,
        (": can't open file '", ": No module named "),
        r"^\S*python[\w.]*: (?:can't open|No module)",
    ),
    (Event.BAD_COMMAND, (": command not found", ": not found"), r"^\S*sh: (?:line )?\d+: .* not found$"),
    (Event.BAD_COMMAND, (".py: error: ",), r"^\S+\.py: error: "),
    (Event.JOB_SUCCEEDED, ("' succeeded",), _JOB + "succeeded"),
    (Event.JOB_FAILED, ("' failed",), _JOB + "failed"),
    (Event.JOB_STOPPED, ("' was stopped",), _JOB + "was stopped"),
    (Event.TIME_LIMIT, ("DUE TO TIME LIMIT",), _SLURM),
    (Event.TIME_LIMIT, ("job killed: walltime", "TERM_RUNLIMIT"), ""),
    (Event.PREEMPTED, ("DUE TO PREEMPTION", "DUE TO JOB REQUEUE"), _SLURM),
    (Event.NODE_FAILURE, ("DUE TO NODE FAILURE",), _SLURM),
    (Event.CANCELLED, ("*** JOB ",), _SLURM),
    (Event.STEP_CANCELLED, ("*** STEP ", "srun: Job step aborted"), f"{_SLURM}|^srun"),
    (
        Event.OUT_OF_MEMORY,
        ("oom-kill event", "oom_kill event"),
        r"event\S* in (?:StepId=|step )(?P<slurm>\d+)",
    ),
    (
        Event.OUT_OF_MEMORY,
        ("Exceeded job memory limit", ": Out Of Memory", "TERM_MEMLIMIT"),
        "^s(?:run|lurm)|^TERM",
    ),
    (Event.EXITED, ("Exited with exit code",), r"^(?:srun: .*)?Exited with exit code " + _CODE),
    (Event.EXITED, ("Process finished with exit code", "Process completed with exit code"), "code " + _CODE),
    (Event.EXITED, ("SystemExit: ",), rf"^SystemExit: {_CODE}$"),
    (Event.EVERY_CELL_RAN, ("[every cell of the notebook was run",), ""),
    (Event.EXITED, ("command terminated with exit code",), "code " + _CODE),
    (
        Event.INTERRUPTED,
        ("Stop signal received (e.g. via SIGINT", "has been interrupted, but the most recent"),
        "",
    ),
    (Event.SIGNALLED, ("*** SIG",), r"^(?:\^C)*\*\*\* (?P<signal>SIG[A-Z]+) received"),
    (
        Event.SIGNALLED,
        tuple(_SHELL_WORDS),
        rf"^(?:\S+: line \d+: +\d+ |\[\d+\][ +-]*(?:\d+ )?)?(?P<words>{'|'.join(_SHELL_WORDS)})(?:: \d+)?"
        r"(?:$| +\(core dumped\)|  )",
    ),
    (Event.LIBRARY_FINISHED, ("Total run time: ",), r"seconds for the tuning loop"),
    (
        Event.LIBRARY_FINISHED,
        (
            "Training completed after",
            "Final validation metrics",
            "Wrote the latest version of all result files",
        ),
        "",
    ),
    (Event.LIBRARY_FINISHED, ("Run finished ", "FL finished in "), r"Run finished \d+ round|FL finished"),
    (Event.LIBRARY_FINISHED, ("Training Progress: 100%", "'train_runtime': "), ""),
]
ANCHORS = tuple(anchor for _, anchors, _ in _EVENTS for anchor in anchors)


def parse(text: str) -> RunEvent | None:
    for event, anchors, pattern in _EVENTS:
        if any(anchor in text for anchor in anchors) and (found := re.search(pattern, text)):
            fields = found.groupdict()
            code = int(fields["code"]) if fields.get("code") else None
            number = _SHELL_WORDS.get(fields.get("words", ""))
            signal = fields.get("signal") or signal_of(-number if number else code)
            return RunEvent(event, fields.get("job"), fields.get("slurm"), code, signal)
    return None


def signal_of(exit_code: int | None) -> str | None:
    """Return the signal behind an exit code: Python reports signal N as -N, and a shell as 128 + N."""
    if exit_code and exit_code & 0xFFFFFFFF in _WINDOWS_STATUSES:
        return _WINDOWS_STATUSES[exit_code & 0xFFFFFFFF]
    name = _SIGNALS.get(-exit_code if exit_code < 0 else exit_code - 128) if exit_code else None
    return name and f"SIG{name}"
