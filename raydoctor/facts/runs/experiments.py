"""A Tune or Train experiment's folder is one run, whose trials are the folders in it."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import PurePosixPath

from raydoctor.bundle.model import Member
from raydoctor.facts.base import Facts, view
from raydoctor.facts.runs.model import Ending, Run, RunKind, RunOutput, run_source
from raydoctor.facts.runs.timeline import Strength
from raydoctor.logs.evidence import Evidence
from raydoctor.logs.lines.times import Times
from raydoctor.parsers import tune_status
from raydoctor.phrases import listing, plural

_STATE = "experiment_state-"
_DATE = re.compile(r"(20\d\d-[01]\d-[0-3]\d)_(\d\d)-(\d\d)-(\d\d)")
_OF_A_TRIAL = {"params.json", "result.json", "progress.csv", "error.txt", "error.pkl"}
_OF_AN_EXPERIMENT = re.compile(r"(?:experiment_state|basic-variant-state|search\w*[-_]state)-.*|\w+\.pkl")
# An experiment's files by trial. Its own are under None.
_Folders = dict[PurePosixPath | None, list[Member]]


@view
def _experiments(facts: Facts) -> dict[PurePosixPath, _Folders]:
    paths = {member: PurePosixPath(member.cited_as) for member in facts.bundle.members if member.is_pasted}
    homes = {path.parent for path in paths.values() if path.name.startswith(_STATE)}
    marks = Counter(p.parent for p in paths.values() if p.name in _OF_A_TRIAL and p.parent not in homes)
    homes |= {folder.parent for folder in marks if marks[folder] > 1}
    found: dict[PurePosixPath, _Folders] = {home: defaultdict(list) for home in homes}
    for member, path in paths.items() if found else ():
        if trial := next((up for up in path.parents if up in marks and up.parent in found), None):
            found[trial.parent][trial].append(member)
        elif path.parent in found and _OF_AN_EXPERIMENT.fullmatch(path.name):
            found[path.parent][None].append(member)
    return found


def experiment_files(facts: Facts) -> set[Member]:
    return {
        member for trials in _experiments(facts).values() for files in trials.values() for member in files
    }


@run_source
def experiment_runs(facts: Facts) -> Iterator[Run]:
    for home, folders in sorted(_experiments(facts).items()):
        states = [member for member in folders.get(None, ()) if member.name.startswith(_STATE)]
        state = max(states, key=lambda member: member.name, default=None)
        content = state.read() if state else b""
        ids = set(tune_status.trial_ids(content.decode(errors="replace")))
        # Each experiment of one name adds a state and its trials to the same folder.
        own = {trial: files for trial, files in folders.items() if not trial or ids & _ids(trial)}
        own = own if ids and len(states) > 1 else folders
        if earlier := {trial: files for trial, files in folders.items() if trial not in own}:
            yield _run(facts, f"{home.name} (earlier trials)".strip(), earlier, None, [], set())
        yield _run(facts, home.name or "in this folder", own, state, tune_status.saved_statuses(content), ids)


def _ids(trial: PurePosixPath) -> set[str]:
    return set(tune_status.trial_ids(trial.name))


def _run(
    facts: Facts, name: str, folders: _Folders, state: Member | None, in_state: list[str], ids: set[str]
) -> Run:
    statuses = Counter(in_state or (_status(files) for trial, files in folders.items() if trial))
    failed, finished = statuses["ERROR"], statuses["TERMINATED"]
    trials = tune_status.Trials(failed, finished, statuses.total() - failed - finished)
    outputs = [RunOutput(file=member.cited_as) for files in folders.values() for member in files]
    cited = state.cited_as if state else outputs[0].file
    # Tune names its files for the time at which it made them.
    dates = ["{} {}:{}:{}".format(*date) for date in _DATE.findall(cited)]
    saved = listing(f"{plural(count, 'trial')} {status}" for status, count in statuses.items())
    ending = _ending(trials, statuses[tune_status.NEVER_STARTED])
    return Run(
        name=name,
        ids=ids.union(*map(_ids, filter(None, folders))),
        message=f"its saved state has {saved}" if state and ending is Ending.UNKNOWN and saved else None,
        kind=RunKind.EXPERIMENT,
        ending=ending,
        strength=Strength.PRINTED,
        trials=trials,
        evidence=[Evidence(cited, None, str(trials))],
        last_time=Times(facts.clock, None).of(dates[-1], "", None) if dates else None,
        outputs=outputs,
    )


def _ending(trials: tune_status.Trials, never_started: int) -> Ending:
    if trials.failed and not trials.finished and trials.unfinished == never_started:
        return Ending.FAILURE if never_started else Ending.ALL_TRIALS_FAILED
    return Ending.SUCCESS if trials.finished and not trials.unfinished else Ending.UNKNOWN


def _status(files: list[Member]) -> str:
    """A trial that was retried keeps its error, and a function's last result does not say that it is done."""
    if any(member.name == "result.json" and tune_status.ends_done(member.read()) for member in files):
        return "TERMINATED"
    return "ERROR" if any(member.name == "error.txt" for member in files) else "UNKNOWN"
