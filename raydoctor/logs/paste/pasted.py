"""Repair pasted text as a whole, which can undo damage that no single line shows."""

from collections.abc import Callable, Iterable, Iterator
from itertools import accumulate, groupby, pairwise

from msgspec import Struct

from raydoctor.bundle import cuts
from raydoctor.bundle.model import Member
from raydoctor.logs.anchors import LogAnchors
from raydoctor.logs.lines import escapes, origins
from raydoctor.logs.lines.cleaning import MAX_LINE, Piece, as_lines, clean
from raydoctor.logs.lines.clock import Clock
from raydoctor.logs.lines.prefixes import without_foreign_prefixes
from raydoctor.logs.lines.times import Times, has_local_time
from raydoctor.logs.model import Line
from raydoctor.logs.paste import csv_exports, custom_prefixes, joined_lines, wrapped_lines
from raydoctor.redact.redactor import Redactor
from raydoctor.text.lazy_regex import lazy_regex

# Of longer text, only the end is repaired and the rest is searched like a log. The sizes are totals.
MAX_PASTE_SIZE = 4_000_000
MAX_PASTE_LINES = 50_000
_ENDS_SIZE, _SMALLEST_END = 1_000_000, 10_000

_FENCE = lazy_regex(r"[\s>]*(?:```+|~~~+)[\w+-]{0,20}\s*$")
_BOX_EDGE = " \t─╭╮╰╯"
_FILE_HEADING = lazy_regex(r"==> (.+) <==$")
# A whole line set as code or in bold, or with a fence or tag at one end.
_MARKUP = lazy_regex(
    r"^\s*(?:(`|\*\*)(?!\*)((?:(?!\1).)+)\1$|```+|(?:<(?:pre|code)>)+)|(?:```|</pre>|</code>){1,2}$"
)


class Paste(Struct):
    """The lines of a pasted text, with the damage from copying undone."""

    member: Member
    lines: list[Line] = []
    # For a line that was wrapped, by its number: the file's further lines that it was put together from.
    continued: dict[int | None, list[tuple[int | None, str]]] = {}


def bytes_to_repair(members: Iterable[Member]) -> dict[Member, int]:
    """Return how much of each pasted member's end to repair. The smallest are repaired whole."""
    pasted = sorted((member for member in members if member.is_pasted), key=lambda member: member.size)
    totals = accumulate(member.size for member in pasted)
    whole = sum(total <= MAX_PASTE_SIZE for total in totals)
    end = max(_ENDS_SIZE // max(len(pasted) - whole, 1), _SMALLEST_END)
    # Decoding UTF-16 can make text half as long again.
    return dict.fromkeys(pasted, end) | {member: 2 * member.size for member in pasted[:whole]}


class TextEnd:
    """Passes on the start of a text, and keeps back its last lines."""

    def __init__(self, size: int) -> None:
        self._size = size
        self.content = b""
        self.first_number = 1

    def before(self, chunks: Iterable[bytes]) -> Iterator[bytes]:
        for chunk in chunks:
            self.content += chunk
            yield self._release(len(self.content) - self._size)
        while not _has_few_lines(self.content):
            yield self._release(len(self.content) // 2)

    def _release(self, count: int) -> bytes:
        end = self.content.find(b"\n", count - 1) + 1 or count if count > 0 else 0
        start, self.content = self.content[:end], self.content[end:]
        self.first_number += start.count(b"\n")
        return start


def _has_few_lines(content: bytes) -> bool:
    """Return whether the text is short enough to repair, counting escaped line breaks too."""
    lone_returns = content.count(b"\r") - content.count(b"\r\n")
    return sum(map(content.count, (b"\n", b"\\n", b"<br>"))) + lone_returns <= MAX_PASTE_LINES


def repair(member: Member, content: str, clock: Clock, anchors: LogAnchors, first_number: int = 1) -> Paste:
    raws = raw_lines(content)
    numbers = list(_numbers(raws, first_number))
    joined = ((indexes, _joined(parts)) for indexes, parts in _unwrapped(raws, anchors.straddles))
    whole_lines = [(indexes, text, list(_pieces(text))) for indexes, text in joined]
    dated = any(has_local_time(piece.text) for _, _, pieces in whole_lines for piece in pieces)
    times = Times(clock, member.host, has_local_times=dated)
    paste, origin, time = Paste(member), origins.of_file(member.name), None
    for (first, *rest), text, pieces in whole_lines:
        if rest:
            paste.continued[numbers[first]] = [(numbers[index], raws[index]) for index in rest]
        if _FENCE.match(text):
            # Another block may be another process's output, from another day.
            origin, time = origins.of_file(member.name), None
        elif heading := _FILE_HEADING.match(text):
            origin, time = origins.of_file(heading[1]), None
        for part, piece in enumerate(pieces):
            if piece.text.startswith(origins.MARKERS):
                origin = origins.after_marker(origin, piece.text)
            paste.lines += as_lines([piece], numbers[first], raws[first], origin, times, time, part)
            time = paste.lines[-1].time
    return paste


def wrapped_parts(content: str) -> Iterator[list[str]]:
    """Yield the parts of each line that was wrapped."""
    return (parts for _, parts in _unwrapped(raw_lines(content), lambda *_: False) if len(parts) > 1)


def raw_lines(content: str) -> list[str]:
    content = content.rstrip("\r\n")
    return [raw.rstrip("\r") for raw in content.split("\n" if "\n" in content else "\r")]


def _joined(parts: list[str]) -> str:
    """Join a wrapped line. That can put together a secret whose parts were not masked."""
    return Redactor().text("".join(parts)) if len(parts) > 1 else parts[0]


def _numbers(raws: list[str], first: int) -> Iterator[int | None]:
    number: int | None = first
    for raw in raws:
        yield number
        count = cuts.lines_cut(raw) if cuts.is_marker(raw) else 1
        number = None if number is None or count is None else number + count


def _unwrapped(
    raws: list[str], is_one_message: Callable[[str, str], bool]
) -> Iterator[tuple[list[int], list[str]]]:
    """Yield each unwrapped line as the indexes of the file's lines, and the parts of it that they hold."""
    texts = [escapes.without_colour(raw).replace("\xa0", " ") for raw in csv_exports.messages(raws)]
    # Each fenced block comes from a terminal of its own.
    for _, block in groupby(range(len(texts)), lambda index: _FENCE.match(texts[index]) is not None):
        indexes = list(block)
        lines = _without_margin(custom_prefixes.without_common_lead([texts[index] for index in indexes]))
        joints = wrapped_lines.joints(lines, is_one_message)
        starts = [place for place in range(len(lines)) if place not in joints]
        for start, end in pairwise([*starts, len(lines)]):
            yield indexes[start:end], [joints.get(i, "") + lines[i] for i in range(start, end)]


def _without_margin(lines: list[str]) -> list[str]:
    """Remove a prefix or an indent that every line has, since it was added after the lines were wrapped."""
    stripped = [without_foreign_prefixes(line) for line in lines]
    if all(bare != line or not line.strip(_BOX_EDGE) for line, bare in zip(lines, stripped, strict=True)):
        lines = [line if line.strip(_BOX_EDGE) else "" for line in stripped]
    indent = min((len(line) - len(line.lstrip(" ")) for line in lines if line.strip()), default=0)
    # The middle of a traceback is indented by less, and of its own accord.
    return [line[4:] for line in lines] if indent >= 4 else lines


def _pieces(text: str) -> Iterator[Piece]:
    if not _FENCE.match(text) and ("`" in text or "**" in text or "<" in text):
        text = _MARKUP.sub(lambda markup: markup[2] or "", text[:MAX_LINE]) + text[MAX_LINE:]
        # Markdown has read the underscores of `__init__.py` as bold.
        text = text.replace("**init**", "__init__")
    for line in joined_lines.split_numbered(text):
        for piece in clean(line):
            for part in joined_lines.split_trace(piece.text):
                for start in range(0, len(part) or 1, MAX_LINE):
                    yield piece._replace(text=part[start : start + MAX_LINE])
