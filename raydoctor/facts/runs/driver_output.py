"""Find the runs in what drivers printed: job logs, Slurm's output files, notebooks and pasted text."""

import re
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import zip_longest

from msgspec import Struct

from raydoctor.bundle.importers.notebooks import EVERY_CELL_RAN, has_notebook_name
from raydoctor.bundle.model import Member
from raydoctor.facts.base import Facts
from raydoctor.facts.exceptions.chains import exception_chains, lines_without_events
from raydoctor.facts.exceptions.model import LoggedException
from raydoctor.facts.output_ends import JOB_LOG, NOTICES, output_ends
from raydoctor.facts.pasted import pastes
from raydoctor.facts.runs import output_events
from raydoctor.facts.runs.experiments import experiment_files
from raydoctor.facts.runs.model import Run, RunKind, RunOutput, run_source
from raydoctor.facts.runs.output_events import CLOSINGS, IMPOSED, Noticed
from raydoctor.facts.runs.timeline import Ending, Kind, RunTimeline, Strength
from raydoctor.logs.evidence import Position
from raydoctor.logs.lines import origins
from raydoctor.logs.lines.prefixes import RAY_HEADER
from raydoctor.logs.model import Line
from raydoctor.parsers import progress, run_events, tune_status
from raydoctor.parsers.run_events import OLD_START, RunNotice, Said
from raydoctor.parsers.traceback.context import ends_program, is_symptom
from raydoctor.phrases import quoted

# Several tasks of one Slurm step connect within moments of each other.
_SAME_START_SECONDS = 60
_STARTS = (Said.COMMAND_TYPED, Said.JOB_SUBMITTED, Said.RAY_CONNECTED)
_JOB_ENDINGS = (Said.JOB_SUCCEEDED, Said.JOB_FAILED, Said.JOB_STOPPED)
_LAST_WORDS = (*_JOB_ENDINGS, *IMPOSED, Said.SIGNALLED, Said.EXITED, Said.LIBRARY_FINISHED)
_ERRORS = re.compile(r"(?i)(?<![a-z])(?:std)?err(?:or)?s?(?![a-z])|(?<=\.)e(?=\d*$)")
_OUTPUT = re.compile(r"(?i)(?<![a-z])(?:(?:std)?out(?:put)?s?|logs?|txt)(?![a-z])|(?<=\.)o(?=\d*$)")


class _Part(Struct):
    """The notices and tracebacks of one run in a file."""

    start: Position
    notices: list[Noticed] = []
    exceptions: list[LoggedException] = []
    has_ended: bool = False
    # The first notice of each kind.
    firsts: dict[Said, Noticed] = {}


@run_source
def runs_in_output(facts: Facts) -> Iterator[Run]:
    notices: dict[Member, list[Noticed]] = defaultdict(list)
    scanned: dict[Member, list[Line]] = defaultdict(list)
    for hit in facts.hits(NOTICES):
        scanned[hit.member].append(hit.line)
        if (hit.member, hit.line.position) not in lines_without_events(facts):
            notices[hit.member] += _own_notice(hit.line)
    exceptions: dict[Member | None, list[LoggedException]] = defaultdict(list)
    for logged in exception_chains(facts):
        exceptions[logged.member].append(logged)

    ends = output_ends(facts)
    texts = ends | {paste.member: paste.lines for paste in pastes(facts)}
    by_file: dict[Member, list[Run]] = {}
    for member in sorted(texts.keys() - experiment_files(facts), key=_natural_order):
        lines, kept = texts[member], (*scanned[member], *ends.get(member, ()))
        early = {line.position: line for line in kept if not lines or line.position < lines[0].position}
        lines = [early[position] for position in sorted(early)] + lines
        # `ray start` names the dashboard too.
        pairs = zip_longest(notices[member], (notice.kind for notice, _ in notices[member][1:]))
        said = [one for one, after in pairs if after is not Said.NODE_STARTED or OLD_START not in one[1].text]
        by_file[member] = list(_runs(member, lines, said, exceptions[member]))
    _join_streams(by_file)
    found = [run for own in by_file.values() for run in own]
    names = Counter(run.name for run in found)
    searches = Counter(run.trials.example for run in found if run.trials)
    for run in found:
        # A trial's name joins a log to its experiment's folder, unless another log resumed the search.
        if run.trials and run.trials.example and searches[run.trials.example] == 1:
            run.ids.add(run.trials.example)
        if run.kind is RunKind.PROGRAM and run.output and run.name and names[run.name] > 1:
            run.name = f"{run.output.file.rpartition('/')[0]}/{run.name}"
        yield run


def _own_notice(line: Line) -> list[Noticed]:
    """A worker's crash or its own ray.init() is not the driver's, but a worker may run the training loop."""
    notice = run_events.parse(line.text)
    is_relayed = (line.origin.pid or line.origin.name) and "slurmstepd" not in line.text
    is_own = notice and (not is_relayed or notice.kind in (*CLOSINGS, Said.CHECKPOINT_SAVED))
    return [(notice, line)] if notice and is_own else []


def _join_streams(by_file: dict[Member, list[Run]]) -> None:
    """A job's standard error has the path of its output, with `err` added or in place of `out` or `log`."""
    alike = defaultdict(list)
    for member in (member for member, own in by_file.items() if member.is_pasted and own and own[-1].name):
        rest = _OUTPUT.sub("", _ERRORS.sub("", member.cited_as))
        alike[tuple(re.findall(r"[^\W_]+", rest))].append(member)
    for files in alike.values():
        if len({len(_ERRORS.findall(member.cited_as)) for member in files}) > 1:
            for own in map(by_file.__getitem__, files):
                own[-1].ids.add(files[0].cited_as)
                # Where only one stream shows the starts of several runs, the other's steps may be any run's.
                if len(own) < max(len(by_file[member]) for member in files):
                    own[-1].progress = None


def _natural_order(member: Member) -> str:
    return re.sub(r"\d+", lambda number: number[0].zfill(20), member.cited_as)


def _runs(
    member: Member, lines: list[Line], notices: list[Noticed], exceptions: list[LoggedException]
) -> Iterator[Run]:
    job = origins.of_file(member.name).job_id if member.name.startswith(JOB_LOG) else None
    whole = _Part(Position(), notices, exceptions, firsts={pair[0].kind: pair for pair in reversed(notices)})
    is_one = job or has_notebook_name(member.name) or Said.EVERY_CELL_RAN in whole.firsts
    parts = [whole] if is_one else _split(notices, exceptions)
    cuts = [bisect_left(lines, part.start, key=lambda line: line.position) for part in parts] + [len(lines)]
    found = []
    for number, part in enumerate(parts, 1):
        output = RunOutput(file=member.cited_as, start=part.start)
        output.end = parts[number].start if number < len(parts) else None
        own = lines[cuts[number - 1] : cuts[number]]
        run = _run(member, output, own, part, job)
        run.ids |= set() if output.end else {member.cited_as}
        if job or _shows_a_run(part, run, own) or part.exceptions or run.progress or run.trials:
            found.append(run)
        elif part.notices:
            # The output of `ray start` is no run, but shows which faults the node got over.
            yield Run(name="", kind=RunKind.PROGRAM, outputs=[output])
    # A job that was requeued, or submitted again, has the same id each time.
    last = {run.name: run for run in found}
    for number, run in enumerate(found, 1):
        if len(found) > 1 and (run.kind is RunKind.PROGRAM or last[run.name] is not run):
            run.ids.discard(run.name if run.kind is not RunKind.PROGRAM else "")
            run.name += f" #{number}"
        yield run


def _shows_a_run(part: _Part, run: Run, lines: list[Line]) -> bool:
    said = part.firsts.keys() - {Said.NODE_STARTED, Said.CHECKPOINT_SAVED}
    if Said.NODE_STARTED in part.firsts:
        said.discard(Said.COMMAND_TYPED)
    # Scripts connect once to see whether the cluster is up, before they start their driver.
    if said == {Said.RAY_CONNECTED} and run.outputs[0].end:
        said.clear()
    return bool(said) or (any(line.origin.pid for line in lines) and not run.is_excerpt)


def _split(notices: list[Noticed], exceptions: list[LoggedException]) -> list[_Part]:
    """A start begins a new run if the one before it has ended, or had such a start a while ago."""
    parts = [_Part(Position())]
    items: list[tuple[RunNotice | LoggedException, Line]] = [*notices, *((e, e.line) for e in exceptions)]
    for item, line in sorted(items, key=lambda item: item[1].position):
        part = parts[-1]
        if isinstance(item, LoggedException):
            if _fails_again(part, item):
                parts.append(part := _Part(Position(part.exceptions[-1].chain.last_line.position.line + 1)))
            part.exceptions.append(item)
            is_set_up = output_events.is_ray_starts(item) and Said.COMMAND_TYPED not in part.firsts
            part.has_ended |= bool(ends_program(item.chain)) and not (item.is_from_worker or is_set_up)
            continue
        if item.kind in _STARTS and _begins_a_run(part, item, line):
            parts.append(part := _Part(line.position))
        # A failed job's status quotes the end of its log again.
        if item.kind is not Said.RAY_CONNECTED or Said.JOB_FAILED not in part.firsts:
            part.notices.append((item, line))
            part.firsts.setdefault(item.kind, (item, line))
        # Before the driver has started, a step that exits is one of the job's `ray start` commands.
        is_set_up = line.text.startswith("srun: ") and Said.RAY_CONNECTED not in part.firsts
        part.has_ended |= item.kind in _LAST_WORDS and not is_set_up
    return parts


def _fails_again(part: _Part, later: LoggedException) -> bool:
    """A program that fails before Ray has started prints no start. Only the time sets its attempts apart."""
    if part.notices or not part.has_ended or later.is_from_worker or is_symptom(later.chain):
        return False
    first, last = part.exceptions[-1].line.time, later.line.time
    return bool(ends_program(later.chain) and first and last and last - first > _SAME_START_SECONDS)


def _begins_a_run(part: _Part, start: RunNotice, line: Line) -> bool:
    earlier = part.firsts.get(start.kind)
    if start.kind is not Said.RAY_CONNECTED:
        return part.has_ended or bool(earlier and earlier[0].job != start.job)
    # A submitted job is one run however often it connects, until it has failed or ended.
    if Said.JOB_SUBMITTED in part.firsts:
        return bool(part.firsts.keys() & _JOB_ENDINGS) and all(at.text != line.text for _, at in part.notices)
    apart = abs((line.time or 0) - (earlier[1].time or 0)) if earlier else 0
    return part.has_ended or apart > _SAME_START_SECONDS


def _run(member: Member, output: RunOutput, lines: list[Line], part: _Part, job: str | None) -> Run:
    notices = [notice for notice, _ in part.notices]
    job = job or next((notice.job for notice in notices if notice.job), None)
    # Steps of a heterogeneous job have the ids of its components, which follow the job's own.
    slurm_job = min((notice.slurm_job for notice in notices if notice.slurm_job), key=int, default=None)
    slurm_job = next((n.slurm_job for n, line in part.notices if "*** JOB " in line.text), slurm_job)
    kind = RunKind.JOB if job else RunKind.SLURM_JOB if slurm_job else RunKind.PROGRAM
    name = job or slurm_job or member.cited_as.rpartition("/")[2]
    run = Run(name=name, kind=kind, ids={name} if job or slurm_job else set(), outputs=[output])
    run.checkpoint = next((notice.path for notice in reversed(notices) if notice.path), None)
    run.trials, reached = tune_status.parse(lines), progress.parse(lines)
    closed = next((line for notice, line in reversed(part.notices) if notice.kind in CLOSINGS), None)
    is_notebook = has_notebook_name(member.name)
    # Each trial has counters of its own, and so has each cell of a notebook that went on.
    has_many = Said.EVERY_CELL_RAN in part.firsts or (run.trials and run.trials.total > 1)
    run.progress = None if has_many else reached.reached
    has_failed = any(notice.kind is Said.JOB_FAILED or notice.exit_code for notice in notices)
    # A notebook that ran to its end has outlived any cell that raised.
    cells = [
        e.position for e in part.exceptions if e.chain.from_notebook and Said.EVERY_CELL_RAN in part.firsts
    ]
    raised = [logged for logged in part.exceptions if not cells or logged.position > max(cells)]
    output.timeline = RunTimeline(
        [
            *output_events.of_notices(part.notices, lines),
            *output_events.of_tracebacks(raised, has_failed),
            *output_events.of_work(reached, run.trials, closed, is_notebook),
        ]
    )
    # The cell has ended, so a table with unfinished trials was saved before its last update.
    if Said.EVERY_CELL_RAN in part.firsts and run.trials and run.trials.unfinished and not run.trials.failed:
        run.trials = None
    written = (line for line in reversed(lines) if line.text != EVERY_CELL_RAN)
    if last := next((line for line in written if re.search(r"\w\w\w", line.text)), None):
        output.last_line, output.last_text = last.cite(member), last.text
    run.last_time = next((line.time for line in reversed(lines) if not _is_slurms(line)), None)
    run.started = connected[1].time if (connected := part.firsts.get(Said.RAY_CONNECTED)) else None
    _end(run, member, output)
    # A notebook's kernel may have sat idle for hours.
    run.ended = None if is_notebook else run.ended
    last_words = (
        at.position for n, at in part.notices if n.kind in _LAST_WORDS and n.kind is not Said.EXITED
    )
    has_gone_on = any(map(output.timeline.went_on_after, last_words))
    # The counters may be those of two programs.
    if has_gone_on or (run.exception and _may_be_a_later_programs(run.exception, output.timeline)):
        run.progress = None
    return run


def _may_be_a_later_programs(fatal: LoggedException, timeline: RunTimeline) -> bool:
    """A program that fails before it starts Ray prints nothing that sets it apart from the one before it."""
    frames = [frame for e in fatal.chain.exceptions for frame in e.frames if frame.function == "<module>"]
    if any(frame.source and re.match(r"\s*(?:import|from) ", frame.source.text) for frame in frames):
        return not fatal.chain.task
    earlier = (e for e in timeline.of_kind(Kind.ENDING) if e.position < fatal.position)
    return not is_symptom(fatal.chain) and any(
        e.strength > Strength.HINTED and e.line.origin.rank is None and e.line.text != fatal.line.text
        for e in earlier
    )


def _is_slurms(line: Line) -> bool:
    """Slurm's clock is often in another time zone than the program's."""
    return " CANCELLED AT " in line.text or "slurmstepd" in line.text or line.text.startswith("srun: ")


def _end(run: Run, member: Member, output: RunOutput) -> None:
    run.strength, run.evidence = Strength.HINTED, [output.last_line] if output.last_line else []
    if not (event := output.timeline.ending()):
        return
    run.ending, run.exception = event.ending, event.exception
    # The cluster's own records overrule even a status that is printed.
    run.strength = min(event.strength, Strength.PRINTED)
    if run.ending is Ending.SUCCESS and run.trials and run.trials.failed == run.trials.total:
        # Without Tune's table, other trials may have finished.
        run.ending = Ending.ALL_TRIALS_FAILED if run.trials.is_complete else Ending.UNKNOWN
    if run.ending is Ending.UNKNOWN:
        return
    output.ending = event
    run.evidence = run.evidence if event.line.text == EVERY_CELL_RAN else [event.line.cite(member)]
    # A line without a time of its own has that of a line above it, which may be hours earlier.
    run.ended = event.line.time if RAY_HEADER.match(event.line.text) and not event.line.origin.pid else None
    if run.ending.outcome != "failed":
        return
    endings = output.timeline.of_kind(Kind.ENDING)
    notices = [e.notice for e in endings if e.notice and (e is event or e.position > event.position)]
    run.exit_code = next((notice.exit_code for notice in notices if notice.exit_code), None)
    run.signal = next((notice.signal for notice in notices if notice.signal), None)
    run.strength = Strength.PRINTED if any(e.strength > Strength.HINTED for e in endings) else run.strength
    if rejected := [e.line for e in endings if e.notice and e.notice.kind is Said.BAD_COMMAND]:
        is_last = not run.exception and not output.timeline.went_on_after(rejected[-1].position)
        run.message = quoted(rejected[-1].text) if is_last and not run.ending.is_imposed else None
