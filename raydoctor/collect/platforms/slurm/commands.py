"""Read a Slurm job's record with scontrol or sacct, and run the probe on its nodes with srun."""

import os
import re
from dataclasses import dataclass

from raydoctor.collect.settings import Deadline
from raydoctor.collect.subprocesses import CommandError, Runner
from raydoctor.collect.transports.base import Transport
from raydoctor.collect.transports.shell import ShellTransport
from raydoctor.probe.protocol import Json

# Slurm's commands take these variables as options. A step would inherit the job's task count or `--label`.
_OPTION_VARIABLE = re.compile(r"(?:SLURM|SRUN|SACCT|SCONTROL)_(?!CONF|JWT|CLUSTERS$)")
# A key of `scontrol show job`. A value can contain spaces.
_KEY = re.compile(r"(?:^|\s)([A-Z][\w/:]*)=")
_SACCT_FIELDS = {
    "JobIDRaw": "JobId",
    "State": "JobState",
    "ExitCode": "ExitCode",
    "Start": "StartTime",
    "End": "EndTime",
    "Timelimit": "TimeLimit",
    "Partition": "Partition",
    "NodeList": "NodeList",
    "AllocTRES": "AllocTRES",
    # Last, because it can contain the separator.
    "JobName": "JobName",
}
# The step shares the job's CPUs and memory, so it starts even while Ray holds all of them.
_STEP_OPTIONS = ("--overlap", "--mem=0", "--nodes=1", "--ntasks=1", "--mpi=none", "--job-name=raydoctor")


@dataclass(frozen=True)
class SlurmJob:
    # What goes into the bundle. It leaves out the job's command, paths, account and comment.
    record: Json
    output_files: list[str]


class Slurm(Runner):
    def __init__(self, job_id: str) -> None:
        super().__init__()
        self.job_id = job_id
        self._env = {name: value for name, value in os.environ.items() if not _OPTION_VARIABLE.match(name)}

    def job(self, deadline: Deadline) -> SlurmJob:
        """Ask the controller, or else accounting: the controller forgets a job minutes after its end."""
        try:
            fields = self._from_controller(deadline.part(0.5))
        except CommandError as error:
            try:
                fields = self._from_accounting(deadline)
            except CommandError as second:
                raise CommandError(f"{error}; {second}") from None
        exit_code, _, signal = fields.get("ExitCode", "").partition(":")
        record = {
            "job_id": fields["JobId"],
            "name": fields.get("JobName"),
            # sacct writes "CANCELLED by 1000".
            "state": fields["JobState"].partition(" ")[0],
            "reason": fields.get("Reason") if fields.get("Reason") != "None" else None,
            "exit_code": _number(exit_code),
            "signal": _number(signal),
            "start_time": _number(fields.get("StartTime", "")),
            "end_time": _number(fields.get("EndTime", "")),
            "time_limit": fields.get("TimeLimit"),
            "restarts": _number(fields.get("Restarts", "")),
            "partition": fields.get("Partition"),
            "resources": fields.get("AllocTRES") or fields.get("TRES"),
            "nodes": self._host_names(fields.get("NodeList", ""), deadline),
        }
        output_files = list(dict.fromkeys(filter(None, map(fields.get, ("StdOut", "StdErr")))))
        return SlurmJob(record, output_files)

    def transport(self, job: SlurmJob, node: str) -> Transport:
        srun = ["srun", f"--jobid={job.record['job_id']}", f"--nodelist={node}", *_STEP_OPTIONS, "--quiet"]
        return ShellTransport("slurm", srun, self._env)

    def _from_controller(self, deadline: Deadline) -> dict[str, str]:
        # The id of an array's last task is also the array's, so the reply can list several jobs.
        for text in self._ask(deadline, "scontrol", "show", "job", self.job_id).split("\n\n"):
            parts = [part.strip() for part in _KEY.split(text)]
            # The first of two equal keys is Slurm's. A later one is in the job's command or comment.
            fields = dict(reversed(list(zip(parts[1::2], parts[2::2], strict=True))))
            names = fields.get("JobId"), f"{fields.get('ArrayJobId')}_{fields.get('ArrayTaskId')}"
            if self.job_id in names and "JobState" in fields:
                return fields
        raise CommandError(f"scontrol does not list job {self.job_id}")

    def _from_accounting(self, deadline: Deadline) -> dict[str, str]:
        options = ("--allocations", "--noheader", "--parsable2", f"--format={','.join(_SACCT_FIELDS)}")
        lines = self._ask(deadline, "sacct", f"--jobs={self.job_id}", *options).splitlines()
        rows = [line.split("|", len(_SACCT_FIELDS) - 1) for line in lines]
        for row in reversed(rows):
            if len(row) == len(_SACCT_FIELDS) and (row[0] == self.job_id or len(rows) == 1):
                return dict(zip(_SACCT_FIELDS.values(), row, strict=True))
        raise CommandError(f"sacct does not list job {self.job_id}")

    def _host_names(self, node_list: str, deadline: Deadline) -> list[str]:
        if node_list in ("", "(null)", "None assigned"):
            return []
        return self._ask(deadline, "scontrol", "show", "hostnames", node_list).split()

    def _ask(self, deadline: Deadline, *argv: str) -> str:
        env = {**self._env, "SLURM_TIME_FORMAT": "%s"}
        return self.run(argv, deadline.share(), env=env).decode(errors="replace")


def _number(text: str) -> int | None:
    return int(text) if text.isdecimal() else None
