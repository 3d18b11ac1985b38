"""Processes that ended on a failed check, or on another of Ray's fatal log lines."""

from msgspec import Struct
from msgspec.structs import replace

from raydoctor.facts.base import Facts, view
from raydoctor.facts.processes.identity import ProcessIdentity, by_process, writer_of
from raydoctor.facts.processes.worker_lookup import roster
from raydoctor.parsers.failures.fatal_logs import PATTERNS, FatalLog, parse_fatal_log
from raydoctor.parsers.failures.stack_traces import role_in_frames


class FailedCheck(Struct):
    who: ProcessIdentity
    # The same line in several files, starting with the one that has the most frames.
    copies: list[FatalLog]


@view
def failed_checks(facts: Facts) -> list[FailedCheck]:
    def writer(log: FatalLog) -> ProcessIdentity:
        who = writer_of(log.hit)
        return roster(facts).complete(
            replace(who, pid=log.pid or who.pid, role=who.role or role_in_frames(log.frames))
        )

    logs = filter(None, (parse_fatal_log(hit) for pattern in PATTERNS for hit in facts.hits(pattern)))
    return [
        FailedCheck(who, sorted(copies, key=lambda log: -len(log.frames)))
        for who, copies in by_process(logs, writer)
    ]
