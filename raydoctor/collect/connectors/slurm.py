"""`--via slurm`: reach the nodes of the job in SLURM_JOB_ID with srun, and collect its record and output."""

import os
import re
import stat
from collections.abc import Sequence
from concurrent import futures
from pathlib import Path

from raydoctor.bundle.manifest import Outcome
from raydoctor.bundle.model import SLURM_JOB, SLURM_OUTPUT
from raydoctor.bundle.writer import BundleWriter
from raydoctor.collect.connectors.base import Connector
from raydoctor.collect.connectors.registry import AUTO
from raydoctor.collect.discovery.targets import EntryPoint
from raydoctor.collect.logs.selection import choose_logs
from raydoctor.collect.logs.writing import receive_logs
from raydoctor.collect.settings import Deadline
from raydoctor.collect.transports.base import Transport, TransportError
from raydoctor.collect.transports.slurm import Slurm, SlurmJob
from raydoctor.collect.transports.threads import in_background
from raydoctor.errors import RaydoctorError
from raydoctor.probe.protocol import Json
from raydoctor.probe.sessions import start_time

_JOB_ID = re.compile(r"\d+(?:_\d+)?", re.ASCII)
_OUTPUT_SECONDS = 20
# The clocks of the controller and of a node may differ by this much.
_CLOCK_SECONDS = 5


class SlurmConnector(Connector):
    _job: SlurmJob | None = None
    _logs: Sequence[Json] = ()
    # Why the job's output could not be read.
    _unread = ""

    def named_hosts(self, entry: EntryPoint, deadline: Deadline) -> dict[str, Transport]:
        job_id = os.environ.get("SLURM_JOB_ID", "")
        if not _JOB_ID.fullmatch(job_id):
            if self.selected:
                raise RaydoctorError(
                    "--via slurm needs a job. Run it in the job, or set SLURM_JOB_ID to its id."
                )
            return {}
        # A URL that the user gives may be that of a cluster outside the job.
        if not self.selected and (self.access.selected != AUTO or "://" in (self.access.address or "")):
            return {}
        slurm = self.connections.keep(Slurm(job_id))
        try:
            self._job = slurm.job(deadline.part(0.4))
        except TransportError as error:
            if self.selected:
                raise RaydoctorError(f"Cannot read Slurm job {job_id}: {error}.") from error
            entry.gaps.append(Outcome(source="slurm", status="failed", reason=str(error)))
            return {}
        self.has_data, record = True, self._job.record
        entry.host_names += record["nodes"]
        others = [node for node in record["nodes"] if node != os.environ.get("SLURMD_NODENAME")]
        if record["state"] == "RUNNING":
            return {node: self.connections.keep(slurm.transport(self._job, node)) for node in others}
        if record["state"] == "PENDING":
            entry.notes.append(f"Slurm job {job_id} has not started. Slurm's reason is {record['reason']}.")
        elif others:
            reason = f"job {job_id} is {record['state']}, so srun cannot reach its nodes; --host may"
            entry.gaps.append(Outcome(source="slurm nodes", status="skipped", reason=reason))
        return {}

    def may_own(self, cluster: Json) -> bool:
        """Nodes are shared between jobs, and keep the sessions of earlier ones."""
        if not self._job:
            return True
        record = self._job.record
        if "pid" in cluster:
            return cluster.get("slurm_job") in (None, record["job_id"])
        started, ended = record["start_time"], record["end_time"] or float("inf")
        time = start_time(cluster["session_dir"])
        return bool(started and time and started - _CLOCK_SECONDS <= time <= ended + _CLOCK_SECONDS)

    def read(self, deadline: Deadline) -> None:
        # The output is usually on a network file system, which can hang.
        listing = in_background(self._list_output)
        try:
            logs = listing.result(min(deadline.share(), _OUTPUT_SECONDS))
            self._logs = choose_logs(logs, (), None, self.settings.user_logs)
        except (OSError, futures.TimeoutError) as error:
            self._unread = getattr(error, "strerror", None) or "its file system did not answer"

    def describe(self) -> list[str]:
        assert self._job
        return [f"Job {self._job.record['job_id']} ({self._job.record['state']}), with its output"]

    def store(self, writer: BundleWriter) -> None:
        assert self._job
        writer.add_json(SLURM_JOB, [self._job.record])

    @property
    def log_size(self) -> int:
        return sum(log["size"] for log in self._logs)

    def store_logs(self, budget: int | None, literals: Sequence[str], writer: BundleWriter) -> None:
        request = {"step": "logs", "logs": self._logs, "budget": budget, "literals": literals}
        try:
            if self._logs:
                receive_logs(self.connections.local(), request, _OUTPUT_SECONDS, None, writer)
        except TransportError as error:
            self._unread = str(error)
        if self._unread:
            writer.record(Outcome(source="slurm output", status="failed", reason=self._unread))

    def _list_output(self) -> list[Json]:
        assert self._job
        logs, files = [], self._job.output_files if self.settings.job_output else []
        for path, suffix in zip(files, ("out", "err"), strict=False):
            file, name = Path(path).resolve(), f"{SLURM_OUTPUT}{self._job.record['job_id']}.{suffix}"
            # A job may write to /dev/null.
            if stat.S_ISREG((status := file.stat()).st_mode):
                where = {"name": name, "path": os.fsencode(file).hex()}
                logs.append({**where, "size": status.st_size, "modified": status.st_mtime})
        return logs
