"""Find the runs in what drivers printed: job logs, Slurm's output files, notebooks and pasted text."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator

from msgspec import Struct

from raydoctor.bundle.model import Member
from raydoctor.facts.base import Facts
from raydoctor.facts.exceptions.chains import exception_chains, lines_without_events
from raydoctor.facts.exceptions.model import LoggedException
from raydoctor.facts.pasted import pastes
from raydoctor.facts.runs.endings import STARTS, Seen, read_ending
from raydoctor.facts.runs.model import Output, Run, RunKind, run_source
from raydoctor.logs import origins
from raydoctor.logs.evidence import Position
from raydoctor.logs.excerpts import tail_lines
from raydoctor.logs.model import Line, scan_for
from raydoctor.parsers import progress, run_events, tune_status
from raydoctor.parsers.run_events import Event
from raydoctor.parsers.traceback.context import ends_program

_JOB_LOG = "job-driver-"
_EVENTS = scan_for(*run_events.ANCHORS, files=(f"{_JOB_LOG}*",))
# Progress is read from the end of a job's log, which costs a second pass over it.
_TAIL_BYTES, _MAX_TAILS = 64_000, 20
# Several tasks of one Slurm step connect within moments of each other.
_SAME_START_SECONDS = 60
_MAX_EXCERPT_LINES = 2000
_ENDINGS = (Event.JOB_SUCCEEDED, Event.JOB_FAILED, Event.JOB_STOPPED, Event.LIBRARY_FINISHED, Event.SIGNALLED)


class _Part(Struct):
    """The events and tracebacks of one run in a file."""

    start: Position
    events: list[Seen] = []
    exceptions: list[LoggedException] = []
    has_ended: bool = False


@run_source
def runs_in_output(facts: Facts) -> Iterator[Run]:
    events: dict[Member, list[Seen]] = defaultdict(list)
    for hit in facts.hits(_EVENTS):
        event = run_events.parse(hit.line.text)
        # A worker's crash or its own ray.init() is not the driver's, but a worker may run the training loop.
        is_relayed = (hit.line.origin.pid or hit.line.origin.name) and "slurmstepd" not in hit.line.text
        is_quoted = (hit.member, hit.line.position) in lines_without_events(facts)
        if event and not is_quoted and (not is_relayed or event.event is Event.LIBRARY_FINISHED):
            events[hit.member].append(Seen(event, hit.line))
    exceptions: dict[Member | None, list[LoggedException]] = defaultdict(list)
    for logged in exception_chains(facts):
        exceptions[logged.member].append(logged)

    texts = {paste.member: paste.lines for paste in pastes(facts)}
    job_logs = [m for m in facts.bundle.members if m.name.startswith(_JOB_LOG) and m.area == "logs"]
    job_logs.sort(key=lambda member: -max((seen.line.time or 0 for seen in events[member]), default=0))
    texts |= {member: [] for member in job_logs[_MAX_TAILS:]}
    texts |= {member: tail_lines(member, facts.clock, _TAIL_BYTES) for member in job_logs[:_MAX_TAILS]}
    # A RayJob's submitter prints the job's output too.
    submitters = [m for m, seen in events.items() if any(s.event.job for s in seen) and m not in texts]
    submitters = [member for member in submitters if member.area != "previous-logs"]
    texts |= {member: tail_lines(member, facts.clock, _TAIL_BYTES) for member in submitters[:_MAX_TAILS]}
    found = [
        run
        for member, lines in texts.items()
        for run in _runs(member, lines, events[member], exceptions[member])
    ]
    names = Counter(run.name for run in found)
    for run in found:
        if run.kind is RunKind.PROGRAM and run.output and names[run.name] > 1:
            run.name = f"{run.output.file.rpartition('/')[0]}/{run.name}"
        yield run


def _runs(
    member: Member, lines: list[Line], events: list[Seen], exceptions: list[LoggedException]
) -> Iterator[Run]:
    job = origins.of_file(member.name).job_id if member.name.startswith(_JOB_LOG) else None
    parts = [_Part(Position(), events, exceptions)] if job else _split(events, exceptions)
    has_start = job or any(seen.event.event in (Event.RAY_CONNECTED, Event.EVERY_CELL_RAN) for seen in events)
    is_excerpt = not has_start and len(lines) <= _MAX_EXCERPT_LINES
    for number, part in enumerate(parts, 1):
        end = parts[number].start if number < len(parts) else None
        output = Output(file=member.cited_as, start=part.start, end=end, is_excerpt=is_excerpt)
        own = (
            [line for line in lines if output.holds(output.file, line.position)] if len(parts) > 1 else lines
        )
        run = _run(member, output, own, part, job)
        if end is None:
            run.ids.add(member.cited_as)
        if run.kind is RunKind.PROGRAM and len(parts) > 1:
            run.name += f" #{number}"
        relays_workers = not is_excerpt and any(line.origin.pid for line in own)
        if job or part.events or part.exceptions or run.progress or run.trials or relays_workers:
            yield run


def _split(events: list[Seen], exceptions: list[LoggedException]) -> list[_Part]:
    """A start begins a new run if the one before it has ended, or had such a start a while ago."""
    parts = [_Part(Position())]
    items: list[Seen | LoggedException] = [*events, *exceptions]
    for item in sorted(items, key=lambda item: item.line.position):
        part = parts[-1]
        if isinstance(item, LoggedException):
            part.exceptions.append(item)
            part.has_ended |= bool(ends_program(item.chain)) and not item.is_from_worker
            continue
        if item.event.event in STARTS and (part.has_ended or _starts_again(part, item)):
            parts.append(part := _Part(item.line.position))
        part.events.append(item)
        part.has_ended |= item.event.event in _ENDINGS
    return parts


def _starts_again(part: _Part, start: Seen) -> bool:
    earlier = next((seen for seen in part.events if seen.event.event is start.event.event), None)
    if earlier is None or start.event.event is not Event.RAY_CONNECTED:
        return earlier is not None and earlier.event.job != start.event.job
    return abs((start.line.time or 0) - (earlier.line.time or 0)) > _SAME_START_SECONDS


def _run(member: Member, output: Output, lines: list[Line], part: _Part, job: str | None) -> Run:
    job = job or next((seen.event.job for seen in part.events if seen.event.job), None)
    slurm_job = next((seen.event.slurm_job for seen in part.events if seen.event.slurm_job), None)
    kind = RunKind.JOB if job else RunKind.SLURM_JOB if slurm_job else RunKind.PROGRAM
    name = job or slurm_job or member.cited_as.rpartition("/")[2]
    run = Run(
        name=name, kind=kind, ids={name} if job or slurm_job else set(), is_inferred=True, output=output
    )
    run.started = next((seen.line.time for seen in part.events if seen.event.event in STARTS), None)
    output.connected = next(
        (s.line.position for s in part.events if s.event.event is Event.RAY_CONNECTED), None
    )
    run.trials = tune_status.parse(lines)
    output.advances = [line.position for line in run.trials.advances] if run.trials else []
    if reached := progress.parse(lines):
        run.progress, output.advances = (
            str(reached),
            sorted([*output.advances, *(line.position for line in reached.advances)]),
        )
    if last := next((line for line in reversed(lines) if re.search(r"\w\w\w", line.text)), None):
        output.last_line, output.last_text = last.cite(member), last.text
        # A line takes the latest time above it, which is too early if the run has made progress since.
        dated = next(line for line in lines if line.time == last.time)
        output.last_time = None if output.went_on_after(dated.position) else last.time
    read_ending(run, member, lines, part.events, part.exceptions)
    return run
