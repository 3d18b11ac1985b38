"""Match a rule's signatures against the logs and the errors in the state tables, and yield observations."""

import re
from collections.abc import Callable, Iterator, Sequence
from typing import get_args

from raydoctor.facts.base import Facts, Missing
from raydoctor.facts.state.recorded_errors import reported_errors
from raydoctor.facts.state.tables import host_label
from raydoctor.logs.evidence import Evidence
from raydoctor.logs.model import Hit
from raydoctor.rules.base import Observation, SubjectKind, subjects, subjects_of
from raydoctor.rules.signatures import Match, Signature, matches_in
from raydoctor.rules.templates import fill
from raydoctor.text.lazy_regex import lazy_regex

MatchFilter = Callable[[Facts, Match], bool]
MATCH_FILTERS: dict[str, MatchFilter] = {}

# Sorts the best first: the signature's number; the state, workers' output or other logs; the kind of file.
_Source = tuple[int, int, str]

# Chained tracebacks repeat their error within about this many lines.
_SAME_REPORT_LINES = 60
_HEADER = lazy_regex(r"\[[\d-]+ [\d:,]+ [A-Z] \d+ ")


def ignore_match_if(rule_id: str) -> Callable[[MatchFilter], MatchFilter]:
    """Register a function that drops a log match which the rest of the input shows to be harmless."""

    def register(function: MatchFilter) -> MatchFilter:
        MATCH_FILTERS[rule_id] = function
        return function

    return register


def observe(rule_id: str, signatures: Sequence[Signature], facts: Facts) -> list[Observation]:
    found = list(_in_state(signatures, facts))
    try:
        found += _in_logs(signatures, facts, MATCH_FILTERS.get(rule_id))
    except Missing:
        if not found:
            raise
    # Ray echoes one failure in several wordings and kinds of file. Only a finding's best source is counted.
    found.sort(key=lambda pair: pair[0])
    counted: dict[str, _Source] = {}
    for source, observation in found:
        if counted.setdefault(observation.key, source) != source:
            observation.count = 0
    return [observation for _, observation in found]


def _in_logs(
    signatures: Sequence[Signature], facts: Facts, is_ignored: MatchFilter | None
) -> Iterator[tuple[_Source, Observation]]:
    claims = _Claims()
    for number, signature in enumerate(signatures):
        latest: dict[str, Hit] = {}
        for match in filter(claims.first, signature.matches(facts)):
            if is_ignored and is_ignored(facts, match):
                continue
            observation = _observation(facts, match)
            if observation.key in latest and _is_same_report(latest[observation.key], match.hit):
                observation.count -= 1
            latest[observation.key] = match.hit
            kind = _kind_of_file(match.hit)
            yield (number, 1 if kind == "worker" else 2, kind), observation


def _in_state(signatures: Sequence[Signature], facts: Facts) -> Iterator[tuple[_Source, Observation]]:
    errors, claims, seen = reported_errors(facts), _Claims(), set()
    for index, match in matches_in([error.text for error in errors], signatures):
        if not claims.first(match):
            continue
        error = errors[index]
        match.captures = {name: str(value) for name, value in error.about.items() if value} | match.captures
        observation = _observation(facts, match)
        if (index, observation.key) not in seen:
            seen.add((index, observation.key))
            observation.evidence = [
                Evidence(error.cited_file, error.cited_line, e.text) for e in match.evidence
            ]
            observation.count, observation.ongoing = error.count, error.ongoing
            observation.times = [error.time]
            yield (signatures.index(match.signature), 0, error.cited_file), observation


def _kind_of_file(hit: Hit) -> str:
    """Return the start of the file's name, up to any id, such as `worker` or `gcs_server`."""
    return "" if hit.member.is_pasted else re.split(r"[-.]|_?\d", hit.member.name, maxsplit=1)[0]


class _Claims:
    """Records which signature matched each line first. No later signature may use that line."""

    def __init__(self) -> None:
        self._owners: dict[tuple[str, int | None, str], Signature] = {}

    def first(self, match: Match) -> bool:
        line = (match.hit.member.path, match.hit.line.number, match.hit.line.text)
        return self._owners.setdefault(line, match.signature) is match.signature


def _is_same_report(earlier: Hit, later: Hit) -> bool:
    distance = earlier.line.position.lines_to(later.line.position)
    same_writer = earlier.member is later.member and earlier.line.origin == later.line.origin
    # The driver relays several processes as `(raylet)`, and only their headers tell them apart.
    headers = {header[0] for hit in (earlier, later) if (header := _HEADER.match(hit.line.text))}
    return same_writer and len(headers) < 2 and earlier.time == later.time and distance <= _SAME_REPORT_LINES


def _observation(facts: Facts, match: Match) -> Observation:
    signature, hit, captures = match.signature, match.hit, match.captures
    named = subjects(*((kind, captures.get(kind)) for kind in get_args(SubjectKind)))
    # A line that names a node is about that node, not about the process that wrote it.
    elsewhere = "address" in captures or "node" in captures
    node = captures.get("address") if elsewhere else hit.line.origin.ip or host_label(facts, hit.member.host)
    return Observation(
        severity=signature.severity,
        title=fill(signature.title, captures),
        summary=fill(signature.summary, captures),
        remedy=fill(signature.remedy, captures),
        evidence=match.evidence,
        key=fill(signature.key, captures),
        subjects=named if elsewhere else named | subjects_of(hit),
        nodes=[node] if node else [],
        count=hit.count,
        times=hit.times,
        details=dict(captures),
        weak=signature.weak,
    )
