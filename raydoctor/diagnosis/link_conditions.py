"""Decide whether a rule's possible cause can be behind one particular effect."""

from raydoctor.diagnosis.occurrences import Occurrence
from raydoctor.parsers.traceback.context import DEATHS
from raydoctor.rules.families import Layer


def agree(cause: Occurrence, effect: Occurrence, kind: str) -> bool | None:
    """Return whether the two share a subject of this kind, or None if either has none."""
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
    # Runs in pasted text need not have shared a cluster.
    if cause.pasted and cause.run and effect.run and cause.run is not effect.run:
        return False
    # In a whole log, one worker's fault does not explain the death of another before it.
    is_later = cause.pasted and cause.file == effect.file and cause.position > effect.position
    is_anothers = (
        effect.observation.struck and cause.is_of_one_worker and agree(cause, effect, "pid") is not True
    )
    if is_later and is_anothers and "pid" in effect.ids and not cause.timeline.is_excerpt:
        return False
    links = cause.rule.links
    # A placement group that does no harm by itself explains only what names it.
    if cause.rule.run_effect == "none" and "group" in cause.ids and not agree(cause, effect, "group"):
        return cause.pasted
    struck, needed = cause.observation.struck, effect.rule.links.after_death_of
    # The kernel rarely stops at one victim, and people paste the first kill that they find.
    if struck and needed and struck not in needed and not (cause.pasted and links.from_kernel):
        return False
    # Many clusters log a warning about free space all day.
    is_chronic = cause.severity == "warning" and links.capacity
    if is_chronic and not effect.rule.links.capacity and _signal(effect) != "SIGBUS":
        return False
    # What is expected explains no failure, though spilling that is harmless in itself can fill a disk.
    harmless = cause.severity == "info" and cause.rule.run_effect != "slows"
    return not harmless or effect.severity == "info"


def _signal(effect: Occurrence) -> object:
    return effect.observation.details.get("signal")


def is_own_fault(effect: Occurrence) -> bool:
    """Return whether the process ended of a bug inside it, which no outside limit can cause."""
    return _signal(effect) in ("SIGSEGV", "SIGILL", "SIGFPE") or "exception" in effect.observation.details


def other_process(cause: Occurrence, effect: Occurrence) -> bool:
    """Return whether the cause is one worker's fault and the effect concerns another process."""
    struck = effect.observation.struck
    if not cause.is_of_one_worker:
        return False
    if not struck:
        return effect.rule.links.names_worker and agree(cause, effect, "worker") is False
    differs = any(agree(cause, effect, kind) is False for kind in ("worker", "actor", "pid"))
    return differs or struck not in ("worker", "driver")


def explains_itself(cause: Occurrence, effect: Occurrence) -> bool:
    """Return whether the effect quotes its own exception, and so needs no cause from another log."""
    if effect.layer is not Layer.PROGRAM or not effect.observation.details.get("error"):
        return False
    if any(name in str(effect.observation.details["error"]) for name in (*DEATHS, "OutOfMemoryError")):
        return False
    in_replica = any(name.startswith("ServeReplica") for name in cause.ids.get("runs", ()))
    return cause.file != effect.file and not in_replica


def crosses_nodes(cause: Occurrence, effect: Occurrence) -> bool:
    if cause.rule.links.reach == "cluster" or cause.observation.struck == "gcs":
        return True
    # An effect that names the process at fault has already said where that was.
    return effect.rule.links.reach != "node" and not effect.observation.struck
