"""Stage any input that `analyze` reads as a bundle, under the same size rules as a collection."""

import tempfile
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import IO

import msgspec

from raydoctor.bundle import cuts
from raydoctor.bundle.deflate import CHUNK_SIZE
from raydoctor.bundle.manifest import FileEntry, Outcome
from raydoctor.bundle.masked_view import parsed_json
from raydoctor.bundle.model import MANIFEST, REPORT, Bundle, Member
from raydoctor.bundle.writer import BundleWriter
from raydoctor.collect.logs import size_cap
from raydoctor.collect.logs.selection import is_user_output, weight
from raydoctor.collect.logs.writing import add_log
from raydoctor.collect.settings import Settings
from raydoctor.collect.state.user_output import drop_quoted_output, drop_termination_messages
from raydoctor.errors import RaydoctorError
from raydoctor.probe import excerpts
from raydoctor.probe.logs import SIZE_CAP, USER_OUTPUT
from raydoctor.probe.protocol import Frame
from raydoctor.probe.traces import BANNERS, crash_traces
from raydoctor.redact.redactor import RedactionError
from raydoctor.redact.search import Scanner

# Longer than any literal, so that one that straddles two chunks is found.
_OVERLAP = 1024


def repack(bundle: Bundle, settings: Settings, writer: BundleWriter) -> None:
    size_cap.check_cap(settings.max_size)
    source = bundle.manifest
    writer.manifest = msgspec.structs.replace(
        source,
        format=writer.manifest.format,
        tool_version=writer.manifest.tool_version,
        anonymized=source.anonymized or writer.manifest.anonymized,
        sources=list(source.sources),
    )
    entries = {entry.path: entry for entry in source.files}
    members = [member for member in bundle.members if member.path not in (MANIFEST, REPORT)]
    logs: dict[str, list[Member]] = defaultdict(list)
    for member in members:
        if member.is_log:
            logs[member.host or ""].append(member)
        else:
            _copy(member, entries.get(member.path), writer, settings.user_logs)
    sizes = {host: sum(member.size for member in group) for host, group in logs.items()}
    for host, allowance in size_cap.log_budgets(writer, settings.max_size, sizes).items():
        _repack_logs(logs[host], entries, allowance, settings, writer)


def _copy(member: Member, entry: FileEntry | None, writer: BundleWriter, user_logs: bool = True) -> None:
    earlier = entry.cuts if entry else ()
    try:
        value = parsed_json(member)
        if not user_logs:
            drop_quoted_output(value)
            drop_termination_messages(value)
        if value is None:
            writer.add(member.path, _chunks(member), modified=entry.modified if entry else None, cuts=earlier)
        else:
            writer.add_json(member.path, value, cuts=earlier)
    except (OSError, _Unreadable) as error:
        _leave_out(member, error, writer)


class _Unreadable(Exception):
    """Not an `OSError`, which the writer would take for its own disk's."""


def _chunks(member: Member) -> Iterator[bytes]:
    try:
        yield from member.chunks()
    except OSError as error:
        raise _Unreadable(error) from error


def _leave_out(member: Member, error: Exception, writer: BundleWriter) -> None:
    writer.record(
        Outcome(source=member.path, status="failed", reason=f"left out, since it cannot be read: {error}")
    )


class _ScratchLog(excerpts.Log):
    """A member unpacked into a nameless file, since cutting needs to read anywhere in it."""

    def __init__(self, member: Member, scratch: IO[bytes]) -> None:
        super().__init__(member.path, 0, weight(member.path))
        self._scratch, self._start = scratch, scratch.seek(0, 2)

    def read(self, start: int, end: int) -> bytes:
        self._scratch.seek(self._start + start)
        return self._scratch.read(end - start)

    def chunks(self, start: int, end: int) -> Iterator[bytes]:
        """They end at line breaks where they can, so that no marker is split."""
        while start < end:
            chunk = self.read(start, min(start + CHUNK_SIZE, end))
            chunk = chunk[: chunk.rfind(b"\n") + 1] or chunk
            start += len(chunk)
            yield chunk

    def count_lines(self, start: int, end: int) -> int | None:
        """The input may have been cut before."""
        lines = 0
        for chunk in self.chunks(start, end):
            if cuts.marker(None) in chunk:
                return None
            lines += cuts.lines_spanned(chunk)
        return lines


def _repack_logs(
    members: list[Member],
    entries: dict[str, FileEntry],
    allowance: int | None,
    settings: Settings,
    writer: BundleWriter,
) -> None:
    private = {member.path for member in members if not settings.user_logs and is_user_output(member.path)}
    fits = allowance is None or excerpts.fits_whole(
        [excerpts.Log(m.path, m.size, 1) for m in members], allowance
    )
    whole = [member for member in members if fits and member.path not in private]
    for member in whole:
        _copy(member, entries.get(member.path), writer)
    if len(whole) == len(members):
        return
    literals = [*(literal.encode() for literal in settings.literals), *BANNERS, *excerpts.MARKERS]
    with tempfile.TemporaryFile(dir=writer.destination and writer.destination.parent) as scratch:
        logs = list(
            _unpacked([m for m in members if not fits or m.path in private], literals, scratch, writer)
        )
        public: list[excerpts.Log] = [log for log in logs if log.name not in private]
        excerpts.choose(public, allowance or 0)
        for log in logs:
            if log.name in private:
                log.kept = crash_traces(log)
            _add_excerpt(log, entries.get(log.name), USER_OUTPUT if log.name in private else SIZE_CAP, writer)
    if left_out := sum(1 for each in public if each.size and not each.kept):
        writer.record(
            Outcome(source="logs", status="partial", reason=f"{left_out} files did not fit the {SIZE_CAP}")
        )


def _unpacked(
    members: list[Member], literals: Sequence[bytes], scratch: IO[bytes], writer: BundleWriter
) -> Iterator[_ScratchLog]:
    literals = list(dict.fromkeys(literals))
    scanner = Scanner(literals, literal=True)
    for member in members:
        log, carried = _ScratchLog(member, scratch), b""
        try:
            # Masked before it touches the disk, and before a cut can part a secret from its name.
            for chunk in writer.redactor.stream(_chunks(member)):
                for end, index in scanner.scan(carried + chunk):
                    if end > len(carried):
                        log.note(literals[index], log.size - len(carried) + end - len(literals[index]))
                log.size += scratch.write(chunk)
                carried = chunk[-_OVERLAP:]
        except (_Unreadable, RedactionError) as error:
            _leave_out(member, error, writer)
        except OSError as error:
            raise RaydoctorError(f"Cannot unpack {member.path} to cut it: {error.strerror}.") from error
        else:
            yield log


def _add_excerpt(log: excerpts.Log, entry: FileEntry | None, reason: str, writer: BundleWriter) -> None:
    def frames() -> Iterator[Frame]:
        earlier_reason = entry.cuts[0].reason if entry and entry.cuts else reason
        for piece in log.pieces():
            if isinstance(piece, excerpts.Cut):
                yield Frame("log_cut", {"lines": piece.lines, "reason": reason})
                continue
            for part in cuts.split_at_markers(piece):
                if isinstance(part, bytes):
                    yield Frame("log_data", {}, part)
                else:
                    yield Frame("log_cut", {"lines": part, "reason": earlier_reason})

    if log.kept:
        size = (entry and entry.original_size) or log.size
        add_log(writer, log.name, {"size": size, "modified": entry and entry.modified}, frames())
