"""What the `caused_by` lists cannot say: when a possible cause cannot be behind this very effect."""

import re

from raydoctor.diagnosis.occurrences import Occurrence

# Faults that reach every node, and symptoms that show on another node than the one at fault.
_CLUSTER_WIDE = frozenset(
    {"gcs-unreachable", "redis-unreachable", "autoscaler-crashed", "node-launch-failed", "node-setup-failed"}
    | {"demand-infeasible", "demand-starved", "placement-group-pending", "placement-group-leaked"}
)
_SEEN_FROM_AFAR = frozenset(
    {"collective-failed", "compiled-graph-timeout", "data-stalled", "client-disconnected", "object-lost"}
    | {"serve-replica-unhealthy", "serve-replica-stuck"}
)
_NAME_THE_OWNER = ("object-lost", "worker-died")
# The processes whose death can bring these about. A worker's cannot.
_DEPENDS_ON = {
    "gcs-unreachable": {"gcs"},
    "node-dead": {"raylet", "agent", "gcs"},
    "raylet-register-failed": {"raylet", "agent", "gcs"},
    "agent-died": {"agent"},
    "client-disconnected": {"driver", "raylet", "agent", "gcs"},
    "dashboard-failed": {"dashboard", "gcs"},
}
_CAPACITY = ("disk-full", "shm-too-small", "object-store-full")


def agree(cause: Occurrence, effect: Occurrence, kind: str) -> bool | None:
    """None where either does not say."""
    mine, theirs = cause.ids.get(kind), effect.ids.get(kind)
    return not mine.isdisjoint(theirs) if mine and theirs else None


def can_cause(cause: Occurrence, effect: Occurrence) -> bool:
    if cause.previous_session != effect.previous_session:
        return False
    # Within a rule, only a process's own death explains what went with it.
    if cause.rule is effect.rule and (effect.observation.struck or not cause.observation.struck):
        return False
    if agree(cause, effect, "request") is False:
        return False
    if cause.rule.id == "placement-group-leaked" and not cause.pasted and not agree(cause, effect, "group"):
        return False
    struck, needed = cause.observation.struck, _DEPENDS_ON.get(effect.rule.id)
    # The kernel rarely stops at one victim, and people paste the first kill that they find.
    if struck and needed and struck not in needed and not (cause.pasted and cause.rule.id == "oom-kernel"):
        return False
    if _is_chronic(cause) and effect.rule.id not in _CAPACITY and _signal(effect) != "SIGBUS":
        return False
    # What is expected explains no failure, though spilling that is harmless in itself can fill a disk.
    harmless = cause.observation.severity == "info" and cause.rule.id != "object-spilling"
    return not harmless or effect.observation.severity == "info"


def _is_chronic(cause: Occurrence) -> bool:
    """Many clusters warn of a nearly full disk or a small /dev/shm all day, whatever else goes wrong."""
    return cause.observation.severity == "warning" and cause.rule.id in _CAPACITY


def _signal(effect: Occurrence) -> object:
    return effect.observation.details.get("signal")


def is_own_fault(effect: Occurrence) -> bool:
    """A limit outside a process makes it abort; a segmentation fault comes from within."""
    return _signal(effect) in ("SIGSEGV", "SIGILL", "SIGFPE")


def is_private(cause: Occurrence) -> bool:
    """Whether it befell one worker and not its node."""
    return cause.observation.struck in ("worker", "driver") or cause.rule.family == "workload"


def other_process(cause: Occurrence, effect: Occurrence) -> bool:
    """One worker's fault does not kill another process."""
    struck = effect.observation.struck
    if not is_private(cause):
        return False
    if not struck:
        return effect.rule.id in _NAME_THE_OWNER and agree(cause, effect, "worker") is False
    differs = any(agree(cause, effect, kind) is False for kind in ("worker", "actor", "pid"))
    return differs or struck not in ("worker", "driver")


def explains_itself(cause: Occurrence, effect: Occurrence) -> bool:
    """A workload's failure that quotes its own exception needs no cause from some other log."""
    error = str(effect.observation.details.get("error", ""))
    if (
        effect.rule.family != "workload"
        or not error
        or re.search("Died|Unavailable|ActorError|OutOfMemory", error)
    ):
        return False
    in_replica = any(name.startswith("ServeReplica") for name in cause.ids.get("runs", ()))
    return cause.file != effect.file and not in_replica


def crosses_nodes(cause: Occurrence, effect: Occurrence) -> bool:
    if cause.rule.id in _CLUSTER_WIDE or cause.observation.struck == "gcs":
        return True
    # An effect that names the process at fault has already said where that was.
    afar = effect.rule.id in _SEEN_FROM_AFAR or effect.rule.id in _CLUSTER_WIDE
    return afar and not effect.observation.struck
