"""A Tune or Train experiment's folder is one run, whose trials are the folders in it."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator

from raydoctor.bundle.model import Member
from raydoctor.facts.base import Facts, view
from raydoctor.facts.runs.model import Ending, Output, Run, RunKind, run_source
from raydoctor.logs.evidence import Evidence
from raydoctor.parsers import tune_status

_OF_A_TRIAL = re.compile(
    r"(?:(.*)/)?([^/]*_[0-9a-f]{5,8}[^/]*|[^/]*_\d{4}-\d\d-\d\d_[^/]*)/(?:params\.json|result\.json|error\.txt|progress\.csv)"
)
_OF_AN_EXPERIMENT = re.compile(
    r"(?:(.*)/)?(?:(?:experiment_state|basic-variant-state|search\w*[-_]state)-[^/]*|\w+\.pkl)"
)


@view
def _experiments(facts: Facts) -> dict[str, dict[str, list[Member]]]:
    """Return the files of each experiment's folder, by trial. Its own files are under ""."""
    texts = [member for member in facts.bundle.members if member.is_pasted]
    named = filter(None, (_OF_A_TRIAL.fullmatch(member.cited_as) for member in texts))
    trials = {match[0].rpartition("/")[0]: match[1] or "" for match in named}
    found: dict[str, dict[str, list[Member]]] = {home: defaultdict(list) for home in trials.values()}
    for member in texts:
        folders = (member.cited_as[: slash.start()] for slash in re.finditer("/", member.cited_as))
        if trial := next((folder for folder in folders if folder in trials), None):
            found[trials[trial]][trial].append(member)
        elif (own := _OF_AN_EXPERIMENT.fullmatch(member.cited_as)) and (own[1] or "") in found:
            found[own[1] or ""][""].append(member)
    return found


def experiment_files(facts: Facts) -> set[Member]:
    return {
        member for trials in _experiments(facts).values() for files in trials.values() for member in files
    }


@run_source
def experiment_runs(facts: Facts) -> Iterator[Run]:
    for home, folders in sorted(_experiments(facts).items()):
        states = [member for member in folders.get("", ()) if member.name.startswith("experiment_state")]
        state = max(states, key=lambda member: member.name, default=None)
        statuses = Counter(tune_status.saved_statuses(state.read()) if state else ())
        statuses = statuses or Counter(_status(files) for trial, files in folders.items() if trial)
        failed, finished = statuses["ERROR"], statuses["TERMINATED"]
        trials = tune_status.Trials(failed, finished, statuses.total() - failed - finished)
        first, *others = (Output(file=member.cited_as) for files in folders.values() for member in files)
        ending = Ending.SUCCESS if finished else Ending.ALL_TRIALS_FAILED
        yield Run(
            name=home.rpartition("/")[2] or ".",
            kind=RunKind.EXPERIMENT,
            ending=Ending.UNKNOWN if trials.unfinished else ending,
            trials=trials,
            evidence=[Evidence(state.cited_as if state else first.file, None, str(trials))],
            output=first,
            other_outputs=others,
        )


def _status(files: list[Member]) -> str:
    """A trial that was retried keeps its error, and a function's last result does not say that it is done."""
    if any(member.name == "result.json" and tune_status.ends_done(member.read()) for member in files):
        return "TERMINATED"
    return "ERROR" if any(member.name == "error.txt" for member in files) else "UNKNOWN"
