"""Collect what Kubernetes records about a workload: pods, events, custom resources and container logs."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import takewhile
from typing import NamedTuple

from raydoctor import phrases
from raydoctor.bundle import cuts
from raydoctor.bundle.manifest import Outcome
from raydoctor.bundle.writer import BundleWriter
from raydoctor.collect.logs.in_memory import HeldLog, send_logs
from raydoctor.collect.logs.selection import KUBERAY_CONTAINERS
from raydoctor.collect.logs.writing import add_log
from raydoctor.collect.platforms.base import Platform
from raydoctor.collect.platforms.kubernetes.kubectl import ray_container
from raydoctor.collect.platforms.kubernetes.selection import own_events, own_lines
from raydoctor.collect.platforms.kubernetes.workload import (
    Workload,
    container_status,
    label,
    why_not_running,
)
from raydoctor.collect.settings import Deadline
from raydoctor.collect.state.user_output import drop_quoted_output
from raydoctor.collect.transports.base import TransportError
from raydoctor.collect.transports.threads import in_background
from raydoctor.probe.protocol import Json, Output, WireFrame
from raydoctor.redact.redactor import Redactor

# Ray's own pods may carry the second name too.
_OPERATOR = "--selector=app.kubernetes.io/name in (kuberay-operator,kuberay),!ray.io/cluster,!job-name"
_MAX_BYTES, _LEARN_BYTES = 8 << 20, 128 << 10
# The operator logs several lines a second about all of its clusters.
_TAIL_LINES, _WORKER_TAIL_LINES, _OPERATOR_TAIL_LINES = 10_000, 1000, 100_000
_AT_ONCE = 8


class _Container(NamedTuple):
    pod: Json
    name: str
    previous: bool

    @property
    def path(self) -> str:
        return f"kubernetes/logs/{self.pod['metadata']['name']}/{self.name}{'.previous' * self.previous}.log"


class KubernetesRecords(Platform):
    """A workload's objects and logs. They are read before anything is written: they can hold secrets."""

    name = "kubernetes"

    def __init__(self, workload: Workload, user_logs: bool) -> None:
        self._workload, self._user_logs = workload, user_logs
        self._tables = {"pods": workload.pods, "resources": workload.resources}
        self._operators: list[Json] = []
        self._logs: list[HeldLog] = []
        self._unread: list[str] = []

    @property
    def log_size(self) -> int:
        return sum(log.size for log in self._logs)

    def describe(self) -> list[str]:
        resources = [f"{item['kind']} {item['metadata']['name']}" for item in self._workload.resources]
        pods = phrases.plural(len(self._workload.pods), "pod")
        return [*resources, f"{pods}, with events and container logs"]

    def read(self, deadline: Deadline, redactor: Redactor) -> None:
        events = in_background(lambda: self._workload.attempt("events", lambda: self._events(deadline)))
        self._operators = (
            self._workload.attempt("operator logs", lambda: self._find_operators(deadline)) or []
        )
        containers = [each for pod in (*self._operators, *self._workload.pods) for each in _containers(pod)]
        # If time runs out, only the logs of healthy workers are missed.
        containers.sort(
            key=lambda each: not each.previous and label(each.pod, "ray.io/node-type") == "worker"
        )
        with ThreadPoolExecutor(_AT_ONCE) as pool:
            self._logs = list(filter(None, pool.map(lambda each: self._log(each, deadline), containers)))
        if (found := events.result()) is not None:
            self._tables["events"] = found
        # An operator that is down explains a cluster that nothing happens to. Its spec is not the user's.
        if all(map(why_not_running, self._operators)):
            self._tables["pods"] = [*map(_status_only, self._operators), *self._workload.pods]
        redactor.learn(self._tables)
        for log in self._logs:
            redactor.learn(log.content[:_LEARN_BYTES].decode(errors="replace"))
        for pod in self._workload.pods:
            for name in filter(None, (pod["metadata"]["name"], pod["spec"].get("nodeName"))):
                redactor.learn_identity("host", name)

    def store(self, writer: BundleWriter) -> None:
        if not self._user_logs:
            self._drop_user_output()
        for name, rows in self._tables.items():
            if rows or name == "events":
                writer.add_json(f"kubernetes/{name}.json", rows)
        for gap in self._workload.gaps:
            writer.record(gap)

    def store_logs(self, budget: int | None, literals: Sequence[str], writer: BundleWriter) -> None:
        sent: list[WireFrame] = []
        problems = send_logs(self._logs, budget, literals, Output(sent.append))
        frames = iter(sent)
        # The writer stops reading a log that it refuses.
        for start in (frame for frame in frames if frame.kind == "log_start"):
            add_log(writer, start.meta["name"], start.meta, takewhile(lambda f: f.kind != "log_end", frames))
        if self._unread:
            problems.append(f"{len(self._unread)} cannot be read ({self._unread[0]})")
        reason = "; ".join(problems)
        writer.record(Outcome(source="container logs", status="partial" if reason else "ok", reason=reason))

    def _events(self, deadline: Deadline) -> list[Json]:
        return own_events(self._workload, self._workload.kubectl.get("events", deadline))

    def _find_operators(self, deadline: Deadline) -> list[Json]:
        kubectl = self._workload.kubectl
        try:
            return kubectl.get("pods", deadline, _OPERATOR, "--all-namespaces")
        except TransportError:
            if nearby := kubectl.get("pods", deadline, _OPERATOR):
                return nearby
            raise

    def _log(self, container: _Container, deadline: Deadline) -> HeldLog | None:
        pod, metadata = container.pod, container.pod["metadata"]
        is_worker = label(pod, "ray.io/node-type") == "worker"
        is_operator = pod in self._operators
        lines = _OPERATOR_TAIL_LINES if is_operator else _WORKER_TAIL_LINES if is_worker else _TAIL_LINES
        # `--limit-bytes` would keep the oldest of these lines. The kubelet's rotation limits their size.
        options = [f"--container={container.name}", f"--tail={lines}", *["--previous"] * container.previous]
        try:
            kubectl = self._workload.kubectl
            content = kubectl.run(["logs", metadata["name"], *options], deadline, metadata.get("namespace"))
        except TransportError as error:
            self._unread.append(str(error))
            return None
        why_short = f"only the last {lines:,} lines are read" if content.count(b"\n") >= lines else ""
        if is_operator:
            content = own_lines(self._workload, content)
            why_short = "the operator's lines about other clusters are left out"
        if len(content) > _MAX_BYTES:
            # Half a line could hold half a secret, which the redactor would not recognise.
            content = content[-_MAX_BYTES:].partition(b"\n")[2]
            why_short = f"only the last {phrases.size(_MAX_BYTES)} are kept"
        content = (cuts.marker(None) if why_short else b"") + content
        private = not self._user_logs and not is_operator and _may_hold_user_output(container)
        weight = 2 if is_worker and not container.previous else 8
        return HeldLog(container.path, content, weight, private, why_short)

    def _drop_user_output(self) -> None:
        drop_quoted_output([item.get("status", {}) for item in self._workload.resources])
        drop_quoted_output(self._tables.get("events", []))
        for pod in self._workload.pods:
            for container in _containers(pod):
                status = container_status(pod, container.name)
                for state in (status.get("state", {}), status.get("lastState", {})):
                    # The termination message can be the end of the container's log.
                    if _may_hold_user_output(container):
                        state.get("terminated", {}).pop("message", None)


def _status_only(operator: Json) -> Json:
    metadata = {
        "name": operator["metadata"]["name"],
        "labels": {"app.kubernetes.io/name": "kuberay-operator"},
    }
    containers = [
        {key: each.get(key) for key in ("name", "resources")} for each in operator["spec"]["containers"]
    ]
    return {
        "kind": "Pod",
        "metadata": metadata,
        "spec": {"containers": containers},
        "status": operator.get("status"),
    }


def _containers(pod: Json) -> Iterator[_Container]:
    """Yield the containers that have a log, except init containers that succeeded."""
    initial = [spec["name"] for spec in pod["spec"].get("initContainers", [])]
    for name in (*(spec["name"] for spec in pod["spec"]["containers"]), *initial):
        status = container_status(pod, name)
        state = status.get("state", {})
        if "terminated" in status.get("lastState", {}):
            yield _Container(pod, name, True)
        ended_well = name in initial and state.get("terminated", {}).get("exitCode") == 0
        if ("running" in state or "terminated" in state) and not ended_well:
            yield _Container(pod, name, False)


def _may_hold_user_output(container: _Container) -> bool:
    """Return False only for KubeRay's own containers, and for one that runs nothing but `ray start`."""
    main = ray_container(container.pod)
    if container.name != main["name"] or not label(container.pod, "ray.io/node-type"):
        return container.name not in KUBERAY_CONTAINERS
    command = " ".join([*main.get("command", []), *main.get("args", [])])
    to_stderr = any(variable["name"] == "RAY_LOG_TO_STDERR" for variable in main.get("env", []))
    return to_stderr or "--block" not in command
