"""The rows of `kubectl get pods`, `get events` and KubeRay's resources, and the events in `kubectl describe`.

demo-head-x7k2p   0/1   CrashLoopBackOff   4 (20s ago)   9m
train   FAILED   Failed   train-abcde   2026-03-01T10:00:00Z   2026-03-01T10:09:00Z   12m
demo   2   1   6   12G   0   ready   41m
2m   Warning   FailedScheduling   pod/demo-head-x7k2p   0/3 nodes are available: 3 Insufficient cpu.
  Warning  BackOff  20s (x9 over 5m)  kubelet  Back-off restarting failed container
"""

import re
from collections.abc import Iterator, Sequence
from typing import Any

from raydoctor.parsers.kubernetes import ParsedObject
from raydoctor.parsers.kubernetes.values import AGE, parse_age
from raydoctor.text.lazy_regex import lazy_regex

_NAME = r"[a-z0-9][\w.-]{0,252}"
_ROW = rf"\s*(?:(?P<namespace>{_NAME})\s+)??(?:\w+(?:\.ray\.io)?/)?(?P<name>[a-z][\w.-]{{0,252}})\s+"
_SEEN = rf"(?P<age>{AGE}|<\w+>)(?: \(x(?P<count>\d{{1,9}}) over (?P<first_age>{AGE}|<\w+>)\))?"
_TYPE = r"(?P<type>Normal|Warning)\s+(?P<reason>[A-Z]\w+)"
_POD = lazy_regex(
    rf"\s*(?:{_NAME}\s+)?(?:pod/)?(?P<name>{_NAME})\s+(?P<ready>\d+)/(?P<all>\d+)\s+(?P<init>Init:)?"
    rf"(?P<status>[A-Z][\w:]+|\d+/\d+)(?:\s+(?P<restarts>\d{{1,6}})(?: \(\S+ ago\))?\s+(?P<age>{AGE})\b)?"
)
_RAY_JOB = lazy_regex(
    rf"{_ROW}(?:(?P<jobStatus>[A-Z]{{6,9}})\s+)?"
    rf"(?P<jobDeploymentStatus>[A-Z][a-z]\w+)(?:\s+(?P<rayClusterName>[a-z][\w.-]+))?"
    r"(?:\s+(?P<startTime>\d{4}-\S+))?(?:\s+(?P<endTime>\d{4}-\S+))?" + rf"(?:\s+(?P<age>{AGE})\b)?"
)
_RAY_CLUSTER = lazy_regex(rf"{_ROW}(?P<figures>(?:\d\w*\s+){{0,6}})(?:(?P<state>[a-z]+)\s+)?(?P<age>{AGE})\b")
_RAY_SERVICE = lazy_regex(rf"{_ROW}(?P<serviceStatus>[A-Z][a-z]\w+)(?:\s+\d+)?\s*$")
# Each resource, by a column of its header.
_RESOURCES = {
    "DEPLOYMENT STATUS": ("RayJob", _RAY_JOB),
    "DESIRED WORKERS": ("RayCluster", _RAY_CLUSTER),
    "SERVICE STATUS": ("RayService", _RAY_SERVICE),
}
_LISTED_EVENT = lazy_regex(
    rf"\s*(?:{_NAME}\s+)?{_SEEN}\s+{_TYPE}\s+(?P<kind>\w+)/(?P<name>{_NAME})\s+(?P<message>.+)"
)
_DESCRIBED_EVENT = lazy_regex(rf"\s*{_TYPE}\s+{_SEEN}\s+(?:[a-z][\w./-]*(?:, \S+)?\s+)?(?P<message>.+)")
_DESCRIBED_NAME = lazy_regex(rf"Name:\s+({_NAME})$")

_WAITING = lazy_regex(
    r"\w*BackOff|ErrImage\w+|\w+(?:Container|Hook)\w*Error|InvalidImageName|ContainerCreating"
)
_TERMINATED = ("OOMKilled", "Error", "StartError", "ContainerCannotRun")
_POD_STATUSES: dict[str, dict[str, Any]] = {
    "Pending": {"phase": "Pending", "conditions": [{"type": "PodScheduled", "status": "False"}]},
    "SchedulingGated": {
        "phase": "Pending",
        "conditions": [{"type": "PodScheduled", "status": "False", "reason": "SchedulingGated"}],
    },
    "Evicted": {"phase": "Failed", "reason": "Evicted"},
    "Completed": {"phase": "Succeeded", "reason": "Completed"},
    "Terminating": {"reason": "Terminating"},
    "Unknown": {"phase": "Unknown"},
}


def parse_tables(lines: Sequence[str]) -> Iterator[ParsedObject]:
    described, header, column = "", "", None
    for index, line in enumerate(lines):
        fields = None
        if line.lstrip().startswith("NAME"):
            header, column = line, next((each for each in _RESOURCES if each in line), None)
        elif name := _DESCRIBED_NAME.match(line):
            described = name[1]
        elif "Normal" in line or "Warning" in line:
            row = _LISTED_EVENT.match(line) or _DESCRIBED_EVENT.match(line)
            fields = row and _event({"name": described, **row.groupdict("")})
        elif "/" in line and (row := _POD.match(line)):
            fields = _pod(row.groupdict(""))
        elif column and (row := _RESOURCES[column][1].match(line)):
            fields = _resource(_RESOURCES[column][0], row.groupdict(""), header)
        elif not line.strip():
            column = None
        if fields:
            yield ParsedObject(fields, range(index, index + 1))


def _resource(kind: str, row: dict[str, str], header: str) -> dict[str, Any]:
    # kubectl leaves a count of 0 blank, but not the amounts that follow the counts.
    figures = row.get("figures", "").split()
    counts = figures[: max(len(figures) - len(re.findall(r"[CGT]PUS|MEMORY", header)), 0)]
    status = row | dict(zip(("desiredWorkerReplicas", "availableWorkerReplicas"), counts, strict=False))
    metadata = {"name": row["name"], "namespace": row["namespace"], "age": parse_age(row.get("age", ""))}
    return {"kind": kind, "metadata": metadata, "status": status}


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
    elif word in ("Running", "NotReady") or row["init"]:
        state = {"running": {}}
    elif word in _POD_STATUSES or row["age"]:
        state = {}
    else:
        return None
    container = {"state": state, "restartCount": row["restarts"] or 0, "ready": row["ready"] == row["all"]}
    status = {"initContainerStatuses" if row["init"] else "containerStatuses": [container]}
    # Any other word is the reason of a pod that has failed, such as OutOfcpu.
    other = _POD_STATUSES.get(word, {"phase": "Failed", "reason": word})
    metadata = {"name": row["name"], "age": parse_age(row["age"])}
    return {"kind": "Pod", "metadata": metadata, "status": status if state else other}
