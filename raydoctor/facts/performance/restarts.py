"""The times that Ray Train restarted a job's workers after they failed."""

from collections import defaultdict
from collections.abc import Iterator

from msgspec import Struct

from raydoctor.facts.base import Facts
from raydoctor.facts.performance.jobs import job_of, of_this_session
from raydoctor.logs.evidence import Evidence
from raydoctor.logs.model import Hit, scan_for
from raydoctor.parsers.traceback.chains import parse_lines
from raydoctor.parsers.traceback.model import ExceptionChain
from raydoctor.parsers.traceback.root import WRAPPERS

_RETRY = scan_for("[FailurePolicy] RETRY", after=80)
_GAVE_UP = scan_for("[FailurePolicy] RAISE")
_MAX_CITED = 20


class Restarts(Struct):
    job: str
    hits: list[Hit]
    # The same restarts in each file that logs them.
    copies: list[list[Hit]]
    gave_up: bool

    def error_lines(self) -> Iterator[Evidence]:
        for hits in self.copies:
            for hit in hits[:_MAX_CITED] + hits[_MAX_CITED:][-_MAX_CITED:]:
                yield hit.cite()
                for chain in parse_lines(hit.after)[:2]:
                    yield from (hit.cite(line) for each in chain.exceptions for line in each.lines[:1])


def train_restarts(facts: Facts) -> Iterator[Restarts]:
    by_file = defaultdict(list)
    for hit in of_this_session(facts.hits(_RETRY)):
        # The controller also retries while it waits for resources, which `placement-group-pending` reports.
        if any("Source: worker group" in line.text for line in hit.after[:2]):
            by_file[hit.member].append(hit)
    # Several logs have a copy. The driver's has no times, and Ray splits the tracebacks in it.
    ranked = sorted(by_file.values(), key=lambda hits: hits[0].member.name.startswith("ray-train-"))
    best = {job_of(facts, hits[0]): hits for hits in ranked}
    if len(best) > 1:
        best.pop("", None)
    for job, hits in best.items():
        copies = [copy for copy in by_file.values() if job_of(facts, copy[0]) in (job, "")]
        gave_up = any(hit.member is hits[-1].member and hit.follows(hits[-1]) for hit in facts.hits(_GAVE_UP))
        yield Restarts(job, hits, copies, gave_up)


def last_error(restarts: list[Hit]) -> ExceptionChain | None:
    """Return the latest traceback that names the error, and not only Ray's wrapper of it."""
    chains = (chain for hit in restarts[::-1][:5] for chain in parse_lines(hit.after))
    return next((chain for chain in chains if chain.root.type and chain.root.type not in WRAPPERS), None)
