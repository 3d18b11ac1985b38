"""The output of `kubectl describe` for pods and custom resources, or a part of it. Events are in `tables`.

Name:         demo-head-x7k2p                 Name:         train
Status:       Running                         Kind:         RayJob
Containers:                                   Status:
  ray-head:                                     Job Deployment Status:  Failed
    Last State:   Terminated                    Reason:                 DeadlineExceeded
      Reason:     OOMKilled
"""

import re
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Any

from raydoctor.parsers.kubernetes import ParsedObject
from raydoctor.parsers.kubernetes.documents import kind_of_status
from raydoctor.text.lazy_regex import lazy_regex

Fields = dict[str, Any]

_ENTRY = lazy_regex(r"( *)([\w./-]+(?: [\w-]+){0,7}):(?:\s+(.*))?$")
_START = lazy_regex(r"Name:\s+[a-z0-9][\w.-]*$")
_LABEL = lazy_regex(r"(?:Labels:)? +([\w./-]+)=(\S*)$")
_POD_MARK = lazy_regex(r" *(?:(?:Last )?State: +(?:Waiting|Running|Terminated)|Status: +(?:Pending|Failed))$")
_RESOURCE_MARK = lazy_regex(r"API Version: +ray\.io/|Status:$")
_CONDITION = lazy_regex(r" +([A-Z]\w+) +(True|False) *$")

_POD_FIELDS = {"Status": "phase", "Reason": "reason", "Message": "message", "IP": "podIP"}
_STATE_FIELDS = {
    "Reason": "reason",
    "Message": "message",
    "Exit Code": "exitCode",
    "Started": "startedAt",
    "Finished": "finishedAt",
}
_STATES = {"State": "state", "Last State": "lastState"}
# The headings of a pod, and the kind of container that each lists.
_GROUPS = {
    "Containers": "container",
    "Init Containers": "initContainer",
    "Conditions": "",
    "Volumes": "",
    "Events": "",
}
_SECTIONS = ("Metadata", "Spec", "Status", "Events")
_LISTS = ("conditions", "containers", "initContainers", "workerGroupSpecs", "volumes", "volumeMounts")


def parse_described(lines: Sequence[str]) -> Iterator[ParsedObject]:
    starts = [index for index, line in enumerate(lines) if _START.match(line)]
    for start, end in pairwise(sorted({0, *starts, len(lines)})):
        block = lines[start:end]
        if any(map(_POD_MARK.match, block)) and (start in starts or _has_container_state(block)):
            fields = _pod(block)
        elif any(map(_RESOURCE_MARK.match, block)):
            fields = _resource(block)
        else:
            continue
        labels = {label[1]: label[2] for label in map(_LABEL.match, block) if label}
        name = block[0].split()[1] if start in starts else ""
        fields["metadata"] = {**_mapping(fields.get("metadata")), "name": name, "labels": labels}
        yield ParsedObject(fields, range(start, end))


def _has_container_state(block: Sequence[str]) -> bool:
    return any("State:" in line and _POD_MARK.match(line) for line in block)


def _mapping(value: object) -> Fields:
    return value if isinstance(value, dict) else {}


def _pod(lines: Sequence[str]) -> Fields:
    """Read a pod by the order of its lines. Their indentation is often lost when a part is pasted."""
    conditions = [{"type": found[1], "status": found[2]} for found in map(_CONDITION.match, lines) if found]
    pod: Fields = {"kind": "Pod", "spec": {}, "status": {"conditions": conditions}}
    group, heading = "container", ""
    container: _DescribedContainer | None = None
    for entry in filter(None, map(_ENTRY.match, lines)):
        key, value = entry[2], entry[3] or ""
        if key in _GROUPS:
            container, group = None, _GROUPS[key]
        elif group and not value and re.fullmatch(r"[a-z0-9-]+", key) and len(entry[1]) <= 2:
            container, heading = None, key
        elif key == "Node-Selectors":
            pod["spec"]["nodeSelector"] = dict(re.findall(r"(\S+)=(\S*)", value))
        elif container is None and not entry[1] and key in _POD_FIELDS:
            pod["status"].setdefault(_POD_FIELDS[key], value)
        else:
            is_new = container is None or _STATES.get(key) in container.fields
            if is_new and (key in _STATES or (group and key in ("Container ID", "Image"))):
                container, group, heading = _DescribedContainer(heading), group or "container", ""
                pod["spec"].setdefault(f"{group}s", []).append(container.fields)
                pod["status"].setdefault(f"{group}Statuses", []).append(container.fields)
            if container:
                container.read(key, value)
    return pod


class _DescribedContainer:
    """One container of a described pod. `fields` serves as both its spec and its status."""

    def __init__(self, name: str) -> None:
        self.fields: Fields = {"name": name, "resources": {}}
        # The state, and the limits or requests, to which the next lines belong.
        self._state: Fields = {}
        self._amounts: Fields | None = None

    def read(self, key: str, value: str) -> None:
        if self._amounts is not None and key[0].islower():
            self._amounts[key] = value
            return
        self._amounts = None
        if key in _STATES:
            self._state = {}
            self.fields[_STATES[key]] = {value.lower(): self._state}
        elif key in _STATE_FIELDS:
            self._state.setdefault(_STATE_FIELDS[key], value)
        elif key in ("Limits", "Requests"):
            self._amounts = self.fields["resources"][key.lower()] = {}
        elif key.startswith("KUBERAY_"):
            self.fields.setdefault("env", []).append({"name": key})
        elif key in ("Image", "Ready", "Restart Count"):
            self.fields.setdefault(_camel_case(key), value.partition(" ")[0] or None)


def _resource(lines: Sequence[str]) -> Fields:
    """Read a custom resource. kubectl sorts its keys, and prints the items of a list back to back."""
    root: Fields = {}
    parents: list[tuple[int, Fields | list[Fields]]] = [(-1, root)]
    # A message's further lines are printed without indentation.
    message_indent: int | None = None
    messages: list[tuple[Fields, list[str]]] = []
    for line in lines:
        entry = _ENTRY.match(line)
        indent = len(entry[1]) if entry else 0
        if message_indent is not None and not (entry and _ends_message(entry, message_indent)):
            messages[-1][1].append(line)
            continue
        message_indent = None
        if not entry:
            continue
        while parents[-1][0] >= indent:
            parents.pop()
        key, parent = _camel_case(entry[2]), parents[-1][1]
        if isinstance(parent, list):
            if not parent or key.lower() <= next(reversed(parent[-1])).lower():
                parent.append({})
            parent = parent[-1]
        if key == "message":
            parent[key], message_indent = "", indent
            messages.append((parent, [entry[3] or ""]))
        elif entry[3]:
            parent.setdefault(key, None if entry[3] == "<nil>" else entry[3])
        else:
            parent[key] = [] if key in _LISTS else {}
            parents.append((indent, parent[key]))
    for parent, message in messages:
        parent["message"] = "\n".join(message).strip()
    return {"kind": kind_of_status(root.get("status")), **root}


def _ends_message(entry: re.Match[str], message_indent: int) -> bool:
    if not entry[1]:
        return entry[2] in _SECTIONS
    return len(entry[1]) <= message_indent and (entry[2][0].isupper() or not entry[3])


def _camel_case(key: str) -> str:
    """Undo kubectl's titles: "Job Id" was `jobId`, and "Num - Cpus" was `num-cpus`."""
    if " - " in key:
        return key.replace(" ", "").lower()
    first, *rest = key.split()
    return (first.lower() if first.istitle() or first.isupper() else first) + "".join(rest)
