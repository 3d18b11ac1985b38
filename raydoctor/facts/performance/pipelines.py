"""Ray Data's pipelines, from the progress reports in the logs."""

from collections import defaultdict
from collections.abc import Callable
from statistics import fmean

from msgspec import Struct

from raydoctor.facts.base import Facts, Missing, optional, view
from raydoctor.facts.performance.jobs import job_of, may_be_running, of_this_session
from raydoctor.facts.performance.metrics import select
from raydoctor.facts.state import tables
from raydoctor.logs.evidence import Evidence
from raydoctor.logs.model import Hit, scan_for
from raydoctor.parsers.ray_data import OperatorStatus, parse_driver_report, parse_log_report

_LOG_REPORT = scan_for("Execution Progress:", before=20, after=20, files=("ray-data-*",))
# This file mixes all datasets. Only older versions of Ray write no other.
_SHARED_LOG_REPORT = scan_for("Execution Progress:", after=20, files=("ray-data.log",))
_DRIVER_REPORT = scan_for("= Running Dataset: ", regex=r"Running Dataset: (?P<dataset>\S+)", after=48)
_STARTED = scan_for("Starting execution of Dataset ", regex=r"of Dataset (?P<dataset>\S+)\. ")
DATASET_FINISHED = scan_for(" execution finished in ", regex=r"(?:Dataset (?P<dataset>\S+))? execution fin")
# A running pipeline is judged by its recent past.
_WINDOW_SECONDS = 300
_SILENT_SECONDS = 30
# The share of the reports in which something must hold to count as lasting.
_MOSTLY = 0.8
# Parsing a report takes about a millisecond, and a long job writes 17,000 a day.
_MAX_REPORTS, _MAX_DATASETS = 60, 30


class Operator(Struct, eq=False):
    # One for each report, oldest first.
    statuses: list[OperatorStatus]
    seconds: float
    evidence: Evidence

    @property
    def last(self) -> OperatorStatus:
        return self.statuses[-1]

    @property
    def name(self) -> str:
        return self.last.name

    @property
    def done(self) -> int:
        return self.last.done - self.statuses[0].done

    def mostly(self, condition: Callable[[OperatorStatus], object]) -> bool:
        return fmean(bool(condition(status)) for status in self.statuses) >= _MOSTLY

    def mean(self, figure: Callable[[OperatorStatus], float]) -> float:
        return fmean(map(figure, self.statuses))

    @property
    def work_seconds(self) -> float | None:
        """The time that its tasks spent making blocks. The driver's output does not say."""
        first, last = (s.metrics.get("block_generation_time") for s in (self.statuses[0], self.last))
        return None if first is None or last is None else max(last - first, 0)

    @property
    def busy(self) -> float:
        """How many of its tasks or actors were working, on average."""
        if self.work_seconds is not None and self.seconds:
            return self.work_seconds / self.seconds
        return self.mean(lambda status: min(status.tasks, status.actors or status.tasks))

    @property
    def is_saturated(self) -> bool:
        """True if it ran all the tasks or actors that it is allowed, nearly all the time."""
        if self.last.actors:
            steady = self.mostly(lambda status: status.actors == self.last.actors)
            # Ray's timing leaves out the transfer of blocks, so a backlog also counts.
            behind = self.mostly(lambda s: s.queued and s.tasks >= s.actors and not s.backpressure)
            working = self.work_seconds is not None and self.busy >= _MOSTLY * self.last.actors
            return steady and (behind or working)
        return self.mostly(lambda s: s.tasks and s.queued and "ConcurrencyCap" in s.backpressure)


class ConsumerTimes(Struct):
    """The seconds that the loop over a dataset spent in its own code, and waiting after its first batch."""

    working: float
    waiting: float
    evidence: list[Evidence]

    @property
    def waiting_share(self) -> float:
        return self.waiting / (self.working + self.waiting)


class Pipeline(Struct, eq=False):
    dataset: str
    # A job id, a submission id, or "".
    job: str
    operators: list[Operator]
    start: float
    end: float
    # The last report after which it is known to have produced output, or 0.
    last_output: float
    ongoing: bool
    finished: bool
    consumer: ConsumerTimes | None
    # The CPUs and GPUs that Ray Data allowed it, if the logs say.
    limits: dict[str, float] = {}

    @property
    def seconds(self) -> float:
        return self.end - self.start

    @property
    def is_split(self) -> bool:
        """True if it feeds several readers, as it does in Ray Train."""
        return self.operators[-1].name.startswith("split(")

    @property
    def waits_for_consumer(self) -> bool:
        if self.consumer:
            return self.consumer.waiting_share <= 1 - _MOSTLY
        return self.operators[-1].mostly(_has_unread_output)

    @property
    def limiting(self) -> Operator | None:
        """The last saturated operator. Those before it are held back, and those after it wait for input."""
        saturated = (operator for operator in self.operators[::-1] if operator.is_saturated)
        return None if self.waits_for_consumer else next(saturated, None)


def _has_unread_output(status: OperatorStatus) -> bool:
    # Ray logs just after it has queued new blocks, so a few are there even if the consumer is fast.
    unread = status.metrics.get("num_external_outqueue_blocks", 0)
    return unread >= (1 if status.backpressure and not status.tasks else 10 * max(status.tasks, 1))


@view
def pipelines(facts: Facts) -> list[Pipeline]:
    in_driver, in_log = defaultdict(list), defaultdict(list)
    for hit in _current(facts.hits(_DRIVER_REPORT)):
        in_driver[hit.groups["dataset"]].append(hit)
    for hit in _current(facts.hits(_LOG_REPORT)):
        if not hit.member.is_pasted or hit.member.name.startswith("ray-data-"):
            in_log[hit.member.name.removeprefix("ray-data-").partition(".log")[0]].append(hit)
    ends = {name: max(hit.time or 0 for hit in hits) for name, hits in (in_driver | in_log).items()}
    latest = sorted(ends, key=ends.__getitem__)[-_MAX_DATASETS:]
    found = [_read(facts, name, in_log[name], in_driver[name]) for name in latest]
    shared = _current(facts.hits(_SHARED_LOG_REPORT))
    if not found:
        by_plan = defaultdict(list)
        for hit in shared[-_MAX_REPORTS:]:
            by_plan[tuple(status.name for status in parse_log_report((), hit.after))].append(hit)
        found = [_read(facts, "", hits, []) for hits in by_plan.values()]
    readable = [pipeline for pipeline in found if pipeline]
    if readable and not latest and not any(hit.member.is_pasted for hit in shared):
        facts.note_partial("this version of Ray Data does not log why it holds an operator back")
    if shared and not readable:
        raise Missing("this version of Ray Data does not log its operators' queues in a known form")
    return readable


def _current(hits: list[Hit]) -> list[Hit]:
    return [hit for hit in of_this_session(hits) if hit.time]


def _read(facts: Facts, dataset: str, in_log: list[Hit], in_driver: list[Hit]) -> Pipeline | None:
    # Several logs have a copy of each report for the driver.
    by_time = {hit.time or 0: hit for hit in in_log or in_driver}
    times = sorted(by_time)
    finished = any(
        hit.groups.get("dataset", "") == dataset and (hit.time or 0) >= times[-1]
        for hit in facts.hits(DATASET_FINISHED)
    )
    job = _job_of(facts, dataset, in_driver)
    recent = times[-1] > (facts.clock.now or times[-1] + _SILENT_SECONDS) - _SILENT_SECONDS
    ongoing = may_be_running(facts, job) and recent and not finished
    times = [time for time in times if finished or time >= times[-1] - _WINDOW_SECONDS]
    reports = [
        (time, parse_log_report(hit.before, hit.after) if in_log else parse_driver_report(hit.after)[0])
        for time in times[:: -(len(times) // _MAX_REPORTS + 1)][::-1]
        for hit in [by_time[time]]
    ]
    # The last report can be cut short.
    size = max(len(statuses) for _, statuses in reports)
    reports = [report for report in reports if len(report[1]) == size]
    if not size:
        return None
    # Start-up, before the first output, says nothing about the steady state.
    reports = [report for report in reports if report[1][-1].done] or reports
    (start, _), (end, _) = reports[0], reports[-1]
    columns = zip(*(statuses for _, statuses in reports), strict=True)
    operators = [Operator(list(c), end - start, c[-1].line.cite(by_time[end].member)) for c in columns]
    latest = max(in_driver, key=lambda hit: hit.time or 0, default=None)
    limits = parse_driver_report(latest.after)[1] if latest else {}
    consumer = _consumer(facts, dataset)
    last_output = max((time for time, row in reports if row[-1].done < operators[-1].last.done), default=0)
    return Pipeline(dataset, job, operators, start, end, last_output, ongoing, finished, consumer, limits)


def _job_of(facts: Facts, dataset: str, in_driver: list[Hit]) -> str:
    started = [hit for hit in facts.hits(_STARTED) if hit.groups["dataset"] == dataset]
    # Ray relays the lines of the actor that runs a split dataset to every driver, so ask whose actor it is.
    relayed = {(hit.line.origin.name, hit.line.origin.pid) for hit in (*started, *in_driver)}
    owners = {a.job_id for a in optional(tables.actors, facts) if (a.class_name, a.pid) in relayed}
    own = [hit for hit in (*started, *in_driver) if hit.line.origin.worker_id or not hit.line.origin.pid]
    for jobs in ({job_of(facts, hit) for hit in own}, owners, {job_of(facts, hit) for hit in started}):
        if len(jobs := jobs - {""}) == 1:
            return jobs.pop()
    # A driver that was not submitted as a job has no log, but its tasks are named after the operators.
    mappers = {task.job_id for task in optional(tables.tasks, facts) if is_data_task(task)}
    return mappers.pop() if len(mappers) == 1 else ""


def is_data_task(task: tables.Task) -> bool:
    return task.func_or_class_name.startswith(("_map_task", "MapWorker(", "_MapWorker"))


def _consumer(facts: Facts, dataset: str) -> ConsumerTimes | None:
    """Of several loops over a split dataset, return the one that waits most: the others wait for it."""
    waiting = select(facts, "ray_data_iter_total_blocked_seconds", dataset=dataset)
    name, _, epoch = dataset.rpartition("_")
    if epoch.isdecimal():
        # The readers of a split label an epoch with the number of the one before.
        earlier = select(facts, "ray_data_iter_total_blocked_seconds", dataset=f"{name}_{int(epoch) - 1}")
        waiting = [
            series for series in earlier if series.labels.get("split", "no_split") != "no_split"
        ] or waiting
    loops = []
    for series in waiting:
        working, first = (
            sum(each.increase for each in select(facts, f"ray_data_iter_{part}_seconds", **series.labels))
            for part in ("user", "time_to_first_batch")
        )
        loops.append(ConsumerTimes(working, max(series.increase - first, 0), [series.evidence]))
    timed = (loop for loop in loops if loop.working > 0)
    return max(timed, key=lambda loop: loop.waiting_share, default=None)
