"""Tell from a traceback whether it ended its program, and whether it only reports another failure."""

import re
from itertools import pairwise

from raydoctor.parsers.traceback.model import RAY, ExceptionChain, Relation
from raydoctor.parsers.traceback.root import WRAPPERS
from raydoctor.parsers.traceback.syntax import HEADER
from raydoctor.text.lazy_regex import lazy_regex

# What Python, asyncio, multiprocessing, Ray and Tune print before a traceback that the program outlives.
_SURVIVED = lazy_regex(
    r"Exception (?:in thread|ignored|in callback)|Error in (?:atexit|sys\.excepthook)|--- Logging error|"
    r"exception was never retrieved|Process [\w:-]+:$|Unhandled error \(suppress|Trial task failed"
    # It is inside a string that the program printed, such as a tool's answer to a model.
    r"|[=:(,] ?b?['\"]$",
    re.MULTILINE,
)
_LOGGED = lazy_regex(r"\b(?:ERROR|WARN(?:ING)?|INFO|DEBUG)\b")
# Hydra removes the outer frames, prints the rest and exits.
_HYDRA = "Error executing job with overrides"
_ENTRY_POINTS = ("<module>", "_run_module_as_main")
_TRIAL = lazy_regex(r"(?:Trial task failed for trial|Trial) (\S+?)(?::? Error |$)", re.MULTILINE)

DEATHS = ("ActorDiedError", "RayActorError", "ActorUnavailableError", "WorkerCrashedError", "NodeDiedError")
# Two of the wrappers are also raised with a message of their own.
_SYMPTOM_TYPES = (WRAPPERS - {"RaySystemError", "TuneError"}) | {
    *DEATHS,
    *("OwnerDiedError", "RayChannelError", "RayChannelTimeoutError", "GetTimeoutError", "TaskCancelledError"),
    *("DistBackendError", "DistNetworkError", "DistStoreError", "ChildFailedError", "ProcessExitedException"),
    *(
        "EngineDeadError",
        "AsyncEngineDeadError",
        "WorkerHealthCheckFailedError",
        "WorkerGroupStartupFailedError",
    ),
    *(
        "CalledProcessError",
        "BrokenProcessPool",
        "BrokenPipeError",
        "EOFError",
        "CancelledError",
        "SystemExit",
    ),
}
_SYMPTOM_MESSAGE = lazy_regex(
    r"(?i)\b(?:see|check|inspect)\b.{0,30}\b(?:above|logs?|previous)\b|root cause|exited unexpectedly"
    r"|(?:closed|reset) by (?:remote )?peer|Timed out waiting|communicator was aborted"
    r"|collective operation timeout|^Exception in \w+ thread$"
    r"|Deploying application .* failed|failed to start \d+ times|No best trial found|did not complete"
)
_FAILED_REQUEST = lazy_regex(
    r"(?i)time[d ]*out|connect|rpc|unavailable|\b(?:failed|unable|could not|died|dead|lost)\b|^Ray\w+Error"
)
_CONTROL_FLOW = ("KeyboardInterrupt", "SystemExit", "CancelledError", "GeneratorExit", "TaskCancelledError")
_ROUTINE_MESSAGE = lazy_regex(
    r"Failed to look up actor with name|Cannot write to closing transport"
    r"|killed by `ray\.kill`|INTENDED_|all references to the actor were removed|because its job has finished"
    # Train tries again for ever, and the scheduling rules report the wait.
    r"|The worker group startup timed out"
)
# An agent logs these for as long as there is no dashboard or no internet.
_ROUTINE_INTRODUCTION = lazy_regex(
    r"Report event failed|Connect to dashboard failed|Usage report (?:failed|request)"
    r"|Error updating node stats|Exception ignored|Error in atexit"
)
# Older dashboards trip over any node that has left, or one that shared its address.
_ROUTINE_SOURCE = ("assert len(node_ids) == len(responses)", "assert ip in self._ip_to_node_id")
_ENDS_ACTOR = lazy_regex("in its creation task|failed to import on the worker|Worker exits unexpectedly")


def ends_program(chain: ExceptionChain) -> bool | None:
    """Return whether nothing caught the exception, or None if the traceback does not show that.

    A traceback begins at the function that caught it, so an uncaught one begins at the program's entry point.
    """
    is_child = any(frame.function == "spawn_main" for frame in chain.surfaced.frames[:2])
    if is_child or _SURVIVED.search(chain.introduction):
        return False
    if chain.from_notebook or _HYDRA in chain.introduction:
        return True
    # The frames of a wrapped exception, and those after a task's header, are another process's.
    own = [e for e in chain.exceptions if e.frames and e.relation is not Relation.WRAPPED]
    callers = [
        e for e, inner in pairwise(chain.exceptions) if e in own and inner.relation is Relation.WRAPPED
    ]
    starts = (e.frames[0] for e in [*(e for e in own[-1:] if not e.task), *callers[:1]])
    if outermost := next((frame for frame in starts if frame.function in _ENTRY_POINTS), None):
        # Ray's daemons and workers are programs too, but not the user's.
        return outermost.package != RAY or not outermost.file.endswith(".py")
    first = chain.exceptions[0]
    is_whole = HEADER in chain.first_line.text and first.frames and not chain.task
    was_caught_by_ray = is_whole and first.frames[0].package == RAY and len(chain.exceptions) == 1
    return False if was_caught_by_ray or (_LOGGED.search(chain.introduction) and chain.root.frames) else None


def is_symptom(chain: ExceptionChain) -> bool:
    """Return whether the root exception only says that some other process failed."""
    root = chain.root
    if _ROUTINE_MESSAGE.search(root.message[:2000]):
        return False
    return root.type in _SYMPTOM_TYPES or not root.type or bool(_SYMPTOM_MESSAGE.search(root.message[:600]))


def is_reaction(chain: ExceptionChain) -> bool:
    """Return whether it may be how a caller notices a fault elsewhere: a symptom, or Ray's failed request."""
    is_rays = not chain.raised_by or chain.raised_by.package == RAY
    return is_symptom(chain) or (is_rays and bool(_FAILED_REQUEST.search(str(chain.root)[:600])))


def is_routine(chain: ExceptionChain) -> bool:
    """Return whether healthy clusters log it: at start-up, at shutdown, or for a requested action."""
    return bool(
        chain.root.type in _CONTROL_FLOW
        or _ROUTINE_MESSAGE.search(chain.root.message[:2000])
        or _ROUTINE_INTRODUCTION.search(chain.introduction)
        or any(line.text.strip().startswith(_ROUTINE_SOURCE) for line in chain.source_lines)
    )


def ends_actor(chain: ExceptionChain) -> bool:
    """Return whether it kept an actor from starting, or ended its worker."""
    texts = (chain.introduction, *(e.message[:300] for e in chain.exceptions))
    return bool(chain.task and chain.task.is_constructor) or any(map(_ENDS_ACTOR.search, texts))


def failed_trial(chain: ExceptionChain) -> str | None:
    """Return the name of the Tune trial that raised, or failing that the pid of its actor."""
    if named := _TRIAL.search(chain.introduction):
        return named[1]
    tasks = (e.task for e in chain.exceptions if e.task and e.task.name.endswith(".train"))
    is_tune = any("/tune/" in frame.file.replace("\\", "/") for e in chain.exceptions for frame in e.frames)
    return next((f"pid {task.pid}" for task in tasks), None) if is_tune else None
