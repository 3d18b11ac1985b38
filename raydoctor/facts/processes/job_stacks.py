"""Group the stacks of some jobs' processes, and leave out those of the others."""

from collections.abc import Collection
from dataclasses import replace

from raydoctor.bundle.model import Member
from raydoctor.facts.base import Facts
from raydoctor.facts.processes.stack_groups import StackGroup, stack_groups
from raydoctor.facts.processes.worker_lookup import roster
from raydoctor.logs.model import BUILT_IN_PATTERNS


def stacks_of_jobs(facts: Facts, jobs: Collection[str]) -> list[StackGroup]:
    """A process whose job is not known is left out too, since it may be anybody's."""

    def is_kept(member: Member) -> bool:
        pid = member.name.partition(".")[0].removeprefix("py-spy-")
        if member.area != "stacks":
            return not member.is_pasted
        return pid.isdecimal() and roster(facts).running(int(pid), host=member.host or "").job in jobs

    members = list(filter(is_kept, facts.bundle.members))
    return stack_groups(Facts(replace(facts.bundle, members=members), BUILT_IN_PATTERNS))
