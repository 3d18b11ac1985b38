"""A rule's log signatures: patterns and texts as data. docs/custom-rules.md describes the format."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property
from typing import Annotated, cast

from msgspec import Meta, Struct
from msgspec.structs import replace

from raydoctor.bundle.manifest import Manifest
from raydoctor.bundle.model import Bundle, Member
from raydoctor.facts.base import Facts
from raydoctor.facts.exceptions.chains import exception_chains, lines_without_events
from raydoctor.facts.exceptions.model import LoggedException
from raydoctor.logs.evidence import Evidence
from raydoctor.logs.model import BUILT_IN_PATTERNS, Hit, Pattern
from raydoctor.phrases import shorten
from raydoctor.rules.base import Severity
from raydoctor.text.user_regex import UserRegex

_MAX_CAPTURE_LENGTH, _MAX_MESSAGE_LENGTH = 300, 2000
_Lines = Annotated[int, Meta(ge=0, le=200)]


class Signature(Struct, kw_only=True, forbid_unknown_fields=True, dict=True):
    anchors: tuple[str, ...]
    # The "line" is a traceback's root exception with its whole message, and its neighbours are the traceback.
    exception: bool = False
    # Searched in the line that holds an anchor.
    match: str = ""
    before: _Lines = 0
    after: _Lines = 0
    files: tuple[str, ...] = ()
    # Searched in the line with its neighbours: all of `require`, none of `unless`, any of `extract`.
    require: tuple[str, ...] = ()
    unless: tuple[str, ...] = ()
    extract: tuple[str, ...] = ()
    severity: Severity = "error"
    # Says little by itself, and so is reported only where no other error is found.
    weak: bool = False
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
    def regexes(self) -> tuple[str, ...]:
        return self.match, *self.require, *self.unless, *self.extract

    @property
    def texts(self) -> tuple[str, ...]:
        return self.title, self.summary, self.remedy, self.key

    def matches(self, facts: Facts) -> Iterator["Match"]:
        if self.exception:
            in_logs = (logged for logged in exception_chains(facts) if logged.member)
            return filter(None, (self.match_exception(hit_on(logged)) for logged in in_logs))
        quoted = lines_without_events(facts)
        hits = (pair for pair in self._hits(facts) if (pair[0].member, pair[0].line.position) not in quoted)
        return filter(None, (self._in_window(hit, groups) for hit, groups in hits))

    def match_exception(self, hit: Hit) -> "Match | None":
        if self.anchors and not any(anchor in hit.line.text for anchor in self.anchors):
            return None
        found = next(iter(self._find_all(self.match, hit.line.text)), None)
        return self._in_window(hit, found.groupdict("")) if found else None

    def _in_window(self, hit: Hit, groups: dict[str, str]) -> "Match | None":
        search = self._searcher(hit)
        required = list(map(search, self.require))
        if not all(required) or any(map(search, self.unless)):
            return None
        captures, evidence = _tidy(groups), [hit.cite()]
        for found in filter(None, [*required, *map(search, self.extract)]):
            if new := {k: v for k, v in _tidy(found.groupdict("")).items() if k not in captures}:
                captures |= new
                evidence.append(_cite(hit, found.start(next(iter(new)))))
        return Match(self, hit, captures, list(dict.fromkeys(evidence)))

    def _hits(self, facts: Facts) -> Iterator[tuple[Hit, dict[str, str]]]:
        return ((hit, hit.groups) for hit in facts.hits(self.pattern))

    def _find_all(self, regex: str, text: str) -> Iterable[re.Match[str]]:
        return re.finditer(regex, text, re.MULTILINE)

    def _searcher(self, hit: Hit) -> Callable[[str], re.Match[str] | None]:
        window, start = hit.window, sum(len(line.text) + 1 for line in hit.before)

        def nearest(regex: str) -> re.Match[str] | None:
            """Return the first match from the hit's line on, else the last one before it."""
            found = None
            for found in self._find_all(regex, window):
                if found.end() > start:
                    break
            return found

        return nearest


class CustomSignature(Signature):
    """A signature of a team's own rule. Its regexes run under a deadline, outside the shared scan."""

    @cached_property
    def pattern(self) -> Pattern:
        return Pattern(self.anchors, "", self.before, self.after, self.files)

    @cached_property
    def compiled(self) -> dict[str, UserRegex]:
        origin = f"in the signature {shorten(self.title, 40)!r}"
        return {regex: UserRegex(regex, origin) for regex in self.regexes}

    def _hits(self, facts: Facts) -> Iterator[tuple[Hit, dict[str, str]]]:
        for hit in facts.hits(self.pattern):
            if found := self.compiled[self.match].search(hit.line.text):
                yield hit, found.groupdict("")

    def _find_all(self, regex: str, text: str) -> Iterable[re.Match[str]]:
        return cast(list[re.Match[str]], self.compiled[regex].matches(text))


class Match(Struct):
    signature: Signature
    hit: Hit
    captures: dict[str, str]
    evidence: list[Evidence]


def hit_on(logged: LoggedException) -> Hit:
    """Show a root exception as one line, `Type: message`, below its task and the rest of its traceback."""
    chain, root = logged.chain, logged.chain.root
    rest = [replace(chain.first_line, text=f"ray::{chain.task.name}")] if chain.task else []
    for printed in chain.exceptions:
        rest += [line for frame in printed.frames for line in (frame.printed, frame.source) if line]
        rest += printed.lines if printed is not root else []
    line = replace(logged.line, text=f"{root.type}: {root.message[:_MAX_MESSAGE_LENGTH]}")
    member = logged.member or Member(logged.evidence.file, 0, lambda: iter(()))
    return Hit(member, line, {}, lambda: (rest, []), logged.time, logged.count)


def matches_in(texts: Sequence[str], signatures: Sequence[Signature]) -> Iterator[tuple[int, Match]]:
    """Search each text like pasted text, and yield each match with the index of its text."""

    def paste(index: int, content: bytes) -> Member:
        return Member(f"text/{index}", len(content), lambda: iter([content]))

    anchors = [anchor for signature in signatures for anchor in signature.anchors]
    members = [
        paste(index, text.encode(errors="replace"))
        for index, text in enumerate(texts)
        if any(anchor in text for anchor in anchors)
    ]
    facts = Facts(Bundle(Manifest(), members), [*BUILT_IN_PATTERNS, *(s.pattern for s in signatures)])
    for signature in signatures if members else ():
        for match in signature.matches(facts):
            yield int(match.hit.member.name), match


def _cite(hit: Hit, offset: int) -> Evidence:
    """Cite the line at an offset in the hit's window."""
    for line in (*hit.before, hit.line, *hit.after):
        offset -= len(line.text) + 1
        if offset < 0:
            break
    return hit.cite(line)


def _tidy(groups: dict[str, str]) -> dict[str, str]:
    texts = {name: " ".join(value.split()) for name, value in groups.items()}
    return {name: shorten(text, _MAX_CAPTURE_LENGTH) for name, text in texts.items() if text}
