"""Write the few sentences that open every report."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence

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
from raydoctor.phrases import duration, listing, quoted, shorten

# Three lines of a terminal, and what a finding's title may take of them.
_MAX_LENGTH, _MAX_TITLE = 320, 220
_UNEXPLAINED = (Ending.FAILURE, Ending.EXIT_CODE, Ending.SIGNAL, Ending.EXCEPTION)
_NO_RAY_COMMAND = r": ray: (?:command )?not found|command not found: ray\b"
_INSTALL_RAY = "Activate the environment that has Ray in that shell, or run `pip install 'ray[default]'`."
# For one run, and for several.
_OUTCOMES = {
    "failed": ("failed", "failed"),
    "stopped": ("was stopped", "were stopped"),
    "running": ("is running", "are running"),
    "succeeded": ("succeeded", "succeeded"),
    "unknown": ("has no recorded ending", "have no recorded ending"),
}


def main_run(runs: Sequence[Run], causes: Mapping[Run, RunCause]) -> Run | None:
    """Choose the run that the verdict is about. Of logs it is the latest; of jobs, the most troubled."""
    last_good = {
        run.entrypoint: n for n, run in enumerate(runs) if run.entrypoint and run.ending is Ending.SUCCESS
    }

    def urgency(number: int) -> tuple[int, int]:
        run = runs[number]
        outcome, cause = run.ending.outcome, causes.get(run)
        is_dated_log = (
            run.strength is not Strength.RECORDED and run.output and (run.started or run.output.last_time)
        )
        if run.is_watched:
            level = 7
        elif outcome == "running":
            level = 2 if not cause else 6 if cause.group.severity == "error" else 3
        elif is_dated_log and (outcome != "unknown" or run.progress or run.trials):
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
    if cause and run.ending is Ending.UNKNOWN and cause.group.severity != "error":
        cause = None
    first, *details = _with_cause(facts, run, cause) if cause else _without_cause(facts, report, run)
    # A cluster that is broken now matters as much as a run that failed earlier.
    roots = (
        f for f in report.findings[1:] if f.severity == "error" and f.ongoing and not (f.run or f.caused_by)
    )
    if cause and run.ending is not Ending.RUNNING and (present := next(roots, None)):
        details = [f"The cluster has a fault now: {_sentence(present.title)}"]
    if run.checkpoint and run.ending.outcome in ("failed", "stopped") and not run.exception:
        details.append(f"The last checkpoint that it logged is {quoted(run.checkpoint, 320)}.")
    others = _of_others([other for other in runs if other is not run], causes, causes.get(run))
    for detail in filter(None, details):
        if len(first + detail + others) <= _MAX_LENGTH or len(first) < _MAX_LENGTH / 3:
            first += f" {detail}"
    return f"{first} {others}".strip()


def _sentence(text: str, limit: int = _MAX_TITLE) -> str:
    text = shorten(text, limit).rstrip(" :,;")
    return text + "." * (not text.endswith((".", "?", "!")))


def _title(group: Group, limit: int = _MAX_TITLE) -> str:
    title, run = group.lead.observation.title, group.run
    if len(title) > limit and run and run.first_exception and title == run.first_exception.describe():
        # Cut the message rather than the place.
        return _sentence(run.first_exception.describe(limit // 2), _MAX_LENGTH)
    return _sentence(title, limit)


def _with_cause(facts: Facts, run: Run, cause: RunCause) -> list[str]:
    direct, fault = cause.group, cause.fault
    title, logged, more = _title(fault), direct.exception, ""
    place = logged and logged.chain.place
    if fault is not direct:
        more = f"That led to: {_title(direct)}"
    elif fault.cause:
        more = f"Before that: {_title(fault.root)}"
    elif logged and (logged.pid or logged.chain.task or (place and place.package != RAY)):
        # It shows whose task or code was hit, which the finding may not say.
        more = f"The exception was {logged.describe(100)}."
    ending = f"{run.subject} {run.how_it_ended}{_how_far(run)}"
    if run.ending is Ending.RUNNING:
        state = "is stuck" if direct.severity == "error" else "is running, but is held back"
        return [
            f"{run.subject} {state if run.has_started else run.how_it_ended}{_how_far(run)}: {title}",
            more,
        ]
    if run.ending is Ending.UNKNOWN:
        return [title, more, "" if run.is_excerpt else _unknown_ending(facts, run)[0]]
    if direct.lead.rule.is_generic and not run.first_exception:
        if run.message or run.ending not in _UNEXPLAINED:
            return [_state(run), stall(run)]
        error = telling_error(facts, run)
        unknown = "The cause is not in the input; the first finding says where to look."
        return [f"{ending}.", f"Its most telling error is {error}." if error else unknown]
    # A crash does not make a run reach its time limit, though it can leave it waiting until then.
    is_on_record = not direct.lead.pasted and direct.lead.file in {cited.file for cited in run.evidence}
    explains_limit = is_on_record or direct.ongoing or direct.lead.rule.run_effect == "blocks"
    if run.ending.outcome == "stopped" or (run.ending.is_imposed and not explains_limit):
        return [f"{ending}.", f"It had a problem before that: {title}"]
    if not cause.is_sure:
        return [f"{ending}.", f"The likely cause came well before its end: {title}"]
    # The cause's title says how it ended.
    if run.ending in (*_UNEXPLAINED, Ending.OUT_OF_MEMORY, Ending.NODE_FAILURE):
        verb = "failed" if run.output or run.strength is not Strength.HINTED else "appears to have failed"
        # Later cells may have run, and the figures may be theirs.
        is_cell = run.exception and run.exception.chain.from_notebook and run.is_alone
        ending = "A notebook cell failed" if is_cell else f"{run.subject} {verb}{_how_far(run)}"
    return [f"{ending}: {title}", more]


def _gravest(findings: Sequence[Finding]) -> Finding | None:
    problems = (finding for finding in findings if finding.severity != "info")
    return min(problems, key=lambda finding: finding.severity != "error", default=None)


def _state(run: Run) -> str:
    reason = f": {run.message}" if run.message else ""
    return _sentence(f"{run.subject} {run.how_it_ended}{_how_far(run)}{reason}", _MAX_LENGTH)


def _without_cause(facts: Facts, report: Report, run: Run) -> list[str]:
    own = [finding for finding in report.findings if finding.run in (None, run.name)]
    problem = _gravest(own)
    sentences = [_state(run)]
    if run.ending is Ending.UNKNOWN and run.is_excerpt and run.is_alone and not run.trials:
        return [_sentence(problem.title) if problem else _without_finding(facts, report)]
    if run.ending is Ending.UNKNOWN and run.kind is not RunKind.EXPERIMENT:
        sentences = _unknown_ending(facts, run)
    elif run.ending is Ending.RUNNING and run.strength is not Strength.RECORDED and not facts.clock.now:
        sentences = [f"{run.subject} was still running{_how_far(run)} when this was printed."]
    elif run.ending is Ending.RUNNING and run.recent_tasks and not run.message and not problem:
        finished = f"{run.recent_tasks:,} of its tasks finished in the last minute"
        sentences = [f"{run.subject} is running and making progress{_how_far(run)}: {finished}."]
    elif run.ending is Ending.SUCCESS and run.strength is Strength.HINTED:
        sentences.append("Its output has no exit status, so that is inferred from how it ends.")
    in_cells = (logged for logged in run.exceptions if logged.chain.from_notebook)
    # The cell that was interrupted is the ending itself.
    is_stop = run.ending is Ending.INTERRUPTED
    raised = [e for e in in_cells if not (is_stop and e.chain.root.type == "KeyboardInterrupt")]
    if raised and run.ending is Ending.SUCCESS:
        return [f"The notebook went on to its end, but an earlier cell raised {raised[-1].describe(140)}."]
    if raised:
        sentences[1:2] = [f"An earlier cell raised {raised[-1].describe(140)}."]
    elif problem:
        whose = "It had" if problem.run else "The cluster has" if problem.ongoing else "The cluster had"
        kind = "a fault" if problem.severity == "error" else "a problem"
        sentences[1:] = [f"{whose} {kind}: {_sentence(problem.title)}", *sentences[2:]]
    elif run.ending is Ending.RUNNING:
        sentences += [_sentence(finding.title) for finding in own if finding.run and finding.ongoing][:1]
    return sentences


def _unknown_ending(facts: Facts, run: Run) -> list[str]:
    if not (output := next((output for output in run.outputs if output.last_line), None)):
        if not run.ended:
            return [_state(run)]
        return [
            f"{run.subject} ended{_how_far(run)}, but Ray does not record whether a driver succeeded.",
            "The driver's own output shows how it ended, and `raydoctor run -- COMMAND` keeps that output.",
        ]
    log = "The log" if run.is_alone else f"The log of {shorten(run.name, 80)}"
    last = f"Its last line is {quoted(output.last_text, 120)}."
    if error := telling_error(facts, run):
        last = f"An error near its end is {error}."
    elif has_counter(output.last_text):
        # Quoted, another counter would pass for the run's progress.
        last = "Its last line is a progress report." if run.progress else "Its last line is ordinary output."
    command = next_command(facts, run.name if run.kind is RunKind.JOB else None)
    return [f"{log} stops{_how_far(run)} without showing how the run ended.", last, command]


def _how_far(run: Run) -> str:
    """Return a phrase such as " after 41 min at step 212 of 435"."""
    seconds = run.ended - run.started if run.ended and run.started else 0
    words = f" after {duration(seconds)}" if seconds >= 1 else ""
    if run.trials and run.trials.total > 1:
        # Without its state file, an experiment's folder does not show which trials have finished.
        is_vague = run.kind is RunKind.EXPERIMENT and run.ending is Ending.UNKNOWN
        return words if run.trials.failed == run.trials.total or is_vague else f"{words} ({run.trials})"
    return f"{words} at {run.progress}" if run.progress else words


def _of_others(others: Sequence[Run], causes: Mapping[Run, RunCause], main: RunCause | None) -> str:
    counts = Counter[str](run.ending.outcome for run in others)
    parts = [
        f"{counts[name]:,} {verbs[counts[name] > 1]}" for name, verbs in _OUTCOMES.items() if counts[name]
    ]
    text = f"Of the other {len(others):,} runs, {listing(parts, 5)}"
    if len(parts) == 1:
        who = f"run, {shorten(others[0].name, 80)}," if len(others) == 1 else f"{len(others):,} runs"
        text = f"The other {who} {parts[0].partition(' ')[2]}"
    faults = [causes[run].fault for run in others if run.ending.outcome == "failed" and run in causes]
    for key, count in Counter(fault.key for fault in faults).most_common(1):
        some = "" if count == len(others) else f"; {count:,} failed"
        if main and main.fault.key == key:
            return f"{text}{some} in the same way."
        # The finding for a bare exit code or signal only repeats that the run failed.
        example = next(fault for fault in reversed(faults) if fault.key == key)
        if not main and (example.lead.exceptions or not example.lead.rule.is_generic):
            which = "The failure was" if len(faults) == 1 else f"{count:,} failed with"
            return f"{text}{some and f'. {which}'}: {_title(example, 120)}"
    return f"{text}." if others else ""


def verdict_without_run(
    facts: Facts, report: Report, findings: Mapping[Group, Finding], hidden: Sequence[Run]
) -> str:
    """`hidden` are the input's runs, all of which the filters have left out."""
    problem = _gravest(report.findings)
    if hidden:
        names = listing(shorten(run.name, 80) for run in reversed(hidden))
        fault = f" The cluster had a problem: {_sentence(problem.title)}" if problem else ""
        return f"No run matches the filters. The input has {names}.{fault}"
    if not problem:
        return _without_finding(facts, report)
    aside = next(group.lead.harmless for group, finding in findings.items() if finding is problem)
    return f"{_sentence(problem.title, _MAX_LENGTH)} {aside}".strip()


def _without_finding(facts: Facts, report: Report) -> str:
    if report.narrowed_by and report.cluster.recognized:
        return "No fault matches the filters."
    if error := telling_error(facts):
        step = _INSTALL_RAY if re.search(_NO_RAY_COMMAND, error) else next_command(facts)
        return f"No rule explains this input. Its most telling error is {error}. {step}"
    if report.unexplained:
        error = quoted(complaints.message(report.unexplained[0].evidence[0].text), 170)
        return (
            f"No rule explains the errors in the logs, such as {error}. `raydoctor logs --errors` lists them."
        )
    if not report.cluster.recognized:
        return (
            "No line was recognised as Ray's output, so this says nothing about the cluster's health. "
            "Give raydoctor a bundle from `raydoctor collect`, Ray's log folder, or the error as printed."
        )
    if report.cluster.live:
        return "No fault was found in the cluster, and the input shows no job."
    if report.findings:
        return f"No fault was found. {shorten(report.findings[0].title, _MAX_TITLE)}, which is expected."
    return "No fault was found, and no line reports an error. The input does not show how any run ended."
