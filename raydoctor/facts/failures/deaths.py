"""Workers and actors that have died, each with all of Ray's messages about it."""

from functools import cached_property

from msgspec import Struct
from msgspec.structs import replace

from raydoctor.facts.base import Facts, view
from raydoctor.facts.failures.death_notices import Notice, Source, notices
from raydoctor.facts.processes.identity import ProcessIdentity, by_process
from raydoctor.facts.processes.worker_lookup import roster
from raydoctor.parsers.failures.worker_deaths import ExitKind, exit_kind, parse_fields


class Death(Struct, dict=True):
    who: ProcessIdentity
    notices: list[Notice]

    @cached_property
    def exit_kind(self) -> ExitKind:
        return exit_kind(" ".join(notice.text for notice in self.notices))

    @cached_property
    def fields(self) -> dict[str, str]:
        return parse_fields("\n".join(notice.text for notice in self.notices))

    @property
    def time(self) -> float | None:
        """The time of death. The GCS and the raylet notice at once, but a caller may ask much later."""
        timed = [n for n in self.notices if n.time]
        prompt = [n for n in timed if n.source in ("gcs", "raylet")]
        # The copy in a driver's log has no time of its own, only that of some line above it.
        dated = [n for n in prompt if "job-driver-" not in n.evidence.file]
        return min((n.time for n in dated or prompt or timed if n.time), default=None)

    def reported_by(self, *sources: Source) -> bool:
        return any(notice.source in sources for notice in self.notices)


@view
def deaths(facts: Facts) -> list[Death]:
    named = [replace(notice, who=roster(facts).complete(notice.who)) for notice in notices(facts)]
    return [Death(who, group) for who, group in by_process(named, lambda notice: notice.who)]
