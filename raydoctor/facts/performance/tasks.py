"""The user's tasks by job and function, with their timings."""

from collections import defaultdict
from functools import cached_property

from msgspec import Struct

from raydoctor.facts.base import Facts, view
from raydoctor.facts.processes.identity import OWN_NAME
from raydoctor.facts.state import tables
from raydoctor.facts.state.rows import Task
from raydoctor.text.lazy_regex import lazy_regex

# Ray's libraries run these for their own purposes, also while a job hangs. Their rules read other sources.
_INTERNAL = lazy_regex(
    r"(?:JobSupervisor|_StatsActor|ActorLocationTracker|_?Autoscaling(?:Coordinator|Requester)\w*|MapWorker\(.*"
    r"|_MapWorker|SplitCoordinator|_?RayTrainWorker|TrainController|SynchronizationActor|TrainStateActor"
    r"|PreemptionWatcher|PlacementGroupCleaner|DatasetManager|ImplicitFunc|_Inner|ServeController|ServeReplica:.*|\w*ProxyActor"
    rf"|_QueueActor|_map_task|bundle_reservation_check_func|{OWN_NAME}\w*)(?:\..*)?"
)


class Function(Struct, dict=True):
    """The tasks of one remote function or actor method in one job."""

    job_id: str
    name: str
    # Oldest first. On a busy cluster this is only a sample.
    finished: list[Task] = []
    running: list[Task] = []
    waiting: list[Task] = []

    @cached_property
    def durations(self) -> list[float]:
        """The seconds that the finished tasks ran, shortest first."""
        return sorted(max(task.end_time_ms - task.start_time_ms, 0) / 1000 for task in self.finished)

    def percentile(self, percent: int) -> float:
        return self.durations[min(len(self.durations) * percent // 100, len(self.durations) - 1)]


def is_internal(name: str) -> bool:
    """Return True for a function, actor class or method that belongs to Ray's libraries."""
    return bool(_INTERNAL.fullmatch(name))


@view
def functions(facts: Facts) -> list[Function]:
    found: dict[tuple[str, str], Function] = {}
    for task in sorted(tables.tasks(facts), key=lambda task: task.creation_time_ms):
        if task.type not in ("NORMAL_TASK", "ACTOR_TASK") or is_internal(task.func_or_class_name):
            continue
        function = found.setdefault((task.job_id, task.name), Function(task.job_id, task.name))
        if task.running:
            # A row can arrive before the event that has its start.
            function.running += [task] if task.start_time_ms else []
        elif task.state == "FINISHED":
            function.finished += [task] if task.start_time_ms and task.end_time_ms else []
        elif task.state not in ("FAILED", "NIL"):
            function.waiting.append(task)
    return list(found.values())


@view
def running_jobs(facts: Facts) -> dict[str, list[Function]]:
    """Return the functions of each job that has not ended, by job id."""
    ended = {job_id for job_id, job in tables.jobs_by_id(facts).items() if job.finished}
    found = defaultdict(list)
    for function in functions(facts):
        if function.job_id not in ended and facts.clock.now:
            found[function.job_id].append(function)
    return dict(found)


def seconds_since(facts: Facts, milliseconds: float) -> float:
    """Return the time from a task's timestamp to the collection, or 0 if either is unknown."""
    return max(facts.clock.now - milliseconds / 1000, 0) if facts.clock.now and milliseconds else 0
