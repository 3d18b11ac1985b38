"""Read a Slurm job's record with scontrol or sacct, and run the probe on its nodes with srun."""

import os
import re
from contextlib import suppress
from dataclasses import dataclass

from raydoctor.collect.platforms.slurm.containers import in_rays_container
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
    "JobName": "JobName",
    "JobID": "Alias",
    "User": "UserId",
    "WorkDir": "WorkDir",
}
# Names and paths can contain the default separator.
_SEPARATOR = "\x1f"
_MOUNTS = "/proc/self/ns/mnt"
_FILE_PATTERN = re.compile(r"%(\d{0,2})([%A-Za-z])")
# The step shares the job's CPUs and memory, so it starts even while Ray holds all of them.
_STEP_OPTIONS = ("--overlap", "--mem=0", "--nodes=1", "--ntasks=1", "--mpi=none", "--job-name=raydoctor")


@dataclass(frozen=True)
class DescribedJob:
    # What goes into the bundle. It leaves out the job's command, paths, account and comment.
    record: Json
    output_files: list[str]
    # A heterogeneous job has several components, each with an id of its own.
    ids: list[str]
    # Each node's component, as `--het-group` counts them. It is None in any other job.
    groups: dict[str, str | None]

    @property
    def enter_container(self) -> list[str]:
        return in_rays_container(self.ids)


class Slurm(Runner):
    def __init__(self, job_id: str) -> None:
        super().__init__()
        self.job_id, self._version = job_id, (0, 0)
        self._env = {name: value for name, value in os.environ.items() if not _OPTION_VARIABLE.match(name)}

    def job(self, deadline: Deadline) -> DescribedJob:
        """Ask the controller, or else accounting: the controller forgets a job minutes after its end."""
        version = re.search(r"(\d+)\.(\d+)", self._ask(deadline, "scontrol", "--version"))
        self._version = (int(version[1]), int(version[2])) if version else (99, 0)
        try:
            components = self._from_controller(self.job_id, deadline.part(0.5))
        except CommandError as error:
            try:
                components = self._from_accounting(deadline)
            except CommandError as second:
                raise CommandError(f"{error}; {second}") from None
        fields = components[0]
        groups = {
            node: each.get("HetJobOffset") for each in components for node in self._host_names(each, deadline)
        }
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
            "nodes": list(groups),
        }
        patterns = dict.fromkeys(filter(None, map(fields.get, ("StdOut", "StdErr"))))
        paths = [_output_path(pattern, fields, next(iter(groups), "")) for pattern in patterns]
        return DescribedJob(record, paths, [each["JobId"] for each in components], groups)

    def transport(self, job: DescribedJob, node: str) -> Transport:
        # srun accepts only the id of a heterogeneous job's leader.
        group = [f"--het-group={job.groups[node]}"] if job.groups[node] else []
        srun = ["srun", f"--jobid={job.ids[0]}", *group, f"--nodelist={node}", *_STEP_OPTIONS, "--quiet"]
        # Before 22.05, a step that overlaps still waits for the job's GPUs. The probe also reads this.
        env = self._env | ({"SLURM_STEP_GRES": "none"} if self._version < (22, 5) else {})
        return ShellTransport("slurm", [*srun, *job.enter_container], env)

    def has_container_here(self, job: DescribedJob, deadline: Deadline) -> bool:
        with suppress(CommandError, OSError):
            inside = self._ask(deadline, *job.enter_container, "readlink", _MOUNTS).strip()
            return inside != os.readlink(_MOUNTS)
        return False

    def _from_controller(self, job_id: str, deadline: Deadline) -> list[dict[str, str]]:
        """Return the job's record, then those of its other components."""
        records = []
        for text in self._ask(deadline, "scontrol", "show", "job", job_id).split("\n\n"):
            parts = [part.strip() for part in _KEY.split(text)]
            # The first of two equal keys is Slurm's. A later one is in the job's command or comment.
            records.append(dict(reversed(list(zip(parts[1::2], parts[2::2], strict=True)))))
        # The id of an array's last task is also the array's, so the reply can list other jobs.
        for fields in records:
            names = fields.get("JobId"), f"{fields.get('ArrayJobId')}_{fields.get('ArrayTaskId')}"
            if job_id in names and "JobState" in fields:
                if (leader := fields.get("HetJobId", job_id)) != job_id == self.job_id:
                    return self._from_controller(leader, deadline)
                return [
                    fields,
                    *(each for each in records if each.get("HetJobId") == job_id != each["JobId"]),
                ]
        raise CommandError(f"scontrol does not list job {job_id}")

    def _from_accounting(self, deadline: Deadline) -> list[dict[str, str]]:
        names = _SACCT_FIELDS | ({"StdOut": "StdOut", "StdErr": "StdErr"} if self._version >= (24, 5) else {})
        options = ("--allocations", "--noheader", "--parsable2", f"--delimiter={_SEPARATOR}")
        text = self._ask(deadline, "sacct", f"--jobs={self.job_id}", *options, f"--format={','.join(names)}")
        rows = [line.split(_SEPARATOR) for line in text.split("\n")]
        records = [dict(zip(names.values(), row, strict=True)) for row in rows if len(row) == len(names)]
        for fields in reversed(records):
            if self.job_id in (fields["JobId"], fields["Alias"]) or len(records) == 1:
                if "_" in fields["Alias"]:
                    fields["ArrayJobId"], _, fields["ArrayTaskId"] = fields["Alias"].partition("_")
                return [fields, *(each for each in records if "+" in each["Alias"] and each is not fields)]
        raise CommandError(f"sacct does not list job {self.job_id}")

    def _host_names(self, fields: dict[str, str], deadline: Deadline) -> list[str]:
        if (node_list := fields.get("NodeList", "")) in ("", "(null)", "None assigned"):
            return []
        return self._ask(deadline, "scontrol", "show", "hostnames", node_list).split()

    def _ask(self, deadline: Deadline, *argv: str) -> str:
        env = {**self._env, "SLURM_TIME_FORMAT": "%s"}
        return self.run(argv, deadline.share(), env=env).decode(errors="replace")


def _output_path(pattern: str, fields: dict[str, str], first_node: str) -> str:
    """Expand a file name as the batch step does. sacct expands nothing, and scontrol only a part."""
    job, task = fields["JobId"], fields.get("ArrayTaskId", "4294967294")
    numbers = {
        "j": job,
        "J": job,
        "A": fields.get("ArrayJobId", job),
        "a": task,
        "b": task[-1:],
        "n": "0",
        "t": "0",
    }
    names = {
        "%": "%",
        "s": "batch",
        "x": fields.get("JobName", ""),
        "u": fields.get("UserId", "").partition("(")[0],
    }
    names["N"] = fields.get("BatchHost", first_node).partition(".")[0]

    def value(symbol: re.Match[str]) -> str:
        width, letter = min(int(symbol[1] or 0), 10), symbol[2]
        return numbers[letter].zfill(width) if letter in numbers else names.get(letter, symbol[0])

    return os.path.join(fields.get("WorkDir", ""), _FILE_PATTERN.sub(value, pattern))


def _number(text: str) -> int | None:
    return int(text) if text.isdecimal() else None
