"""work-retried: tasks and actor methods that keep raising while their job goes on."""

from collections import Counter, defaultdict
from collections.abc import Iterator

from raydoctor.facts.base import Facts
from raydoctor.facts.exceptions.chains import exception_chains
from raydoctor.facts.performance.tasks import is_internal
from raydoctor.facts.state import tables
from raydoctor.parsers.traceback.context import is_routine, is_symptom
from raydoctor.rules.base import Observation, check, subjects

_MANY, _NOTICEABLE = 3, 0.05
_LIMIT_RETRIES = " If a retry cannot help, list only the errors that pass in `retry_exceptions`."


@check("work-retried")
def failing_calls(facts: Facts) -> Iterator[Observation]:
    by_function = defaultdict(list)
    for task in tables.tasks(facts):
        if task.state in ("FINISHED", "FAILED") and not is_internal(task.func_or_class_name):
            by_function[task.job_id, task.name].append(task)
    attempts = {(task.task_id, task.attempt_number) for task in tables.tasks(facts)}
    for (job_id, name), ended in by_function.items():
        failed = [task for task in ended if task.error_type == "TASK_EXECUTION_EXCEPTION"]
        job = tables.jobs_by_id(facts).get(job_id)
        if len(failed) < _MANY or (job and job.status == "FAILED"):
            continue
        rows = {(task.cited_file, task.cited_line) for task in failed}
        raised = [
            logged
            for logged in exception_chains(facts)
            if logged.record and (logged.record.cited_file, logged.record.cited_line) in rows
            # A caller's failure repeats that of the task that it waited for.
            if logged.pid in (None, logged.record.about.get("pid"))
            if not (is_routine(logged.chain) or is_symptom(logged.chain))
        ]
        if not raised:
            continue
        kinds = Counter(logged.key for logged in raised for _ in range(logged.count))
        usual = max(raised, key=lambda logged: kinds[logged.key])
        retried = sum((task.task_id, task.attempt_number + 1) in attempts for task in failed)
        # A driver can also start another actor in the place of one that raised.
        repeats = max(retried, len({task.actor_id for task in failed}))
        is_often = len(failed) >= _NOTICEABLE * len(ended)
        yield Observation(
            severity="warning" if is_often and repeats >= _MANY else "info",
            title=f"{len(failed):,} of {len(ended):,} attempts of `{name}` failed, "
            f"{'most often ' * (len(kinds) > 1)}with {usual.describe(100, names_worker=False)}",
            summary=f"Ray ran {retried:,} of them again, so the job does not show the error."
            if retried
            else "Ray did not run them again. The caller caught the error, or never asked for the result.",
            remedy=f"Fix `{usual.chain.place}`, or handle the error there.{_LIMIT_RETRIES * bool(retried)}"
            if usual.chain.place
            else "",
            evidence=[usual.evidence],
            repeats=[cited for logged in raised for cited in logged.message_lines],
            key=name,
            subjects=subjects(("job", job_id), ("runs", name.partition(".")[0])),
            count=len(failed),
            times=[
                min(task.end_time_ms for task in failed) / 1000 or None,
                max(task.end_time_ms for task in failed) / 1000 or None,
            ],
            details={"failed": len(failed), "attempts": len(ended), "retried": retried},
        )
