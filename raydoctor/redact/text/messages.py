"""Search each message as its program wrote it, whatever was put before and between its lines.

    (Judge pid=7) api_keys:                     api_keys:
    (Trainer pid=9) step 12           ->          - abc123
    (Judge pid=7)   - abc123

A message is a line and the lines from the same process that continue it. It is rebuilt only where
Hyperscan found an anchor whose finder reads more than one line.
"""

import re
from collections.abc import Iterator
from functools import cache
from itertools import islice
from typing import NamedTuple

from raydoctor.redact.finders.commands import ARGUMENT_LIST
from raydoctor.redact.spans import Span, compiled, keeping_json_valid
from raydoctor.redact.streaming import OVERLAP
from raydoctor.redact.text.excerpt import Excerpt, Range
from raydoctor.redact.text.search import Search, line_end, line_start
from raydoctor.text import line_prefixes
from raydoctor.text.line_prefixes import CLOCK, DATE, ZONE

_WRITER = "|".join(
    (line_prefixes.RAY, line_prefixes.RANK, line_prefixes.COMPOSE, *line_prefixes.PROCESS_LABELS)
)
_LEVEL = r"(?:DEBUG|INFO|WARN(?:ING)?|ERROR|CRITICAL)"
_PLACE = r"(?!pod/)[\w<][\w./<>:-]{0,100}"
# Analysis keeps a logger's header. Here it goes too, since some programs repeat it on each line of a message.
_LOG_HEADER = (
    rf"(?:{_LEVEL} )?\[?(?:(?:{DATE}|\d\d-\d\d) )?{CLOCK}(?:[.,]\d+)?{ZONE}?\]?"
    rf"(?:(?:\s+[-|] {_PLACE} -)?\s*[-|]? ?\[?{_LEVEL}\]?:?(?:(?: +\|)? +{_PLACE}(?= -))?)?"
    rf"(?: ?\[{_PLACE}\])?(?: --?| \|)?(?:[ \t]|$)"
)
_PREFIX = rf"(?P<writer>{_WRITER})|{'|'.join(line_prefixes.STAMPS)}|{_LOG_HEADER}"
# After a time stamp, this is either a separator or the start of a list item or a table's row.
_SEPARATOR = rf"(?:{CLOCK}[\d.,:+Z-]*|\]) ( *[-|] ?)$"
_MAX_PREFIXES, _MAX_PREFIX_LENGTH = 8, 2000

_ADDED_BY_RAY = r" \[repeated \d+x across cluster\]"
# The upright of rich's boxes and guides, in UTF-8.
_UPRIGHT = r"\xe2\x94\x82"
# Where pprint or a formatter split one string into several literals.
_STRING_BREAK = (
    r"""(?m)["'] *\r?\n +b?(?:'(?=(?:[^'\\\n]|\\.)*'(?! *[:=]))|"(?=(?:[^"\\\n]|\\.)*"(?! *[:=])))"""
)
_ARGUMENT_BREAK = r"""\\*["'],\s*\\*["']"""
_SHELL_BREAK = r"(?<= )\\\r?\n[ \t]*"
_ENDS_IN_A_BREAK = rf""" (?:["']|\\)(?:\s|{_UPRIGHT}|{_ADDED_BY_RAY.strip()})*$"""
# Inside a JSON string or a repr.
_ESCAPED_BREAK = r"(?<!\\)(?:\\{1,8}r)?\\{1,8}n"
# The lines that rich and loguru draw, as JSON and protobuf escape them, and in UTF-8.
_ESCAPED_GUIDES = {
    r"\\+u2502|\\342\\224\\202": "\xe2\x94\x82",
    r"\\+u2514|\\342\\224\\224": "\xe2\x94\x94",
}
_STRING_END = r"""\\|["']"""


class _Line(NamedTuple):
    start: int
    end: int
    # The prefixes that name its process.
    writer: tuple[str, ...]
    prefix: str
    # The length of what may be a separator, after the prefix.
    separator: int
    indent: int
    # The first character after the indent, if there is one.
    opening: str

    def continues(self, indent: int) -> bool:
        """Return True if it can continue an earlier line with this indent, as a list item can."""
        return (
            self.indent > indent or not self.opening or (self.indent == indent and not self.opening.isalnum())
        )


def find_secrets(search: Search, data: bytes) -> Iterator[Span]:
    text = ""
    context: dict[int, int] = {}
    quoting: set[int] = set()
    for finder, text, start, end in search.candidates(data):
        line = text[start:end]
        if "\\n" in line:
            quoting.add(start)
        if lines := finder.context(line) or bool(compiled(_ENDS_IN_A_BREAK).search(line[-200:])):
            context[start] = max(context.get(start, 0), lines)
        else:
            yield from finder.spans(text, start, end)
    for start in sorted(quoting):
        yield from _in_escaped_lines(search, text, start)
    if context:
        yield from _Messages(text, context).search(search)


class _Messages:
    def __init__(self, text: str, context: dict[int, int]) -> None:
        """`context` has the start of each line with an anchor, and how many lines around it to include."""
        self._text, self._pending = text, dict(context)
        self._line = cache(self._parse_line)

    def search(self, search: Search) -> Iterator[Span]:
        for start in list(self._pending):
            if start not in self._pending:
                continue
            first = self._line(start)
            above = [*islice(self._lines_above(first), self._pending[start])]
            lines = [*reversed(above), *self._lines_from(first)]
            yield from _located(search, self._message(lines))
            for line in lines:
                if line.prefix:
                    yield from self._around_prefix(search, line)

    def _around_prefix(self, search: Search, line: _Line) -> Iterator[Span]:
        """A prefix can hold a secret, in an actor's repr, or be on the first line of a message only."""
        if search.anchors.scan(line.prefix.encode("latin-1")):
            yield from _located(search, self._message([line._replace(prefix="")]))
        if line.writer and line.end + 1 < len(self._text):
            following = self._line(line.end + 1)
            if following.continues(0) and following.opening and not following.prefix:
                yield from _located(search, self._message([line, *self._run_from(following)]))

    def _run_from(self, line: _Line) -> Iterator[_Line]:
        while line.continues(0) and not line.prefix and line.start < len(self._text):
            yield line
            line = self._line(min(line.end + 1, len(self._text)))

    def _lines_above(self, line: _Line) -> Iterator[_Line]:
        while previous := self._previous(line):
            yield (line := previous)

    def _lines_from(self, first: _Line) -> Iterator[_Line]:
        line: _Line | None = first
        indent, spare = first.indent, 0
        while line:
            if line.start in self._pending:
                indent, spare = min(indent, line.indent), max(spare, self._pending.pop(line.start))
            elif not line.continues(indent) and (spare := spare - 1) < 0:
                return
            yield line
            line = self._next(line)

    def _next(self, line: _Line) -> _Line | None:
        """Return the next line from the same process."""
        label, position, limit = self._label(line), line.end + 1, min(line.end + OVERLAP, len(self._text) - 1)
        while (found := self._text.find(label, position, limit)) >= 0:
            if (other := self._line(line_start(self._text, found))).writer == line.writer:
                return other
            position = other.end + 1
        return None

    def _previous(self, line: _Line) -> _Line | None:
        label, position, limit = self._label(line), line.start - 1, max(0, line.start - OVERLAP)
        while position >= 0 and (found := self._text.rfind(label, limit, position)) >= 0:
            if (other := self._line(line_start(self._text, found))).writer == line.writer:
                return other
            position = other.start - 1
        return None

    def _label(self, line: _Line) -> str:
        """Return text that each line of this process contains, so that `str.find` can skip the others."""
        labels = [label for label in line.writer if self._text.find(label, line.start, line.end) >= 0]
        return max(labels, key=len, default="")

    def _parse_line(self, start: int) -> _Line:
        end = line_end(self._text, start)
        head = self._text[start : min(end, start + _MAX_PREFIX_LENGTH)].rstrip("\r")
        writer, position = [], 0
        separator: re.Match[str] | None = None
        for _ in range(_MAX_PREFIXES):
            if not (prefix := compiled(_PREFIX).match(head, position)):
                break
            position = prefix.end()
            if not prefix["writer"] and (separator := compiled(_SEPARATOR).search(prefix[0])):
                position -= len(separator[1])
                break
            if prefix["writer"]:
                writer.append(prefix["writer"].strip())
        body = head[position:].replace("\xe2\x94\x82", " ")
        content = body.lstrip(" \t")
        return _Line(
            start,
            end,
            tuple(writer),
            head[:position],
            len(separator[1]) if separator else 0,
            len(body) - len(content),
            content[:1],
        )

    def _message(self, lines: list[_Line]) -> Excerpt:
        message = Excerpt(self._text, [(line.start, min(line.end + 1, len(self._text))) for line in lines])
        if any(line.prefix for line in lines):
            bodies: list[Range] = []
            start, is_separated = 0, all(line.separator for line in lines)
            for line in lines:
                end = min(line_end(message.text, start) + 1, len(message.text))
                bodies.append((start + len(line.prefix) + line.separator * is_separated, end))
                start = end
            message = Excerpt(message, bodies).replace(compiled(_ADDED_BY_RAY))
        return message.replace(compiled(_UPRIGHT), " ").replace(compiled(_SHELL_BREAK))


def _located(search: Search, message: Excerpt) -> Iterator[Span]:
    """Search the message, and again with its string literals joined, if it has any to join."""
    joined = message.replace(compiled(_STRING_BREAK))
    if compiled(ARGUMENT_LIST).search(joined.text):
        joined = joined.replace(compiled(_ARGUMENT_BREAK), " ")
    for view in dict.fromkeys([message, joined]):
        for span in search.spans(view.text.encode("latin-1")):
            ranges = list(view.locate(span.start, span.end))
            replacement = span.replacement if len(ranges) == 1 else None
            yield from (Span(start, end, span.kind, span.name, replacement) for start, end in ranges)


def _in_escaped_lines(search: Search, text: str, start: int) -> Iterator[Span]:
    """Search output that was quoted in one line, as a job's is in Ray's event logs."""
    end = line_end(text, start)
    lines = Excerpt(text, [(start, end)]).replace(compiled(_ESCAPED_BREAK), "\n")
    lines = lines.replace(compiled(r"""\\+(?=["'])"""))
    for escaped, character in _ESCAPED_GUIDES.items():
        lines = lines.replace(compiled(escaped), character)
    if "\n" not in lines.text:
        return
    spans = []
    for span in find_secrets(search, lines.text.encode("latin-1")):
        for first, last in lines.locate(span.start, span.end):
            # The last line runs on past the end of the string that quotes it.
            stop = compiled(_STRING_END).search(text, first, last)
            spans.append(span._replace(start=first, end=stop.start() if stop else last))
    yield from keeping_json_valid(text, start, end, [span for span in spans if span.start < span.end])
