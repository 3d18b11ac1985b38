"""Which process keeps how many bytes in the object store, and what made those objects."""

import re
from collections import Counter, defaultdict

from msgspec import Struct

from raydoctor.facts.base import Facts, optional, view
from raydoctor.facts.performance.tasks import is_internal
from raydoctor.facts.processes.identity import ProcessIdentity
from raydoctor.facts.processes.stack_groups import owner_of
from raydoctor.facts.processes.stacks import StackFrame
from raydoctor.facts.processes.worker_lookup import roster
from raydoctor.facts.state import tables
from raydoctor.facts.state.object_references import references
from raydoctor.logs.model import scan_for
from raydoctor.text.lazy_regex import lazy_regex

PUT = "ray.put"
# An object id ends with its index, little-endian. A process numbers its puts upwards from this one.
_FIRST_PUT = 100_000_001
_CALL_SITE = lazy_regex(r"([^\s|)]+):([^\s:]+):(\d{1,9})")
_STORE = scan_for(
    "Plasma memory usage ",
    regex=r"usage (?P<mib>\d{1,12}) MiB, \d+ objects, (?P<percent>\d{1,6}\.?\d*)% full",
)


class Holding(Struct):
    """The objects of one origin that one process refers to."""

    holder: ProcessIdentity
    # A task's name, `PUT`, or "" if the task is not in the input.
    maker: str
    # Where the user's code made them, if Ray recorded that.
    call_site: StackFrame | None
    references: list[tables.ObjectReference]
    bytes: int
    # The number of calls that made such objects, and which of them, from 1, made these. 0 if that is unknown.
    calls: int
    kept: list[int]
    # One of Ray's libraries made them, as Ray Data does its blocks.
    by_library: bool


@view
def holdings(facts: Facts) -> list[Holding]:
    """Return the largest first. An argument of a task that has yet to run is not held."""
    rows = references(facts)
    # Only an object's owner is sure to know its size.
    sizes = {row.object_id: row.object_size for row in rows if row.object_size > 0}
    # The id of an object that a task has put differs from the task's in its first byte.
    tasks = {task.task_id[2:]: task for task in optional(tables.tasks, facts)} if sizes else {}
    calls: Counter[tuple[str, str]] = Counter()
    numbers = {}
    for each in sorted(tasks.values(), key=lambda task: task.creation_time_ms):
        if each.state == "FINISHED":
            calls[each.job_id, each.name] += 1
            numbers[each.task_id[2:]] = calls[each.job_id, each.name]
    with_data = {task.job_id for task in tasks.values() if task.func_or_class_name == "_map_task"}
    alike = defaultdict(list)
    for row in rows:
        if row.object_id in sizes and row.reference_type not in ("USED_BY_PENDING_TASK", "ACTOR_HANDLE"):
            task = tasks.get(row.task_id[2:])
            maker = PUT if _put_number(row) else task.name if task else ""
            alike[row.ip, row.pid, maker, _call_site(row)].append(row)
    found = []
    for (address, pid, maker, call_site), held in alike.items():
        holder = roster(facts).running(pid, address=address)
        holder = holder.completed_by(ProcessIdentity(role="driver" if held[0].type == "DRIVER" else "worker"))
        task, makers = tasks.get(held[0].task_id[2:]), {row.task_id[2:] for row in held}
        # Each task, like the driver, numbers its own puts.
        if maker == PUT and len(makers) == 1:
            kept = sorted(map(_put_number, held))
            made = kept[-1]
        else:
            kept = sorted(numbers[task_id] for task_id in makers if task_id in numbers)
            made = calls[task.job_id, task.name] if task and kept and tables.is_whole(facts, "tasks") else 0
        is_block = (
            task and maker != PUT and (is_internal(task.func_or_class_name) or task.job_id in with_data)
        )
        by_library = bool(is_block or is_internal(holder.name)) and not call_site
        total = sum(sizes[object_id] for object_id in {row.object_id for row in held})
        found.append(Holding(holder, maker, call_site, held, total, made, kept, by_library))
    return sorted(found, key=lambda holding: -holding.bytes)


def store_capacity(facts: Facts) -> float:
    """Return the bytes that the object stores of all nodes hold together, or 0 if that is unknown."""
    if nodes := optional(tables.node_stats, facts):
        return sum(node.object_store_capacity for node in nodes)
    figures = (hit.groups for hit in facts.any_hits(_STORE))
    return max((100 * 2**20 * int(f["mib"]) / max(float(f["percent"]), 1) for f in figures), default=0)


def _put_number(row: tables.ObjectReference) -> int:
    """Return 1 for the object of a process's first `ray.put`, and so on. A task's result has 0."""
    is_whole = re.fullmatch(r"[0-9a-f]{56}", row.object_id)
    index = int.from_bytes(bytes.fromhex(row.object_id[48:]), "little") if is_whole else 0
    return max(index - _FIRST_PUT + 1, 0)


def _call_site(row: tables.ObjectReference) -> StackFrame | None:
    frames = (
        StackFrame(name, file, int(line)) for file, name, line in _CALL_SITE.findall(row.call_site[:2000])
    )
    return next((frame for frame in frames if owner_of(frame) == "user"), None)
