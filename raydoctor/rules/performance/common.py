"""What the performance rules share: how long waste must last, free resources, and a process's stack."""

from raydoctor.facts.autoscaler.live_snapshot import live_snapshot
from raydoctor.facts.base import Facts
from raydoctor.resources import Resources

# Workers start, caches fill and queues form in less time than this.
LASTING_SECONDS = 30
NO_STACKS = "There are no stacks to show the line: they need py-spy and the right to trace processes."


def free_resources(facts: Facts) -> Resources:
    return {name: usage.free for name, usage in live_snapshot(facts).usage.items()}


def total_resources(facts: Facts) -> Resources:
    return {name: usage.total for name, usage in live_snapshot(facts).usage.items()}


def describe_free(facts: Facts, resource: str = "CPU") -> str:
    """Return a phrase such as "7 of 8 CPUs free"."""
    free, total = (amounts(facts).get(resource, 0) for amounts in (free_resources, total_resources))
    return f"{round(free, 1):g} of {total:g} {resource}s free"
