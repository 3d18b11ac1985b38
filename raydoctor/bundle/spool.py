"""Where redacted members wait, deflated, until the zip is put together."""

import tempfile
import threading
from collections.abc import Iterable
from pathlib import Path

from isal import isal_zlib

from raydoctor.bundle.deflate import RAW_DEFLATE, Deflated

_LEVEL = 1


class Spool:
    """A nameless file, so nothing is left behind however the process ends. One writer at a time."""

    def __init__(self, folder: Path | None) -> None:
        self._file = tempfile.TemporaryFile(dir=folder)  # noqa: SIM115
        self._lock = threading.Lock()
        self._end = 0

    def add(self, chunks: Iterable[bytes]) -> Deflated:
        deflater = isal_zlib.compressobj(_LEVEL, isal_zlib.DEFLATED, RAW_DEFLATE)
        start, crc, size = self._end, 0, 0
        for chunk in chunks:
            crc = isal_zlib.crc32(chunk, crc)
            size += len(chunk)
            self._append(deflater.compress(chunk))
        self._append(deflater.flush())
        return Deflated(self._read_at, start, self._end - start, size, crc)

    def close(self) -> None:
        try:
            self._file.close()
        except OSError:
            # Closing flushes, which fails on a full disk; the content is being thrown away.
            return

    def _append(self, data: bytes) -> None:
        with self._lock:
            self._file.seek(self._end)
            self._end += self._file.write(data)

    def _read_at(self, offset: int, length: int) -> bytes:
        with self._lock:
            self._file.seek(offset)
            return self._file.read(length)
