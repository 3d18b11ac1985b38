"""Read the last lines of every run that the scan did not keep whole, so that no limit costs a run its end."""

from collections import defaultdict

from raydoctor.bundle.model import Member
from raydoctor.facts.base import Facts, view
from raydoctor.facts.pasted import pastes
from raydoctor.logs.excerpts import lines_before, tail_lines
from raydoctor.logs.model import Line, scan_for
from raydoctor.parsers import progress, run_events

JOB_LOG = "job-driver-"
NOTICES = scan_for(
    *run_events.ANCHORS, *progress.TOTAL_ANCHORS, files=(f"{JOB_LOG}*",), dividers=run_events.START_ANCHORS
)
# Of each job's log. All of them share the last size.
_BYTES, _LEAST_BYTES, _ALL_BYTES = 64_000, 6_000, 1_300_000
# Of each run in the part of a long text that is searched like a log.
_LINES = 100


@view
def output_ends(facts: Facts) -> dict[Member, list[Line]]:
    whole = {paste.member: paste.lines[0].number or 0 for paste in pastes(facts) if paste.lines}
    logs = [m for m in facts.bundle.members if m.name.startswith(JOB_LOG) and m.area == "logs"]
    starts: dict[Member, list[int]] = defaultdict(list)
    # A search of the messages in the state tables does not look for runs.
    for hit in facts.scan.hits.get(NOTICES, ()):
        if hit.member not in whole:
            # A RayJob's submitter prints the job's output too.
            logs += [hit.member] * (hit.member.area != "previous-logs" and "ob '" in hit.line.text)
        elif hit.anchor in NOTICES.dividers and 1 < (hit.line.number or 0) < whole[hit.member] + _LINES:
            starts[hit.member].append(min(hit.line.number or 0, whole[hit.member]))
    unique = dict.fromkeys(log for log in logs if log not in whole)
    size = max(min(_ALL_BYTES // (len(unique) or 1), _BYTES), _LEAST_BYTES)
    ends = {log: tail_lines(log, facts.clock, size) for log in unique}
    long = {member: numbers for member, numbers in starts.items() if whole[member] > 1}
    return ends | {
        member: lines_before(member, facts.clock, numbers, _LINES) for member, numbers in long.items()
    }
