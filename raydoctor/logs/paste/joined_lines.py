"""Split lines that were joined when their line breaks were lost."""

import re
from itertools import pairwise
from typing import NamedTuple

from raydoctor.logs.lines.prefixes import EXCEPTION, RAY_HEADER
from raydoctor.text.lazy_regex import lazy_regex

_BAR_END = lazy_regex(r"\[\d\d:\d\d(?::\d\d)?(?:<[\d:?]+)?, [^\[\]]{0,200}\](?! \[repeated )")
# `ray::f() (pid=1)` is a message's own, so in mid-line a prefix must have a name or touch what precedes it.
_PREFIX = lazy_regex(
    r"\((?:[A-Za-z_][\w:.<>-]{0,200} pid=\d+|(?<=[^\s\w]\()(?:pid=\d+|raylet))(?:, ip=[\d.]+)?\) "
)
_TRACE_PART = lazy_regex(
    r' {0,2}File "[^"]{1,500}", line \d|(?<!PC:)(?<! ) {1,4}@ +0x[0-9a-f]+ |PC: @'
    r"|Fatal Python error: |Stack \(most recent call first\)|\*\*\* (?:SIG[A-Z]+ received|StackTrace Inf)"
)
_RAISED = lazy_regex(rf"(?<![\w.])(?<!raise ){EXCEPTION}(?:\(\w+\))?: ")
_FRAME = lazy_regex(r'\s*File "[^"]{1,500}", line \d+, in(?: <\w+>| (?!\w+Error:)\w+|(?= |$))')


def is_bar(text: str) -> bool:
    return any(bar.end() == len(text.rstrip()) for bar in _BAR_END.finditer(text))


def split_records(text: str) -> list[str]:
    """Split before a log header or a driver's prefix in mid-line, and after a progress bar."""
    starts = []
    if text.count(":") > 1:
        if text.find("-", 9) > 0:
            starts += [header.start() for header in _headers(text)]
        if "it" in text or "/s" in text:
            starts += [bar.end() for bar in _BAR_END.finditer(text)]
    if "pid=" in text or "(raylet" in text:
        starts += [prefix.start() for prefix in _PREFIX.finditer(text, 1)]
    return _split_at(text, starts)


_DATE_TAIL = lazy_regex(r"-\d\d-\d\d \d\d:\d\d:\d\d,")


def _headers(text: str) -> list[re.Match[str]]:
    """Find Ray's log headers. Searching for the date first is many times faster than for the whole header."""
    dates = (date.start() - 4 for date in _DATE_TAIL.finditer(text, 6))
    found = (RAY_HEADER.match(text, start - 1) or RAY_HEADER.match(text, start) for start in dates)
    return [header for header in found if header]


def split_trace(text: str) -> list[str]:
    """Split a Python traceback or a native trace whose newlines were dropped or became spaces."""
    if len(text) < 80 or not ('File "' in text or "0x" in text):
        return [text]
    starts = [part.start() for part in _TRACE_PART.finditer(text)]
    if len(starts) < 2 and not (starts and "call last):" in text):
        return [text]
    lines = []
    for line in _split_at(text, starts):
        frame = _FRAME.match(line)
        raised = frame and _RAISED.search(line, frame.end())
        lines += _split_at(line, [frame.end(), raised.start() if raised else 0] if frame else [])
    return lines


def _split_at(text: str, starts: list[int]) -> list[str]:
    if not starts:
        return [text]
    edges = sorted({0, *starts, len(text)})
    return [part for start, end in pairwise(edges) if (part := text[start:end].rstrip())]


class _Chain(NamedTuple):
    """A sequence of consecutive line numbers, of which the last is at `start:end`."""

    score: float
    start: int
    end: int
    previous: "_Chain | None"


_NUMBER = lazy_regex(
    r"\d+?(?=20\d\d-\d\d-\d\d)|\d+(?=[\sA-Z\[(*]|:[a-z_]+:|[a-z]+\.[a-z]|- |---|===|$)", re.ASCII
)
_LINE_START = lazy_regex(r"\t|  +\S| @|[\[(*:]|[A-Z][a-z]{2}|[A-Z]+:|20\d\d-|[a-z]+\.[a-z]|---|===")
_MIN_LIKELY = 4
# Chance often supplies a run of single digits, but hardly one this long.
_NO_CHANCE = 13


def split_numbered(text: str) -> list[str]:
    """Split text copied from a viewer that dropped its newlines and kept its line numbers.

    It reads `...this task.2<tab>class_name: A3<tab>pid: 8324<tab>name`, so a line's number may be the end
    of another number. The best run of consecutive numbers before likely line starts is taken.
    """
    if len(text) < 100 or "\\n" in text or text.count(" ") + text.count("\t") < len(text) / 40:
        return [text]
    best: dict[int, _Chain] = {}
    scores = {digits.span(): _score(text, *digits.span()) for digits in _NUMBER.finditer(text)}
    likely = {end for (_, end), score in scores.items() if score >= 1}
    if len(likely) < _MIN_LIKELY:
        return [text]
    for (start, end), score in scores.items():
        best.update(_extended(text, start, end, score, best))
    chain = max(best.values(), key=lambda chain: chain.score, default=None)
    numbers = []
    while chain:
        numbers.append((chain.start, chain.end))
        chain = chain.previous
    # Among a message's own ids and figures a run is easily found, but it leaves most such places unexplained.
    explained = sum(end in likely for _, end in numbers)
    share = 0.5 if len(numbers) >= _NO_CHANCE else 0.75
    if explained < max(_MIN_LIKELY, share * len(likely)):
        return [text]
    edges = [0, *(edge for span in reversed(numbers) for edge in span), len(text)]
    return [text[start:end] for start, end in zip(edges[::2], edges[1::2], strict=True)]


def _score(text: str, start: int, end: int) -> float:
    """Score how likely these digits are a line number. It is 1 or more if a typical line start follows."""
    # A number between spaces is a table's column more often than a line's.
    spaced = text[start - 1 : start] + text[end : end + 1] in ("  ", "\t\t")
    if _LINE_START.match(text, end) and not spaced:
        return 1.5 if text.startswith(("\t", "[20", "The "), end) else 1
    return 0.5 if text[start - 1 : start].isalpha() else 0.1


def _extended(text: str, start: int, end: int, score: float, best: dict[int, _Chain]) -> dict[int, _Chain]:
    """Return the sequences that improve if these digits end with a line number."""
    improved = {}
    for at in range(max(start, end - 5), end):
        if text[at] == "0":
            continue
        number = int(text[at:end])
        previous, first = best.get(number - 1), at
        # A blank line leaves two numbers together.
        earlier = best.get(number - 2) if text.endswith(str(number - 1), start, at) else None
        if earlier and (previous is None or previous.score < earlier.score + 1):
            previous, first = earlier, at - len(str(number - 1))
        total = score + (previous.score if previous else 0)
        if number not in best or total > best[number].score:
            improved[number] = _Chain(total, first, end, previous)
    return improved
