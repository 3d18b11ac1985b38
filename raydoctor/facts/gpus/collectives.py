"""Timeouts of NCCL collectives, with what each rank's watchdog reported.

    [rank1]:[E ProcessGroupNCCL.cpp:616] [Rank 1] Watchdog caught collective operation timeout:
        WorkNCCL(SeqNum=8812, OpType=ALLREDUCE, NumelIn=1, NumelOut=1, Timeout(ms)=600000) ran for ...
    [rank2]:[E ProcessGroupNCCL.cpp:1484] [PG ID 0 PG GUID 0(default_pg) Rank 2] Received a dump signal ...
        Last enqueued NCCL work: 8811, last completed NCCL work: 8811.

Each process group numbers its own ranks and operations. Only the default group is read, since only its
ranks are the job's ranks.
"""

from collections import defaultdict

from msgspec import Struct

from raydoctor.facts.base import Facts, view
from raydoctor.logs.model import Hit, scan_for

_TIMEOUT = scan_for(
    "Watchdog caught collective operation timeout",
    regex=r"\[Rank (?P<rank>\d{1,6})\] Watchdog caught"
    r".{0,60}?SeqNum=(?P<number>\d{1,15}), OpType=(?P<operation>\w+)",
)
_PROGRESS = scan_for(
    "ast enqueued NCCL work: ",
    "last enqueued work: ",
    regex=r"\[(?:PG (?:ID )?(?P<group>\d+) [^\]]{0,80}?)?Rank (?P<rank>\d{1,6})\]"
    r"(?:.{0,80}? at (?:NCCL )?work(?: sequence id)?: (?P<number>\d{1,15})\b)?"
    r".{0,200}?[Ll]ast enqueued (?:NCCL )?work: (?P<enqueued>-?\d{1,15})",
)
# Gloo's words for a peer's tensor that is larger than this rank's.
OVERSIZED_MESSAGE = scan_for(
    "op.preamble.length <= op.nbytes", regex=r"op\.nbytes\. (?P<sent>\d{1,18}) vs (?P<expected>\d{1,18})"
)
_WORLD_SIZE = scan_for(
    "Started training worker group of size ",
    "Setting up process group for",
    regex=r"(?:group of size |world_size=)(?P<size>\d{1,5})\b",
)


class RankReport(Struct):
    hit: Hit
    # For a rank that timed out, the kind of collective that it called.
    operation: str = ""
    # The number of the last collective that it called.
    enqueued: int | None = None


class CollectiveTimeout(Struct):
    job: str
    number: int
    world_size: int | None
    timed_out: dict[int, RankReport] = {}
    # The ranks that did not time out in it, but logged their progress.
    others: dict[int, RankReport] = {}

    @property
    def hides_ranks(self) -> bool:
        """Return True if Ray's log deduplication replaced some ranks' lines with a count."""
        return any(
            report.hit.line.repeats > 1 for report in (*self.timed_out.values(), *self.others.values())
        )


def job_of(hit: Hit) -> str:
    """Return the job id of a worker's log. A driver's log or a paste is one job, so return its path."""
    return (hit.line.origin.worker_id and hit.line.origin.job_id) or hit.member.path


def _is_default_group(hit: Hit) -> bool:
    return hit.groups.get("group", "0") == "0" and hit.line.origin.rank in (None, int(hit.groups["rank"]))


@view
def collective_timeouts(facts: Facts) -> list[CollectiveTimeout]:
    progress, sizes = defaultdict(list), defaultdict(set)
    for hit in facts.hits(_PROGRESS):
        progress[job_of(hit)].append(hit)
    for hit in facts.hits(_WORLD_SIZE):
        sizes[job_of(hit)].add(int(hit.groups["size"]))
    found: dict[tuple[str, int], CollectiveTimeout] = {}
    in_subgroup = {
        (job_of(hit), int(hit.groups["number"]))
        for hit in (*facts.hits(_TIMEOUT), *facts.hits(_PROGRESS))
        if "number" in hit.groups and not _is_default_group(hit)
    }
    for hit in facts.hits(_TIMEOUT):
        job, number = key = job_of(hit), int(hit.groups["number"])
        if key not in in_subgroup:
            timeout = found.setdefault(
                key, CollectiveTimeout(job, number, min(sizes[job]) if len(sizes[job]) == 1 else None)
            )
            timeout.timed_out.setdefault(int(hit.groups["rank"]), RankReport(hit, hit.groups["operation"]))
    for (job, _), timeout in found.items():
        # With several timeouts in one job, as after a restart, it is not known which one a line belongs to.
        if sum(other == job for other, _ in found) > 1:
            timeout.world_size = None
            continue
        for hit in filter(_is_default_group, progress[job]):
            if (rank := int(hit.groups["rank"])) not in timeout.timed_out:
                timeout.others[rank] = RankReport(hit, enqueued=int(hit.groups["enqueued"]))
    return list(found.values())
