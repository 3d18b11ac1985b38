"""Write the few sentences that open every report."""

from collections import Counter
from collections.abc import Mapping, Sequence

from raydoctor.diagnosis.groups import Group
from raydoctor.diagnosis.model import Report
from raydoctor.diagnosis.run_causes import Cause
from raydoctor.facts.base import Facts
from raydoctor.facts.failures.complaints import next_command, telling_error
from raydoctor.facts.runs.model import Ending, Run, RunKind
from raydoctor.facts.runs.stalls import stall
from raydoctor.facts.runs.timeline import Strength
from raydoctor.parsers.traceback.model import RAY
from raydoctor.phrases import duration, listing, quoted, shorten

# Three lines of a terminal, and what a finding's title may take of them.
_MAX_LENGTH, _MAX_TITLE = 320, 220
_UNEXPLAINED = (Ending.FAILURE, Ending.EXIT_CODE, Ending.SIGNAL, Ending.EXCEPTION)
# For one run, and for several.
_OUTCOMES = {
    "failed": ("failed", "failed"),
    "stopped": ("was stopped", "were stopped"),
    "running": ("is running", "are running"),
    "succeeded": ("succeeded", "succeeded"),
    "unknown": ("has no recorded ending", "have no recorded ending"),
}


def main_run(runs: Sequence[Run], causes: Mapping[Run, Cause]) -> Run | None:
    """Choose the run that the verdict is about. Logs are attempts at one thing, but a cluster's jobs are not."""
    last_good = {
        run.entrypoint: n for n, run in enumerate(runs) if run.entrypoint and run.ending is Ending.SUCCESS
    }

    def urgency(number: int) -> tuple[int, int]:
        run = runs[number]
        outcome, cause = run.ending.outcome, causes.get(run)
        is_dated_log = run.strength is not Strength.RECORDED and run.output and run.output.last_time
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
    facts: Facts, report: Report, runs: Sequence[Run], run: Run, causes: Mapping[Run, Cause]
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
    sentences = [first]
    for detail in filter(None, details):
        room = _MAX_LENGTH - len(" ".join([*sentences, others]))
        sentences += [detail] * (
            len(detail) <= room or (len(sentences) == 1 and len(first) < _MAX_LENGTH / 3)
        )
    return " ".join([*sentences, others]).strip()


def _sentence(title: str, limit: int = _MAX_TITLE) -> str:
    text = shorten(title, limit).rstrip(" :,;")
    return text + "." * (not text.endswith((".", "?", "!")))


def _title(group: Group, limit: int = _MAX_TITLE) -> str:
    return _sentence(group.lead.observation.title, limit)


def _deepest_fault(direct: Group) -> Group:
    """A warning or a note may lie behind a failure, but is not what it failed of."""
    return [direct, *(group for group in direct.ancestors() if group.severity in ("error", direct.severity))][
        -1
    ]


def _with_cause(facts: Facts, run: Run, cause: Cause) -> list[str]:
    direct, fault = cause.group, _deepest_fault(cause.group)
    title, logged, more = _title(fault), direct.exception, ""
    if fault is not direct:
        more = f"That led to: {_title(direct)}"
    elif fault.cause:
        more = f"Behind that: {_title(fault.root)}"
    elif logged and (
        logged.pid or logged.chain.task or (logged.chain.place and logged.chain.place.package != RAY)
    ):
        # It shows whose task or code was hit, which the finding may not say.
        more = f"The exception was {logged.describe(120)}."
    if run.ending is Ending.RUNNING:
        state = "is stuck" if direct.severity == "error" else "is running, but is held back"
        reached = f" at {run.progress}" if run.progress else ""
        return [f"{run.subject} {state if run.has_started else run.how_it_ended}{reached}: {title}", more]
    if run.ending is Ending.UNKNOWN:
        return [title, more, "" if run.is_excerpt else _unknown_ending(facts, run)[0]]
    ending = f"{run.subject} {run.how_it_ended}{_how_far(facts, run)}"
    if direct.lead.rule.is_generic and not run.first_exception:
        if run.message:
            return [f"{ending}: {_sentence(run.message)}"]
        return [f"{ending}.", stall(run) or _cause_unknown(facts, run)]
    # A crash does not make a run reach its time limit, though it can leave it waiting until then.
    is_recorded = any(
        o.file == cited.file and not o.pasted for o in direct.occurrences for cited in run.evidence
    )
    is_the_ending = is_recorded or direct.ongoing or direct.lead.rule.run_effect == "blocks"
    if run.ending.outcome == "stopped" or (run.ending.is_imposed and not is_the_ending):
        return [f"{ending}.", f"It had a problem before that: {title}"]
    if not cause.is_sure:
        return [f"{ending}.", f"The likely cause came well before its end: {title}"]
    # The cause's title says how it ended.
    if run.ending in (*_UNEXPLAINED, Ending.OUT_OF_MEMORY, Ending.NODE_FAILURE):
        verb = "failed" if run.output or run.strength is not Strength.HINTED else "appears to have failed"
        ending = f"{run.subject} {verb}{_how_far(facts, run)}"
    return [f"{ending}: {title}", more]


def _cause_unknown(facts: Facts, run: Run) -> str:
    if run.ending not in _UNEXPLAINED:
        return ""
    error = telling_error(facts, run)
    return (
        f"Its most telling error is {error}."
        if error
        else "No line says why; the first finding says where to look."
    )


def _without_cause(facts: Facts, report: Report, run: Run) -> list[str]:
    problem = next((f for f in report.findings if f.severity != "info" and f.run in (None, run.name)), None)
    subject, how_far = run.subject, _how_far(facts, run)
    if run.ending is Ending.UNKNOWN:
        if run.is_excerpt and not run.trials:
            return [_sentence(problem.title) if problem else _without_finding(facts, report)]
        sentences = _unknown_ending(facts, run)
    elif run.ending is Ending.RUNNING and run.strength is not Strength.RECORDED and not facts.clock.now:
        sentences = [f"{subject} was still running{how_far} when this was printed."]
    elif run.ending is Ending.RUNNING and run.recent_tasks and not run.message and not problem:
        finished = f"{run.recent_tasks:,} of its tasks finished in the last minute"
        sentences = [f"{subject} is running and making progress{how_far}: {finished}."]
    else:
        sentences = [
            _sentence(f"{subject} {run.how_it_ended}{how_far}{f': {run.message}' * bool(run.message)}", 400)
        ]
        if run.ending is Ending.SUCCESS and run.strength is Strength.HINTED:
            sentences.append("That is inferred from the end of its output, which has no exit status.")
    if problem:
        whose = "It had" if problem.run else "The cluster has" if problem.ongoing else "The cluster had"
        kind = "a fault" if problem.severity == "error" else "a problem"
        sentences[1:] = [f"{whose} {kind}: {_sentence(problem.title)}", *sentences[1:]]
    return sentences


def _unknown_ending(facts: Facts, run: Run) -> list[str]:
    how_far = _how_far(facts, run)
    if run.kind is RunKind.EXPERIMENT:
        return [f"{run.subject} has no recorded ending{how_far}."]
    if not (output := next((output for output in run.outputs if output.last_line), None)):
        if not run.ended:
            return [f"The input does not show how or whether {run.subject} ended."]
        return [
            f"{run.subject} ended{how_far}, but Ray does not record whether a driver succeeded.",
            "The driver's own output shows how it ended, and `raydoctor run -- COMMAND` keeps that output.",
        ]
    error = telling_error(facts, run)
    return [
        f"The log{'' if run.is_alone else f' of {shorten(run.name, 80)}'} stops{how_far} without showing how the run ended.",
        f"Its most telling error is {error}."
        if error
        else f"Its last line is {quoted(output.last_text, 120)}.",
        next_command(facts, run.name if run.kind is RunKind.JOB else None),
    ]


def _how_far(facts: Facts, run: Run) -> str:
    """Return a phrase such as " after 41 min at step 212 of 435"."""
    end = facts.clock.now if run.ending is Ending.RUNNING else run.ended
    words = f" after {duration(end - run.started)}" if end and run.started and end - run.started >= 1 else ""
    if run.trials and (run.trials.total > 1 or run.kind is RunKind.EXPERIMENT):
        is_said = run.ending is Ending.ALL_TRIALS_FAILED or (
            run.kind is RunKind.EXPERIMENT and run.trials.unfinished == run.trials.total
        )
        return words if is_said else f"{words} ({run.trials})"
    return f"{words} at {run.progress}" if run.progress else words


def _of_others(others: Sequence[Run], causes: Mapping[Run, Cause], main: Cause | None) -> str:
    if not others:
        return ""
    counts: Counter[str] = Counter(run.ending.outcome for run in others)
    if len(others) == 1:
        text = f"The other run, {shorten(others[0].name, 80)}, {_OUTCOMES[others[0].ending.outcome][0]}"
    elif len(counts) == 1:
        text = f"The other {len(others):,} runs {_OUTCOMES[others[0].ending.outcome][1]}"
    else:
        parts = (
            f"{counts[name]:,} {verbs[counts[name] > 1]}" for name, verbs in _OUTCOMES.items() if counts[name]
        )
        text = f"Of the other {len(others):,} runs, {listing(parts, 5)}"
    faults = [
        _deepest_fault(causes[run].group)
        for run in others
        if run.ending.outcome == "failed" and run in causes
    ]
    for key, count in Counter(fault.key for fault in faults).most_common(1):
        if main and _deepest_fault(main.group).key == key:
            return f"{text}{' in the same way' if count == len(others) else f'; {count:,} failed in the same way'}."
        example = next(fault for fault in reversed(faults) if fault.key == key)
        # The finding for a bare exit code or signal only repeats that the run failed.
        if not main and (example.lead.exceptions or not example.lead.rule.is_generic):
            return f"{text}{'' if count == len(others) else f'; {count:,} failed with this'}: {_title(example, 100)}"
    return f"{text}."


def verdict_without_run(facts: Facts, report: Report, hidden: Sequence[Run]) -> str:
    """`hidden` are the input's runs, all of which the filters have left out."""
    problem = next((finding for finding in report.findings if finding.severity != "info"), None)
    if hidden:
        names = listing(shorten(run.name, 80) for run in reversed(hidden))
        fault = f" The cluster had a problem: {_sentence(problem.title)}" if problem else ""
        return f"No run matches the filters. The input has {names}.{fault}"
    return _sentence(problem.title, _MAX_LENGTH) if problem else _without_finding(facts, report)


def _without_finding(facts: Facts, report: Report) -> str:
    if report.narrowed_by and report.cluster.recognized:
        return "No fault matches the filters."
    logged = (quoted(entry.evidence[0].text) for entry in report.unexplained)
    if error := telling_error(facts) or next(logged, None):
        return f"No rule explains this input. Its most telling error is {error}. {next_command(facts)}"
    if not report.cluster.recognized:
        return (
            "Nothing in the input looks like Ray's output, so it says nothing about the cluster's health. "
            "Give raydoctor a bundle from `raydoctor collect`, Ray's log folder, or the error as it was printed."
        )
    if report.cluster.live:
        return "No fault was found in the cluster, and the input shows no job."
    if report.findings:
        return f"No fault was found. {shorten(report.findings[0].title, _MAX_TITLE)}, which is expected."
    return "No fault was found, and no line reports an error. The input does not show how any run ended."
