"""Count a job's Tune trials in the task table, for a bundle that lacks the job's output."""

from collections import defaultdict

from raydoctor.facts.base import Facts, optional, view
from raydoctor.facts.state.tables import is_whole, tasks
from raydoctor.parsers.tune_status import Trials


@view
def failed_trials_by_job(facts: Facts) -> dict[str, Trials]:
    """Each attempt of a trial is an actor on which Tune calls `train`."""
    attempts: dict[str, set[str]] = defaultdict(set)
    failed: dict[str, set[str]] = defaultdict(set)
    for task in optional(tasks, facts):
        if task.actor_id and task.name.endswith(".train"):
            attempts[task.job_id].add(task.actor_id)
            if "/tune/trainable/" in task.error_message.replace("\\", "/"):
                failed[task.job_id].add(task.actor_id)
    # If any attempt finished, the number of trials is unknown, since it may have been a retry.
    return {
        job: Trials(failed=len(actors), is_complete=actors == attempts[job] and is_whole(facts, "tasks"))
        for job, actors in failed.items()
    }
