"""What a run was started with."""

from collections.abc import Iterator

from raydoctor.facts.base import Facts, optional
from raydoctor.facts.runs.model import Run
from raydoctor.facts.state.tables import jobs


def command_and_variables(facts: Facts, run: Run) -> Iterator[str]:
    yield run.name
    yield from (job.entrypoint for job in optional(jobs, facts) if job.label in run.ids)
