"""The one writer. Every byte of a bundle, names and manifest included, passes through its redactor."""

import queue
import sys
from collections.abc import Iterable, Sequence
from datetime import datetime, timezone
from pathlib import Path

import msgspec

from raydoctor import __version__
from raydoctor.bundle import tables
from raydoctor.bundle.archive import atomic_file, write_zip
from raydoctor.bundle.deflate import Deflated
from raydoctor.bundle.manifest import Cut, FileEntry, Manifest
from raydoctor.bundle.model import MANIFEST, Bundle, Member
from raydoctor.bundle.spool import Spool
from raydoctor.errors import RaydoctorError
from raydoctor.redact.redactor import Redactor


class BundleWriter:
    """Stages members from any thread; `commit` makes the zip. A destination of None is standard output."""

    def __init__(self, destination: Path | None, redactor: Redactor) -> None:
        self.destination = destination
        self.redactor = redactor
        self.manifest = Manifest(tool_version=__version__, started_at=_now())
        self._staged: dict[str, tuple[FileEntry, Deflated]] = {}
        self._spools: list[Spool] = []
        self._idle_spools: queue.SimpleQueue[Spool] = queue.SimpleQueue()
        # Fail before collecting, not after, if the destination cannot be written.
        if destination and destination.is_dir():
            raise RaydoctorError(f"{destination} is a folder. Give -o a file name, such as bundle.zip.")
        self._idle_spools.put(self._new_spool())

    def __enter__(self) -> "BundleWriter":
        return self

    def __exit__(self, *exception: object) -> None:
        for spool in self._spools:
            spool.close()

    def add(
        self,
        path: str,
        chunks: Iterable[bytes],
        *,
        original_size: int | None = None,
        modified: float | None = None,
        cuts: Sequence[Cut] = (),
    ) -> FileEntry:
        """Stage one member, replacing any of that path. If `chunks` raises, nothing is staged."""
        path = self.redactor.text(path)
        deflated = self._deflate(self.redactor.stream(chunks))
        entry = FileEntry(
            path=path, size=deflated.size, original_size=original_size, modified=modified, cuts=list(cuts)
        )
        self._staged[path] = (entry, deflated)
        return entry

    def add_json(self, path: str, value: object, *, cuts: Sequence[Cut] = ()) -> FileEntry:
        return self.add(path, [tables.encode(self.redactor.json(value))], cuts=cuts)

    def staged(self) -> Bundle:
        """What a reader would see if the bundle were committed now."""
        members = [
            Member(path, entry.size, deflated.chunks)
            for path, (entry, deflated) in sorted(self._staged.items())
        ]
        return Bundle(self._redacted_manifest(), members)

    def commit(self) -> int:
        """Write the zip and return its size."""
        members = {MANIFEST: self._deflate([tables.encode(self._redacted_manifest())])}
        members.update((path, deflated) for path, (_, deflated) in sorted(self._staged.items()))
        if self.destination is None:
            return write_zip(sys.stdout.buffer, members)
        try:
            with atomic_file(self.destination) as output:
                return write_zip(output, members)
        except OSError as error:
            raise self._cannot_write(error) from error

    def _redacted_manifest(self) -> Manifest:
        self.manifest.finished_at = self.manifest.finished_at or _now()
        self.manifest.files = [entry for _, (entry, _) in sorted(self._staged.items())]
        manifest = msgspec.convert(self.redactor.json(msgspec.to_builtins(self.manifest)), Manifest)
        manifest.masked = dict(self.redactor.masked)
        return manifest

    def _deflate(self, chunks: Iterable[bytes]) -> Deflated:
        """Sources report their own failures as other exceptions, so an `OSError` is the spool's."""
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

    def _cannot_write(self, error: OSError) -> RaydoctorError:
        target = self.destination or "the bundle's temporary file"
        return RaydoctorError(
            f"Cannot write {target}: {error.strerror or error}. Choose another place with -o."
        )


def _now() -> datetime:
    return datetime.now(timezone.utc).replace(microsecond=0)
