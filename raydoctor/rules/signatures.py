"""A rule's log signatures: patterns and texts as data."""

import re
from collections.abc import Iterator
from functools import cached_property

from msgspec import Struct

from raydoctor.facts.base import Facts
from raydoctor.facts.cluster import host_label
from raydoctor.facts.logs.model import Hit, Pattern
from raydoctor.rules.base import Observation, Severity, subjects, subjects_of

# `{name}` is a capture. A `[[part]]` is left out unless all of its captures are known.
_CAPTURE = re.compile(r"\{(\w+)\}")
_OPTIONAL_PART = re.compile(r"\[\[(.*?)\]\]", re.DOTALL)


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

    def observe(self, facts: Facts) -> Iterator[Observation]:
        for hit in facts.hits(self.pattern):
            captures = self._captures(hit)
            if captures is None:
                continue
            node = captures.get("address") or hit.line.origin.ip or host_label(facts, hit.member.host)
            named = subjects(
                ("worker", captures.get("worker")),
                ("actor", captures.get("actor")),
                ("job", captures.get("job")),
                ("node", captures.get("node")),
                ("pid", captures.get("pid")),
                ("address", captures.get("address")),
            )
            yield Observation(
                severity=self.severity,
                title=fill(self.title, captures),
                summary=fill(self.summary, captures),
                remedy=fill(self.remedy, captures),
                evidence=[hit.cite()],
                key=fill(self.key, captures),
                subjects=named | subjects_of(hit),
                nodes=[node] if node else [],
                count=hit.count,
                first_seen=hit.time,
                last_seen=hit.last_time,
                details=dict(captures),
            )

    def _captures(self, hit: Hit) -> dict[str, str] | None:
        window = hit.window
        required = [re.search(regex, window) for regex in self.require]
        if not all(required) or any(re.search(regex, window) for regex in self.unless):
            return None
        captures = dict(hit.groups)
        for match in filter(None, [*required, *(re.search(regex, window) for regex in self.extract)]):
            for name, value in match.groupdict().items():
                if value:
                    captures.setdefault(name, value)
        return captures


def fill(template: str, captures: dict[str, str]) -> str:
    def keep_if_known(part: re.Match[str]) -> str:
        return part[1] if all(name in captures for name in _CAPTURE.findall(part[1])) else ""

    text = " ".join(_OPTIONAL_PART.sub(keep_if_known, template).split())
    return _CAPTURE.sub(lambda name: captures.get(name[1], name[0]), text)
