"""train-rank-stuck: the rank that the others wait for, or that waits in another call than they do."""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from raydoctor.facts.base import Facts, optional
from raydoctor.facts.gpus.rank_dumps import job_of_dump, saved_positions
from raydoctor.facts.performance.tasks import seconds_since
from raydoctor.facts.performance.train import Rank, WorkerGroup, last_activity, worker_groups
from raydoctor.facts.processes.ranks import named_ranks
from raydoctor.facts.state.tables import Actor, node_label
from raydoctor.phrases import capitalized, duration, listing, plural
from raydoctor.rules.base import Observation, check, subjects
from raydoctor.rules.performance.common import LASTING_SECONDS, NO_STACKS

# A rank that saves a checkpoint or validates keeps the others waiting for minutes. NCCL gives up after ten.
_HUNG_SECONDS = 600
_REPORT = "ray.train.report"
_SAME_CALLS = (
    "Make every rank call each collective the same number of times and in the same order. Look before that "
    "line for a branch on the rank or the data, an early `return`, or uneven batch counts."
)


class _Blame(NamedTuple):
    title: str
    odd: list[Rank]
    is_deadlock: bool = False


@check("train-rank-stuck")
def stuck_ranks(facts: Facts) -> Iterator[Observation]:
    for group in worker_groups(facts):
        seconds, lasted = _wait(facts, group)
        if not seconds or not (blame := _blame(group.ranks, len(group.calls))):
            continue
        # An actor may be called again, but Train runs its loop once, and a report shows that it began.
        has_left = bool(group.reports) and any(rank.has_returned for rank in group.ranks)
        # One moment can show healthy ranks in different calls.
        is_still = bool(group.calls) or all(rank.is_still or rank.has_returned for rank in group.ranks)
        is_dead = (blame.is_deadlock or has_left) and is_still
        sentences = [
            lasted,
            *(_whereabouts(facts, rank) for rank in blame.odd[:2]),
            "" if any(rank.position for rank in group.ranks) else NO_STACKS,
            "Ray Train waits without a time limit by default." if group.calls else "",
            "A long checkpoint or validation on one rank looks the same."
            if seconds < _HUNG_SECONDS and not blame.is_deadlock and not _have_returned(group.ranks)
            else "",
        ]
        observation = _observation(group.ranks, blame, " ".join(filter(None, sentences)))
        observation.severity = "error" if is_dead or seconds >= _HUNG_SECONDS else "warning"
        observation.evidence += [task.cite(task.description) for task in group.calls[:1]]
        observation.key = f"{group.job_id} {group.ranks[0].actor.placement_group_id}"
        observation.subjects = subjects(
            ("job", group.job_id),
            *(("actor", rank.actor.actor_id) for rank in blame.odd),
            *(("node", rank.actor.node_id) for rank in blame.odd),
        )
        observation.nodes = [node_label(facts, rank.actor.node_id) for rank in blame.odd]
        observation.times = [facts.clock.now and facts.clock.now - seconds, facts.clock.now]
        observation.ongoing = True
        observation.details |= {
            "waiting": len(group.calls) or _count_waiting(group.ranks),
            "seconds": round(seconds),
        }
        yield observation


@check("train-rank-stuck")
def ranks_in_saved_stacks(facts: Facts) -> Iterator[Observation]:
    runs = saved_positions(facts)
    live = {observation.title for observation in optional(lambda facts: list(stuck_ranks(facts)), facts)}
    for run in runs:
        ranks = [
            Rank(Actor(actor_id=""), number, position, cited, position.in_collective)
            for number, (position, cited) in sorted(run.items())
        ]
        # NCCL's calls return at once, so ranks wait at whichever line first needs the result.
        places = _by_place(ranks)
        if len(places) > 1 and len(places[0]) > len(ranks) / 2:
            for rank in places[0]:
                rank.waits = True
        if (blame := _blame(ranks)) and capitalized(blame.title) not in live:
            sentences = (_whereabouts(facts, rank) for rank in blame.odd[:2])
            observation = _observation(
                ranks, blame, f"Ray Train saved these stacks at a hang. {' '.join(sentences)}"
            )
            observation.subjects = subjects(("job", job_of_dump(facts, observation.evidence[0].file)))
            yield observation


def _wait(facts: Facts, group: WorkerGroup) -> tuple[float, str]:
    """Return how long the ranks have waited and how that is known, or 0 unless it lasts."""
    waiting = [rank for rank in group.ranks if rank.waits]
    if group.calls:
        seconds = seconds_since(
            facts, min(call.start_time_ms or call.creation_time_ms for call in group.calls)
        )
        lasts = len(group.calls) < len(group.ranks) and seconds >= LASTING_SECONDS
        how = f"The wait has lasted {duration(seconds)}."
    elif len(group.reports) >= 3:
        # Ranks enter a collective all the time. Only reports that have stopped show that this lasts.
        seconds = seconds_since(facts, 1000 * group.reports[-1])
        lasts = seconds >= max(2 * LASTING_SECONDS, 5 * group.seconds_between_reports)
        how = f"The ranks last called `{_REPORT}` {duration(seconds)} ago."
    else:
        seconds = seconds_since(facts, 1000 * (last_activity(facts, group) or 0)) if waiting else 0
        lasts = seconds >= LASTING_SECONDS and all(rank.is_still for rank in waiting)
        how = (
            f"No `{group.ranks[0].actor.class_name}` has printed anything or ended a call for "
            f"{duration(seconds)}, and the waiting threads did not run while they were sampled."
        )
    return (seconds, how) if lasts else (0, "")


def _blame(ranks: list[Rank], calls: int = 0) -> _Blame | None:
    """`calls` is how many ranks Ray's tables show waiting."""
    missing = [rank for rank in ranks if rank.waits is False]
    places = _by_place([rank for rank in ranks if rank.waits])
    if not (places or calls):
        return None
    if not missing and len(places) > 1:
        usual, odd = places[0], places[1]
        skipped = _call(odd) == f"`{_REPORT}`" and _call(usual) != _call(odd)
        if skipped:
            title = f"{_who(odd)} skipped {_site(usual)}, where {_waits(usual)}, and went on to {_call(odd)}"
        else:
            title = f"{_waits(odd)} in {_site(odd)}, while {_waits(usual)} in {_site(usual)}"
        return _Blame(f"Deadlock: {title}", odd, is_deadlock=True)
    waiting = places[0] if places else []
    count = max(len(waiting), calls)
    if len(missing) > count and not calls:
        if not _have_returned(missing):
            return None
        return _Blame(
            f"{_waits(waiting)} in {_site(waiting)}, and the others have returned without it", waiting
        )
    if not missing and not calls:
        return None
    who = f"{_who(missing)} {'has' if len(missing) == 1 else 'have'}"
    who = who if missing else plural(len(ranks) - count, "rank has", "ranks have")
    others = plural(count, "other rank waits", "other ranks wait")
    if _have_returned(missing):
        return _Blame(f"{who} returned without calling {_site(waiting)}, where {others}", missing)
    where = f"; it is at `{missing[0].position.frame}`" if len(missing) == 1 and missing[0].position else ""
    return _Blame(f"{who} not reached {_call(waiting)}, where {others}{where}", missing)


def _have_returned(ranks: list[Rank]) -> bool:
    """Whether the ranks that the others wait for have all left the user's code."""
    return {rank.has_returned for rank in ranks if rank.waits is False} == {True}


def _by_place(ranks: list[Rank]) -> list[list[Rank]]:
    """Group ranks by line, the most first. At a tie, the rank that has got to `report` has left the other."""
    places = defaultdict(list)
    for rank in ranks:
        is_in_report = not rank.position or rank.position.call == _REPORT
        places[None if is_in_report else rank.position].append(rank)
    return [places[place] for place in sorted(places, key=lambda place: (-len(places[place]), not place))]


def _count_waiting(ranks: list[Rank]) -> int:
    return sum(bool(rank.waits) for rank in ranks)


def _who(ranks: list[Rank]) -> str:
    numbers = [rank.number for rank in ranks if rank.number is not None]
    if len(numbers) == len(ranks):
        return named_ranks(numbers)
    pids = listing(rank.actor.pid for rank in ranks)
    return f"{'actor' if len(ranks) == 1 else 'actors'} {ranks[0].actor.class_name} (pid {pids})"


def _waits(ranks: list[Rank]) -> str:
    return f"{_who(ranks)} {'waits' if len(ranks) == 1 else 'wait'}"


def _call(ranks: list[Rank]) -> str:
    position = next((rank.position for rank in ranks if rank.position), None)
    return f"`{position.call or position.frame}`" if position else f"`{_REPORT}` or a barrier"


def _site(ranks: list[Rank]) -> str:
    position = ranks[0].position if ranks else None
    return _call(ranks) + (f" at `{position.frame}`" if position and position.call else "")


def _whereabouts(facts: Facts, rank: Rank) -> str:
    ids = f"pid {rank.actor.pid} " * (rank.number is not None) + f"on {node_label(facts, rank.actor.node_id)}"
    who = capitalized(_who([rank])) + (f", {ids}," if rank.actor.pid else "")
    if rank.position:
        return f"{who} is in {rank.position.describe()}."
    return f"{who} {'has returned from your code' if rank.has_returned else 'is elsewhere'}."


def _observation(ranks: list[Rank], blame: _Blame, summary: str) -> Observation:
    others = [rank for rank in ranks if rank.waits is not None and rank not in blame.odd]
    by_place = defaultdict(list)
    for rank in (*blame.odd, *others):
        place = rank.position.describe().replace("`", "") if rank.position else ""
        by_place["waiting" if rank.waits else "returned" if rank.has_returned else "not there", place].append(
            rank.name
        )
    rows = [(listing(names), *place) for place, names in by_place.items()]
    in_report = any(not rank.position or rank.position.call == _REPORT for rank in others) or not others
    return Observation(
        severity="error",
        title=capitalized(blame.title),
        summary=summary,
        remedy="" if in_report and not blame.is_deadlock and not _have_returned(ranks) else _SAME_CALLS,
        evidence=[rank.stack for rank in (*blame.odd[:2], *others[:1]) if rank.stack],
        table=[("Ranks", "State", "Where"), *rows[:8]] if rows else [],
        details={"missing_ranks": [rank.number for rank in blame.odd]},
    )
