"""`--via slurm`: reach the nodes of the job in SLURM_JOB_ID with srun."""

import os
import re

from raydoctor.bundle.manifest import Outcome
from raydoctor.collect.connectors.base import Connector
from raydoctor.collect.connectors.registry import AUTO
from raydoctor.collect.discovery.targets import EntryPoint
from raydoctor.collect.platforms.slurm.commands import Slurm
from raydoctor.collect.platforms.slurm.records import SlurmRecords
from raydoctor.collect.settings import Deadline
from raydoctor.collect.transports.base import Transport, TransportError
from raydoctor.collect.transports.shell import ShellTransport
from raydoctor.errors import RaydoctorError

_JOB_ID = re.compile(r"\d+(?:_\d+)?", re.ASCII)


class SlurmConnector(Connector):
    _has_container_here = False

    @property
    def excludes_this_host(self) -> bool:
        return self._has_container_here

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
            job = slurm.job(deadline.part(0.4))
        except TransportError as error:
            if self.selected:
                raise RaydoctorError(f"Cannot read Slurm job {job_id}: {error}.") from error
            entry.gaps.append(Outcome(source="slurm", status="failed", reason=str(error)))
            return {}
        self.connections.platforms.append(SlurmRecords(job, self.settings, self.connections.local()))
        record = job.record
        entry.host_names += record["nodes"]
        here = os.environ.get("SLURMD_NODENAME")
        others = [node for node in record["nodes"] if node != here]
        if record["state"] == "RUNNING":
            hosts = {node: slurm.transport(job, node) for node in others}
            if here and slurm.has_container_here(job, deadline.part(0.3)):
                self._has_container_here, hosts[here] = True, ShellTransport(self.name, job.enter_container)
            return {node: self.connections.keep(transport) for node, transport in hosts.items()}
        if record["state"] == "PENDING":
            entry.notes.append(f"Slurm job {job_id} has not started. Slurm's reason is {record['reason']}.")
        elif others:
            reason = f"job {job_id} is {record['state']}, so srun cannot reach its nodes; --host may"
            entry.gaps.append(Outcome(source="slurm nodes", status="skipped", reason=reason))
        return {}
