"""Hold masked and deflated members in a temporary file until the zip is written."""

import tempfile
import threading
from collections.abc import Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import IO

from isal import isal_zlib

from raydoctor.bundle.deflate import RAW_DEFLATE, Deflated

_LEVEL = 1
_BUFFER, _LARGE = 1 << 17, 2 << 20


class Spool:
    """An unnamed temporary file, which leaves nothing behind after a crash. It has one writer at a time."""

    def __init__(self, folder: Path | None) -> None:
        self._file: IO[bytes] = tempfile.TemporaryFile(dir=folder, buffering=_BUFFER)  # noqa: SIM115
        self._lock = threading.Lock()
        self._end, self._at_end = 0, True
        # Its thread starts with the first large member.
        self._helper = ThreadPoolExecutor(1)

    def add(self, chunks: Iterable[bytes]) -> Deflated:
        """Deflate a member. A large one uses a second thread while its next chunk is read and masked."""
        deflater = isal_zlib.compressobj(_LEVEL, isal_zlib.DEFLATED, RAW_DEFLATE)
        start, crc, size = self._end, 0, 0

        def pack(chunk: bytes) -> None:
            self._append(deflater.compress(chunk))

        packing: Future[None] | None = None
        try:
            for chunk in chunks:
                crc = isal_zlib.crc32(chunk, crc)
                size += len(chunk)
                if packing:
                    packing.result()
                if size > _LARGE:
                    packing = self._helper.submit(pack, chunk)
                else:
                    pack(chunk)
        finally:
            if packing:
                packing.result()
        self._append(deflater.flush())
        return Deflated(self._read_at, start, self._end - start, size, crc)

    def flush(self) -> None:
        with self._lock:
            self._file.flush()

    def close(self) -> None:
        self._helper.shutdown()
        try:
            self._file.close()
        except OSError:
            # Closing flushes, which fails on a full disk; the content is being thrown away.
            return

    def _append(self, data: bytes) -> None:
        with self._lock:
            # A seek flushes the buffer, so it is made only after a read.
            if not self._at_end:
                self._file.seek(self._end)
                self._at_end = True
            self._end += self._file.write(data)

    def _read_at(self, offset: int, length: int) -> bytes:
        with self._lock:
            self._at_end = False
            self._file.seek(offset)
            return self._file.read(length)
