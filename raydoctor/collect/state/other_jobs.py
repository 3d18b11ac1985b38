"""For --job: take other jobs' output, exceptions, stacks and rows out of a staged bundle.

What they hold now can be why this job waits, so their live rows keep their ids, classes and resources.
"""

import re
from collections.abc import Collection, Iterator
from typing import cast

from raydoctor.bundle.manifest import Outcome
from raydoctor.bundle.masking import parsed_json
from raydoctor.bundle.model import Member
from raydoctor.bundle.review import StagedFile, staged_files, whole_lines
from raydoctor.bundle.writer import BundleWriter
from raydoctor.collect.logs.selection import ids_of
from raydoctor.collect.state.process_tree import render_tree, with_descendants
from raydoctor.logs.lines.origins import NO_JOB, of_file
from raydoctor.probe.protocol import Json
from raydoctor.probe.sessions import EARLIER_LOGS

_SUPERVISOR = "_ray_internal_job_actor_"
_LIVE_STATE = re.compile("ALIVE|CREATED|RESTARTING|RESCHEDULING|RUNNING.*|PENDING.*|SUBMITTED.*")
_NEUTRAL_KEY = re.compile(
    r".*(?:_id|pid|_ms|_resources|_size|_name|_objects)|ip|state|type|bundles|strategy|reference_type|is_\w+"
)
# Ray Train names its logs after the worker too.
_WORKER_ID = re.compile(r"-([0-9a-f]{56})[-_.]")
_JOB_MARKER = re.compile(rb":job_id:([0-9a-f]{8})")
# All jobs append to these.
_COMMON_LOG = re.compile(r"ray-data(?:-errors)?\.log.*|event_EXPORT.*|event_JOBS.*|runtime_env_agent\..*")
_RECORD_START = re.compile(rb"(?m)^(?=\[\d{4}-\d\d-\d\d |\{\")")
_QUOTED_EXCEPTION = re.compile(rb"(?s)(?:User exception:|Traceback\b|\bray::\S+\(\)).*")


def remove_other_jobs(writer: BundleWriter, wanted: Collection[str]) -> None:
    files = [file for file in staged_files(writer) if f"/{EARLIER_LOGS}" not in file.member.path]
    tables = {f.member.name: _rows(f.member) for f in files if f.member.area == "cluster"}
    owners = _Owners(wanted, tables, [file.member for file in files if file.member.is_log])
    if not owners.other_jobs:
        return
    for file in files:
        member = file.member
        if member.is_log and member.host:
            _clean_log(file, owners)
        elif member.name == "processes.json":
            _clean_processes(file, files, owners)
        elif member.name == "serve.json" and not owners.has_serve:
            writer.remove(member.path)
        elif member.area == "cluster" and any(map(owners.is_others, rows := tables[member.name])):
            kept = (_neutral(row, member.name) if owners.is_others(row) else row for row in rows)
            file.replace(table=list(filter(None, kept)))
    writer.record(Outcome(source="other jobs", status="skipped", reason="only what they hold is listed"))


class _Owners:
    """Says whose a row or a log is."""

    def __init__(self, wanted: Collection[str], tables: dict[str, list[Json]], logs: list[Member]) -> None:
        jobs, actors = tables.get("jobs.json", []), tables.get("actors.json", [])
        self.ids = ids_of(wanted, jobs) | {NO_JOB}
        self._job_of_worker = {
            row["worker_id"]: row["job_id"]
            for name in ("tasks.json", "worker-stats.json")
            for row in tables.get(name, [])
            if row.get("worker_id") and row.get("job_id") not in (None, NO_JOB)
        } | dict(filter(None, map(_worker_and_job, logs)))
        # Ray's own job runs a supervisor for each submission.
        supervisors = [actor for actor in actors if (actor.get("name") or "").startswith(_SUPERVISOR)]
        self._supervisors = [actor for actor in supervisors if actor["name"][len(_SUPERVISOR) :] in self.ids]
        own = {(actor.get("node_id"), actor.get("pid")) for actor in self._supervisors}
        for worker in tables.get("workers.json", []):
            if (worker.get("node_id"), worker.get("pid")) in own:
                self._job_of_worker[worker["worker_id"]] = NO_JOB
        self.other_jobs = [job for job in jobs if self.is_others(job)]
        if not jobs:
            self.other_jobs = [{"job_id": job} for job in {*self._job_of_worker.values()} - self.ids]
        self.has_serve = any(
            a.get("class_name") == "ServeController" and not self.is_others(a) for a in actors
        )
        # From this time on, no other job ran.
        self._alone_since = (
            max((job.get("end_time") or float("inf") for job in self.other_jobs), default=0) / 1e3
        )

    def is_others(self, row: Json) -> bool:
        row = row | (row.get("custom_fields") or {})
        if any(row.get("actor_id") == actor.get("actor_id") for actor in self._supervisors):
            return False
        # An object's id starts with its task's id, which ends with the job's id.
        named = [row.get(key) for key in ("job_id", "creator_job_id", "submission_id")]
        named = [self._job_of_worker.get(row.get("worker_id"))] if "is_alive" in row else named
        ids = set(filter(None, [*named, (row.get("object_id") or "")[40:48]]))
        return bool(ids) and not ids & self.ids

    def wrote_log(self, log: Member, modified: float | None) -> bool:
        """Return whether another job wrote the log, or may have."""
        if match := _WORKER_ID.search(log.name):
            return self._job_of_worker.get(match[1], NO_JOB) not in self.ids
        if owner := of_file(log.name).job_id:
            return owner not in self.ids
        if "/serve/" in log.path:
            return not self.has_serve
        is_dataset = log.name.startswith("ray-data-") and (modified or 0) <= self._alone_since
        return is_dataset or bool(_COMMON_LOG.fullmatch(log.name))

    def pids_of_others(self, logs: list[Member]) -> set[int]:
        return {pid for log in logs if self.wrote_log(log, None) and (pid := of_file(log.name).pid)}


def _worker_and_job(log: Member) -> tuple[str, str] | None:
    """A worker that was started ahead of any job has no job in its log's name, but one in its first line."""
    origin = of_file(log.name)
    job = origin.job_id
    if NO_JOB in log.name and not job and (marker := _JOB_MARKER.search(next(log.chunks(), b""))):
        job = marker[1].decode()
    return (origin.worker_id, job) if origin.worker_id and job else None


def _rows(member: Member) -> list[Json]:
    value = parsed_json(member)
    return cast(list[Json], value) if isinstance(value, list) else []


def _neutral(row: Json, table: str) -> Json | None:
    is_live = _LIVE_STATE.fullmatch(row.get("state") or "") or row.get("is_alive")
    if not is_live and table not in ("objects.json", "worker-stats.json"):
        return None
    return {key: value for key, value in row.items() if _NEUTRAL_KEY.fullmatch(key) and "repr" not in key}


def _clean_log(file: StagedFile, owners: _Owners) -> None:
    if owners.wrote_log(file.member, file.entry.modified):
        file.writer.remove(file.member.path)
    elif file.member.name.startswith(("raylet.", "gcs_server.")):
        file.replace(_without_exceptions(file.member, owners.ids - {NO_JOB}))


def _without_exceptions(log: Member, ids: set[str]) -> Iterator[bytes]:
    """The daemons quote what an actor's constructor raised. An actor's id ends with its job's."""
    own = re.compile("|".join(rf"actor_id=\w+{re.escape(job)}\b" for job in ids).encode() or rb"(?!)")

    def cleaned(record: bytes) -> bytes:
        if own.search(record):
            return record
        return _QUOTED_EXCEPTION.sub(lambda quote: b"[another job's]" + b"\n" * quote[0].count(b"\n"), record)

    last = b""
    for block in whole_lines(log.chunks()):
        *records, last = _RECORD_START.split(last + block)
        yield b"".join(map(cleaned, records))
    yield cleaned(last)


def _clean_processes(table: StagedFile, files: list[StagedFile], owners: _Owners) -> None:
    writer, folder, rows = table.writer, f"hosts/{table.member.host}/", _rows(table.member)
    members = [file.member for file in files if file.member.path.startswith(folder)]
    logged = owners.pids_of_others([member for member in members if member.is_log])
    # The pid in an old log's name may be a daemon's by now, and a driver may have started the daemons.
    rows_of_jobs = [row for row in rows if row.get("role") in ("", "worker", "driver")]
    others = with_descendants({row["pid"] for row in rows_of_jobs} & logged, rows_of_jobs)
    for row in rows:
        if row["pid"] in others:
            row.pop("environment", None)
            row["command"] = row.get("command", "").partition(" ")[0]
    table.replace(table=rows)
    for member in members:
        if member.name == "process-tree.txt":
            writer.add(member.path, [render_tree(rows).encode()])
        elif member.area in ("stacks", "profiles") and others & set(
            map(int, re.findall(r"\d+", member.name))
        ):
            writer.remove(member.path)
