"""What Kubernetes and KubeRay say about each object: in its status, in events and in the operator's log."""

import re
from collections import defaultdict
from collections.abc import Iterator

from msgspec import Struct

from raydoctor.facts.base import Absent, Facts, view
from raydoctor.facts.kubernetes.events import Event
from raydoctor.facts.kubernetes.objects import Objects, kubernetes_objects
from raydoctor.facts.kubernetes.pods import Container, Pod, PodRole, pod_named, role_by_name
from raydoctor.facts.kubernetes.resources import RayCluster, Resource
from raydoctor.facts.pasted import pastes
from raydoctor.logs.evidence import Evidence
from raydoctor.logs.excerpts import tail_lines
from raydoctor.logs.model import Hit, scan_for
from raydoctor.parsers.kubernetes.messages import ANCHORS, Topic, parse_message
from raydoctor.parsers.kubernetes.operator_log import OperatorLine, parse_operator_line
from raydoctor.parsers.kubernetes.values import parse_time
from raydoctor.text.lazy_regex import lazy_regex

_IN_LOGS = scan_for(*ANCHORS, files=("*operator*",))
_OPERATOR_ERROR = lazy_regex(r'(?:\sERROR\s|"level": ?"error").*(?:(?i:ray)|controller-runtime|\bsetup\b)')
_OPERATOR_TAIL_BYTES, _LONGEST_HEADER = 200_000, 500
# A program that calls the Kubernetes API logs the same messages about objects of its own.
_OF_A_PROGRAM = lazy_regex(r"HTTP response body|\w+(?:Error|Exception): ")


class Message(Struct, kw_only=True, eq=False):
    topic: Topic
    text: str
    # The named parts of the text, such as `image` or `detail`.
    parts: dict[str, str]
    evidence: Evidence
    reason: str = ""
    # The object that it is about. Either is empty where the input does not say.
    kind: str = ""
    name: str = ""
    pod: Pod | None = None
    container: Container | None = None
    # A status holds now. An event or a log line says what happened at some time.
    is_status: bool = False
    first_time: float | None = None
    time: float | None = None
    # Seconds from its first and its last occurrence until the input was collected or printed.
    first_age: float | None = None
    age: float | None = None
    count: int = 1

    @property
    def detail(self) -> str:
        return self.parts.get("detail", "")

    @property
    def seconds_repeated(self) -> float:
        """The time from its first to its last occurrence."""
        if self.first_time and self.time:
            return self.time - self.first_time
        return (self.first_age or 0) - (self.age or 0)

    @property
    def order(self) -> tuple[float, int]:
        """A key that sorts the messages of one source from the oldest to the newest."""
        return self.time or -(self.age or 0), self.evidence.line or 0


@view
def messages_by_topic(facts: Facts) -> dict[Topic, list[Message]]:
    objects = kubernetes_objects(facts)
    found = [
        *(message for pod in objects.pods for message in _in_pod_status(pod)),
        *(message for resource in objects.resources for message in _in_resource_status(resource, objects)),
        *(message for event in objects.events for message in _in_event(event, objects)),
        *_in_logs(facts, objects),
    ]
    if not (found or objects.pods or objects.events or objects.resources):
        raise Absent("Kubernetes objects")
    by_topic = defaultdict(list)
    # A cluster that is deleted and created again keeps its name, and inherits the old one's events.
    created = min(
        (parse_time(each.metadata.creation_timestamp) or 0 for each in objects.resources), default=0
    )
    for message in found:
        if not message.is_status and (message.time or created) < created:
            continue
        if facts.clock.now and message.time:
            message.age = facts.clock.now - message.time
            message.first_age = facts.clock.now - (message.first_time or message.time)
        by_topic[message.topic].append(message)
    return by_topic


def messages(facts: Facts, *topics: Topic) -> list[Message]:
    return [message for topic in topics for message in messages_by_topic(facts)[topic]]


def _message(text: str, reason: str, evidence: Evidence, is_problem: bool = False) -> Message | None:
    parsed = parse_message(text, reason, is_problem)
    return parsed and Message(topic=parsed[0], parts=parsed[1], text=text, reason=reason, evidence=evidence)


def _in_pod_status(pod: Pod) -> Iterator[Message]:
    status = pod.status
    entries: list[tuple[str, str, str, Container | None]] = [(status.reason, status.message, "", None)]
    for each in status.conditions:
        if each.type == "PodScheduled" and not each.holds:
            entries.append((each.reason or "Unschedulable", each.message, each.last_transition_time, None))
        elif each.type == "DisruptionTarget" and each.holds:
            entries.append((each.reason, each.message, each.last_transition_time, None))
    if not pod.is_scheduled and not status.condition("PodScheduled"):
        entries.append(("Unschedulable", "", "", None))
    for container in pod.containers:
        if waiting := container.status.state.waiting:
            entries.append((waiting.reason, waiting.message, "", container))
    for reason, text, time, container_waiting in entries:
        cited = pod.cite(f"pod {pod.name}: {reason}: {text}".rstrip(": "), text, reason, "Pending")
        if message := _message(text, reason, cited):
            message.kind, message.name, message.pod, message.container = (
                "Pod",
                pod.name,
                pod,
                container_waiting,
            )
            message.is_status, message.time = True, parse_time(time)
            yield message


def _in_resource_status(resource: Resource, objects: Objects) -> Iterator[Message]:
    status = resource.status
    has_head = any(pod.role is PodRole.HEAD and pod.cluster in ("", resource.name) for pod in objects.pods)
    # Up to KubeRay 1.1, a RayCluster's `reason` is its last error, which stays after it has recovered.
    entries = [] if resource.is_healthy else [("", status.reason, status.message or status.reason, "")]
    for each in status.conditions:
        is_bad = each.holds if each.type == "ReplicaFailure" else not each.holds
        if is_bad and not (each.type == "HeadPodReady" and has_head):
            entries.append((each.type, each.reason, each.message, each.last_transition_time))
    for condition, reason, text, time in entries:
        cited = resource.cite(f"{resource.title}: {reason}: {text}", text, reason)
        # A failed job's message quotes its output, which can hold anything.
        if reason != "AppFailed" and (message := _message(text, reason, cited)):
            message.kind, message.name = resource.kind, resource.name
            message.is_status, message.time = True, parse_time(time)
            if condition == "HeadPodReady" and isinstance(resource, RayCluster):
                message.pod = pod_named("", resource.name)
                message.pod.metadata.labels["ray.io/node-type"] = "head"
            yield message


def _in_event(event: Event, objects: Objects) -> Iterator[Message]:
    about, text = event.about, event.message or event.note
    cited = event.cite(f"{event.type} {event.reason} {about.kind.lower()}/{about.name}: {text}", text)
    resource = objects.resource(about.kind, about.name)
    known = resource or objects.pods_by_name.get(about.name)
    if message := _message(text, event.reason, cited, event.type == "Warning"):
        message.kind, message.name = known.kind if known else about.kind, about.name
        message.first_time, message.time = event.first_time, event.last_time
        message.first_age, message.age = event.metadata.age, event.last_age
        message.count = max(event.count, event.series.count, 1)
        if about.kind.lower() in ("pod", "") and not resource:
            message.pod = objects.pods_by_name.get(about.name) or pod_named(about.name)
        yield message


def _in_logs(facts: Facts, objects: Objects) -> Iterator[Message]:
    """Yield the operator's lines, and messages that were pasted without their object."""
    if not any(member.is_log for member in facts.bundle.members):
        return
    namespaces = {each.metadata.namespace for each in (*objects.resources, *objects.pods)} - {""}
    hits = (*facts.hits(_IN_LOGS), *_operator_errors(facts))
    for hit in {(hit.member, hit.line.number, hit.line.raw): hit for hit in hits}.values():
        line = parse_operator_line(hit.line.raw)
        if line and line.namespace and namespaces and line.namespace not in namespaces:
            continue
        is_loose = hit.member.is_pasted and not objects.covers(hit) and not hit.line.origin.pid
        refused = re.search(r'pods \\?"([\w.-]+)\\?" is forbidden', hit.line.text)
        is_loose &= not refused or role_by_name(refused[1]) is not PodRole.OTHER
        if line or (is_loose and not _OF_A_PROGRAM.match(hit.line.text)):
            yield from _in_line(hit, line or OperatorLine(hit.line.text, None))


def _operator_errors(facts: Facts) -> list[Hit]:
    """Find errors of any wording. The scan cannot: it sees a JSON record's message, and not its level."""
    logs = (each for each in facts.bundle.members if each.area == "kubernetes" and "operator" in each.name)
    texts = [(each, tail_lines(each, facts.clock, _OPERATOR_TAIL_BYTES)) for each in logs]
    alike: dict[str, Hit] = {}
    for member, lines in (*texts, *((paste.member, paste.lines) for paste in pastes(facts))):
        for line in lines:
            is_error = not line.part and _OPERATOR_ERROR.search(line.raw[:_LONGEST_HEADER])
            if is_error and (parsed := parse_operator_line(line.raw)):
                wording = parsed.name + re.sub(r"\d+", "", parsed.text)
                hit = alike.setdefault(wording, Hit(member, line, {}, count=0))
                hit.count, hit.last_time = hit.count + 1, parsed.time
    return list(alike.values())


def _in_line(hit: Hit, line: OperatorLine) -> Iterator[Message]:
    if message := _message(line.text, "", hit.cite(), line.is_error):
        message.kind, message.name, message.count = line.kind, line.name, hit.count
        message.first_time = line.time
        message.time = line.time and max(line.time, hit.last_time or 0)
        yield message
