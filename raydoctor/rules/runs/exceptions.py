"""Report the exception that ended a run, and the exceptions of its failed Tune trials."""

import re
from collections import defaultdict
from collections.abc import Iterator

from raydoctor.facts.base import Facts
from raydoctor.facts.exceptions.model import LoggedException
from raydoctor.facts.runs.merged import runs
from raydoctor.facts.runs.model import Ending, Run
from raydoctor.parsers.traceback.context import ends_actor, failed_trial, is_symptom
from raydoctor.parsers.traceback.model import RAY, ExceptionChain
from raydoctor.phrases import plural, shorten
from raydoctor.rules.base import Observation, Severity, check, subjects

_SYMPTOM_ADVICE = (
    "Find the first error of the process that failed. It is earlier in the driver's output, or in that "
    "process's `worker-*.err` file under `/tmp/ray/session_latest/logs`. "
    "`raydoctor collect` gathers those files."
)


@check("python-exception")
def first_exceptions(facts: Facts) -> Iterator[Observation]:
    for run in runs(facts).all:
        if logged := run.first_exception:
            took_others_down = any(
                is_symptom(e.chain) and e.line.origin.rank is not None for e in run.exceptions
            )
            is_sure = (
                run.ending.outcome == "failed"
                or run.is_excerpt
                or took_others_down
                or ends_actor(logged.chain)
            )
            observation = _observation(run, logged, "error" if is_sure else "warning")
            if run.exception and run.exception.chain.root.type and run.exception.key != logged.key:
                observation.summary += f" The driver then failed with {_quoted(run.exception)}."
                observation.evidence.append(run.exception.evidence)
            yield observation


@check("tune-trials-failed")
def failed_trials(facts: Facts) -> Iterator[Observation]:
    for run in runs(facts).all:
        if (
            not run.trials
            or not run.trials.failed
            or (run.trials.total == 1 and run.ending is not Ending.SUCCESS)
        ):
            continue
        by_root: dict[str, list[LoggedException]] = defaultdict(list)
        for logged in run.exceptions:
            if failed_trial(logged.chain):
                by_root[logged.key].append(logged)
        for copies in sorted(by_root.values(), key=len, reverse=True):
            yield _trials_observation(run, copies, is_only_cause=len(by_root) == 1)


def _trials_observation(run: Run, copies: list[LoggedException], is_only_cause: bool) -> Observation:
    assert run.trials
    # The state table repeats the trials that the driver's log shows.
    copies = [logged for logged in copies if logged.member] or copies
    named = len({failed_trial(logged.chain) for logged in copies})
    count = run.trials.failed if is_only_cause else min(named, run.trials.failed)
    observation = _observation(
        run, copies[0], "error" if run.ending is Ending.ALL_TRIALS_FAILED else "warning"
    )
    total = f" of {run.trials.total:,}" if run.trials.is_complete else ""
    trials = f"{count:,}{total} trials" if total else plural(count, "trial")
    observation.title = f"{trials} failed with {observation.title}"
    observation.count = count
    observation.repeats = [cited for logged in copies for cited in logged.message_lines]
    return observation


def _observation(run: Run, logged: LoggedException, severity: Severity) -> Observation:
    chain, origin = logged.chain, logged.line.origin
    address = (chain.task and chain.task.ip) or origin.ip
    frame_lines = [chain.place.printed, chain.place.source] if chain.place else []
    summary = [_whose_code(chain), _rest_of_message(chain)]
    if is_symptom(chain):
        summary[0] = (
            "This exception only reports that another process failed. "
            "That process's own error was not found in the input."
        )
    elif chain.surfaced.type != chain.root.type and not chain.task:
        summary.insert(1, f"The program then raised `{shorten(str(chain.surfaced), 200)}`.")
    return Observation(
        severity=severity,
        title=logged.describe(),
        summary=" ".join(filter(None, summary)),
        remedy=_SYMPTOM_ADVICE if is_symptom(chain) else _where_to_start(chain),
        evidence=list(dict.fromkeys([logged.evidence, *map(logged.cite, filter(None, frame_lines))])),
        key=logged.key,
        run=run,
        subjects=subjects(("pid", logged.pid), ("address", address)),
        nodes=[address] if address else [],
        times=[logged.time],
        details={"signature": logged.key, "raised_by": chain.raised_by and chain.raised_by.package},
        repeats=logged.message_lines,
        exception=logged,
    )


def _whose_code(chain: ExceptionChain) -> str:
    frame, place = chain.raised_by, chain.place
    if frame is None:
        return ""
    if frame.package is None:
        return "It was raised in your own code, outside any installed package."
    # `google` is only a namespace, which many libraries share.
    shared = re.search(r"-packages[/\\]google[/\\](\w+)", frame.file)
    library = f"google.{shared[1]}" if shared else frame.package
    owner = "Ray" if frame.package == RAY else f"The library `{library}`"
    caller = f", under your call in `{place}`" if place and place.package is None else ""
    return f"{owner} raised it, in `{frame}`{caller}."


def _rest_of_message(chain: ExceptionChain) -> str:
    message = " ".join(chain.root.message.split())
    # Nothing marks the end of a message, so the later lines may be other output.
    if "\n" in chain.root.message.strip():
        return f"With the lines after it, it reads: {shorten(message, 600)}"
    return f"The message is: {shorten(message, 600)}" if len(str(chain.root)) > 200 else ""


def _where_to_start(chain: ExceptionChain) -> str:
    place = chain.place
    return f"Start at `{place}`." if place and place.package is None else ""


def _quoted(logged: LoggedException) -> str:
    return f"`{shorten(str(logged.chain.root), 160)}`"
