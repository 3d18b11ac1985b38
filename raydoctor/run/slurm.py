"""Find out why Slurm sent SIGTERM. Slurm writes that straight to the job's output file, past the command."""

import os
import re
from contextlib import suppress

_TAIL_SIZE = 1 << 20
_STANDARD_ERROR = "/dev/fd/2"


def cancellation_message() -> str | None:
    """Return a line such as `*** JOB 7 ON gpu-07 CANCELLED AT 2026-03-01T14:00:00 DUE TO TIME LIMIT ***`."""
    if (job := os.environ.get("SLURM_JOB_ID")) and os.path.isfile(_STANDARD_ERROR):
        with suppress(OSError), open(_STANDARD_ERROR, "rb") as file:
            file.seek(max(file.seek(0, os.SEEK_END) - _TAIL_SIZE, 0))
            tail = file.read().decode(errors="replace")
            return next(reversed(re.findall(rf"\*\*\* JOB {re.escape(job)} ON .{{1,200}}\*\*\*", tail)), None)
    return None
