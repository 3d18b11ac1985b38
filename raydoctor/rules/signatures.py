"""A rule's log signatures: patterns and texts as data. docs/custom-rules.md describes the format."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import get_args

from msgspec import Struct

from raydoctor.facts.base import Facts
from raydoctor.facts.cluster import host_label
from raydoctor.facts.evidence import Evidence
from raydoctor.facts.logs.model import Hit, Pattern
from raydoctor.phrases import shorten
from raydoctor.rules.base import Observation, Severity, SubjectKind, subjects, subjects_of
from raydoctor.rules.templates import fill

_MAX_CAPTURE_LENGTH = 300


class Signature(Struct, kw_only=True, forbid_unknown_fields=True, dict=True):
    anchors: tuple[str, ...]
    # Searched in the line that holds an anchor.
    match: str = ""
    before: int = 0
    after: int = 0
    files: tuple[str, ...] = ()
    # Searched in the line with its neighbours: all of `require`, none of `unless`, any of `extract`.
    require: tuple[str, ...] = ()
    unless: tuple[str, ...] = ()
    extract: tuple[str, ...] = ()
    severity: Severity = "error"
    title: str
    summary: str
    remedy: str = ""
    # Matches that fill this in the same way are one finding.
    key: str = ""
    examples: tuple[str, ...]
    near_misses: tuple[str, ...]

    @cached_property
    def pattern(self) -> Pattern:
        return Pattern(self.anchors, self.match, self.before, self.after, self.files)

    @property
    def texts(self) -> tuple[str, ...]:
        return self.title, self.summary, self.remedy, self.key

    def matches(self, facts: Facts) -> Iterator["Match"]:
        for hit in facts.hits(self.pattern):
            window = _Window(hit)
            required = [window.search(regex) for regex in self.require]
            if not all(required) or any(map(window.search, self.unless)):
                continue
            captures, evidence = _tidy(hit.groups), [hit.cite()]
            for found in filter(None, [*required, *map(window.search, self.extract)]):
                if new := {k: v for k, v in _tidy(found.groupdict("")).items() if k not in captures}:
                    captures |= new
                    evidence.append(window.cite(found.start(next(iter(new)))))
            yield Match(self, hit, captures, list(dict.fromkeys(evidence)))


@dataclass
class Match:
    signature: Signature
    hit: Hit
    captures: dict[str, str]
    evidence: list[Evidence]

    def observation(self, facts: Facts) -> Observation:
        signature, hit, captures = self.signature, self.hit, self.captures
        named = subjects(*((kind, captures.get(kind)) for kind in get_args(SubjectKind)))
        node = captures.get("address") or hit.line.origin.ip or host_label(facts, hit.member.host)
        return Observation(
            severity=signature.severity,
            title=fill(signature.title, captures),
            summary=fill(signature.summary, captures),
            remedy=fill(signature.remedy, captures),
            evidence=self.evidence,
            key=fill(signature.key, captures),
            # A line that names an address is about that node, not about the process that wrote it.
            subjects=named if "address" in captures else named | subjects_of(hit),
            nodes=[node] if node else [],
            count=hit.count,
            first_seen=hit.time,
            last_seen=hit.last_time,
            details=dict(captures),
        )


def observe(signatures: Sequence[Signature], facts: Facts) -> Iterator[Observation]:
    """A line belongs to the first signature that matches it.

    Ray reports one failure in several wordings, so only the first signature of each finding is counted.
    """
    taken: dict[tuple[str, int | None, str], Signature] = {}
    counted: dict[str, Signature] = {}
    for signature in signatures:
        for match in signature.matches(facts):
            line = (match.hit.member.path, match.hit.line.number, match.hit.line.text)
            if taken.setdefault(line, signature) is signature:
                observation = match.observation(facts)
                if counted.setdefault(observation.key, signature) is not signature:
                    observation.count = 0
                yield observation


class _Window:
    """A hit's line and its neighbours, as one text."""

    def __init__(self, hit: Hit) -> None:
        self._hit = hit
        self._lines = [*hit.before, hit.line, *hit.after]
        self._text = hit.window

    def search(self, regex: str) -> re.Match[str] | None:
        """The first match from the hit on, else the last before it: other failures may be near."""
        compiled = re.compile(regex, re.MULTILINE)
        start = sum(len(line.text) + 1 for line in self._hit.before)
        found = None
        for found in compiled.finditer(self._text):
            if found.end() > start:
                break
        return found

    def cite(self, offset: int) -> Evidence:
        for line in self._lines:
            offset -= len(line.text) + 1
            if offset < 0:
                break
        return self._hit.cite(line)


def _tidy(groups: dict[str, str]) -> dict[str, str]:
    texts = {name: " ".join(value.split()) for name, value in groups.items()}
    return {name: shorten(text, _MAX_CAPTURE_LENGTH) for name, text in texts.items() if text}
