"""Cut logs that are already members of a bundle: an input of `redact`, or a staged bundle over its cap."""

import math
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from typing import IO, NamedTuple

from raydoctor.bundle import cuts
from raydoctor.bundle.manifest import FileEntry, Outcome
from raydoctor.bundle.writer import BundleWriter
from raydoctor.collect.logs.in_memory import FAST_TOOLS, MarkedLog
from raydoctor.collect.logs.selection import weight
from raydoctor.collect.logs.writing import add_log
from raydoctor.errors import RaydoctorError, WriteError
from raydoctor.logs.evidence import Evidence
from raydoctor.probe.steps.logs import cut_logs, excerpt_frames

# How much of a citation's text is looked for in its log.
_CITED_TEXT = 60


class MaskedLog(NamedTuple):
    """A log to cut. It must be masked first, because a cut could separate a secret from its name."""

    entry: FileEntry
    chunks: Iterable[bytes]
    cited: Sequence[Evidence] = ()


def cut_members(
    sources: Iterable[MaskedLog], budget: int | None, literals: Sequence[str], writer: BundleWriter
) -> list[str]:
    """Stage an excerpt of each log, and return the paths of those that got no room."""
    try:
        with tempfile.TemporaryFile(dir=writer.destination and writer.destination.parent) as scratch:
            logs = list(_unpack(sources, scratch, writer))
            cut_logs(logs, budget, literals, FAST_TOOLS, math.inf)
            for log in logs:
                if log.kept:
                    about = {"size": log.entry.original_size or log.size, "modified": log.entry.modified}
                    add_log(writer, log.name, about, excerpt_frames(log))
    except OSError as error:
        raise WriteError(f"Cannot unpack the logs to cut them: {error.strerror or error}.") from error
    return [log.name for log in logs if not log.kept]


def leave_out(path: str, error: Exception, writer: BundleWriter) -> None:
    writer.record(Outcome(source=path, status="failed", reason=f"left out, since it cannot be read: {error}"))


class _ScratchLog(MarkedLog):
    """A log unpacked into a temporary file, because cutting reads it at any offset."""

    def __init__(self, source: MaskedLog, scratch: IO[bytes]) -> None:
        self.entry, self._scratch, self._start = source.entry, scratch, scratch.seek(0, 2)
        size = sum(map(scratch.write, source.chunks))
        super().__init__(self.entry.path, size, weight(self.entry.path), traces_only=False)
        self.why_short = self.entry.cuts[0].reason if self.entry.cuts else ""
        self.cited = list(self._offsets(source.cited)) if source.cited else []

    def read(self, start: int, end: int) -> bytes:
        self._scratch.seek(self._start + start)
        return self._scratch.read(end - start)

    def _offsets(self, cited: Sequence[Evidence]) -> Iterator[int]:
        """Find each citation by its line number, or by its text if the number is unknown."""
        numbered = {each.line: each.text.strip()[:_CITED_TEXT].encode() for each in cited if each.line}
        texts = {each.text.strip()[:_CITED_TEXT].encode() for each in cited if not each.line}
        offset, number = 0, 1
        for chunk in self.chunks(0, self.size):
            found = {text for text in texts if text in chunk}
            yield from (offset + chunk.index(text) for text in found)
            texts -= found
            at, following = offset, number + cuts.lines_spanned(chunk)
            if any(number <= wanted <= following for wanted in numbered):
                for line in chunk.split(b"\n"):
                    if line and number in numbered:
                        yield at + max(line.find(numbered[number]), 0)
                    at, number = at + len(line) + 1, number + cuts.lines_spanned(line + b"\n")
            offset, number = offset + len(chunk), following


def _unpack(sources: Iterable[MaskedLog], scratch: IO[bytes], writer: BundleWriter) -> Iterator[_ScratchLog]:
    for source in sources:
        try:
            yield _ScratchLog(source, scratch)
        except RaydoctorError as error:
            leave_out(source.entry.path, error, writer)
