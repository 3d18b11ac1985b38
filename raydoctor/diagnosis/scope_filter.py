"""Apply `--node`, `--job` and `--since` to occurrences, runs and errors."""

from collections.abc import Iterable

from msgspec.structs import replace

from raydoctor.diagnosis.occurrences import Locator, Occurrence
from raydoctor.diagnosis.scope import Scope
from raydoctor.facts.base import Facts
from raydoctor.facts.runs.model import Run, RunKind
from raydoctor.rules.base import Subject


class ScopeFilter:
    def __init__(
        self, facts: Facts, locator: Locator, scope: Scope, occurrences: Iterable[Occurrence]
    ) -> None:
        self._locator = locator
        self._scope = scope
        # What knows only its host is on that host's nodes.
        self._hosts = replace(scope, nodes=(*scope.nodes, *locator.places_of_nodes(scope.nodes)))
        self._start = scope.start(
            facts.clock.now or _last_time(facts, occurrences) if scope.last_seconds else None
        )

    def holds(self, occurrence: Occurrence) -> bool:
        ongoing = occurrence.observation.ongoing and not occurrence.previous_session
        return self._admits(occurrence.ids, None if ongoing or not occurrence.span else occurrence.span[1])

    def holds_run(self, run: Run) -> bool:
        return self._admits({"job": _job_ids(run)}, run.ended)

    def names(self, run: Run) -> bool:
        """Return whether `--job` names the run, rather than cannot rule it out."""
        return bool(self._scope.jobs and _job_ids(run))

    def admits(self, subjects: frozenset[Subject], time: float | None, run: Run | None) -> bool:
        ids = self._locator.ids(subjects) | ({"job": _job_ids(run)} if run else {})
        return not self._locator.is_own(subjects) and self._admits(ids, time)

    def _admits(self, ids: dict[str, set[str]], last_time: float | None) -> bool:
        in_time = not (self._start and last_time) or last_time >= self._start
        return in_time and (self._scope if "node" in ids else self._hosts).admits(ids)


def _job_ids(run: Run) -> set[str]:
    """Return the ids that `--job` can match. A pasted program has none, so it always passes."""
    return set() if run.kind is RunKind.PROGRAM else {run.name, *run.ids}


def _last_time(facts: Facts, occurrences: Iterable[Occurrence]) -> float | None:
    """Return the time of the latest dated line, for input that does not say when it was collected."""
    times = [occurrence.span[1] for occurrence in occurrences if occurrence.span]
    times += [hit.last_time for hits in facts.scan.hits.values() for hit in hits if hit.last_time]
    times += [line.time for paste in facts.scan.pastes for line in paste.lines if line.time]
    return max(times, default=None)
