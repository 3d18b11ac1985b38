"""Errors and tracebacks that no rule explains, so that a report without findings never hides a failure."""

import re
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from raydoctor.diagnosis.model import Unexplained
from raydoctor.diagnosis.window import Window
from raydoctor.facts.base import Facts, optional
from raydoctor.facts.failures.errors import errors
from raydoctor.facts.state.recorded_errors import reported_errors
from raydoctor.logs.evidence import Evidence, Position
from raydoctor.logs.model import Hit
from raydoctor.phrases import shorten
from raydoctor.rules.base import Observation, subjects, subjects_of
from raydoctor.rules.catalogue import Rule
from raydoctor.rules.signatures import Signature

Observed = Sequence[tuple[Rule, Observation]]

_MAX_TEMPLATES = 20
_MAX_EVIDENCE = 3

_VARYING = (
    (r"\b\d{1,3}(?:\.\d{1,3}){3}(?::\d+)?", "<address>"),
    (r"\b0x[0-9a-fA-F]+|\b(?=[a-f-]*\d)[0-9a-f][0-9a-f-]{7,}\b|raysubmit_\w+", "<id>"),
    (r"\b(?=(?:[A-Za-z_]{0,40}\d){3})[A-Za-z]\w{7,}", "<id>"),
    (r"(?<![\w/:])(?:/[\w.@+-]+){2,}/?", "<path>"),
    (r"(?<![A-Za-z\d])\d+(?:[.,:]\d+)*", "<n>"),
)


@dataclass
class _Sighting:
    message: str
    evidence: Evidence
    count: int
    explained: bool
    in_scope: bool
    in_table: bool = False


class _Cited:
    def __init__(self, facts: Facts, observed: Observed) -> None:
        lines = defaultdict(set)
        # A rule that fired also accounts for the lines that it set aside as told better elsewhere.
        for rule in {rule.id: rule for rule, _ in observed}.values():
            for hit in (hit for signature in rule.signatures for hit in _sure_hits(facts, signature)):
                lines[hit.member.cited_as].add(hit.line.position)
        for _, observation in observed:
            for evidence in (*observation.evidence, *observation.repeats):
                lines[evidence.file].add(evidence.position)
        self._lines = {file: sorted(positions) for file, positions in lines.items()}

    def __contains__(self, file: str) -> bool:
        return file in self._lines

    def any_of(self, file: str, first: Position, last: Position) -> bool:
        positions = self._lines.get(file, [])
        return bisect_left(positions, first) < bisect_right(positions, last)


def _sure_hits(facts: Facts, signature: Signature) -> list[Hit]:
    """Those that need no second look at the lines around them."""
    return [] if signature.require or signature.unless else facts.scan.hits[signature.pattern]


def unexplained(facts: Facts, observed: Observed, window: Window) -> list[Unexplained]:
    cited, by_template = _Cited(facts, observed), defaultdict(list)
    for sighting in (*_in_logs(facts, cited, window), *_in_tables(facts, cited, window)):
        by_template[template(sighting.message)].append(sighting)
    found = []
    for text, alike in by_template.items():
        shown = [sighting for sighting in alike if sighting.in_scope]
        # Where one copy of a message is explained, so are those in other files.
        if shown and not any(sighting.explained for sighting in alike):
            count = max(sum(s.count for s in shown if s.in_table is side) for side in (True, False))
            found.append(Unexplained(text, count, [s.evidence.as_reported() for s in shown[:_MAX_EVIDENCE]]))
    found.sort(key=lambda entry: -entry.count)
    if len(found) > _MAX_TEMPLATES:
        found, rest = found[: _MAX_TEMPLATES - 1], found[_MAX_TEMPLATES - 1 :]
        examples = [entry.evidence[0] for entry in rest[:_MAX_EVIDENCE]]
        found.append(Unexplained(f"{len(rest):,} other kinds of error", sum(e.count for e in rest), examples))
    return found


def template(message: str) -> str:
    text = " ".join(message[:400].split())
    for regex, placeholder in _VARYING:
        text = re.sub(regex, placeholder, text)
    return shorten(text, 160)


def _in_logs(facts: Facts, cited: _Cited, window: Window) -> Iterator[_Sighting]:
    for error in optional(errors, facts):
        hit, file = error.hit, error.hit.member.cited_as
        explained = file in cited and cited.any_of(file, hit.line.position, error.lines[-1].position)
        in_scope = window.admits(subjects_of(hit), hit.last_time)
        yield _Sighting(error.message, hit.cite(error.line), hit.count - hit.unlike, explained, in_scope)
        if hit.unlike:
            yield _Sighting(
                "More kinds of error than could be kept apart", hit.cite(), hit.unlike, False, in_scope
            )


def _in_tables(facts: Facts, cited: _Cited, window: Window) -> Iterator[_Sighting]:
    """Failed jobs, tasks and constructors. A plain driver's output is in no file, so many are only here."""
    for error in reported_errors(facts):
        lines = [
            line.strip() for line in re.sub(r"\x1b\[[\d;]*m", "", error.text).splitlines() if line.strip()
        ]
        raised = [line for line in lines if re.match(r"[\w.]*(?:Error|Exception)\b", line)]
        if not lines or error.ongoing:
            continue
        message = raised[-1] if raised else lines[0]
        about = error.about
        who = subjects(
            ("job", about.get("job")), ("node", about.get("node")), ("worker", about.get("worker"))
        )
        evidence = Evidence(error.cited_file, error.cited_line, shorten(message, 1000))
        explained = cited.any_of(error.cited_file, evidence.position, evidence.position)
        yield _Sighting(
            message, evidence, error.count, explained, window.admits(who, error.time), in_table=True
        )
