"""Find where each worker and driver is in the user's code, and group those at the same line."""

from collections import defaultdict
from itertools import groupby
from typing import Literal

from msgspec import Struct

from raydoctor.facts.base import Facts, optional, view
from raydoctor.facts.processes.ranks import ranks
from raydoctor.facts.processes.stacks import Stack, StackFrame, stacks
from raydoctor.facts.processes.tables import processes
from raydoctor.facts.state import tables
from raydoctor.logs.evidence import Evidence
from raydoctor.phrases import plural
from raydoctor.text.lazy_regex import lazy_regex

_MAX_NAMED = 20
_MAX_FRAMES = 12
_USERS_ROLES = ("worker", "driver", "descendant", "gpu", "")

# `/home/ray/` and `/tmp/ray/` hold the user's code, so `/ray/` alone is not enough.
_RAY = lazy_regex(r"(?:^|-packages/|(?:^|/)python/)ray/")
_LIBRARY = lazy_regex(r"(?:site|dist)-packages/")
_PYTHON = lazy_regex(r"/lib(?:64)?/python3[\d.t]*/|^<frozen ")
_RAY_SERVICE = lazy_regex(
    r"ray/(?:dashboard|autoscaler|util/client/server|_private/(?:log_mon|runtime_env/agent))"
)
_WRAPPER = lazy_regex(
    r"_?(?:\w*wrapper|wrapped\w*|inner|decorate_context|__call__|_wrapped_call_impl|_call_impl)"
)
_COLLECTIVE = lazy_regex(
    r"_?(?:all_?reduce|all_?gather|all_?to_?all|reduce_?scatter|broadcast|(?:monitored_)?barrier|gather|scatter"
    r"|reduce|recv|init_process_group|init_collective_group|sync_global_devices|process_allgather)\w*"
)
_COLLECTIVE_LIBRARY = lazy_regex(r"/(?:distributed|collective|horovod|deepspeed/comm|multihost_utils)")

Owner = Literal["user", "library", "ray", "python"]


class StackGroup(Struct, kw_only=True):
    """Processes that are at the same line."""

    count: int
    # The first 20 of them, as "Trainer (pid 412 on 10.0.0.5)".
    who: list[str]
    # The user's frame, then its callers, with each run of Ray's frames folded into one entry.
    frames: list[str]
    # The call that the user's frame is in, such as "ray.get" or "all_reduce (distributed_c10d.py:2050)".
    inside: str = ""
    # For a process that is elsewhere while its peers wait together, where the peers are.
    odd_one_out: str = ""
    evidence: Evidence | None = None


class ThreadPosition(Struct, frozen=True):
    """Where a thread is. `frame` is the innermost frame in the user's code, or else in a library."""

    frame: StackFrame
    inside: str
    # True in a call that returns only when all ranks have made it.
    in_collective: bool = False
    # The function that `frame` calls, or "".
    call: str = ""

    def describe(self) -> str:
        return f"`{self.call}`, called from `{self.frame}`" if self.call else f"`{self.frame}`"


class _Process(Struct, frozen=True):
    label: str
    # The job and the class. Processes that share both run the same code.
    peers: tuple[str, str] | None


def owner_of(frame: StackFrame) -> Owner:
    path = frame.filename.replace("\\", "/")
    if _RAY.search(path):
        return "ray"
    if _LIBRARY.search(path):
        return "library"
    # Native frames, and generated code such as `<string>`, with which multiprocessing starts its helpers.
    native = not path.endswith(".py") and not path.startswith(("<stdin>", "<ipython"))
    return "python" if native or _PYTHON.search(path) else "user"


def position_of(stack: Stack) -> ThreadPosition | None:
    """Return None for a thread that runs no user code, such as an idle worker or a library's helper."""
    owners = [owner_of(frame) for frame in stack.frames]
    if "user" in owners:
        index = owners.index("user")
    elif "library" in owners and "ray" in owners[owners.index("library") :]:
        if _RAY_SERVICE.search(stack.frames[-1].filename):
            return None
        outside = (i for i, owner in enumerate(owners) if owner == "library")
        index = next(
            (i for i in outside if "/torch/" not in stack.frames[i].filename), owners.index("library")
        )
    else:
        return None
    calls = [frame for frame in stack.frames[:index][::-1] if not _WRAPPER.fullmatch(_function(frame))]
    collective = next(filter(_is_collective, calls), None)
    call = collective or next(iter(calls), None)
    if call is None:
        return ThreadPosition(stack.frames[index], "")
    api = _api_name(call)
    # Inside `ray.train.report`, a rank that uploads its checkpoint waits for no other.
    waits = collective is not None and "persist_current_checkpoint" not in map(_function, calls)
    return ThreadPosition(stack.frames[index], api or str(call), waits, api or _function(call))


def find_position(facts: Facts, node_id: str, pid: int) -> tuple[ThreadPosition, Evidence] | None:
    """Return where a process is in the user's code, and its stack. The task's thread is preferred."""
    threads = stacks_by_process(facts).get((tables.host_of_node(facts, node_id), pid), [])
    for stack in sorted(threads, key=lambda stack: not stack.thread_name.startswith(("Main", "Training"))):
        if position := position_of(stack):
            return position, stack.cite_frames(position.frame)
    return None


def _function(frame: StackFrame) -> str:
    """Return a frame's function without its class, which Python 3.11 and later include."""
    return frame.name.rpartition(".")[2]


def _is_collective(frame: StackFrame) -> bool:
    is_known = _COLLECTIVE.fullmatch(_function(frame)) and _COLLECTIVE_LIBRARY.search(frame.filename)
    # vLLM's idle workers wait for work in this queue.
    return (bool(is_known) and "shm_broadcast" not in frame.filename) or _api_name(
        frame
    ) == "ray.train.report"


def _api_name(frame: StackFrame) -> str:
    """Return the public name of a blocking Ray function, or "" for any other frame."""
    if owner_of(frame) != "ray":
        return ""
    if frame.name == "report" and "/train/" in frame.filename:
        return "ray.train.report"
    return (
        f"ray.{frame.name}" if frame.filename.endswith("worker.py") and frame.name in ("get", "wait") else ""
    )


@view
def stacks_by_process(facts: Facts) -> dict[tuple[str | None, int], list[Stack]]:
    found = defaultdict(list)
    for stack in optional(stacks, facts):
        found[stack.host, stack.pid].append(stack)
    return found


def stacks_of(facts: Facts, actor: tables.Actor) -> list[Stack]:
    return stacks_by_process(facts).get((tables.host_of_node(facts, actor.node_id), actor.pid), [])


@view
def services(facts: Facts) -> set[tuple[str | None, int]]:
    """Return the host and pid of each process that runs no code of the user's."""
    return {(p.host, p.pid) for p in optional(processes, facts) if p.role not in _USERS_ROLES}


@view
def stack_groups(facts: Facts) -> list[StackGroup]:
    """Return the groups, with the odd ones out first and then the largest. Empty without stacks."""
    names = _names(facts)
    members: dict[ThreadPosition | None, dict[_Process, Stack]] = defaultdict(dict)
    for (host, pid), threads in stacks_by_process(facts).items():
        if (host, pid) in services(facts):
            continue
        name, peers = names.get((host, pid), ("process", None))
        process = _Process(f"{name} (pid {pid} on {tables.host_label(facts, host)})", peers)
        placed = [(position, stack) for stack in threads if (position := position_of(stack))]
        for position, stack in placed:
            members[position].setdefault(process, stack)
        if not placed:
            members[None][process] = threads[0]
    odd = _odd_ones(members)
    groups = []
    for place, found in members.items():
        by_reason: dict[str, dict[_Process, Stack]] = defaultdict(dict)
        for process, stack in found.items():
            by_reason[odd.get(process, "")][process] = stack
        # An idle worker is of interest only when its peers are waiting for it.
        groups += [_group(place, alike, reason) for reason, alike in by_reason.items() if place or reason]
    return sorted(groups, key=lambda group: (not group.odd_one_out, -group.count, group.frames))


def _names(facts: Facts) -> dict[tuple[str | None, int], tuple[str, tuple[str, str] | None]]:
    names: dict[tuple[str | None, int], tuple[str, tuple[str, str] | None]] = {}
    for process in optional(processes, facts):
        if process.title.startswith("ray::") and not process.is_idle_worker:
            name = process.title.removeprefix("ray::").split(" ")[0]
            names[process.host, process.pid] = name, ("", name.partition(".")[0])
        else:
            names[process.host, process.pid] = process.role or process.name, None
    for actor in optional(tables.actors, facts):
        if actor.alive:
            key = tables.host_of_node(facts, actor.node_id), actor.pid
            rank = ranks(facts).get(actor.actor_id)
            name = (actor.repr_name or actor.class_name) if rank is None else f"rank {rank}"
            names[key] = name, (actor.job_id, actor.class_name)
    return names


def _odd_ones(members: dict[ThreadPosition | None, dict[_Process, Stack]]) -> dict[_Process, str]:
    """Find processes that are missing from a collective, or from a line where all their peers are."""
    by_peers: dict[tuple[str, str], dict[ThreadPosition | None, set[_Process]]] = defaultdict(
        lambda: defaultdict(set)
    )
    for position, found in members.items():
        for process in found:
            if process.peers:
                by_peers[process.peers][position].add(process)
    odd: dict[_Process, str] = {}
    for places in by_peers.values():
        everyone = set().union(*places.values())
        crowds = [(position, there) for position, there in places.items() if position]
        for position, there in sorted(crowds, key=lambda crowd: (crowd[0].in_collective, len(crowd[1]))):
            others = everyone - there
            if position.in_collective:
                stands_out = len(others) < len(there) or len(others) == 1 == len(there) == _count_collectives(
                    crowds
                )
            else:
                stands_out = len(others) == 1 and len(there) >= 3
            if stands_out:
                verb = ("waits in" if len(there) == 1 else "wait in") if position.in_collective else "are in"
                call = f"{position.inside}, called from " if position.inside else ""
                odd |= dict.fromkeys(others, f"{plural(len(there), 'peer')} {verb} {call}{position.frame}")
    return odd


def _count_collectives(crowds: list[tuple[ThreadPosition, set[_Process]]]) -> int:
    return sum(position.in_collective for position, _ in crowds)


def _group(position: ThreadPosition | None, found: dict[_Process, Stack], odd_one_out: str) -> StackGroup:
    stack = next(iter(found.values()))
    frames = (
        _folded(stack.frames[stack.frames.index(position.frame) :]) if position else ["(idle: no user code)"]
    )
    return StackGroup(
        count=len(found),
        who=[process.label for process in found][:_MAX_NAMED],
        frames=frames,
        inside=position.inside if position else "",
        odd_one_out=odd_one_out,
        evidence=stack.cite(frames[0]),
    )


def _folded(frames: list[StackFrame]) -> list[str]:
    shown: list[str] = []
    kept = (frame for frame in frames if owner_of(frame) != "python")
    for is_rays, run in groupby(kept, key=lambda frame: owner_of(frame) == "ray"):
        names = list(map(str, run))
        shown += [f"({plural(len(names), 'Ray frame')})"] if is_rays else names
    if len(shown) > _MAX_FRAMES:
        shown[_MAX_FRAMES:] = [f"({len(shown) - _MAX_FRAMES} more)"]
    return shown
