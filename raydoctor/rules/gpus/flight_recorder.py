"""collective-diverged: compare the ranks' flight recorder dumps."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from raydoctor.facts.base import Facts
from raydoctor.facts.gpus.rank_dumps import Collective, RecordedGroup, job_of_dump, recorded_groups
from raydoctor.facts.processes.ranks import named_ranks
from raydoctor.logs.evidence import Evidence
from raydoctor.phrases import listing
from raydoctor.rules.base import Observation, check, subjects

# In these, every rank passes tensors of one shape and type.
_UNIFORM = ("all_reduce", "broadcast", "reduce", "all_gather", "_all_gather_base", "_reduce_scatter_base")


@check("collective-diverged")
def diverged_ranks(facts: Facts) -> list[Observation]:
    found = [each for group in recorded_groups(facts) if (each := _judge(facts, group))]
    # A rank that waits in one group is missing from the others in its turn.
    waiting = {rank for _, waiters, _ in found for rank in waiters}
    roots = [observation for odd, _, observation in found if not odd & waiting]
    return roots or [observation for _, _, observation in found]


def _judge(facts: Facts, group: RecordedGroup) -> tuple[set[int], set[int], Observation] | None:
    """Return the ranks at fault, those that wait for them, and the observation."""
    for number, calls in _unfinished(group):
        by_kind = defaultdict(list)
        for rank, call in calls.items():
            by_kind[_described(call)].append(rank)
        usual, *others = sorted(by_kind.values(), key=len, reverse=True)
        call, odd = calls[usual[0]], {rank for ranks in others for rank in ranks}
        waiting = f"{named_ranks(usual)} called {_described(call)}{call.place}"
        behind = {rank for rank, made in group.calls.items() if max(made, default=0) < number}
        absent = group.ranks - group.calls.keys()
        if odd:
            other = calls[others[0][0]]
            title = f"{named_ranks(others[0])} called {_described(other)}{other.place} where {waiting}"
            why = "The ranks of a collective must make the same call, with tensors of one shape and type."
        elif odd := behind:
            title = f"{named_ranks(odd)} never called `{call.operation}`{call.place}, where {_wait(usual)}"
            made = group.calls[min(odd)]
            last = made[max(made)] if made else None
            why = f"Rank {min(odd)} last called {_described(last)}{last.place}." if last else ""
        elif absent and len(absent) <= len(group.calls):
            odd = absent
            title = (
                f"{named_ranks(odd)} left no dump, and probably never called `{call.operation}`{call.place}"
            )
            why = "A rank writes no dump if it has died, or hangs where PyTorch does not ask it for one."
        else:
            continue
        summary = f"In collective number {number:,} of the process group `{group.name}`, {waiting}. {why}"
        return odd, set(usual), _observation(facts, group, calls, odd, title, summary.strip())
    return None


def _unfinished(group: RecordedGroup) -> Iterator[tuple[int, dict[int, Collective]]]:
    """Yield the ranks' records of each collective after the last one that some rank has seen end well."""
    by_number: dict[int, dict[int, Collective]] = defaultdict(dict)
    done = 0
    for rank, calls in group.calls.items():
        last = max(calls, default=0)
        for number, call in calls.items():
            by_number[number][rank] = call
            if call.state == "completed" or (call.retired and number < last and calls[last].retired):
                done = max(done, number)
    # The root of a broadcast can finish it alone, so the last of those is compared too.
    for number in sorted(by_number):
        if number > done or (number == done and len({c.operation for c in by_number[number].values()}) > 1):
            yield number, by_number[number]


def _described(call: Collective) -> str:
    if call.operation not in _UNIFORM or not call.input_sizes:
        return f"`{call.operation}`"
    tensors = f"{listing(call.input_dtypes, 2)} of shape {listing(call.input_sizes, 2)}"
    return f"`{call.operation}` on {tensors if call.input_dtypes else 'tensors' + tensors}"


def _wait(ranks: list[int]) -> str:
    return f"{named_ranks(ranks)} {'waits' if len(ranks) == 1 else 'wait'}"


def _observation(
    facts: Facts,
    group: RecordedGroup,
    calls: dict[int, Collective],
    odd: Iterable[int],
    title: str,
    summary: str,
) -> Observation:
    by_state = defaultdict(list)
    for rank in sorted({*group.ranks, *group.calls}):
        state = _described(calls[rank]) + calls[rank].place if rank in calls else "not called"
        by_state[state.replace("`", "") if rank in group.calls else "no dump"].append(rank)
    cited = {state: ranks[0] for state, ranks in by_state.items() if ranks[0] in group.files}
    first = min(calls, key=lambda rank: calls[rank].time_created_ns)
    time = facts.clock.from_epoch(group.files[first].host, calls[first].time_created_ns / 1e9)
    return Observation(
        severity="error",
        title=title[0].upper() + title[1:],
        summary=summary,
        evidence=[
            Evidence(group.files[rank].cited_as, None, f"rank {rank}: {s}") for s, rank in cited.items()
        ],
        table=[
            ("Ranks", "That collective"),
            *((listing(r, 8), state) for state, r in list(by_state.items())[:8]),
        ],
        key=group.name,
        subjects=subjects(("job", job_of_dump(facts, group.files[first].path, calls[first]))),
        times=[time]
        if calls[first].time_created_ns and facts.clock.knows_zone(group.files[first].host)
        else [],
        details={"ranks_at_fault": sorted(odd)},
    )
