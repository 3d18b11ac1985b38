"""Ray's messages that a worker or an actor has died.

ray.exceptions.ActorDiedError: The actor died unexpectedly before finishing this task.
    class_name: Trainer
    pid: 511
The actor is dead because its worker process has died. Worker exit type: SYSTEM_ERROR Worker exit detail: ...
"""

import re
from itertools import takewhile
from typing import Literal

from raydoctor.logs.model import Hit, Line, scan_for
from raydoctor.text.lazy_regex import lazy_regex

ExitKind = Literal[
    "intended",
    "memory-monitor",
    "constructor",
    "owner",
    "idle-node",
    "node",
    "sigterm",
    "exited",
    "vanished",
    "",
]

# The first match applies. Ray's lists of possible causes are ignored.
_EXIT_KINDS: tuple[tuple[ExitKind, str], ...] = (
    ("owner", r"its owner has died"),
    ("memory-monitor", r"NODE_OUT_OF_MEMORY|running low on memory"),
    (
        "intended",
        r"INTENDED_|`ray\.kill`|killed by ray\.kill|all references to the actor|placement group was removed"
        # The task table gives the exit type as a number. 1 and 3 are the two intended ones.
        r"|because its job has finished|force ray\.cancel request|died with exit_type: [13]\b",
    ),
    ("constructor", r"USER_ERROR|CREATION_TASK_ERROR|in its creation task|in the initialization method"),
    ("idle-node", r"node that's idle|idle termination"),
    ("node", r"its node has died|actor's node was (?:terminated|preempted)|died by preemption"),
    ("sigterm", r"receives a SIGTERM"),
    ("exited", r"Worker exits (?:unexpectedly|with an exit code)"),
    ("vanished", r"SYSTEM_ERROR|connection error code|worker process has died"),
)


_FIELDS = {
    "pid": r"(?:Worker PID|\bpid): (\d{1,9})",
    "detail": r"(?:Worker exit detail: |exit_detail = )(.+)",
    "owner_id": r"Owner Id: ([0-9a-f]{40,56})",
    "owner_address": r"Owner Ip address: ([\w.:-]*\w)",
    "unavailable": r"(is unavailable)",
    "closed": r"(Socket closed|Connection reset|Connection refused)",
    "guesses": r"(potential root|common causes)",
    "intended": r"(INTENDED_)",
    "expected": r"(terminated expectedly)",
    "worker_id": r"(?:Worker ID: |worker id = |worker_id=)([0-9a-f]{40,56})",
    "actor_id": r"(?:actor_id: |The actor (?=\w+ is unavailable)|Task ID: f{16})([0-9a-f]{32})",
    "node_id": r"(?:Node I[Dd]: |node id = |node_id=)([0-9a-f]{40,56})",
    "address": r"(?:Worker IP address: |\bip: |, address = )([\w.:-]*\w)",
    "name": r"class_name: (?:[\w.]{1,200}<locals>\.){0,5}([\w.:<>-]+)",
    "job": r"(?:_ray_internal_job_actor_|supervisor actor for |supervisor for job |[Jj]ob '"
    r"|a ray job )([\w.-]*\w)",
}
_ACTOR_DIED = "The actor died unexpectedly"
_REASON = r"The actor (?:is dead|died) because (?:its|it was|all|because)"
_CONTINUATION = lazy_regex(
    rf"\s*(?:$|(?:class_name|actor_id|pid|name|namespace|ip): |{_REASON}|Worker exit )"
)
_WRAPPED = lazy_regex(r"\s*(?:Worker|Node|RayTask|Lease) ")
_JOB_FAILED = lazy_regex(
    r"Job supervisor actor (?:for \S+ )?died|to get job supervisor|JOB_SUPERVISOR_ACTOR_DIED"
    r"|Job supervisor for job \S+ failed unexpectedly: The actor died"
)

CALLER = scan_for(
    *[_ACTOR_DIED, "The worker died unexpectedly", "WorkerCrashedError", "ActorUnavailableError: "],
    *["exceptions.RayActorError", "exceptions.ActorDiedError"],
    *[
        "Unexpected error occurred: Task was killed",
        "Job supervisor actor ",
        "to get job supervisor",
        "JOB_SUPERVISOR_ACTOR_DIED",
    ],
    regex=rf"{_ACTOR_DIED}|The worker died unexpectedly|^ray\.exceptions\.\w+:?\s*$"
    rf"|ActorUnavailableError: The actor|occurred: Task was killed|{_JOB_FAILED.pattern}",
    before=4,
    after=16,
)
# Healthy clusters log these words too, so alone they count only in pasted text.
REASON_ALONE = scan_for(
    *["The actor is dead because ", "The actor died because its", "Worker exit type: "],
    *["Worker unexpectedly exits with a connection error", "There are some potential root causes"],
    regex=rf"{_REASON}|Worker exit type: |Worker unexpectedly exits|potential root causes",
    before=7,
    files=("*.txt",),
)
RAYLET = scan_for("A worker died or was killed while executing", after=9)
GCS = scan_for("exit_type = SYSTEM_ERROR", regex="Reporting worker exit")


def message_lines(hit: Hit) -> list[Line]:
    """Return the lines of the message that a match of `CALLER`, `RAYLET` or `REASON_ALONE` belongs to."""
    if hit.anchor in REASON_ALONE.anchors:
        return [*(line for line in hit.before if _CONTINUATION.match(line.text)), hit.line]
    continuation = _WRAPPED if hit.anchor in RAYLET.anchors else _CONTINUATION
    return [hit.line, *takewhile(lambda line: continuation.match(line.text), hit.after)]


def parse_fields(text: str, own_ids: bool = False) -> dict[str, str]:
    """Return every field of `_FIELDS`, with "" for those that the message lacks."""
    # Structured logging appends the ids of the process that reports, which are not the dead one's.
    text = text if own_ids else re.sub(r"\b(?:worker|node|actor)_id=\w+", "", text)
    return {name: match[1] if (match := re.search(regex, text)) else "" for name, regex in _FIELDS.items()}


def exit_kind(text: str) -> ExitKind:
    return next((kind for kind, regex in _EXIT_KINDS if re.search(regex, text)), "")


def is_job_failure(text: str) -> bool:
    """Return True if a job's supervisor died. Old releases call that an unexpected error."""
    old_wording = "Unexpected error occurred: (?:The actor died|.*running low on memory)"
    return bool(_JOB_FAILED.search(text) or re.search(old_wording, text))
