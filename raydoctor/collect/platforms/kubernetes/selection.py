"""Choose the events and operator lines that belong to a workload. Others may be another team's."""

import re
from collections.abc import Iterator

from raydoctor.collect.platforms.kubernetes.workload import Workload
from raydoctor.parsers.kubernetes.messages import Topic, parse_message
from raydoctor.parsers.kubernetes.operator_log import parse_operator_line
from raydoctor.probe.protocol import Json

# Kubernetes ends a generated name with five of these characters.
_SUFFIX = "-[bcdfghjklmnpqrstvwxz2456789]{5}"
# KubeRay cuts the start of a pod's name to this length.
_PREFIX_LENGTH = 50
_DEATHS = (Topic.POD_DELETED, Topic.PROBE_KILL, Topic.PREEMPTION, Topic.EVICTION)


def own_events(workload: Workload, events: list[Json]) -> list[Json]:
    """Return the workload's events, the most important first. The size cap drops rows from the end."""
    # Events are matched by name, because the pod that matters most may have been deleted.
    own = re.compile("|".join(_object_names(workload)))
    found = [event for event in events if own.fullmatch(event.get("involvedObject", {}).get("name", ""))]
    found.sort(key=lambda event: event.get("lastTimestamp") or event.get("eventTime") or "", reverse=True)
    return sorted(found, key=_rank)


def _rank(event: Json) -> tuple[bool, bool]:
    """Put deaths before warnings. A pod's death is a Normal event, and is often its only trace."""
    topic, _ = parse_message(event.get("message") or "", event.get("reason") or "") or (None, None)
    return topic not in _DEATHS, event.get("type") == "Normal"


def _object_names(workload: Workload) -> Iterator[str]:
    """Yield a regex for each name that the workload's objects have or had."""
    yield from (re.escape(pod["metadata"]["name"]) for pod in workload.pods)
    for name in map(re.escape, workload.names):
        # The resource and its submitter pods, Kueue's Workload, and Volcano's PodGroup.
        yield rf"{name}(?:{_SUFFIX})?|ray(?:cluster|job|service)-{name}-[0-9a-f]{{5}}|ray-{name}-pg"
    for cluster in workload.clusters:
        yield rf"{re.escape(cluster[:_PREFIX_LENGTH])}-head(?:-\w{{5}})?"
        # Without the groups' names, the workers of a cluster named CLUSTER-2 cannot be told apart.
        if not workload.groups:
            yield rf"{re.escape(cluster)}-.*worker(?:-.*)?"
        for group in workload.groups:
            yield rf"{re.escape(f'{cluster}-{group}'[:_PREFIX_LENGTH].lower())}-worker-\w{{5}}"
            # KubeRay 1.1 puts the group last, keeps the end of a long name, and may replace its first letter.
            older = f"{cluster}-worker-{group}-".lower()
            first = "." if len(older) > _PREFIX_LENGTH else re.escape(older[0])
            yield rf"{first}{re.escape(older[-_PREFIX_LENGTH:][1:])}\w{{5}}"


def own_lines(workload: Workload, operator_log: bytes) -> bytes:
    """Keep the lines that name the workload, unless they are about another namespace."""
    mention = re.compile(rf"(?<![\w.-])(?:{'|'.join(map(re.escape, workload.names))})(?![\w.-])".encode())

    def is_own(line: bytes) -> bool:
        parsed = parse_operator_line(line.decode(errors="replace"))
        if parsed is None:
            return True
        return parsed.namespace in ("", workload.namespace) and parsed.name in ("", *workload.names)

    lines = operator_log.splitlines(keepends=True)
    return b"".join(line for line in lines if mention.search(line) and is_own(line))
