"""Repair pasted text as a whole, which can undo damage that no single line shows."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import accumulate, groupby

from raydoctor.bundle import cuts
from raydoctor.bundle.model import Member
from raydoctor.facts.clock import Clock
from raydoctor.facts.logs import escapes, fused, origins, wraps
from raydoctor.facts.logs.cleaning import MAX_LINE, Piece, as_lines, clean
from raydoctor.facts.logs.model import Line
from raydoctor.facts.logs.prefixes import CPP_HEADER, PYTHON_HEADER, QUOTE, strip_prefixes
from raydoctor.facts.logs.times import Times, has_local_time

# Text past these is streamed like a log. The size is that of all texts together.
MAX_PASTE_SIZE = 4_000_000
MAX_PASTE_LINES = 50_000

_FENCE = re.compile(r"\s*(?:```+|~~~+)[\w+-]{0,20}\s*$")
_FILE_HEADING = re.compile(r"==> (.+) <==$")
# A whole line set as code or in bold, or with a fence or tag at one end.
_MARKUP = re.compile(
    r"^\s*(?:(`|\*\*)(?!\*)((?:(?!\1).)+)\1$|```+|(?:<(?:pre|code)>)+)|(?:```|</pre>|</code>)+$"
)
# What Ray puts at the start of a line; whatever precedes it there was added by something else.
_LINE_START = re.compile(
    rf"{CPP_HEADER}|{PYTHON_HEADER}|\([A-Za-z_]\S* pid=\d|\(raylet[,)]"
    r'|Traceback \(most|  File "|======== Autoscaler'
)
_MAX_LEAD = 160
_VARIABLE = re.compile(r"[^\s:|\[\]()]*\d[^\s:|\[\]()]*")


@dataclass
class Paste:
    """A text's lines, as they were before it was copied around."""

    member: Member
    lines: list[Line] = field(default_factory=list)
    # For a line that was wrapped, by its number: the file's further lines that it was put together from.
    continued: dict[int | None, list[tuple[int | None, str]]] = field(default_factory=dict)


def to_repair(members: Iterable[Member]) -> set[Member]:
    """The pasted members that fit the limit, the smallest first."""
    pasted = sorted((member for member in members if member.is_pasted), key=lambda member: member.size)
    totals = accumulate(member.size for member in pasted)
    return {member for member, total in zip(pasted, totals, strict=True) if total <= MAX_PASTE_SIZE}


def repair(member: Member, content: str, clock: Clock) -> Paste:
    raws = [raw.rstrip("\r") for raw in content.rstrip("\r\n").split("\n" if "\n" in content else "\r")]
    numbers = list(_numbers(raws))
    times = Times(clock, member.host, use_epochs=not any(map(has_local_time, raws)))
    paste, origin, time = Paste(member), origins.of_file(member.name), None
    for indexes, text in _unwrapped(raws):
        first, *rest = indexes
        if rest:
            paste.continued[numbers[first]] = [(numbers[index], raws[index]) for index in rest]
        if _FENCE.match(text):
            # Another block may be another process's output, from another day.
            origin, time = origins.of_file(member.name), None
        elif heading := _FILE_HEADING.match(text):
            origin, time = origins.of_file(heading[1]), None
        for piece in _pieces(text):
            if piece.text.startswith(origins.MARKERS):
                origin = origins.after_marker(origin, piece.text)
            paste.lines += as_lines([piece], numbers[first], raws[first], origin, times, time)
            time = paste.lines[-1].time
    return paste


def _numbers(raws: list[str]) -> Iterator[int | None]:
    number: int | None = 1
    for raw in raws:
        yield number
        count = cuts.lines_cut(raw) if cuts.is_marker(raw) else 1
        number = None if number is None or count is None else number + count


def _unwrapped(raws: list[str]) -> Iterator[tuple[list[int], str]]:
    """Each whole line, with the indexes of the file's lines that it is made of."""
    texts = [escapes.without_colour(raw) for raw in raws]
    texts = [text[quote.end() :] if (quote := QUOTE.match(text)) else text for text in texts]
    # Each fenced block comes from a terminal of its own.
    for _, block in groupby(range(len(texts)), lambda index: _FENCE.match(texts[index]) is not None):
        indexes = list(block)
        lines = _without_common_lead([texts[index] for index in indexes])
        joints = wraps.joints(lines)
        starts = [place for place in range(len(lines)) if place not in joints]
        for start, end in zip(starts, [*starts[1:], len(lines)], strict=True):
            yield indexes[start:end], "".join(joints.get(i, "") + lines[i] for i in range(start, end))


def _without_common_lead(lines: list[str]) -> list[str]:
    """Strip a prefix of an unknown kind, such as a pod's name, learnt from where Ray's lines start."""
    leads: Counter[str] = Counter()
    for line in lines:
        start = _LINE_START.search(line, 0, _MAX_LEAD + 60)
        if start and (lead := line[: start.start()]).strip() and strip_prefixes(lead)[0].strip():
            leads[_VARIABLE.sub("\0", lead.lstrip())] += 1
    for shape, count in leads.most_common(3):
        literal = re.escape(shape.removesuffix(" ")).replace("\0", r"[^\s:|\[\]()]{1,80}")
        lead_pattern = re.compile(rf" *{literal}{'(?: |$)' if shape.endswith(' ') else ''}")
        matches = [lead_pattern.match(line) for line in lines]
        share = sum(map(bool, matches)) / len(lines)
        # Ray's own header, repeated before each line of a trace, is no foreign prefix.
        if (
            shape.count("\0") <= 12
            and not re.search(r"\.(?:cc|h|py):\0", shape)
            and (share > 0.8 or count > 2)
        ):
            lines = [line[m.end() :] if m else line for line, m in zip(lines, matches, strict=True)]
    return lines


def _pieces(text: str) -> Iterator[Piece]:
    if not _FENCE.match(text) and ("`" in text or "**" in text or "<" in text):
        text = _MARKUP.sub(lambda markup: markup[2] or "", text[:MAX_LINE]) + text[MAX_LINE:]
    for line in fused.split_numbered(text):
        for piece in clean(line):
            for part in fused.split_trace(piece.text):
                for start in range(0, len(part) or 1, MAX_LINE):
                    yield piece._replace(text=part[start : start + MAX_LINE])
