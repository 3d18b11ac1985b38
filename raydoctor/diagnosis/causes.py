"""Find each occurrence's cause among the rules that may cause it: by a shared id, else by place and time."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence

from raydoctor.diagnosis.link_conditions import (
    agree,
    can_cause,
    crosses_nodes,
    explains_itself,
    is_own_fault,
    other_process,
)
from raydoctor.diagnosis.occurrences import NOTICED_LATE_SECONDS, Link, Occurrence

# An effect can be logged first.
_EARLY_SECONDS = 15
# Ray's own timeouts let an effect come late: ten minutes for a fetch, fifteen for a job's start.
_LATE_SECONDS = 960
# How much later a person may have tried again.
_NEXT_TRY_SECONDS = 45 * 60
# How many candidates are tried on each side of an occurrence, in each list that it falls in.
_NEIGHBOURS = 5

LinkRank = tuple[float, ...]


def link_causes(occurrences: Sequence[Occurrence]) -> None:
    """Set each occurrence's `cause`. The links may form cycles, which are broken between findings."""
    index = _Index(occurrences)
    for effect in occurrences:
        _choose(index, effect, _link_rank)
    # A crash that accounts for its own worker's death accounts for no other.
    spent = {(o.cause, o.rule.id) for o in occurrences if o.cause and o.link_rank[0] <= Link.PROCESS}

    def loosely(cause: Occurrence, effect: Occurrence) -> LinkRank | None:
        return None if (cause, effect.rule.id) in spent else _pasted_together(cause, effect)

    for effect in occurrences:
        if effect.pasted and not effect.cause:
            _choose(index, effect, loosely)


def _choose(
    index: "_Index", effect: Occurrence, judge: Callable[[Occurrence, Occurrence], LinkRank | None]
) -> None:
    # A rule lists its most direct causes first.
    for rank, rule_id in enumerate(effect.rule.caused_by):
        for cause in index.near(effect, rule_id):
            link_rank = judge(cause, effect) if can_cause(cause, effect) else None
            if link_rank and (not effect.cause or (link_rank[0], rank, link_rank[1]) < effect.link_rank):
                effect.cause, effect.link_rank = cause, (link_rank[0], rank, link_rank[1])


class _Index:
    """Occurrences sorted by rule, subject and file, so that an effect is compared with few causes."""

    def __init__(self, occurrences: Sequence[Occurrence]) -> None:
        self._occurrences = occurrences
        self._rules = {occurrence.rule.id for occurrence in occurrences}
        self._lists: dict[tuple[str, str, str], list[tuple[tuple[float, ...], int]]] = defaultdict(list)
        for number, occurrence in enumerate(occurrences):
            for kind, value, position in _positions(occurrence):
                self._lists[occurrence.rule.id, kind, value].append((position, number))
        for entries in self._lists.values():
            entries.sort()

    def near(self, effect: Occurrence, rule_id: str) -> list[Occurrence]:
        numbers: set[int] = set()
        for kind, value, position in _positions(effect) if rule_id in self._rules else ():
            entries = self._lists.get((rule_id, kind, value), [])
            middle = bisect_left(entries, (position, 0))
            numbers.update(
                number for _, number in entries[max(middle - _NEIGHBOURS, 0) : middle + _NEIGHBOURS]
            )
        return [self._occurrences[number] for number in sorted(numbers)]


def _positions(occurrence: Occurrence) -> Iterator[tuple[str, str, tuple[float, ...]]]:
    yield "file", occurrence.file, occurrence.position
    for time in set(occurrence.span or (0,)):
        yield "any", "", (time,)
        for kind, values in occurrence.ids.items():
            for value in values:
                yield kind, value, (time,)


def _link_rank(cause: Occurrence, effect: Occurrence) -> LinkRank | None:
    """Return the kind of link and the distance between the two, or None if they cannot be linked."""
    distance = _distance(cause, effect)
    if _same_subject(cause, effect, is_close=distance is not None) or _quotes(effect, cause):
        return Link.IDENTITY, distance or 0
    same_place = _same_place(cause, effect)
    if distance is None or cause.rule is effect.rule:
        return None
    if same_place is not False and _same_process(cause, effect):
        return Link.PROCESS, distance
    if is_own_fault(effect) and not effect.pasted:
        return None
    if other_process(cause, effect) or (same_place is False and not crosses_nodes(cause, effect)):
        return None
    if explains_itself(cause, effect) or (cause.is_of_one_worker and agree(cause, effect, "job") is False):
        return None
    return Link.PLACE if same_place else Link.TIME, distance


def _pasted_together(cause: Occurrence, effect: Occurrence) -> LinkRank | None:
    """Link two faults in pasted text, which may come from different workers or attempts."""
    if not _is_one_story(cause, effect) or cause.rule is effect.rule:
        return None
    if _same_place(cause, effect) is False or agree(cause, effect, "runs") is False:
        return None
    if cause.is_of_one_worker and effect.observation.struck not in (None, "worker", "driver"):
        return None
    apart = abs(cause.span[0] - effect.span[0]) if cause.span and effect.span else 0
    return (Link.PASTE, cause.position.lines_to(effect.position)) if apart <= _NEXT_TRY_SECONDS else None


def _is_one_story(cause: Occurrence, effect: Occurrence) -> bool:
    """Return whether the two are in one file, and no work came between them."""
    first, last = sorted((cause.position, effect.position))
    return cause.file == effect.file and cause.timeline.work_between(first, last) < 2


def _quotes(effect: Occurrence, cause: Occurrence) -> bool:
    """Return whether a dying process's own evidence is the line that shows the cause."""
    dying = effect.observation.struck and cause.position.line and not cause.observation.struck
    return bool(dying) and any(
        (e.file, e.position) == (cause.file, cause.position) for e in effect.observation.evidence
    )


def _distance(cause: Occurrence, effect: Occurrence) -> float | None:
    """Return the distance in seconds or lines, or None if the two are not known to be close."""
    lines = cause.position.lines_to(effect.position)
    if cause.harmless and cause.file == effect.file and not _is_one_story(cause, effect):
        return None
    if cause.span and effect.span:
        early, late = cause.span[0] - effect.span[1], effect.span[0] - cause.span[1]
        allowance = NOTICED_LATE_SECONDS if cause.rule.links.noticed_late else _EARLY_SECONDS
        if early <= allowance and late <= _LATE_SECONDS:
            return max(early, late, 0)
        if cause.exact_time and effect.exact_time:
            return None
    if _is_one_story(cause, effect) or (cause.pasted and effect.pasted and cause.file != effect.file):
        return lines
    if cause.span and effect.span:
        return None
    # Without a time, only what cannot happen twice can be tied: a process's end, a node's, or the present.
    ends_node = cause.observation.struck in ("raylet", "agent") or cause.rule.links.node_loss == "cause"
    once = _same_process(cause, effect) or (
        ends_node and effect.rule.links.node_loss == "effect" and _same_place(cause, effect)
    )
    return 0 if once or (cause.observation.ongoing and effect.observation.ongoing) else None


def _same_subject(cause: Occurrence, effect: Occurrence, is_close: bool) -> bool:
    if agree(cause, effect, "task") or agree(cause, effect, "group"):
        return True
    worker = agree(cause, effect, "worker")
    # An actor that restarts keeps its id, in another worker.
    restarted = worker is False and effect.observation.struck
    if restarted or not (worker or agree(cause, effect, "actor")):
        return False
    # A process ends once, but can log unrelated errors for days.
    return bool(cause.observation.struck) or is_close or not (cause.exact_time and effect.exact_time)


def _same_place(cause: Occurrence, effect: Occurrence) -> bool | None:
    """Compare by node id, else by address, else by host, since several nodes can share a host."""
    answers = (agree(cause, effect, kind) for kind in ("node", "address", "host"))
    return next((answer for answer in answers if answer is not None), None)


def _same_process(cause: Occurrence, effect: Occurrence) -> bool:
    return bool(agree(cause, effect, "pid")) and agree(cause, effect, "worker") is not False
