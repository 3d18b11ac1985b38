"""What Kubernetes itself knows: pod status, events, the custom resources and container logs."""

import re
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import takewhile
from typing import NamedTuple

from raydoctor.bundle import cuts
from raydoctor.bundle.manifest import Outcome
from raydoctor.bundle.writer import BundleWriter
from raydoctor.collect.logs.in_memory import HeldLog, send_logs
from raydoctor.collect.logs.selection import KUBERAY_CONTAINERS
from raydoctor.collect.logs.writing import add_log
from raydoctor.collect.settings import Deadline
from raydoctor.collect.state.user_output import drop_quoted_output
from raydoctor.collect.transports.base import TransportError
from raydoctor.collect.transports.kubernetes.workload import Workload, container_status, label
from raydoctor.collect.transports.threads import in_background
from raydoctor.probe.protocol import Frame, Json, Output
from raydoctor.redact.redactor import Redactor

# Ray's own pods may carry the second name too.
_OPERATOR = "--selector=app.kubernetes.io/name in (kuberay-operator,kuberay),!ray.io/cluster,!job-name"
_TAIL_LINES, _MAX_BYTES, _LEARN_BYTES = 10_000, 8 << 20, 128 << 10
_WORKER_TAIL_LINES = 1000
_AT_ONCE = 8


class _Container(NamedTuple):
    pod: Json
    name: str
    previous: bool

    @property
    def path(self) -> str:
        return f"kubernetes/logs/{self.pod['metadata']['name']}/{self.name}{'.previous' * self.previous}.log"


class Evidence:
    """Read with the small sources, since specs and the autoscaler's log spell out secrets."""

    def __init__(self, workload: Workload, user_logs: bool) -> None:
        self._workload, self._user_logs = workload, user_logs
        self._tables = {"pods": workload.pods, "resources": workload.resources}
        self._operators: list[Json] = []
        self._logs: list[HeldLog] = []
        self._unread: list[str] = []

    @property
    def log_size(self) -> int:
        return sum(log.size for log in self._logs)

    def read(self, deadline: Deadline, redactor: Redactor) -> None:
        events = in_background(lambda: self._workload.attempt("events", lambda: self._events(deadline)))
        self._operators = (
            self._workload.attempt("operator logs", lambda: self._find_operators(deadline)) or []
        )
        containers = [each for pod in (*self._operators, *self._workload.pods) for each in _containers(pod)]
        # If time runs out, it is healthy workers' logs that are missed.
        containers.sort(
            key=lambda each: not each.previous and label(each.pod, "ray.io/node-type") == "worker"
        )
        with ThreadPoolExecutor(_AT_ONCE) as pool:
            self._logs = list(filter(None, pool.map(lambda each: self._log(each, deadline), containers)))
        if (found := events.result()) is not None:
            self._tables["events"] = found
        redactor.learn(self._tables)
        for log in self._logs:
            redactor.learn(log.content[:_LEARN_BYTES].decode(errors="replace"))
        for pod in self._workload.pods:
            for name in filter(None, (pod["metadata"]["name"], pod["spec"].get("nodeName"))):
                redactor.learn_identity("host", name)

    def store_tables(self, writer: BundleWriter) -> None:
        if not self._user_logs:
            self._drop_user_output()
        for name, rows in self._tables.items():
            if rows or name == "events":
                writer.add_json(f"kubernetes/{name}.json", rows)
        for gap in self._workload.gaps:
            writer.record(gap)

    def store_logs(self, budget: int | None, literals: Sequence[str], writer: BundleWriter) -> None:
        sent: list[Frame] = []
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
        # By name, because the pod that matters most may have been deleted.
        names = self._workload.names
        prefixes = tuple(f"{name}-" for name in names)
        pods = {pod["metadata"]["name"] for pod in self._workload.pods}
        gone = re.compile(rf"(?:{'|'.join(map(re.escape, prefixes))})(?:head|.*worker)(?:-.*)?")

        def is_ours(name: str) -> bool:
            return name in names or name in pods or gone.fullmatch(name) is not None

        events = self._workload.kubectl.get("events", deadline)
        ours = [event for event in events if is_ours(event.get("involvedObject", {}).get("name", ""))]
        # The size cap drops rows from the end.
        return sorted(ours, key=lambda event: event.get("type") == "Normal")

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
        lines = _WORKER_TAIL_LINES if is_worker else _TAIL_LINES
        options = [f"--container={container.name}", f"--tail={lines}", f"--limit-bytes={_MAX_BYTES}"]
        arguments = ["logs", metadata["name"], *options, *(["--previous"] if container.previous else [])]
        try:
            content = self._workload.kubectl.run(arguments, deadline, metadata.get("namespace"))
        except TransportError as error:
            self._unread.append(str(error))
            return None
        is_tail, why_short = content.count(b"\n") >= lines, f"only the last {lines:,} lines are asked for"
        # Half a line could hold half a secret, which nothing would recognise.
        after = cuts.marker(None) if len(content) >= _MAX_BYTES else b""
        content = content[: content.rfind(b"\n") + 1] if after else content
        if pod in self._operators:
            content, is_tail = self._about_us(content), True
            why_short = "the operator's lines about other clusters are left out"
        content = (cuts.marker(None) if is_tail else b"") + content + after
        private = not self._user_logs and pod not in self._operators and _may_hold_user_output(container)
        weight = 2 if is_worker and not container.previous else 8
        return HeldLog(container.path, content, weight, private, why_short)

    def _about_us(self, content: bytes) -> bytes:
        names = "|".join(map(re.escape, self._workload.names))
        mention = re.compile(rf"(?<![\w.-])(?:{names})(?![\w.-])".encode())
        return b"".join(line for line in content.splitlines(keepends=True) if mention.search(line))

    def _drop_user_output(self) -> None:
        drop_quoted_output([item.get("status", {}) for item in self._workload.resources])
        drop_quoted_output(self._tables.get("events", []))
        for pod in self._workload.pods:
            for container in _containers(pod):
                status = container_status(pod, container.name)
                for state in (status.get("state", {}), status.get("lastState", {})):
                    # It can be the end of the container's log.
                    if _may_hold_user_output(container):
                        state.get("terminated", {}).pop("message", None)


def _containers(pod: Json) -> Iterator[_Container]:
    """Those that have run. Of init containers, only those that have not ended well."""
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
    """Job submitters do, and so may anything that is not KubeRay's or plain `ray start`."""
    first = container.pod["spec"]["containers"][0]
    if container.name != first["name"] or not label(container.pod, "ray.io/node-type"):
        return container.name not in KUBERAY_CONTAINERS
    command = " ".join([*first.get("command", []), *first.get("args", [])])
    to_stderr = any(variable["name"] == "RAY_LOG_TO_STDERR" for variable in first.get("env", []))
    return to_stderr or "--block" not in command
