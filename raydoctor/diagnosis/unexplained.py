"""Errors and tracebacks that no rule explains, so that a report without findings never hides a failure."""

import re
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Iterator

from raydoctor.diagnosis.model import Unexplained
from raydoctor.diagnosis.window import Window
from raydoctor.facts.base import Facts, optional
from raydoctor.facts.errors import Error, errors
from raydoctor.phrases import shorten
from raydoctor.rules.base import Observation

_MAX_TEMPLATES = 20
_MAX_EVIDENCE = 3

_VARYING = (
    (r"\b\d{1,3}(?:\.\d{1,3}){3}(?::\d+)?", "<address>"),
    (r"\b0x[0-9a-fA-F]+|\b(?=[a-f-]*\d)[0-9a-f][0-9a-f-]{7,}\b|raysubmit_\w+", "<id>"),
    (r"(?<![\w/:])(?:/[\w.@+-]+){2,}/?", "<path>"),
    (r"(?<![A-Za-z\d])\d+(?:[.,:]\d+)*", "<n>"),
)


def unexplained(facts: Facts, observations: Iterable[Observation], window: Window) -> list[Unexplained]:
    cited = _cited_lines(observations)
    by_template = defaultdict(list)
    for error in optional(errors, facts):
        by_template[template(error.message)].append(error)
    found: list[Unexplained] = []
    for text, alike in by_template.items():
        # Where one copy of a message is explained, so are those in other files.
        if not any(_is_cited(error, cited) for error in alike):
            found += _entry(text, [error for error in alike if window.holds_line(error.hit)])
    found.sort(key=lambda entry: -entry.count)
    if len(found) > _MAX_TEMPLATES:
        rest = found[_MAX_TEMPLATES - 1 :]
        examples = [entry.evidence[0] for entry in rest[:_MAX_EVIDENCE]]
        found[_MAX_TEMPLATES - 1 :] = [
            Unexplained(f"{len(rest):,} other kinds of error", sum(entry.count for entry in rest), examples)
        ]
    return found


def template(message: str) -> str:
    text = " ".join(message[:400].split())
    for regex, placeholder in _VARYING:
        text = re.sub(regex, placeholder, text)
    return shorten(text, 160)


def _entry(text: str, alike: list[Error]) -> Iterator[Unexplained]:
    if alike:
        evidence = list(dict.fromkeys(error.hit.cite(error.line) for error in alike[:_MAX_EVIDENCE]))
        yield Unexplained(text, sum(error.hit.count for error in alike), evidence)


def _cited_lines(observations: Iterable[Observation]) -> dict[str, list[int]]:
    lines = defaultdict(set)
    for observation in observations:
        for evidence in (*observation.evidence, *observation.repeats):
            lines[evidence.file].add(evidence.line or 0)
    return {file: sorted(numbers) for file, numbers in lines.items()}


def _is_cited(error: Error, cited: dict[str, list[int]]) -> bool:
    numbers, start = cited.get(error.hit.member.cited_as, []), error.line.number or 0
    nearest = bisect_left(numbers, start)
    if nearest == len(numbers):
        return False
    return numbers[nearest] == start or numbers[nearest] <= error.last_line_of_message()
