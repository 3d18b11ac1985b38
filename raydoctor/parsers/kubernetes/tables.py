"""The rows of `kubectl get pods`, `get rayjobs` and `get events`, and the events in `kubectl describe`.

demo-head-x7k2p   0/1   CrashLoopBackOff   4 (20s ago)   9m
train   FAILED   Failed   train-abcde   2026-03-01T10:00:00Z   2026-03-01T10:09:00Z   12m
2m   Warning   FailedScheduling   pod/demo-head-x7k2p   0/3 nodes are available: 3 Insufficient cpu.
  Warning  BackOff  20s (x9 over 5m)  kubelet  Back-off restarting failed container
"""

import re
from collections.abc import Iterator, Sequence
from typing import Any

from raydoctor.parsers.kubernetes import ParsedObject
from raydoctor.parsers.kubernetes.values import AGE, parse_age

_NAME = r"[a-z0-9][\w.-]{0,252}"
_SEEN = rf"(?P<age>{AGE}|<\w+>)(?: \(x(?P<count>\d{{1,9}}) over (?P<first_age>{AGE}|<\w+>)\))?"
_TYPE = r"(?P<type>Normal|Warning)\s+(?P<reason>[A-Z]\w+)"
_POD = re.compile(
    rf"\s*(?:{_NAME}\s+)?(?:pod/)?(?P<name>{_NAME})\s+(?P<ready>\d+)/(?P<all>\d+)\s+(?P<init>Init:)?"
    rf"(?P<status>[A-Z][\w:]+|\d+/\d+)(?:\s+(?P<restarts>\d{{1,6}})(?: \(\S+ ago\))?\s+(?P<age>{AGE})\b)?"
)
_RAY_JOB = re.compile(
    rf"\s*(?:{_NAME}\s+)?(?:rayjob\.ray\.io/)?(?P<name>{_NAME})\s+(?:(?P<jobStatus>[A-Z]{{6,9}})\s+)?"
    rf"(?P<jobDeploymentStatus>[A-Z][a-z]\w+)(?:\s+(?P<rayClusterName>[a-z][\w.-]+))?"
    r"(?:\s+(?P<startTime>\d{4}-\S+))?(?:\s+(?P<endTime>\d{4}-\S+))?"
)
_LISTED_EVENT = re.compile(
    rf"\s*(?:{_NAME}\s+)?{_SEEN}\s+{_TYPE}\s+(?P<kind>\w+)/(?P<name>{_NAME})\s+(?P<message>.+)"
)
_DESCRIBED_EVENT = re.compile(rf"\s*{_TYPE}\s+{_SEEN}\s+(?:[a-z][\w./-]*(?:, \S+)?\s+)?(?P<message>.+)")
_DESCRIBED_NAME = re.compile(rf"Name:\s+({_NAME})$")

_WAITING = re.compile(r"\w*BackOff|ErrImage\w+|\w+Container\w*Error|InvalidImageName|ContainerCreating")
_TERMINATED = ("OOMKilled", "Error", "StartError", "ContainerCannotRun")
_POD_STATUSES: dict[str, dict[str, Any]] = {
    "Pending": {"phase": "Pending", "conditions": [{"type": "PodScheduled", "status": "False"}]},
    "SchedulingGated": {
        "phase": "Pending",
        "conditions": [{"type": "PodScheduled", "status": "False", "reason": "SchedulingGated"}],
    },
    "Evicted": {"phase": "Failed", "reason": "Evicted"},
    "Completed": {"phase": "Succeeded"},
    "Terminating": {},
}


def parse_tables(lines: Sequence[str]) -> Iterator[ParsedObject]:
    described, in_ray_jobs = "", False
    for index, line in enumerate(lines):
        fields = None
        in_ray_jobs = "DEPLOYMENT STATUS" in line or (in_ray_jobs and not line.lstrip().startswith("NAME"))
        if name := _DESCRIBED_NAME.match(line):
            described = name[1]
        elif "Normal" in line or "Warning" in line:
            row = _LISTED_EVENT.match(line) or _DESCRIBED_EVENT.match(line)
            fields = row and _event({"name": described, **row.groupdict("")})
        elif "/" in line and (row := _POD.match(line)):
            fields = _pod(row.groupdict(""))
        elif in_ray_jobs and (row := _RAY_JOB.match(line)):
            fields = {"kind": "RayJob", "metadata": {"name": row["name"]}, "status": row.groupdict()}
        else:
            in_ray_jobs = "DEPLOYMENT STATUS" in line
        if fields:
            yield ParsedObject(fields, range(index, index + 1))


def _event(row: dict[str, str]) -> dict[str, Any]:
    return {
        "kind": "Event",
        "metadata": {"age": parse_age(row["first_age"] or row["age"])},
        "involvedObject": {"kind": row.get("kind", ""), "name": row["name"]},
        "lastAge": parse_age(row["age"]),
        "count": row["count"] or 1,
        **{key: row[key] for key in ("type", "reason", "message")},
    }


def _pod(row: dict[str, str]) -> dict[str, Any] | None:
    """Make a pod from a row. The STATUS column gives the state of one unnamed container."""
    word = row["status"]
    state: dict[str, Any]
    if word in _TERMINATED or word.startswith("ExitCode:"):
        state = {"terminated": {"reason": word}}
    elif _WAITING.fullmatch(word) or word == "PodInitializing":
        state = {"waiting": {"reason": word}}
    elif word == "Running" or row["init"]:
        state = {"running": {}}
    elif word in _POD_STATUSES:
        state = {}
    else:
        return None
    container = {"state": state, "restartCount": row["restarts"] or 0, "ready": row["ready"] == row["all"]}
    status = {"initContainerStatuses" if row["init"] else "containerStatuses": [container]}
    metadata = {"name": row["name"], "age": parse_age(row["age"])}
    return {"kind": "Pod", "metadata": metadata, "status": _POD_STATUSES.get(word, status)}
