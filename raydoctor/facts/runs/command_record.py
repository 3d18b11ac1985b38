"""command.json: what `raydoctor run` or `collect_on_failure` saw of the program that it watched."""

from dataclasses import dataclass, field

RECORD = "command.json"
OUTPUT = "text/command-output.log"


@dataclass(frozen=True, kw_only=True)
class CommandRecord:
    argv: list[str]
    # Seconds since the epoch. `ended` is None if the command was still running.
    started: float | None = None
    ended: float | None = None
    exit_code: int | None = None
    # The signal that killed the command, such as "SIGSEGV".
    signal: str | None = None
    # SIGTERM was sent to the command, whether or not it had ended it yet.
    terminated: bool = False
    # Slurm's reason for that SIGTERM, as it wrote it to the job's output file.
    slurm_message: str | None = None
    # Set by `collect_on_failure`: the type of the exception whose traceback is the output.
    exception: str | None = None
    # Set by --stall: how long the command had printed nothing.
    silent_seconds: float | None = None
    # The Ray jobs whose drivers were processes of the command.
    job_ids: list[str] = field(default_factory=list)
