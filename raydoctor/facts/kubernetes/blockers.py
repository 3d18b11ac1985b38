"""What keeps pods from being created or started. Messages about problems that are over are left out."""

from collections import defaultdict

from msgspec import Struct

from raydoctor.facts.base import Facts, view
from raydoctor.facts.kubernetes.messages import Message, messages
from raydoctor.facts.kubernetes.objects import Objects, kubernetes_objects
from raydoctor.facts.kubernetes.pods import Pod
from raydoctor.parsers.kubernetes.messages import Topic

_SCHEDULING = (Topic.QUEUED, Topic.UNSCHEDULABLE)
# Where an object has several problems, the first of these is reported.
_PROBLEMS = (
    *(Topic.INVALID_SPEC, Topic.MISSING_OBJECT, Topic.QUOTA, Topic.CREATE_REFUSED),
    *(*_SCHEDULING, Topic.IMAGE_PULL, Topic.MOUNT, Topic.CONTAINER_SETUP),
)
_PROGRESS = (Topic.CREATED, Topic.SCHEDULED, Topic.PULLED, Topic.STARTED)
# A problem that lasts is reported again. The scheduler refreshes an event at least every 30 minutes.
_STALE_SECONDS = 35 * 60


class Blocker(Struct):
    """One problem, with all the pods or custom resources that have it."""

    # The most informative comes first.
    messages: list[Message]
    # How long it has lasted, if the input shows that.
    seconds: float | None = None
    # False for a problem of pods that were deleted when their RayJob failed.
    is_ongoing: bool = True

    @property
    def lead(self) -> Message:
        return self.messages[0]

    @property
    def pods(self) -> list[Pod]:
        pods = {message.pod.name: message.pod for message in self.messages if message.pod}
        return [pod for name, pod in pods.items() if name] or list(pods.values())

    def part(self, name: str) -> str:
        """Return a named part, such as `image`, from the first message that has it."""
        return next((message.parts[name] for message in self.messages if message.parts.get(name)), "")

    @property
    def key(self) -> str:
        """A key that objects with the same problem share. Each group has its own scheduling problem."""
        if self.lead.pod and self.lead.topic in _SCHEDULING:
            return self.lead.pod.group_key
        named = " ".join(filter(None, map(self.part, ("image", "name", "key", "volume", "quota"))))
        return named or (self.lead.reason if self.lead.pod else self.lead.name)


def blockers(facts: Facts, *topics: Topic) -> list[Blocker]:
    return [blocker for blocker in all_blockers(facts) if blocker.lead.topic in topics]


@view
def all_blockers(facts: Facts) -> list[Blocker]:
    objects = kubernetes_objects(facts)
    progress, by_object = defaultdict(list), defaultdict(list)
    for message in messages(facts, *_PROGRESS):
        progress[message.name].append(message)
    for message in messages(facts, *_PROBLEMS):
        if message.is_status or _still_holds(message, progress[message.name], objects):
            by_object[message.name or message.topic].append(message)
    alike: dict[tuple[Topic, str], Blocker] = {}
    for found in by_object.values():
        one = Blocker(sorted(found, key=_information, reverse=True))
        alike.setdefault((one.lead.topic, one.key), Blocker([])).messages += one.messages
    for blocker in alike.values():
        blocker.messages.sort(key=_information, reverse=True)
        blocker.seconds = _seconds(blocker.messages, objects)
        blocker.is_ongoing = not all(_is_gone(message, objects) for message in blocker.messages)
    return list(alike.values())


def _information(message: Message) -> tuple[object, ...]:
    rank = -_PROBLEMS.index(message.topic)
    return bool(message.text), rank, bool(message.detail), message.is_status, message.order


def _is_gone(message: Message, objects: Objects) -> bool:
    is_about_pod = message.pod is not None and message.pod.name != ""
    return objects.is_complete and is_about_pod and message.name not in objects.pods_by_name


def _still_holds(message: Message, progress: list[Message], objects: Objects) -> bool:
    if any(later.order > message.order and _resolves(later, message) for later in progress):
        return False
    if pod := objects.pods_by_name.get(message.name) if message.pod else None:
        return pod.is_starting and _is_at_stage(pod, message.topic)
    job = objects.job_of(message.name)
    if job and job.has_failed and not job.has_run:
        return True
    resource = objects.resource(message.kind, message.name)
    if _is_gone(message, objects) or (resource and resource.is_healthy):
        return False
    has_running_pod = bool(objects.running_groups)
    if message.topic is Topic.QUEUED and not message.pod and objects.resources:
        return any(each.spec.suspend for each in objects.resources) or not has_running_pod
    # KubeRay reports an invalid spec once and does not try again.
    is_final = message.topic is Topic.INVALID_SPEC and not has_running_pod
    return is_final or (message.age or 0) < _STALE_SECONDS


def _is_at_stage(pod: Pod, topic: Topic) -> bool:
    """Return True if the pod's status allows that it is stuck at this step of its start."""
    if topic in _SCHEDULING or not pod.is_scheduled:
        return not pod.is_scheduled
    reasons = {each.status.state.waiting.reason for each in pod.containers if each.status.state.waiting}
    if topic is Topic.IMAGE_PULL:
        return any("Image" in reason for reason in reasons)
    has_error = any(reason.endswith("Error") for reason in reasons)
    # Volumes and the sandbox are ready before any container starts or any image is pulled.
    is_before_containers = pod.is_being_created or not any(pod.containers)
    return is_before_containers or (has_error and topic is not Topic.MOUNT)


def _resolves(progress: Message, problem: Message) -> bool:
    if progress.topic is Topic.CREATED:
        # A quota can let some pods in and refuse the rest within the same second.
        return progress.order[0] > problem.order[0] + 5
    if problem.topic in _SCHEDULING:
        return True
    if progress.topic is Topic.PULLED:
        is_earlier_step = problem.reason in ("FailedMount", "FailedAttachVolume", "FailedCreatePodSandBox")
        return is_earlier_step or progress.parts["image"] == problem.parts.get("image")
    return progress.topic is Topic.STARTED and problem.topic is not Topic.IMAGE_PULL


def _seconds(found: list[Message], objects: Objects) -> float | None:
    ages = [message.first_age for message in found]
    ages += [message.pod.metadata.age for message in found if message.pod]
    # The age of a resource says nothing of a problem that began later, but bounds one that has no age.
    if all(age is None for age in ages) and (resource := objects.resource(found[0].kind, found[0].name)):
        return resource.metadata.age
    return max((age for age in ages if age is not None), default=None)
