"""Contrast a failure with what worked: the same task on other nodes, or an earlier job like it."""

import math
from collections import defaultdict
from collections.abc import Collection

from raydoctor.facts.base import Facts, optional
from raydoctor.facts.job_settings import (
    Difference,
    differences,
    job_differences,
    masked_job_settings,
    program,
)
from raydoctor.facts.node_settings import node_settings
from raydoctor.facts.runs.model import Run
from raydoctor.facts.state.tables import is_whole, jobs, nodes_by_id, tasks
from raydoctor.phrases import listing, plural, shorten

# Failures that chance would put on those very nodes more often than once in this many times are not reported.
_ODDS = 10
_MOST_SHOWN = 5
_OWN_FAILURES = ("TASK_EXECUTION_EXCEPTION", "WORKER_DIED", "RUNTIME_ENV_SETUP_FAILED", "OUT_OF_MEMORY")


def failing_nodes(facts: Facts, run: Run, names: Collection[str]) -> tuple[str, str]:
    """If one of these tasks fails only on some nodes, say so and how they differ, and return a remedy too."""
    failed, passed = defaultdict(set), defaultdict(set)
    for task in optional(tasks, facts) if is_whole(facts, "tasks") else ():
        if task.name in names and task.job_id in run.ids and task.node_id:
            if task.error_type in _OWN_FAILURES:
                failed[task.node_id].add(task.task_id)
            elif task.state == "FINISHED":
                passed[task.node_id].add(task.task_id)
    bad, good = (sum(map(len, by_node.values())) for by_node in (failed, passed))
    if failed.keys() & passed.keys() or math.comb(min(bad, _ODDS) + good, good) < _ODDS:
        return "", ""
    known = nodes_by_id(facts)
    where = listing(known[node].label if node in known else node[:8] for node in failed)
    text = (
        f"It fails only on {'node' if len(failed) == 1 else 'nodes'} {where}: none of {plural(bad, 'task')} "
        f"passed there, and all {good:,} did on {plural(len(passed), 'other node')}."
    )
    apart = _set_apart(facts, failed, passed)
    if found := [difference for of_source in apart.values() for difference in of_source]:
        text += f" What differs there: {_described(found, '{new}, not {old}')}."
    pins = [f"{name}=={old}" for name, old, _ in apart["packages"] if old]
    if 0 < len(pins) <= _MOST_SHOWN:
        return text, f"Run `pip install {' '.join(pins)}` on {where}, and restart Ray there."
    is_set_up_otherwise = pins or apart["raylet"]
    return text, f"Give {where} the image and variables of the other nodes." if is_set_up_otherwise else ""


def _set_apart(facts: Facts, failed: Collection[str], passed: Collection[str]) -> dict[str, list[Difference]]:
    """Return, by source, the settings in which every failing node differs from every other in one way."""
    bad, good = ([node_settings(facts, node) for node in list(nodes)[:8]] for nodes in (failed, passed))
    found = {}
    for source in bad[0]:
        pairs = [differences(g[source], b[source]) for g in good for b in bad if g[source] and b[source]]
        found[source] = [one for one in next(iter(pairs), []) if all(one in pair for pair in pairs)]
    return found


def since_last_success(facts: Facts, run: Run) -> str:
    """Say what changed since the last job that ran the same program and succeeded."""
    # Ray lists every plain driver that has ended as SUCCEEDED, so only submitted jobs count.
    submitted = [job for job in optional(jobs, facts) if job.submission_id]
    bad = next((job for job in submitted if job.label in run.ids and job.status == "FAILED"), None)
    if not bad:
        return ""
    earlier = [job for job in submitted if job.status == "SUCCEEDED" and job.start_time < bad.start_time]
    alike = [job for job in earlier if program(job) == program(bad)]
    if not (good := max(alike, key=lambda job: job.start_time, default=None)):
        return ""
    found = list(job_differences((facts, facts), good, bad))
    lead = f"Job {shorten(good.label, 80)} ran the same program earlier, and succeeded."
    changed = f" What changed since: {_described(found, '{new}, was {old}')}." if found else ""
    if masked := masked_job_settings(good, bad):
        changed += f" Masking hides whether these changed: {listing(masked, _MOST_SHOWN)}."
    return lead + (changed or " Its command was the same.")


def _described(found: list[Difference], form: str) -> str:
    def quoted(value: str | None) -> str:
        return "absent" if value is None else f"`{shorten(value.replace('`', ''), 80)}`"

    parts = [
        f"{name} {form.format(old=quoted(old), new=quoted(new))}" for name, old, new in found[:_MOST_SHOWN]
    ]
    return "; ".join(parts) + f"; and {len(found) - _MOST_SHOWN:,} more" * (len(found) > _MOST_SHOWN)
