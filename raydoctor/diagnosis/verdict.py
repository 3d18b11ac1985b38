"""Write the one to three sentences that open every report."""

from collections import Counter
from collections.abc import Mapping, Sequence

from raydoctor.diagnosis.groups import Group
from raydoctor.diagnosis.model import Report
from raydoctor.facts.base import Facts
from raydoctor.facts.exceptions.model import LoggedException
from raydoctor.facts.runs.model import Ending, Run
from raydoctor.parsers.traceback.model import RAY
from raydoctor.phrases import duration, listing, plural, shorten

_UNEXPLAINED_ENDINGS = (Ending.FAILURE, Ending.EXIT_CODE, Ending.SIGNAL)
_RECENT_SECONDS = 60
# For one run, and for several.
_OUTCOMES = {
    "failed": ("failed", "failed"),
    "stopped": ("was stopped", "were stopped"),
    "running": ("is running", "are running"),
    "succeeded": ("succeeded", "succeeded"),
    "unknown": ("has no recorded ending", "have no recorded ending"),
}


def main_run(runs: Sequence[Run], causes: Mapping[Run, Group]) -> Run | None:
    """Choose the run that the verdict is about: the latest of those that most need attention."""

    def urgency(run: Run) -> int:
        outcome, cause = run.ending.outcome, causes.get(run)
        if run.is_watched:
            return 7
        if outcome == "failed":
            return 5
        if outcome == "running":
            return 2 if not cause else 6 if _is_stuck(cause) else 3
        return 1 if outcome != "unknown" else 4 if cause else 0

    return max(reversed(runs), key=urgency, default=None)


def write_verdict(facts: Facts, report: Report, runs: Sequence[Run], run: Run, cause: Group | None) -> str:
    sentences = _with_cause(facts, run, cause) if cause else _without_cause(facts, report, run)
    sentences = [sentence for sentence in sentences if sentence]
    # A cluster that is broken now matters as much as a run that failed earlier.
    roots = (
        f for f in report.findings[1:] if f.severity == "error" and f.ongoing and not (f.run or f.caused_by)
    )
    if cause and run.ending is not Ending.RUNNING and (present := next(roots, None)):
        sentences[1:] = [f"The cluster has a fault now: {shorten(present.title, 400)}."]
    if others := [other for other in runs if other is not run]:
        sentences[2:] = [_of_others(others)]
    return " ".join(sentences)


def _title(group: Group) -> str:
    return shorten(group.lead.observation.title, 400)


def _about(logged: LoggedException | None) -> str:
    """Name the exception only if it shows whose task or code was hit, which the finding may not say."""
    place = logged and logged.chain.place
    is_telling = logged and (logged.pid or logged.chain.task or (place and place.package != RAY))
    return f"The exception was {logged.describe(120)}." if logged and is_telling else ""


def _is_stuck(cause: Group) -> bool:
    return cause.lead.observation.severity == "error"


def _with_cause(facts: Facts, run: Run, cause: Group) -> list[str]:
    title = _title(cause.root)
    # The sentence after the one that names the cause.
    more = [f"That led to: {_title(cause)}." if cause.cause else _about(cause.exception)]
    if cause.root.lead.observation.severity == "info":
        title, more = _title(cause), [f"Behind that: {title}."]
    if run.ending is Ending.RUNNING:
        state = "is stuck" if _is_stuck(cause) else "is running, but is held back"
        reached = f" at {run.progress}" if run.progress else ""
        return [f"{run.subject} {state if run.has_started else run.how_it_ended}{reached}: {title}.", *more]
    if run.ending is Ending.UNKNOWN:
        is_open = "" if run.is_excerpt else "The input does not show how the run ended."
        return [f"{title}.", *more, f"{run.subject} ended{_how_far(facts, run)}." if run.ended else is_open]
    ending = f"{run.subject} {run.how_it_ended}{_how_far(facts, run)}"
    if cause.lead.rule.is_generic and not run.first_exception:
        if run.message:
            return [f"{ending}: {run.message}."]
        unknown = ["The cause is not in the input; the first finding says where to look."]
        return [f"{ending}.", *(unknown if run.ending in _UNEXPLAINED_ENDINGS else [])]
    # A crash does not make a run reach its time limit, though it can leave it waiting until then.
    is_imposed = (
        run.ending in (Ending.TIME_LIMIT, Ending.PREEMPTED) and cause.lead.rule.family != "kubernetes"
    )
    if run.ending.outcome == "stopped" or (is_imposed and cause.lead.rule.run_effect != "blocks"):
        return [f"{ending}.", f"It had a problem before that: {title}."]
    # The cause's title says how it ended.
    if run.ending in (*_UNEXPLAINED_ENDINGS, Ending.OUT_OF_MEMORY, Ending.NODE_FAILURE):
        ending = f"{run.subject} failed{_how_far(facts, run)}"
    return [f"{ending}: {title}.", *more]


def _without_cause(facts: Facts, report: Report, run: Run) -> list[str]:
    problem = next((f for f in report.findings if f.severity != "info" and f.run in (None, run.name)), None)
    how_far = _how_far(facts, run)
    if run.ending is Ending.UNKNOWN:
        sentences = _unknown_ending(run, how_far)
    elif (
        run.ending is Ending.RUNNING
        and not run.message
        and run.was_active_within(_RECENT_SECONDS, facts.clock.now)
    ):
        sentences = [f"{run.subject} is running and making progress{how_far}."]
    else:
        sentences = [f"{run.subject} {run.how_it_ended}{how_far}{f': {run.message}' if run.message else ''}."]
    if problem:
        whose = "It had" if problem.run else "The cluster has" if problem.ongoing else "The cluster had"
        kind = "a fault" if problem.severity == "error" else "a problem"
        sentences[1:] = [f"{whose} {kind}: {shorten(problem.title, 400)}.", *sentences[1:][-1:]]
    return sentences


def _unknown_ending(run: Run, how_far: str) -> list[str]:
    if run.output is None or run.output.last_line is None:
        if not run.ended:
            return [f"The input does not show whether {run.subject} has ended."]
        return [
            f"{run.subject} ended{how_far}, but Ray does not record whether a driver succeeded.",
            "The driver's own output shows how it ended, and `raydoctor run -- COMMAND` keeps that output.",
        ]
    if run.is_excerpt and not run.progress and not run.trials:
        return ["The input does not show how the run ended.", "The driver's whole output would show that."]
    last_line = shorten(" ".join(run.output.last_text.split()).replace("`", "'"), 160)
    return [
        f"The log stops{how_far} without showing how the run ended.",
        f"Its last line is `{last_line}`.",
        "If it is still running, `raydoctor collect` shows where it is stuck; "
        "if not, `sacct`, `kubectl describe pod` or `dmesg` shows what ended it.",
    ]


def _how_far(facts: Facts, run: Run) -> str:
    """Return a phrase such as " after 41 min at step 212 of 435"."""
    is_running = run.ending is Ending.RUNNING
    end = facts.clock.now if is_running else run.ended or (run.output and run.output.last_time)
    seconds = (
        end - run.started
        if end and run.started and (run.ended or is_running or run.ending is Ending.UNKNOWN)
        else 0
    )
    words = f" after {duration(seconds)}" if seconds >= 1 else ""
    if run.trials and run.trials.total > 1:
        return words if run.ending is Ending.ALL_TRIALS_FAILED else f"{words} ({run.trials})"
    return f"{words} at {run.progress}" if run.progress else words


def _of_others(others: Sequence[Run]) -> str:
    if len(others) == 1:
        return f"The other run, {shorten(others[0].name, 80)}, {_OUTCOMES[others[0].ending.outcome][0]}."
    counts: Counter[str] = Counter(run.ending.outcome for run in others)
    if len(counts) == 1:
        return f"The other {len(others):,} runs {_OUTCOMES[others[0].ending.outcome][1]}."
    parts = (
        f"{counts[name]:,} {verbs[counts[name] > 1]}" for name, verbs in _OUTCOMES.items() if counts[name]
    )
    return f"Of the other {len(others):,} runs, {listing(parts, 5)}."


def verdict_without_run(report: Report, is_narrowed: bool, hidden: Sequence[Run]) -> str:
    """`hidden` are the input's runs, all of which the filters have left out."""
    problem = next((finding for finding in report.findings if finding.severity != "info"), None)
    if hidden:
        names = listing(shorten(run.name, 80) for run in reversed(hidden))
        fault = f" The cluster had a problem: {shorten(problem.title, 400)}." if problem else ""
        return f"No run matches the filters. The input has {names}.{fault}"
    if problem:
        return f"{shorten(problem.title, 400)}."
    if is_narrowed and report.cluster.recognized:
        return "No fault matches the filters."
    if not report.cluster.recognized and not report.unexplained:
        return (
            "Nothing in the input looks like Ray's output, so it says nothing about the cluster's health. "
            "Give raydoctor a bundle from `raydoctor collect`, Ray's log folder, "
            "or the error as it was printed."
        )
    if report.cluster.live:
        return "No fault was found in the cluster, and the input shows no job."
    if report.unexplained:
        errors = plural(len(report.unexplained), "kind")
        return (
            f"The input has {errors} of error that no rule explains, and does not show how any run ended. "
            "The driver's output would show that."
        )
    if report.findings:
        return f"No fault was found. {shorten(report.findings[0].title, 400)}, which is expected."
    return "No fault was found, and the input shows no run. The driver's output would show how a run ended."
