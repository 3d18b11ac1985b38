"""collective-failed: name the rank that made the others time out. collective-mismatch: unequal tensors."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping

from raydoctor.facts.base import Facts, view
from raydoctor.facts.gpus.collectives import (
    OVERSIZED_MESSAGE,
    CollectiveTimeout,
    RankReport,
    collective_timeouts,
    job_of,
)
from raydoctor.facts.processes.identity import writer_of
from raydoctor.facts.processes.ranks import named_ranks, rank_of
from raydoctor.facts.processes.worker_lookup import roster
from raydoctor.phrases import capitalized, listing
from raydoctor.rules.base import Observation, check, subjects_of, subjects_of_process
from raydoctor.rules.crashes.descriptions import kind_of
from raydoctor.rules.matching import ignore_match_if
from raydoctor.rules.signatures import Match
from raydoctor.text.lazy_regex import lazy_regex

# If the job's size is unknown, this many ranks must have reported for each one that is missing.
_REPORTS_PER_GAP = 3
_WATCHDOG = lazy_regex("ProcessGroupNCCL|WorkNCCL|c10::DistBackendError")


@view
def _explained(facts: Facts) -> list[tuple[CollectiveTimeout, Observation]]:
    found = (
        (each, _behind(each) or _different_call(each) or _silent(each)) for each in collective_timeouts(facts)
    )
    return [(timeout, observation) for timeout, observation in found if observation]


@check("collective-failed")
def ranks_at_fault(facts: Facts) -> Iterator[Observation]:
    return (observation for _, observation in _explained(facts))


@ignore_match_if("collective-failed")
def is_told_by_rank(facts: Facts, match: Match) -> bool:
    """Drop the watchdog's lines about a timeout for which a rank has been named."""
    return bool(_WATCHDOG.search(match.hit.line.text)) and any(
        timeout.job == job_of(match.hit) or str(timeout.number) == match.captures.get("number")
        for timeout, _ in _explained(facts)
    )


@check("collective-mismatch")
def mismatched_sizes(facts: Facts) -> Iterator[Observation]:
    for hit in facts.hits(OVERSIZED_MESSAGE):
        who = roster(facts).complete(writer_of(hit))
        rank = (
            rank_of(facts, who.pid, who.address, who.host)
            if hit.line.origin.rank is None
            else hit.line.origin.rank
        )
        receiver = kind_of(who) if rank is None else f"rank {rank}"
        yield Observation(
            severity="error",
            title="The ranks passed tensors of different sizes or types to a collective",
            summary=f"{capitalized(receiver)} had room for {int(hit.groups['expected']):,} bytes, and "
            f"another rank sent it {int(hit.groups['sent']):,}. A large tensor is sent in parts.",
            evidence=[hit.cite()],
            subjects=subjects_of_process(who),
            nodes=[],
            times=[hit.time],
            details={"rank": rank},
        )


def _behind(timeout: CollectiveTimeout) -> Observation | None:
    behind = {
        rank: report for rank, report in timeout.others.items() if (report.enqueued or 0) < timeout.number
    }
    if not behind:
        return None
    ranks = named_ranks(behind).capitalize()
    last = min(report.enqueued or 0 for report in behind.values())
    where = f"had called only up to number {last}" if last > 0 else "had not called any collective"
    return _observation(
        timeout,
        behind,
        title=f"{ranks} fell behind, and a collective ({_operation(timeout)}) timed out",
        summary=f"{_waiters(timeout, behind)} {ranks} {where}, so the cause is there: "
        "a hang or a slow step outside NCCL, or fewer batches than the others had.",
    )


def _different_call(timeout: CollectiveTimeout) -> Observation | None:
    usual = _operation(timeout)
    odd = {rank: report for rank, report in timeout.timed_out.items() if report.operation != usual}
    is_point_to_point = any(r.operation in ("SEND", "RECV", "COALESCED") for r in timeout.timed_out.values())
    if not odd or 2 * len(odd) >= len(timeout.timed_out) or is_point_to_point or timeout.hides_ranks:
        return None
    calls = listing(report.operation for report in odd.values())
    return _observation(
        timeout,
        odd,
        title=f"{named_ranks(odd).capitalize()} called {calls} where the other ranks called {usual}",
        summary=f"{_waiters(timeout, odd)} The calls do not match, so the ranks took different paths through "
        "the code.",
    )


def _silent(timeout: CollectiveTimeout) -> Observation | None:
    """A rank with no line may only be missing from the input, so most ranks must have reported."""
    reported = {*timeout.timed_out, *timeout.others}
    silent = set(range(max(timeout.world_size or 0, max(reported) + 1))) - reported
    needed = len(silent) * (1 if timeout.world_size else _REPORTS_PER_GAP)
    if not silent or len(reported) < needed or timeout.hides_ranks:
        return None
    return _observation(
        timeout,
        dict.fromkeys(silent),
        title=f"{named_ranks(silent).capitalize()} probably never joined a collective "
        f"({_operation(timeout)}), which timed out",
        summary=f"{_waiters(timeout, ())} The input has no watchdog line from {named_ranks(silent)}. "
        "A rank that has died or has not made the call writes none. Nor does one that is stopped before its "
        "timeout.",
    )


def _operation(timeout: CollectiveTimeout) -> str:
    return Counter(report.operation for report in timeout.timed_out.values()).most_common(1)[0][0]


def _waiters(timeout: CollectiveTimeout, at_fault: Iterable[int]) -> str:
    waiting = named_ranks(set(timeout.timed_out) - set(at_fault)).capitalize()
    return f"{waiting} waited in {_operation(timeout)} number {timeout.number} until the timeout."


def _observation(
    timeout: CollectiveTimeout, at_fault: Mapping[int, RankReport | None], *, title: str, summary: str
) -> Observation:
    reports = {**dict.fromkeys(at_fault), **timeout.timed_out, **timeout.others}
    by_state = defaultdict(list)
    for rank, report in reports.items():
        by_state[_state(timeout, report)].append(rank)
    hits = [report.hit for report in reports.values() if report]
    return Observation(
        severity="error",
        title=title,
        summary=summary,
        remedy=f"Read the log of {named_ranks(at_fault)} from before the timeout. If it shows no error, run "
        "`raydoctor collect` during the next hang, and look at that rank's stack.",
        evidence=[hit.cite() for hit in hits[:3]],
        subjects=subjects_of(hits[0]),
        nodes=[],
        repeats=[hit.cite() for hit in hits[3:]],
        times=[hit.time for hit in hits],
        table=[
            ("Ranks", "State"),
            *((listing(sorted(ranks), 8), state) for state, ranks in by_state.items()),
        ],
        details={"ranks_at_fault": sorted(at_fault)},
    )


def _state(timeout: CollectiveTimeout, report: RankReport | None) -> str:
    if not report:
        return "no watchdog line"
    if report.operation:
        return f"timed out in {report.operation} number {timeout.number}"
    return f"last called number {report.enqueued}" if (report.enqueued or 0) > 0 else "called no collective"
