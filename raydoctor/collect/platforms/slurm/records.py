"""Collect a Slurm job's record and its output files."""

import os
import stat
from collections.abc import Sequence
from concurrent import futures
from pathlib import Path

from raydoctor.bundle.manifest import Outcome
from raydoctor.bundle.model import SLURM_JOB, SLURM_OUTPUT
from raydoctor.bundle.writer import BundleWriter
from raydoctor.collect.logs.selection import choose_logs
from raydoctor.collect.logs.writing import receive_logs
from raydoctor.collect.platforms.base import Platform
from raydoctor.collect.platforms.slurm.commands import DescribedJob
from raydoctor.collect.settings import Deadline, Settings
from raydoctor.collect.transports.base import Transport, TransportError
from raydoctor.collect.transports.threads import in_background
from raydoctor.probe.protocol import Json
from raydoctor.probe.sessions import start_time
from raydoctor.redact.redactor import Redactor

_OUTPUT_SECONDS = 20
# The clocks of the controller and of a node may differ by this much.
_CLOCK_SECONDS = 5


class SlurmRecords(Platform):
    name = "slurm"

    def __init__(self, job: DescribedJob, settings: Settings, local: Transport) -> None:
        self._job, self._settings, self._local = job, settings, local
        self._logs: Sequence[Json] = ()
        # Why the job's output could not be read.
        self._unread = ""

    def may_own(self, cluster: Json) -> bool:
        """Nodes are shared between jobs, and keep the sessions of earlier ones."""
        record = self._job.record
        if "pid" in cluster:
            return cluster.get("slurm_job") in (None, *self._job.ids)
        started, ended = record["start_time"], record["end_time"] or float("inf")
        time = start_time(cluster["session_dir"])
        return bool(started and time and started - _CLOCK_SECONDS <= time <= ended + _CLOCK_SECONDS)

    def read(self, deadline: Deadline, redactor: Redactor) -> None:
        # The output is usually on a network file system, which can hang.
        listing = in_background(self._list_output)
        try:
            logs = listing.result(min(deadline.share(), _OUTPUT_SECONDS))
            self._logs = choose_logs(logs, (), None, self._settings.user_logs)
        except (OSError, futures.TimeoutError) as error:
            self._unread = getattr(error, "strerror", None) or "its file system did not answer"

    def describe(self) -> list[str]:
        return [f"Job {self._job.record['job_id']} ({self._job.record['state']}), with its output"]

    def store(self, writer: BundleWriter) -> None:
        writer.add_json(SLURM_JOB, [self._job.record])

    @property
    def log_size(self) -> int:
        return sum(log["size"] for log in self._logs)

    def store_logs(self, budget: int | None, literals: Sequence[str], writer: BundleWriter) -> None:
        request = {"step": "logs", "logs": self._logs, "budget": budget, "literals": literals}
        try:
            if self._logs:
                receive_logs(self._local, request, _OUTPUT_SECONDS, None, writer)
        except TransportError as error:
            self._unread = str(error)
        if self._unread:
            writer.record(Outcome(source="slurm output", status="failed", reason=self._unread))

    def _list_output(self) -> list[Json]:
        logs, files = [], self._job.output_files if self._settings.job_output else []
        for path, suffix in zip(files, ("out", "err"), strict=False):
            file, name = Path(path).resolve(), f"{SLURM_OUTPUT}{self._job.record['job_id']}.{suffix}"
            # A job may write to /dev/null.
            if stat.S_ISREG((status := file.stat()).st_mode):
                where = {"name": name, "path": os.fsencode(file).hex()}
                logs.append({**where, "size": status.st_size, "modified": status.st_mtime})
        return logs
