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


class Said(Enum):
    """What a line says of its run."""

    COMMAND_TYPED = auto()
    JOB_SUBMITTED = auto()
    RAY_CONNECTED = auto()
    # `ray start` has worked.
    NODE_STARTED = auto()
    CHECKPOINT_SAVED = auto()
    LIBRARY_STARTED = auto()
    # A library says that its work is done. The program may still go on, and fail.
    LIBRARY_FINISHED = auto()
    # The same, of one training loop, which may be one of many.
    LOOP_FINISHED = auto()
    # raydoctor's notebook importer writes this line.
    EVERY_CELL_RAN = auto()
    JOB_RUNNING = auto()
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
    REQUEUED = auto()


class RunNotice(Struct, frozen=True):
    kind: Said
    # A Ray job's submission id.
    job: str | None = None
    slurm_job: str | None = None
    exit_code: int | None = None
    signal: str | None = None
    path: str | None = None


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
_SLURM = r"\*\*\* (?:JOB|STEP) (?P<slurm>\d{1,10})\S* ON \S+ CANCELLED AT \S+ "
OLD_START = "-- View the Ray dashboard at"
_CODE = r"(?P<code>-?\d{1,10})\b"

# Each has the literals to search for, then its pattern. The first that matches counts.
_NOTICES: list[tuple[Said, tuple[str, ...], str]] = [
    (Said.JOB_SUBMITTED, ("' submitted successfully",), _JOB + "submitted"),
    (Said.RAY_CONNECTED, ("Started a local Ray instance", "Connected to Ray cluster"), ""),
    # Before Ray 2.0, this is all that a driver prints of its start.
    (Said.RAY_CONNECTED, (OLD_START,), r"services\.py:\d+ -- View"),
    (Said.RAY_CONNECTED, ("-- Connecting to existing Ray cluster",), r"at address: \S+:\d+$"),
    (Said.JOB_FAILED, ("HYDRA_FULL_ERROR=1 for a complete",), "^Set the"),
    (Said.NODE_STARTED, ("Ray runtime started.", "Started Ray on this node"), ""),
    (
        Said.COMMAND_TYPED,
        ("$ python", "$ ray ", "$ torchrun ", "$ serve ", "# python", "# ray "),
        r"^(?:\$|.{0,40}\w@.{1,150}[$#]) (?:python[\d.]*|torchrun|serve run|ray (?:start|job submit)) ",
    ),
    (Said.EXITED, ("entrypoint command failed with exit code",), "with exit code " + _CODE),
    (
        Said.BAD_COMMAND,
        (": can't open file '", ": No module named "),
        r"^\S*python[\w.]*: (?:can't open|No module)",
    ),
    (Said.BAD_COMMAND, (": command not found", ": not found"), r"^\S*sh: (?:line )?\d+: .* not found$"),
    (Said.BAD_COMMAND, (".py: error: ",), r"^\S+\.py: error: "),
    (Said.JOB_RUNNING, ("': RUNNING",), r"^Status for job '(?P<job>[^'\s]{1,200})'"),
    (Said.JOB_SUCCEEDED, ("' succeeded",), _JOB + "succeeded"),
    (Said.JOB_FAILED, ("' failed",), _JOB + "failed"),
    (Said.JOB_FAILED, (" (occurred at ",), r"^Failure # \d+ "),
    (Said.JOB_STOPPED, ("' was stopped",), _JOB + "was stopped"),
    (Said.TIME_LIMIT, ("DUE TO TIME LIMIT",), _SLURM),
    (Said.TIME_LIMIT, ("job killed: walltime", "TERM_RUNLIMIT"), ""),
    (Said.PREEMPTED, ("DUE TO PREEMPTION",), _SLURM),
    (Said.REQUEUED, ("DUE TO JOB REQUEUE",), _SLURM),
    (Said.NODE_FAILURE, ("DUE TO NODE FAILURE",), _SLURM),
    (Said.CANCELLED, ("*** JOB ",), _SLURM),
    (Said.STEP_CANCELLED, ("*** STEP ", "srun: Job step aborted"), f"{_SLURM}|^srun"),
    (
        Said.OUT_OF_MEMORY,
        ("oom-kill event", "oom_kill event"),
        r"event\S* in (?:StepId=|step )(?P<slurm>\d{1,10})",
    ),
    (
        Said.OUT_OF_MEMORY,
        ("Exceeded job memory limit", ": Out Of Memory", "TERM_MEMLIMIT"),
        "^s(?:run|lurm)|^TERM",
    ),
    (Said.EXITED, ("Exited with exit code",), r"^(?:srun: .*)?Exited with exit code " + _CODE),
    (Said.EXITED, ("Process finished with exit code", "Process completed with exit code"), "code " + _CODE),
    (Said.EXITED, ("SystemExit: ",), rf"^SystemExit: {_CODE}$"),
    (Said.EVERY_CELL_RAN, ("[every cell of the notebook was run",), ""),
    (Said.EXITED, ("command terminated with exit code",), "code " + _CODE),
    (
        Said.INTERRUPTED,
        ("Stop signal received (e.g. via SIGINT", "has been interrupted, but the most recent"),
        "",
    ),
    (Said.SIGNALLED, ("*** SIG",), r"^(?:\^C)*\*\*\* (?P<signal>SIG[A-Z]+) received"),
    (
        Said.SIGNALLED,
        tuple(_SHELL_WORDS),
        rf"^(?:\S+: line \d+: +\d+ |\[\d+\][ +-]*(?:\d+ )?)?(?P<words>{'|'.join(_SHELL_WORDS)})(?:: \d+)?"
        r"(?:$| +\(core dumped\)|  )",
    ),
    (Said.LIBRARY_STARTED, ("Training started with", "Configuration for experiment", "Starting Flower "), ""),
    (Said.LIBRARY_FINISHED, ("Total run time: ",), r"seconds for the tuning loop"),
    (
        Said.LIBRARY_FINISHED,
        (
            "Training completed after",
            "Final validation metrics",
            "Wrote the latest version of all result files",
        ),
        "",
    ),
    (Said.LIBRARY_FINISHED, ("Run finished ", "FL finished in "), r"Run finished \d+ round|FL finished"),
    (Said.LIBRARY_FINISHED, ("Training Progress: 100%",), ""),
    (Said.LIBRARY_FINISHED, (" -> FINISHED",), r"\[State Transition\]"),
    (Said.LOOP_FINISHED, ("'train_runtime': ", "`Trainer.fit` stopped: `max_"), ""),
    (
        Said.LOOP_FINISHED,
        ("ompleted successfully", "inished successfully", "raining complete", "raining finished"),
        r"(?i)(?:^\W*|[-:\]] )(?:all )?(?:training|job|run|experiments?|pipeline|script|tuning) "
        r"(?:completed?|finished)(?: successfully)?\W*$",
    ),
    (
        Said.CHECKPOINT_SAVED,
        (
            "Checkpoint successfully created at",
            "saved a checkpoint for iteration",
            "local_global_step_folder",
        ),
        r"(?:path=|at: \(\w+\)|folder: )(?P<path>[^\s)]{2,300})",
    ),
    (
        Said.CHECKPOINT_SAVED,
        ("heckpoint to ", "heckpoint saved "),
        r"(?i)(?:sav\w+ (?:\w+ )?checkpoint|checkpoint saved) (?:to|at|in)(?: directory)?:? "
        r"(?P<path>\S*/\S{1,300})",
    ),
    (Said.INTERRUPTED, ("^C",), r"^(?:\^C)+$"),
]
# A line with one of these may begin another run in the same file.
START_ANCHORS = tuple(
    anchor
    for kind, anchors, _ in _NOTICES
    if kind in (Said.JOB_SUBMITTED, Said.RAY_CONNECTED)
    for anchor in anchors
)
ANCHORS = tuple(anchor for _, anchors, _ in _NOTICES for anchor in anchors)


def parse(text: str) -> RunNotice | None:
    for kind, anchors, pattern in _NOTICES:
        if any(anchor in text for anchor in anchors) and (found := re.search(pattern, text)):
            fields = found.groupdict()
            code = int(fields["code"]) if fields.get("code") else None
            number = _SHELL_WORDS.get(fields.get("words", ""))
            signal = fields.get("signal") or signal_of(-number if number else code)
            return RunNotice(kind, fields.get("job"), fields.get("slurm"), code, signal, fields.get("path"))
    return None


def signal_of(exit_code: int | None) -> str | None:
    """Return the signal behind an exit code: Python reports signal N as -N, and a shell as 128 + N."""
    if exit_code and exit_code & 0xFFFFFFFF in _WINDOWS_STATUSES:
        return _WINDOWS_STATUSES[exit_code & 0xFFFFFFFF]
    name = _SIGNALS.get(-exit_code if exit_code < 0 else exit_code - 128) if exit_code else None
    return name and f"SIG{name}"
