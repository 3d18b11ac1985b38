"""Every Kubernetes object in the input, from a bundle's tables and from pasted kubectl output."""

import re
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from typing import Any

import msgspec
from msgspec import Struct

from raydoctor.bundle import tables
from raydoctor.bundle.model import Member
from raydoctor.facts.base import Absent, Facts, Missing, view
from raydoctor.facts.json_files import read_document
from raydoctor.facts.kubernetes.base import ApiObject, ReadFrom
from raydoctor.facts.kubernetes.events import Event
from raydoctor.facts.kubernetes.pods import Pod, PodRole, role_by_name
from raydoctor.facts.kubernetes.resources import RayCluster, RayJob, RayService, Resource
from raydoctor.facts.pasted import pastes
from raydoctor.logs.lines import escapes
from raydoctor.logs.lines.prefixes import without_foreign_prefixes
from raydoctor.logs.model import Hit, Line, scan_for
from raydoctor.logs.paste.pasted import raw_lines
from raydoctor.parsers.kubernetes import ParsedObject
from raydoctor.parsers.kubernetes.containers import main_first
from raydoctor.parsers.kubernetes.describe import parse_described
from raydoctor.parsers.kubernetes.documents import parse_documents
from raydoctor.parsers.kubernetes.tables import parse_tables
from raydoctor.parsers.kubernetes.values import parse_time
from raydoctor.text.encoding import decode

_TYPES: dict[str, type[ApiObject]] = {
    each.__name__: each for each in (Pod, Event, RayCluster, RayJob, RayService)
}
# Each table, and the kind of its rows where they do not say.
_TABLES = {"kubernetes/pods.json": "Pod", "kubernetes/events.json": "Event", "kubernetes/resources.json": ""}
_REFUSED_YAML = "some of its YAML is nested too deeply or has aliases that cannot be expanded"
_DOCUMENT = scan_for(
    *("apiVersion", "ontainerStatuses", "jobDeploymentStatus", "ServiceStatus", "desiredWorkerReplicas"),
    files=("*.yaml", "*.yml", "*.json"),
)
_LISTING = scan_for(
    "Restart Count:", "RESTARTS", "LAST SEEN", "API Version:", "DEPLOYMENT STATUS", files=("*.txt",)
)
# The kinds of object whose events matter. `kubectl describe` does not repeat the kind in an event.
_EVENT_KINDS = ("", "pod", "job", "workload", "podgroup", "raycluster", "rayjob", "rayservice")
_MAX_DOCUMENT_BYTES = 50_000_000
_MAX_DEPTH = 30


class Objects(Struct, dict=True):
    pods: list[Pod] = []
    events: list[Event] = []
    resources: list[Resource] = []
    # Whether the objects were collected, so that a pod that is not among them does not exist.
    is_complete: bool = False
    # The pasted lines that objects were read from, also those that have nothing to do with Ray.
    parsed_lines: set[tuple[Member, int | None]] = set()

    def covers(self, hit: Hit) -> bool:
        return (hit.member, hit.line.number) in self.parsed_lines

    @cached_property
    def pods_by_name(self) -> dict[str, Pod]:
        return {pod.name: pod for pod in self.pods}

    @property
    def jobs(self) -> list[RayJob]:
        return [each for each in self.resources if isinstance(each, RayJob)]

    @property
    def services(self) -> list[RayService]:
        return [each for each in self.resources if isinstance(each, RayService)]

    @cached_property
    def _resources_by_name(self) -> dict[tuple[str, str], Resource]:
        return {
            (kind, each.name): each for each in reversed(self.resources) for kind in ("", each.kind.lower())
        }

    @cached_property
    def _jobs_by_name(self) -> dict[str, RayJob]:
        """Each RayJob under its name, its cluster's name, and the start of its pods' names."""
        jobs = {name + end: job for job in self.jobs for name in job.clusters for end in ("", "-")}
        return jobs | {job.name: job for job in self.jobs if job.name}

    @cached_property
    def running_groups(self) -> set[str]:
        """The `group_key` of each running pod."""
        return {pod.group_key for pod in self.pods if pod.is_running}

    def resource(self, kind: str, name: str) -> Resource | None:
        return self._resources_by_name.get((kind.lower(), name))

    def job_of(self, name: str) -> RayJob | None:
        """Find the RayJob that has this name, or that a cluster or pod of this name was created for."""
        pod = self.pods_by_name.get(name)
        # Kueue's Workload and Volcano's PodGroup are named after the job.
        names = [name, re.sub(r"^rayjob-(.*)-\w{5}$|^ray-(.*)-pg$", r"\1\2", name)]
        names += [pod.cluster, pod.label("job-name")] if pod else []
        names += [name[: dash.end()] for dash in re.finditer("-", name)]
        return next(filter(None, map(self._jobs_by_name.get, names)), None)


@view
def kubernetes_objects(facts: Facts) -> Objects:
    """Return the pods, events and custom resources. The lists are empty if the input has none."""
    found = [*_collected(facts), *_pasted(facts)]
    for each in found:
        created = parse_time(each.metadata.creation_timestamp)
        if created and facts.clock.now and not each.source.lines:
            each.metadata.age = facts.clock.now - created
    objects = Objects(events=[each for each in found if isinstance(each, Event)])
    objects.parsed_lines = {(each.source.member, line.number) for each in found for line in each.source.lines}
    for each in _merged([each for each in found if not isinstance(each, Event)]):
        if isinstance(each, Pod):
            objects.pods.append(each)
        elif isinstance(each, Resource):
            objects.resources.append(each)
    gaps = {outcome.source for outcome in facts.bundle.manifest.sources if outcome.status != "ok"}
    objects.is_complete = any(map(facts.bundle.get, _TABLES)) and "kubernetes pods" not in gaps
    _drop_unrelated(objects)
    return objects


def ray_pods(facts: Facts) -> list[Pod]:
    if pods := kubernetes_objects(facts).pods:
        return pods
    raise Absent("Kubernetes objects")


def ray_resources(facts: Facts) -> list[Resource]:
    if resources := kubernetes_objects(facts).resources:
        return resources
    raise Absent("Kubernetes objects")


def _collected(facts: Facts) -> Iterator[ApiObject]:
    for path, kind in _TABLES.items():
        try:
            rows = read_document(facts, path, list[Any])
        except Missing:
            continue
        member = facts.bundle.get(path)
        assert member
        numbered = tables.has_row_per_line(member.read(), len(rows))
        for number, row in enumerate(rows, tables.FIRST_ROW_LINE):
            if isinstance(row, dict):
                yield from _typed(
                    facts, {"kind": kind, **row}, ReadFrom(member, number if numbered else None)
                )


def _pasted(facts: Facts) -> Iterator[ApiObject]:
    """Yield the objects in pasted text. Table rows come first, so that fuller forms replace them."""
    if not any(member.is_pasted for member in facts.bundle.members):
        return
    repaired = {paste.member: paste.lines for paste in pastes(facts)}
    documents, listings = ({hit.member: None for hit in facts.hits(each)} for each in (_DOCUMENT, _LISTING))
    for member in (each for each in {**repaired, **listings, **documents} if each.is_pasted):
        lines = repaired.get(member, [])
        # Only the end of a long text is repaired.
        is_long = member in listings and (not lines or member.cited_as in facts.problems)
        whole = _unrepaired_lines(facts, member) if is_long or member in documents else []
        lines = (whole if is_long else []) or lines
        for parse, its_lines in ((parse_tables, lines), (parse_described, lines), (parse_documents, whole)):
            for parsed in parse([line.text for line in its_lines]):
                if not parsed.fields:
                    facts.problems[member.cited_as] = _REFUSED_YAML
                    continue
                yield from _typed(facts, parsed.fields, ReadFrom(member, lines=_lines_of(parsed, its_lines)))


def _lines_of(parsed: ParsedObject, lines: list[Line]) -> list[Line]:
    own = lines[parsed.lines.start : parsed.lines.stop]
    return [Line(own[0].number, parsed.text, parsed.text)] if parsed.text else own


def _unrepaired_lines(facts: Facts, member: Member) -> list[Line]:
    """Read a whole text again with its escapes, such as `\\n`, in place. YAML and JSON need them."""
    if member.size > _MAX_DOCUMENT_BYTES:
        facts.problems[member.cited_as] = "it is over 50 MB, so it was not read as Kubernetes objects"
        return []
    chunks: list[bytes] = []
    # The scan has recorded the error.
    with suppress(OSError):
        chunks += member.chunks()
    return [
        Line(number, raw, without_foreign_prefixes(escapes.plain(escapes.without_colour(raw))).rstrip())
        for number, raw in enumerate(raw_lines(decode(b"".join(chunks))), 1)
    ]


def _typed(facts: Facts, fields: dict[str, Any], source: ReadFrom) -> Iterator[ApiObject]:
    if object_type := _TYPES.get(str(fields.get("kind"))):
        try:
            typed = msgspec.convert(_with_main_first(_as_text(fields)), object_type, strict=False)
        except msgspec.ValidationError as error:
            problem = f"a {fields['kind']} of the wrong shape was skipped: {error}"
            facts.problems.setdefault(source.member.cited_as, problem)
        else:
            typed.read_from(source)
            yield typed


def _with_main_first(fields: dict[str, Any]) -> dict[str, Any]:
    # Fields of the wrong shape are reported when they are converted.
    with suppress(KeyError, TypeError, AttributeError):
        fields["spec"]["containers"] = main_first(fields["spec"]["containers"])
    return fields


def _as_text(value: Any, depth: int = 0) -> Any:
    """Make every scalar a string, as `describe` gives it. YAML reads `cpu: 2` as a number, `cpu: 2m` not."""
    if isinstance(value, dict):
        items = value.items() if depth < _MAX_DEPTH else ()
        return {str(key): _as_text(item, depth + 1) for key, item in items if item not in (None, "", [])}
    if isinstance(value, list):
        return [_as_text(item, depth + 1) for item in value if depth < _MAX_DEPTH]
    return value.isoformat() if hasattr(value, "isoformat") else str(value)


def _merged(found: list[ApiObject]) -> list[ApiObject]:
    """Keep the last description of each object, and what only an earlier one shows."""
    by_name: dict[object, ApiObject] = {}
    namespaces: dict[object, str] = {}
    for each in found:
        key: object = (each.kind, each.name) if each.name else id(each)
        # A listing of all namespaces can have one name several times.
        if (namespace := each.metadata.namespace) and namespaces.setdefault(key, namespace) != namespace:
            key = key, namespace
        earlier = by_name.get(key)
        if earlier and each.metadata.age is None:
            each.metadata.age = earlier.metadata.age
        if isinstance(each, Pod) and isinstance(earlier, Pod) and len(each.source.lines) == 1:
            _keep_termination(earlier, each)
        by_name[key] = each
    return list(by_name.values())


def _keep_termination(earlier: Pod, later: Pod) -> None:
    """Copy a termination to a pod's next row. `get pods --watch` shows OOMKilled only for a moment."""
    ended = earlier.main and (
        earlier.main.status.state.terminated or earlier.main.status.last_state.terminated
    )
    if ended:
        later.status.container_statuses = later.status.container_statuses or earlier.status.container_statuses
        later.status.container_statuses[0].last_state.terminated = ended
        later.source.lines = [*earlier.source.lines, *later.source.lines]


def _drop_unrelated(objects: Objects) -> None:
    """A pasted listing shows a whole namespace. Leave out the objects of other programs."""
    objects.events = [event for event in objects.events if event.about.kind.lower() in _EVENT_KINDS]
    pasted: list[tuple[str, ApiObject]] = [(pod.name, pod) for pod in objects.pods if pod.source.lines]
    pasted += [(event.about.name, event) for event in objects.events if event.source.lines]
    ours = {name for name, each in pasted if _is_rays(name, each)} | {each.name for each in objects.resources}
    # A submitter is named after its RayJob, and so is the RayJob's cluster.
    stems = ours | {name[:end] for name in ours for end in range(len(name)) if name[end] == "-"}
    others = {name for name, _ in pasted if name and not stems & {name, name.rpartition("-")[0]}}
    if not ours:
        # Whoever pastes only a pod that was killed or evicted means that pod.
        others -= {name for name, each in pasted if each.source.search("OOMKilled|Evicted")}
    objects.pods = [pod for pod in objects.pods if pod.name not in others]
    objects.events = [event for event in objects.events if event.about.name not in others]


def _is_rays(name: str, each: ApiObject) -> bool:
    return role_by_name(name) is not PodRole.OTHER or each.source.search(
        r"(?i)(?<![a-z])ray(?:\b|cluster|job|service|project)"
    )
