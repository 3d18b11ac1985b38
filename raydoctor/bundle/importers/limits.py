"""Limit how much of the inputs is read, and record what was left out."""

from collections.abc import Iterable, Iterator

from raydoctor import phrases
from raydoctor.bundle.manifest import Outcome, Status
from raydoctor.bundle.model import Member
from raydoctor.bundle.spool import Spool
from raydoctor.text.lazy_regex import lazy_regex

MAX_FILES = 100_000
# A .tar.gz is two layers, so `ray cluster-dump` makes four.
MAX_NESTING = 8
# Archives may unpack to FREE_SIZE bytes, plus MAX_RATIO times their own size.
FREE_SIZE = 2_000_000_000
MAX_RATIO = 200
MAX_NAME = 1000
_MAX_GAPS = 50
_UNPRINTABLE = lazy_regex(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff]")
_DRIVE = lazy_regex("[A-Za-z]:")


class LimitError(OSError):
    """An input is over a limit, so reading it stops."""


class Intake:
    """The state of reading one set of inputs: counts for the limits, gaps, and temporary storage."""

    def __init__(self) -> None:
        # The code of the notebooks, which may name secrets that their output prints bare.
        self.notebook_sources: list[str] = []
        self._spool: Spool | None = None
        self._gaps: list[Outcome] = []
        self._further_gaps = 0
        self._files = 0
        self._allowance = FREE_SIZE

    @property
    def gaps(self) -> list[Outcome]:
        if not self._further_gaps:
            return self._gaps
        more = phrases.plural(self._further_gaps, "more file")
        return [*self._gaps, Outcome(source=more, status="skipped", reason="left out for similar reasons")]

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

    def note_link(self, source: str) -> None:
        if not source.endswith("session_latest"):
            self.note(source, "it is a link or a special file, and those are not read")

    def spooled(self, path: str, chunks: Iterable[bytes]) -> Member:
        """Keep content that can be read only once in a nameless temporary file, until `close`."""
        self._spool = self._spool or Spool(None)
        deflated = self._spool.add(chunks)
        return Member(path, deflated.size, deflated.chunks)

    def close(self) -> None:
        if self._spool:
            self._spool.close()

    def count_file(self) -> None:
        self._files += 1
        if self._files > MAX_FILES:
            raise too_many_files()

    def received(self, size: int) -> None:
        """Count bytes of the input itself, which raise the limit on what may be unpacked."""
        self._allowance += MAX_RATIO * size

    def require_room(self, size: int) -> None:
        if size > self._allowance:
            limit = f"{phrases.size(FREE_SIZE)} plus {MAX_RATIO} times the input's size"
            raise LimitError(f"it unpacks to more than the limit of {limit}; unpack it first")

    def unpacked(self, size: int) -> None:
        self.require_room(size)
        self._allowance -= size

    def counted(self, chunks: Iterable[bytes]) -> Iterator[bytes]:
        for chunk in chunks:
            self.unpacked(len(chunk))
            yield chunk

    def until_damage(self, source: str, chunks: Iterable[bytes]) -> Iterator[bytes]:
        """Yield the content up to any damage, which is recorded as a gap. `LimitError` is still raised."""
        try:
            yield from chunks
        except LimitError:
            raise
        except OSError as error:
            self.note(source, error, "partial")


def too_many_files() -> LimitError:
    return LimitError(f"the input has more than the limit of {MAX_FILES:,} files; give a part of it")


def printable(name: str) -> str:
    return _UNPRINTABLE.sub("_", name[-MAX_NAME:])


def safe_path(name: str) -> str:
    """Turn an untrusted name into a relative path. It is never opened, but `redact` writes it into a zip."""
    parts = printable(name).replace("\\", "/").split("/")
    return "/".join(part for part in parts if part.strip(". ") and not _DRIVE.fullmatch(part)) or "_"
