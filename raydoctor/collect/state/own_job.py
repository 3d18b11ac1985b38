"""Remove the jobs, tasks, workers and logs that this or an earlier `collect --via ray` created."""

import re
from collections.abc import Callable, Sequence

from raydoctor.collect.discovery.replies import Reply
from raydoctor.collect.state.process_tree import with_descendants
from raydoctor.collect.transports.tasks import RELAY_NAME
from raydoctor.logs.lines.origins import NO_JOB, of_file
from raydoctor.logs.model import Origin
from raydoctor.probe.protocol import Json

_EVENT_LOG = re.compile(r"event_(?:CORE_WORKER|EXPORT_TASK)_(\d+)\.log")
_OWN_TITLE = "ray::raydoctor_"
# An object's id starts with its task's id, which ends with the job's id.
_JOB_IN_OBJECT_ID = slice(40, 48)


def remove_own_traces(state: Reply, surveys: Sequence[Reply]) -> None:
    marked = [worker for survey in surveys for worker in survey.info.get("own_workers", [])]
    jobs = {job.get("job_id") for job in state.rows("jobs.json") if _is_relay(job.get("entrypoint"))}
    jobs = (jobs | {worker["job_id"] for worker in marked}) - {None, "", NO_JOB}
    tasks = [task for task in state.rows("tasks.json") if task.get("job_id") in jobs] if jobs else []
    workers = {row.get("worker_id") for row in (*marked, *tasks)} - {None}

    def is_own_worker(worker_id: str) -> bool:
        # A driver's worker id is its job id, padded with "f".
        return worker_id in workers or (worker_id[:8] in jobs and worker_id[8:16] == NO_JOB)

    def is_own(row: Json) -> bool:
        named = (row.get("job_id"), (row.get("custom_fields") or {}).get("job_id"))
        in_id = row.get("object_id", "")[_JOB_IN_OBJECT_ID]
        return any(job in jobs for job in (*named, in_id)) or is_own_worker(row.get("worker_id") or "")

    if jobs or workers:
        for table in ("jobs", "tasks", "workers", "worker-stats", "objects", "events"):
            _drop_rows(state, f"{table}.json", is_own)
    for survey in surveys:
        _drop_processes(
            survey, _drop_logs(survey, lambda log: log.job_id in jobs or log.worker_id in workers)
        )


def _is_relay(command: object) -> bool:
    return isinstance(command, str) and command.endswith(f" {RELAY_NAME}")


def _drop_rows(reply: Reply, name: str, is_own: Callable[[Json], bool]) -> None:
    rows = reply.rows(name)
    if len(kept := [row for row in rows if not is_own(row)]) < len(rows):
        reply.replace_rows(name, kept)


def _drop_logs(survey: Reply, is_own: Callable[[Origin], bool]) -> set[int]:
    """Remove raydoctor's logs from the listing, and return the pids of the processes that wrote them."""
    logs = survey.info.get("logs", [])
    names = {log["name"]: log["name"].rpartition("/")[2] for log in logs if log["name"].startswith("logs/")}
    own = {path: log.pid for path, name in names.items() if (log := of_file(name)).pid and is_own(log)}
    pids = set(own.values())
    if pids:
        events = {path for path, name in names.items() if (m := _EVENT_LOG.match(name)) and int(m[1]) in pids}
        survey.info["logs"] = [log for log in logs if log["name"] not in own and log["name"] not in events]
    return pids


def _drop_processes(survey: Reply, logged: set[int]) -> None:
    rows = survey.rows("processes.json")

    def is_own(row: Json) -> bool:
        command = row.get("command", "")
        # The pid in an old log's name may be another process's by now.
        idle_worker = row["pid"] in logged and command.startswith("ray::IDLE")
        return idle_worker or command.startswith(_OWN_TITLE) or _is_relay(command)

    own = with_descendants({row["pid"] for row in rows if is_own(row)}, rows)
    if own:
        survey.replace_rows("processes.json", [row for row in rows if row["pid"] not in own])
    for pid in own:
        survey.files.pop(f"stacks/{pid}.json", None)
        survey.files.pop(f"profiles/py-spy-{pid}.folded", None)
