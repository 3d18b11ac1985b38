"""Write the few sentences that open every report."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

from raydoctor.diagnosis.groups import Group
from raydoctor.diagnosis.model import Finding, Report
from raydoctor.diagnosis.run_causes import RunCause
from raydoctor.facts.base import Facts
from raydoctor.facts.failures.complaints import next_command, telling_error
from raydoctor.facts.runs.model import Ending, Run, RunKind
from raydoctor.facts.runs.stalls import stall
from raydoctor.facts.runs.timeline import Strength
from raydoctor.parsers import complaints
from raydoctor.parsers.progress import has_counter
from raydoctor.parsers.traceback.model import RAY
from raydoctor.phrases import duration, listing, plural, quoted, shorten

# Three lines of a terminal, and what a finding's title may take of them.
_MAX_LENGTH, _MAX_TITLE = 320, 220
_UNEXPLAINED = (Ending.FAILURE, Ending.EXIT_CODE, Ending.SIGNAL, Ending.EXCEPTION)
# For one run, and for several.
_OUTCOMES = {
    "stopped": ("was stopped", "were stopped"),
    "running": ("is running", "are running"),
    "succeeded": ("succeeded", "succeeded"),
    "unknown": ("has no known ending", "have no known ending"),
    "failed": ("failed", "failed"),
}


def main_run(runs: Sequence[Run], causes: Mapping[Run, RunCause]) -> Run | None:
    """Choose the run that the verdict is about. Of logs it is the latest; of jobs, the most troubled."""
    last_good = {
        run.entrypoint: n for n, run in enumerate(runs) if run.entrypoint and run.ending is Ending.SUCCESS
    }

    def urgency(number: int) -> tuple[int, int]:
        run = runs[number]
        outcome, cause = run.ending.outcome, causes.get(run)
        is_log = run.strength is not Strength.RECORDED and run.output
        has_work = run.progress or run.trials
        if run.is_watched:
            level = 7
        elif outcome == "running":
            level = 2 if not cause else 6 if cause.group.severity == "error" else 3
        elif is_log and (run.started or (run.last_time and (outcome != "unknown" or has_work))):
            level = 5
        elif outcome == "failed":
            level = 1 if last_good.get(run.entrypoint, -1) > number else 5
        else:
            level = 1 if outcome != "unknown" else 4 if cause else 0
        return level, number

    return runs[max(range(len(runs)), key=urgency)] if runs else None


def write_verdict(
    facts: Facts, report: Report, runs: Sequence[Run], run: Run, causes: Mapping[Run, RunCause]
) -> str:
    cause = causes.get(run)
    own = [finding for finding in report.findings if finding.run in (None, run.name)]
    errors = [finding for finding in own[1:] if finding.severity == "error"]
    if not cause:
        first, *details = _without_cause(facts, report, run, own)
    elif cause.group.lead.rule.is_generic and not run.first_exception:
        first, details = _state(run), [stall(run), _problem(errors) or _clue(facts, run)]
    else:
        first, *details = _with_cause(facts, run, cause)
        # A cluster that is broken now matters as much as a run that failed earlier.
        present = [
            finding for finding in errors if finding.ongoing and not (finding.run or finding.caused_by)
        ]
        details = [_problem(present)] if present and run.ending is not Ending.RUNNING else details
    if run.checkpoint and run.ending.outcome in ("failed", "stopped") and not run.exception:
        details.insert(0, f"The last checkpoint that it logged is {quoted(run.checkpoint, 320)}.")
    others = _of_others([other for other in runs if other is not run], causes, cause)
    for detail in filter(None, details):
        if len(first + detail + others) <= _MAX_LENGTH or len(first) < _MAX_LENGTH / 3:
            first += f" {detail}"
    return f"{first} {others}".strip()


def _sentence(text: str, limit: int = _MAX_TITLE) -> str:
    text = shorten(text, limit).rstrip(" :,;")
    return text + "." * (not text.endswith((".", "?", "!")))


def _title(group: Group, limit: int = _MAX_TITLE) -> str:
    title, logged = group.lead.observation.title, group.lead.observation.exception
    if len(title) > limit and logged and title == logged.describe():
        # Cut the message rather than the place.
        return _sentence(logged.describe(limit // 2), _MAX_LENGTH)
    return _sentence(title, limit)


def _state(run: Run) -> str:
    reason = f": {run.message}" if run.message else ""
    return _sentence(f"{run.subject} {run.how_it_ended}{_how_far(run)}{reason}", _MAX_LENGTH)


def _gravest(findings: Iterable[Finding]) -> Finding | None:
    problems = (finding for finding in findings if finding.severity != "info")
    return min(problems, key=lambda finding: finding.severity != "error", default=None)


def _problem(findings: Iterable[Finding]) -> str:
    """Name the gravest finding, without calling it a cause."""
    if not (found := _gravest(findings)):
        return ""
    whose = "It had" if found.run else "The cluster has" if found.ongoing else "The cluster had"
    return f"{whose} {'a fault' if found.severity == 'error' else 'a problem'}: {_sentence(found.title)}"


def _clue(facts: Facts, run: Run) -> str:
    if run.message or run.ending not in _UNEXPLAINED:
        return ""
    if error := telling_error(facts, run):
        return f"Its most telling line is {error}."
    return "No cause was found in the input; the first finding says where to look."


def _with_cause(facts: Facts, run: Run, cause: RunCause) -> list[str]:
    direct, fault = cause.group, cause.fault
    title, logged, more = _title(fault), direct.exception, ""
    place = logged and logged.chain.place
    if fault is not direct:
        more = (
            f"That {'probably ' * (direct.cause is not fault or direct.is_inferred)}led to: {_title(direct)}"
        )
    elif logged and (logged.pid or logged.chain.task or (place and place.package != RAY)):
        # It shows whose task or code was hit, which the finding may not say.
        more = f"The exception was {logged.describe(100)}."
    if run.ending is Ending.UNKNOWN:
        return [title, more, "" if run.is_excerpt else _unknown_ending(facts, run)[0]]
    if run.ending.is_imposed and run.first_exception:
        return [_state(run), f"It had failed before that: {title}"]
    if not cause.is_sure:
        return [_state(run), f"The likely cause: {title}"]
    verb = run.how_it_ended
    if run.ending is Ending.RUNNING and run.has_started:
        verb = "is stuck" if direct.severity == "error" else "is running, but is held back"
    # The cause's title says how it ended.
    elif run.ending in (*_UNEXPLAINED, Ending.OUT_OF_MEMORY, Ending.NODE_FAILURE):
        verb = "failed" if run.output or run.strength is not Strength.HINTED else "appears to have failed"
    # Later cells may have run, and the figures may be theirs.
    if run.exception and run.exception.chain.from_notebook:
        where = "notebook cell" if run.is_alone else f"cell of {shorten(run.name, 80)}"
        return [f"A {where} failed: {title}", more]
    return [f"{run.subject} {verb}{_how_far(run)}: {title}", more]


def _without_cause(facts: Facts, report: Report, run: Run, own: Sequence[Finding]) -> list[str]:
    state, detail, problem = _state(run), "", _problem(own)
    command = []
    if run.ending is Ending.UNKNOWN and run.is_excerpt and run.is_alone and not run.trials:
        return [_sentence(found.title) if (found := _gravest(own)) else _without_finding(facts, report)]
    if run.ending is Ending.UNKNOWN and run.kind is not RunKind.EXPERIMENT:
        state, detail, *command = _unknown_ending(facts, run)
    elif run.ending is Ending.RUNNING:
        detail = next((_sentence(finding.title) for finding in own if finding.run and finding.ongoing), "")
        if run.strength is not Strength.RECORDED and not facts.clock.now:
            state = f"{run.subject} was still running{_how_far(run)} when this was printed."
    elif run.ending is Ending.SUCCESS and run.strength is Strength.HINTED:
        detail = "That is inferred from how its output ends."
    # The cell that was interrupted is the ending itself.
    ending = run.output and run.output.ending and run.output.ending.line
    if raised := [e for e in run.exceptions if e.chain.from_notebook and e.line is not ending]:
        problem = f"An earlier cell raised {raised[-1].describe(140)}."
        state = "The notebook went on to its end." if run.is_alone and run.ending is Ending.SUCCESS else state
        detail = ""
    return [state, *([detail, problem] if run.ending is Ending.SUCCESS else [problem or detail]), *command]


def _unknown_ending(facts: Facts, run: Run) -> list[str]:
    if not (output := next((output for output in run.outputs if output.last_line), None)):
        if not run.ended:
            return [_state(run), ""]
        return [
            f"{run.subject} ended{_how_far(run)}, but Ray does not record whether a driver succeeded.",
            "The driver's own output shows how it ended, and `raydoctor run -- COMMAND` keeps that output.",
        ]
    log = "The log" if run.is_alone else f"The log of {shorten(run.name, 80)}"
    # Quoted, another counter would pass for the run's progress.
    last = "" if has_counter(output.last_text) else f"Its last line is {quoted(output.last_text, 120)}."
    if error := telling_error(facts, run):
        last = f"A line near its end reads {error}."
    command = next_command(facts, run.name if run.kind is RunKind.JOB else None)
    return [f"{log} stops{_how_far(run)} with no ending that raydoctor recognises.", last, command]


def _how_far(run: Run) -> str:
    """Return a phrase such as " after 41 min at step 212 of 435"."""
    seconds = run.ended - run.started if run.ended and run.started else 0
    words = f" after {duration(seconds)}" if seconds >= 1 else ""
    if trials := run.counted_trials:
        return words if trials.failed == trials.total else f"{words} ({trials})"
    # A loop often leaves out its last steps, so a run that succeeded would seem to have ended early.
    return f"{words} at {run.progress}" if run.progress and run.ending is not Ending.SUCCESS else words


def _of_others(others: Sequence[Run], causes: Mapping[Run, RunCause], main: RunCause | None) -> str:
    """A run that printed no start may have been missed, so these are never called all the others."""
    counts = Counter[str](run.ending.outcome for run in others)
    verbs = {name: words[counts[name] > 1] for name, words in _OUTCOMES.items() if counts[name]}
    text = f"Of {len(others):,} other runs, {listing((f'{counts[n]:,} {verbs[n]}' for n in verbs), 5)}"
    if len(verbs) == 1:
        who = f"Another run, {shorten(others[0].name, 80)}," if len(others) == 1 else ""
        text = f"{who or plural(len(others), 'other run')} {listing(verbs.values())}"
    failed = [causes[run] for run in others if run.ending.outcome == "failed" and run in causes]
    faults = [cause.fault for cause in failed if cause.is_sure]
    for key, count in Counter(fault.key for fault in faults).most_common(1):
        some = "" if count == counts["failed"] else f", {count:,} of them"
        if main and main.fault.key == key:
            return f"{text}{some} in the same way."
        # The finding for a bare exit code or signal only repeats that the run failed.
        example = next(fault for fault in reversed(faults) if fault.key == key)
        if not main and (example.lead.exceptions or not example.lead.rule.is_generic):
            return f"{text}{some}{' like this' * (counts['failed'] > 1)}: {_title(example, 120)}"
    return f"{text}." if others else ""


def verdict_without_run(
    facts: Facts, report: Report, findings: Mapping[Group, Finding], hidden: Sequence[Run]
) -> str:
    """`hidden` are the input's runs, all of which the filters have left out."""
    if names := listing(shorten(run.name, 80) for run in reversed(hidden)):
        fault = _problem(finding for finding in report.findings if not finding.run)
        return f"No run matches the filters. The input has {names}. {fault}".strip()
    if not (problem := _gravest(report.findings)):
        return _without_finding(facts, report)
    aside = next(group.lead.harmless for group, finding in findings.items() if finding is problem)
    return f"{_sentence(problem.title, _MAX_LENGTH)} {aside}".strip()


def _without_finding(facts: Facts, report: Report) -> str:
    if report.narrowed_by and report.cluster.recognized:
        return "No fault matches the filters."
    if error := telling_error(facts):
        return f"No rule explains this input. Its most telling line is {error}. {next_command(facts)}"
    if report.unexplained:
        error = quoted(complaints.message(report.unexplained[0].evidence[0].text), 170)
        return f"No rule explains errors such as {error}. `raydoctor logs --errors` lists them."
    if not report.cluster.recognized:
        return (
            "No line was recognised as Ray's output, so this says nothing about the cluster's health. "
            "Give raydoctor a bundle from `raydoctor collect`, Ray's log folder, or the error as printed."
        )
    if report.cluster.live:
        return "No fault was found in the cluster, and the input shows no job."
    if report.findings:
        return f"No fault was found. {shorten(report.findings[0].title, _MAX_TITLE)}, which is expected."
    return "No fault was found, and no line was recognised as an error or as the ending of a run."
