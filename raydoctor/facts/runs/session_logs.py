"""Find the runs in the logs of Ray's own processes, which outlast the jobs table."""

from bisect import bisect_left
from collections.abc import Iterator
from itertools import accumulate
from math import inf

from raydoctor.facts.base import Facts, optional
from raydoctor.facts.exceptions.chains import exception_chains
from raydoctor.facts.runs.model import Ending, Run, RunKind, run_source
from raydoctor.facts.state.tables import jobs
from raydoctor.logs.lines import origins
from raydoctor.logs.model import Hit, Pattern, scan_for

_REGISTERED = scan_for(
    "Adding job, job id = ",
    "Registering job. job_id=",
    regex=r"job[ _]id ?= ?(?P<job>[0-9a-f]{8})",
    files=("gcs_server*",),
)
_DISCONNECTED = scan_for(
    ") is disconnected. ", regex=r"Driver \(pid=.* job_id[=:] ?(?P<job>[0-9a-f]{8})", files=("raylet*",)
)
_CONNECTED = scan_for("Connected to Ray cluster", "Started a local Ray instance", files=("job-driver-*",))
_SUBMITTED = scan_for("Submitting job with RAY_ADDRESS", files=("supervisor-*",))
_EXITED = scan_for(
    " entrypoint command exited with code ",
    regex=r"Job (?P<job>\S+) entrypoint command exited with code (?P<code>-?\d{1,10})",
    files=("supervisor-*", "worker-*"),
)
_COMPLETED = scan_for(
    "Completed a ray job ",
    regex=r"Completed a ray job (?P<job>\S+) with a status (?P<status>SUCCEEDED|FAILED|STOPPED)",
    files=("event_JOBS*",),
)
_ENDINGS = {"SUCCEEDED": Ending.SUCCESS, "STOPPED": Ending.CANCELLED, "FAILED": Ending.FAILURE}
# A driver registers with the GCS this soon after it logs that it has connected.
_REGISTERS_WITHIN_SECONDS = 3


@run_source
def runs_in_session_logs(facts: Facts) -> Iterator[Run]:
    listed = {job.job_id for job in optional(jobs, facts)}
    disconnected = {hit.groups["job"]: hit for hit in _hits(facts, _DISCONNECTED)}
    registered = _hits(facts, _REGISTERED)
    output_of = _outputs(_hits(facts, _CONNECTED), registered)
    if listed:
        for job in listed - {""}:
            end = disconnected.get(job)
            yield Run(name=job, kind=RunKind.DRIVER, ids={job}, disconnected=end.time if end else None)
        # The table already joins each job id to its submission id.
        pasted = {m.cited_as for m in facts.bundle.members if m.is_pasted}
        for job in (job for job in listed if output_of.get(job) in pasted):
            yield Run(name=job, kind=RunKind.DRIVER, ids={job, output_of[job]})
        return
    submitted = _submitted_jobs(facts)
    yield from submitted.values()
    if not registered and not any(m.name.startswith("job-driver-") for m in facts.bundle.members):
        # Without the GCS's log, only its workers' logs name a job.
        named = {e.job for e in exception_chains(facts) if e.member and e.member.area == "logs"}
        yield from (Run(name=job, kind=RunKind.DRIVER, ids={job}) for job in sorted(filter(None, named)))
    starts = sorted((run.started, run.ended or inf) for run in submitted.values() if run.started)
    busy_until = [0.0, *accumulate((end for _, end in starts), max)]
    with_workers = {
        origins.of_file(m.name).job_id for m in facts.bundle.members if m.name.startswith("worker-")
    }
    for hit in registered:
        job, end = hit.groups["job"], disconnected.get(hit.groups["job"])
        run = Run(name=job, kind=RunKind.DRIVER, ids={job}, started=hit.time, evidence=[(end or hit).cite()])
        run.ended = run.disconnected = end.time if end else None
        # Ray's dashboard and job manager are drivers too. They never disconnect, and start few workers.
        is_users = end or job in with_workers or len(registered) == 1
        if job in output_of:
            run.ids.add(output_of[job])
            yield run
        elif is_users and not (hit.time and hit.time - 5 <= busy_until[bisect_left(starts, (hit.time + 5,))]):
            yield run


def _hits(facts: Facts, pattern: Pattern) -> list[Hit]:
    """Leave out the previous session, whose job ids repeat in this one."""
    return [hit for hit in facts.hits(pattern) if hit.member.area != "previous-logs"]


def _submitted_jobs(facts: Facts) -> dict[str, Run]:
    runs: dict[str, Run] = {}

    def run_of(job: str) -> Run:
        return runs.setdefault(job, Run(name=job, kind=RunKind.JOB, ids={job}))

    for hit in _hits(facts, _SUBMITTED):
        if job := origins.of_file(hit.member.name).job_id:
            run_of(job).started = hit.time
    for hit in _hits(facts, _COMPLETED):
        run = run_of(hit.groups["job"])
        run.ending, run.evidence = _ENDINGS[hit.groups["status"]], [hit.cite()]
    for hit in _hits(facts, _EXITED):
        run = run_of(hit.groups["job"])
        run.record_exit(int(hit.groups["code"]))
        run.ended, run.evidence = hit.time, [hit.cite()]
    return runs


def _outputs(connected: list[Hit], registered: list[Hit]) -> dict[str, str]:
    """Match each job id to the submission id or the pasted file of its driver's output.

    No log has both, so they are matched by time, and only where that is unambiguous.
    """
    times = sorted((hit.time, hit.groups["job"]) for hit in registered if hit.time)
    found: dict[str, list[str]] = {}
    for hit in {hit.member: hit for hit in connected}.values():
        start = bisect_left(times, (hit.time or 0, ""))
        soon = [
            job
            for time, job in times[start : start + 2]
            if time - (hit.time or 0) < _REGISTERS_WITHIN_SECONDS
        ]
        if len(soon) == 1:
            found.setdefault(soon[0], []).append(hit.line.origin.job_id or hit.member.cited_as)
    return {job: names[0] for job, names in found.items() if len(names) == 1}
