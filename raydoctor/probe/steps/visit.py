"""Step: survey this host, and name the workers in which raydoctor's own tasks have run."""

from __future__ import annotations

import os
import re
from contextlib import suppress
from typing import Iterator

from ..protocol import Json, Output
from . import survey

_WORKER_OUTPUT = re.compile(r"worker-([0-9a-f]+)-.*\.out")
# raydoctor's tasks print nothing, so their workers' files hold only Ray's markers.
_ONLY_OUR_MARKERS = re.compile(rb"(?::job_id:([0-9a-f]{8})\n)?(?::task_name:raydoctor_\w+\n)+")
_MAX_BYTES = 1024


def run(request: Json, output: Output) -> None:
    survey.run(request, output)
    # After the survey has listed the logs, so that no worker in that list is missed.
    logs = f"{request['cluster']['session_dir']}/logs"
    output.info(own_workers=[*_own_workers(logs), *_own_workers(f"{logs}/old")])


def _own_workers(folder: str) -> Iterator[Json]:
    with suppress(OSError):
        for entry in os.scandir(folder):
            name = _WORKER_OUTPUT.fullmatch(entry.name)
            with suppress(OSError):
                if name and entry.is_file(follow_symlinks=False) and 0 < entry.stat().st_size < _MAX_BYTES:
                    with open(entry.path, "rb") as file:
                        ours = _ONLY_OUR_MARKERS.fullmatch(file.read())
                    if ours:
                        yield {"worker_id": name[1], "job_id": (ours[1] or b"").decode()}
