"""The limits on what is read, and the record of what was left out."""

import re
from collections.abc import Iterable, Iterator

from raydoctor import phrases
from raydoctor.bundle.manifest import Outcome, Status

MAX_FILES = 100_000
# A .tar.gz is two layers, so `ray cluster-dump` makes four.
MAX_NESTING = 8
# Archives may unpack to this much, and this many times their own size besides.
FREE_SIZE = 2_000_000_000
MAX_RATIO = 200
MAX_NAME = 1000
_MAX_GAPS = 50
_UNPRINTABLE = re.compile(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff]")


class PastLimit(OSError):
    """Reading stops here. The message completes a sentence about the file."""


class Intake:
    def __init__(self) -> None:
        self._gaps: list[Outcome] = []
        self._further_gaps = 0
        self._files = 0
        self._allowance = FREE_SIZE

    @property
    def gaps(self) -> list[Outcome]:
        if not self._further_gaps:
            return self._gaps
        more = phrases.plural(self._further_gaps, "more file")
        return [*self._gaps, Outcome(source=more, status="skipped", reason="left out for reasons like those")]

    def note(self, source: str, reason: str | OSError, status: Status = "skipped") -> None:
        if isinstance(reason, OSError):
            reason = str(reason) if reason.strerror is None else f"it cannot be read ({reason.strerror})"
        gap = Outcome(source=printable(source), status=status, reason=reason)
        # The first damage to a file explains the rest.
        if any(earlier.source == gap.source for earlier in self._gaps):
            return
        if len(self._gaps) < _MAX_GAPS:
            self._gaps.append(gap)
        else:
            self._further_gaps += 1

    def count_file(self) -> None:
        self._files += 1
        if self._files > MAX_FILES:
            raise too_many_files()

    def received(self, size: int) -> None:
        """Count bytes of the input itself."""
        self._allowance += MAX_RATIO * size

    def require_room(self, size: int) -> None:
        if size > self._allowance:
            limit = f"{phrases.size(FREE_SIZE)} plus {MAX_RATIO} times the input's size"
            raise PastLimit(f"it unpacks to more than the limit of {limit}; if it is sound, unpack it first")

    def unpacked(self, size: int) -> None:
        self.require_room(size)
        self._allowance -= size

    def unpacking(self, chunks: Iterable[bytes]) -> Iterator[bytes]:
        for chunk in chunks:
            self.unpacked(len(chunk))
            yield chunk

    def as_far_as_readable(self, source: str, chunks: Iterable[bytes]) -> Iterator[bytes]:
        """Damage ends the content and is noted. A limit is no damage, and is raised."""
        try:
            yield from chunks
        except PastLimit:
            raise
        except OSError as error:
            self.note(source, error, "partial")


def too_many_files() -> PastLimit:
    return PastLimit(f"it takes the input past the limit of {MAX_FILES:,} files; give a part of it")


def printable(name: str) -> str:
    return _UNPRINTABLE.sub("_", name[-MAX_NAME:])


def safe_path(name: str) -> str:
    """A stranger's name as a relative path. It is never opened, but `redact` writes it into a new zip."""
    parts = printable(name).replace("\\", "/").split("/")
    return "/".join(part for part in parts if part.strip(". ") and not re.fullmatch("[A-Za-z]:", part)) or "_"
