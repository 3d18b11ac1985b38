"""Choose which of a host's logs to collect, and weigh them for the size cap."""

import re
from collections.abc import Collection

from raydoctor.logs.lines import origins
from raydoctor.probe.protocol import Json
from raydoctor.probe.sessions import EARLIER_LOGS

KUBERAY_CONTAINERS = ("autoscaler", "wait-gcs-ready", "wait-for-tls-ip-san", "ray-history-collector")

# Any other file may be a program's output. So is event_EXPORT_SUBMISSION_JOB, which quotes each job's.
_RAYS_OWN = re.compile(
    r"(?:raylet|gcs_server|monitor|log_monitor|kernel|redis|ray_process_exit)[._].*|event_(?!EXPORT_SUBMISSION).*"
    r"|(?:dashboard|debug_state|runtime_env_|ray_client_server|(?:python|java|cpp)-core-|io_worker-|agent-"
    r"|supervisor-|controller_|(?:http_)?proxy_).*"
)
_PER_WORKER = re.compile(r"python-core-.*|io_worker-.*|event_CORE_WORKER.*|event_EXPORT.*")
_CORE = re.compile(
    r"(?:raylet|gcs_server|monitor|debug_state|command-output|slurm|event_(?:RAYLET|GCS|AUTOSCALER|JOBS))\b.*"
)
_ROTATED = re.compile(r".*\.\d+")


def is_user_output(path: str) -> bool:
    if path.startswith("kubernetes/"):
        # Any other container may run the user's code.
        return _name(path).partition(".")[0] not in (*KUBERAY_CONTAINERS, "kuberay-operator")
    return not _RAYS_OWN.fullmatch(_name(path))


def weight(path: str) -> float:
    name = _name(path)
    if _CORE.fullmatch(name):
        share = 32.0
    elif name.startswith("worker-"):
        share = 2 if ".err" in name else 1
    else:
        share = 1 if _PER_WORKER.fullmatch(name) else 8
    older = _ROTATED.fullmatch(name) or "previous-logs/" in path
    return share / 4 if older else share


def choose_logs(
    listing: list[Json], jobs: Collection[str], since: float | None, user_logs: bool
) -> list[Json]:
    """Filter the probe's listing and add weights. `jobs` holds both job ids and submission ids."""
    return [
        {**log, "weight": weight(log["name"]), "traces_only": not user_logs and is_user_output(log["name"])}
        for log in listing
        if _in_scope(log, jobs, since)
    ]


def _in_scope(log: Json, jobs: Collection[str], since: float | None) -> bool:
    name = _name(log["name"])
    if log["name"].startswith(EARLIER_LOGS):
        return True
    if log["name"].startswith("previous-logs/") and (is_user_output(name) or _PER_WORKER.fullmatch(name)):
        return False
    # monitor.log begins with the autoscaler's config, which holds for the whole session.
    if since and log["modified"] and log["modified"] < since and log["name"] != "logs/monitor.log":
        return False
    # The rest of other jobs' logs are removed later, once they have shown which processes are theirs.
    is_output = name.startswith(("worker-", "job-driver-", "supervisor-"))
    return not (jobs and is_output) or origins.of_file(name).job_id in (None, *jobs)


def ids_of(wanted: Collection[str], jobs: list[Json]) -> set[str]:
    """Return both ids of each job that --job names. A generated id may be shortened."""
    ids, starts = set(wanted), tuple(name for name in wanted if name.startswith("raysubmit_"))
    for job in jobs:
        names = {job.get("job_id") or "", job.get("submission_id") or ""} - {""}
        if any(name in wanted or name.startswith(starts) for name in names):
            ids |= names
    return ids


def _name(path: str) -> str:
    return path.rpartition("/")[2]
