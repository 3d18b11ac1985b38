"""For --no-user-logs: cut a program's output down to its crash traces and the outlines of its tracebacks."""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress

from raydoctor.bundle import cuts
from raydoctor.bundle.manifest import FileEntry
from raydoctor.bundle.model import Member
from raydoctor.bundle.review import whole_lines
from raydoctor.bundle.writer import BundleWriter
from raydoctor.collect.logs.selection import is_user_output
from raydoctor.collect.logs.writing import add_log
from raydoctor.logs.lines.escapes import without_colour
from raydoctor.logs.lines.prefixes import RAY_HEADER, strip_prefixes
from raydoctor.parsers.traceback import syntax
from raydoctor.probe.log_files.excerpts import BANNERS, MARKERS
from raydoctor.probe.log_files.traces import TRACE_LINE
from raydoctor.probe.protocol import WireFrame
from raydoctor.probe.steps.logs import USER_OUTPUT

LEFT_OUT = "[left out by --no-user-logs]"

# A block with none of these has nothing to keep.
_SIGNS = (
    *BANNERS,
    *MARKERS,
    *map(str.encode, syntax.ANCHORS),
    b"File ",
    b") [0x",
    cuts.MARKER_START.encode(),
)
# So few lines are left blank, since a marker would end the traceback that they are in.
_BLANK_LINES = 8
_BOX = " │|"


def is_program_output(member: Member) -> bool:
    """Outside Ray's log folder, a file is Ray's own only if both its name and its first line say so."""
    if not member.is_log or is_user_output(member.path):
        return member.is_log
    with suppress(OSError):
        return member.is_pasted and not RAY_HEADER.match(next(member.chunks(), b"")[:500].decode("latin-1"))
    return True


def keep_only_traces(writer: BundleWriter, entry: FileEntry, chunks: Iterable[bytes]) -> None:
    """Stage what is left of the file. Its lines keep their numbers."""
    about = {"size": entry.original_size or entry.size, "modified": entry.modified}
    add_log(writer, entry.path, about, _frames(_kept_lines(chunks)))


def outline(lines: Iterable[str]) -> Iterator[str]:
    """Yield what may be kept of each line of a traceback, which is often nothing."""
    in_frames: set[object] = set()
    return (_outlined(line, in_frames) for line in lines)


def names_task(text: str) -> bool:
    """Without a pid, `ray::name()` is a C++ frame or a process's title."""
    return "(pid=" in text and syntax.task(text) is not None


def content_of(line: str) -> str:
    return strip_prefixes(without_colour(line).rstrip("\r\n"))[0]


def _outlined(line: str, in_frames: set[object]) -> str:
    """`in_frames` has the processes whose last kept line was a frame."""
    text, process = strip_prefixes(without_colour(line).rstrip("\r\n"))
    raised = syntax.exception(text, after_frames=process in in_frames)
    label = f"{text.partition(':')[0]}: " if raised else ""
    if (frame := syntax.frame(text.strip(_BOX))) and frame.line:
        in_frames.add(process)
        return f'  File "{frame.file}", line {frame.line}' + (frame.function and f", in {frame.function}")
    if names_task(text):
        return label + re.sub(r", repr=.*", ")", text[text.index("ray::") :])
    if syntax.HEADER in text:
        return f"{label}{syntax.HEADER}:"
    if syntax.relation(text):
        return text
    if raised:
        in_frames.discard(process)
    return label and label + LEFT_OUT


def _kept_lines(chunks: Iterable[bytes]) -> Iterator[bytes | int | None]:
    """Yield each line that stays, and the number of lines for each that goes, or None if that is unknown."""
    in_frames: set[object] = set()
    for block in whole_lines(chunks):
        if not (in_frames or any(sign in block for sign in _SIGNS)):
            yield block.count(b"\n")
            continue
        for line in (
            without_colour(block.decode(errors="replace")).removesuffix("\n").split("\n") if block else ()
        ):
            line = line.rstrip("\r").rpartition("\r")[2]
            text = content_of(line)
            if cuts.is_marker(line):
                yield cuts.lines_cut(line)
            elif line.encode().startswith(MARKERS) or (text.strip() and TRACE_LINE.fullmatch(text.encode())):
                yield f"{line}\n".encode()
            elif kept := _outlined(line, in_frames):
                yield f"{line.removesuffix(text)}{kept}\n".encode()
            else:
                yield 1


def _frames(pieces: Iterable[bytes | int | None]) -> Iterator[WireFrame]:
    gap: int | None = 0
    for piece in pieces:
        if not isinstance(piece, bytes):
            gap = None if gap is None or piece is None else gap + piece
            continue
        if gap is None or gap > _BLANK_LINES:
            yield WireFrame("log_cut", {"lines": gap, "reason": USER_OUTPUT})
            gap = 0
        yield WireFrame("log_data", {}, b"\n" * gap + piece)
        gap = 0
    if gap != 0:
        yield WireFrame("log_cut", {"lines": gap, "reason": USER_OUTPUT})
