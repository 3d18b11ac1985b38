"""Decide whether an input is Ray's output at all. If it is not, a report without findings proves nothing."""

import re

from raydoctor.facts.base import Facts
from raydoctor.facts.processes.identity import role_named
from raydoctor.text.lazy_regex import lazy_regex

_FILES = lazy_regex(r"monitor\.|log_monitor\.|debug_state|event_[A-Z]|runtime_env_|ray[_-]")
_MARKS = (
    r"ray::|\bray\.(?:exceptions|init|get|remote|serve|data|train|tune)\b|/ray/|\\ray\\|raylet|gcs_server"
    r"|raysubmit_|\bRay (?:instance|runtime|cluster|dashboard)|Autoscaler status|Object references status"
    r"|Plasma memory usage|\[[\d-]{10} [\d:,]{12} [DIWEC] \d+ \d+\]|,\d{3}\s+[A-Z]{4,8} \w+\.py:\d+ -- "
    r"|ray\.io/|[Rr]ay-?[Cc]luster|kuberay|NodeIdleSeconds|object_store_memory|\(autoscaler \+|ServeReplica"
    r"|[Pp]lacement group|-(?:head|worker)-\w{5}\b"
)
# Enough of a log that is too large to be kept as pasted text.
_HEAD_BYTES = 1_000_000


def looks_like_ray(facts: Facts) -> bool:
    members = facts.bundle.members
    if facts.bundle.manifest.ray_version or any(
        member.area in ("cluster", "kubernetes") for member in members
    ):
        return True
    if any(
        role_named(member.name) or _FILES.match(member.name) for member in members if not member.is_pasted
    ):
        return True
    pastes = {paste.member: paste for paste in facts.scan.pastes}
    lines = (line for paste in pastes.values() for line in paste.lines)
    if any(line.origin.pid or re.search(_MARKS, line.text) for line in lines):
        return True
    for member in members:
        if member not in pastes and member.cited_as not in facts.problems:
            try:
                head = next(member.chunks(), b"")[:_HEAD_BYTES]
            except OSError:
                continue
            if re.search(_MARKS, head.decode(errors="replace")):
                return True
    return False
