"""Write a bundle. Every byte of it, names and manifest included, passes through the redactor."""

import logging
import queue
import sys
import threading
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime, timezone
from pathlib import Path

import msgspec

from raydoctor import __version__
from raydoctor.bundle import tables
from raydoctor.bundle.archive import ZIP_END_SIZE, member_size, write_atomically, write_zip
from raydoctor.bundle.deflate import Deflated
from raydoctor.bundle.importers.limits import safe_path
from raydoctor.bundle.manifest import Cut, FileEntry, Manifest, Outcome
from raydoctor.bundle.masked_log import get_logger
from raydoctor.bundle.masking import masked_manifest
from raydoctor.bundle.model import MANIFEST, Bundle, Member
from raydoctor.bundle.own_files import check_replaceable
from raydoctor.bundle.spool import Spool
from raydoctor.bundle.unmaskable_files import admitted
from raydoctor.errors import RaydoctorError, WriteError
from raydoctor.redact.recognition import shared_search
from raydoctor.redact.redactor import RedactionError, Redactor

logger = get_logger(__name__)


class BundleWriter:
    """Stages members from any thread. `commit` writes the zip, to standard output if there is no destination.

    Without `overwrite`, a name that is taken gets a number, and `commit` updates `destination`.
    """

    def __init__(self, destination: Path | None, redactor: Redactor, *, overwrite: bool = True) -> None:
        self.destination, self._overwrite = destination, overwrite
        self.redactor = redactor
        self.manifest = Manifest(tool_version=__version__, started_at=_now())
        self._staged: dict[str, tuple[FileEntry, Deflated]] = {}
        self._original_paths: dict[str, str] = {}
        self._spools: list[Spool] = []
        self._idle_spools: queue.Queue[Spool] = queue.Queue()
        # Fail before collecting, not after, if the destination cannot be written.
        # Renaming the finished zip into place would replace a device or a pipe.
        if destination and destination.exists() and not destination.is_file():
            raise RaydoctorError(f"{destination} is not a plain file. -o - writes to standard output.")
        if destination and overwrite:
            check_replaceable(destination)
        self._idle_spools.put(self._new_spool())
        # Compiling releases the GIL, so the collection can start meanwhile.
        threading.Thread(target=shared_search().anchors.compile).start()

    def __enter__(self) -> "BundleWriter":
        return self

    def __exit__(self, *exception: object) -> None:
        for spool in self._spools:
            spool.close()

    def mark_start(self) -> None:
        """Record the collection's start, from which analysis measures every age."""
        self.manifest.started_at = _now()

    def add(
        self, path: str, chunks: Iterable[bytes], *, modified: float | None = None, cuts: Sequence[Cut] = ()
    ) -> FileEntry | None:
        """Stage one member, replacing any of that path. If `chunks` raises, nothing is staged.

        A member that cannot be redacted is left out, and recorded as a gap.
        """
        return self._stage(path, self.redactor.stream(admitted(path, chunks)), modified, cuts)

    def add_json(self, path: str, value: object, *, cuts: Sequence[Cut] = ()) -> FileEntry | None:
        def encoded() -> Iterator[bytes]:
            yield tables.encode(self.redactor.json(value))

        return self._stage(path, encoded(), None, cuts)

    def remove(self, path: str) -> None:
        del self._staged[path]

    def record(self, outcome: Outcome) -> None:
        if logger.isEnabledFor(logging.DEBUG):
            source = f"{outcome.source} on {outcome.host}" if outcome.host else outcome.source
            line = f"{source}: {outcome.status} in {outcome.seconds:.2f} s {outcome.reason}"
            logger.debug("%s", self.redactor.text(line))
        self.manifest.sources.append(outcome)

    def packed_size(self, path: str) -> int:
        """Return the bytes that a staged member adds to the zip."""
        return member_size(path, self._staged[path][1].compressed_size)

    def projected_size(self) -> int:
        """Return the most bytes that `commit` would write now."""
        manifest = member_size(MANIFEST, self._deflated_manifest().compressed_size)
        return ZIP_END_SIZE + manifest + sum(map(self.packed_size, self._staged))

    def staged(self) -> Bundle:
        """Return what a reader would see if the bundle were committed now."""
        # A full disk must be reported as that, and not as a member that cannot be read.
        try:
            for spool in self._spools:
                spool.flush()
        except OSError as error:
            raise self._cannot_write(error) from error
        members = [
            Member(path, entry.size, deflated.chunks)
            for path, (entry, deflated) in sorted(self._staged.items())
        ]
        return Bundle(self._redacted_manifest(), members)

    def commit(self) -> int:
        """Write the zip and return its size."""
        members = {MANIFEST: self._deflated_manifest()}
        members.update((path, deflated) for path, (_, deflated) in sorted(self._staged.items()))
        try:
            if self.destination is None:
                # After a failed write, sys.stdout's own buffer would fail again as Python exits.
                with open(sys.stdout.fileno(), "wb", closefd=False) as stdout:
                    return write_zip(stdout, members)
            self.destination, size = write_atomically(
                self.destination, lambda file: write_zip(file, members), self._overwrite
            )
            return size
        except BrokenPipeError:
            raise
        except OSError as error:
            raise self._cannot_write(error) from error

    def _stage(
        self, path: str, redacted: Iterable[bytes], modified: float | None, cuts: Sequence[Cut]
    ) -> FileEntry | None:
        try:
            deflated = self._deflate(redacted)
            name = self._name_for(path)
        except RedactionError as error:
            self.record(
                Outcome(source=path, status="failed", reason=f"left out, since it cannot be masked: {error}")
            )
            return None
        entry = FileEntry(path=name, size=deflated.size, modified=modified, cuts=list(cuts))
        self._staged[name] = (entry, deflated)
        return entry

    def _name_for(self, path: str) -> str:
        """Return the masked path. If masking gives two files one name, the second gets a number."""
        if path in self._staged:
            return path
        # The reader would rename a file with a backslash or a control character, and then miss it.
        masked = name = safe_path(self.redactor.text(path))
        number = 1
        while self._original_paths.setdefault(name, path) != path:
            number += 1
            name = f"{masked}.{number}"
        return name

    def _deflated_manifest(self) -> Deflated:
        return self._deflate([tables.encode(self._redacted_manifest())])

    def _redacted_manifest(self) -> Manifest:
        self.manifest.finished_at = self.manifest.finished_at or _now()
        counts = self.redactor.masked.copy()
        manifest = masked_manifest(msgspec.structs.replace(self.manifest, files=[]), self.redactor)
        # The names of staged files are masked already.
        manifest.files = [entry for _, (entry, _) in sorted(self._staged.items())]
        manifest.masked = dict(Counter(self.manifest.masked) + counts)
        return manifest

    def _deflate(self, chunks: Iterable[bytes]) -> Deflated:
        """Deflate into an idle spool. Sources raise other exceptions, so an `OSError` is the spool's."""
        try:
            spool = self._idle_spools.get_nowait()
        except queue.Empty:
            spool = self._new_spool()
        try:
            return spool.add(chunks)
        except OSError as error:
            raise self._cannot_write(error) from error
        finally:
            self._idle_spools.put(spool)

    def _new_spool(self) -> Spool:
        try:
            spool = Spool(self.destination.parent if self.destination else None)
        except OSError as error:
            raise self._cannot_write(error) from error
        self._spools.append(spool)
        return spool

    def _cannot_write(self, error: OSError) -> WriteError:
        target = self.destination or "the bundle"
        return WriteError(f"Cannot write {target}: {error.strerror or error}. Choose another place with -o.")


def _now() -> datetime:
    return datetime.now(timezone.utc).replace(microsecond=0)
