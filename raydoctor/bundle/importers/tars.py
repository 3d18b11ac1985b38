"""Read a tar from start to end, since it usually arrives from a decompressor."""

import io
import tarfile
from collections.abc import Iterator
from typing import IO, cast

from raydoctor.bundle.deflate import CHUNK_SIZE
from raydoctor.bundle.importers.limits import Intake, safe_path
from raydoctor.bundle.importers.opening import IGNORED
from raydoctor.bundle.model import Member


def is_tar(head: bytes) -> bool:
    try:
        tarfile.TarInfo.frombuf(head[: tarfile.BLOCKSIZE], "utf-8", "replace")
    except tarfile.HeaderError:
        return False
    return True


def members(chunks: Iterator[bytes], source: str, intake: Intake) -> Iterator[Member]:
    reader = _ForwardReader(chunks)
    try:
        archive = tarfile.TarFile(fileobj=cast(IO[bytes], reader), errors="replace")
        while info := archive.next():
            intake.count_file()
            if info.isdir() or IGNORED.search(path := safe_path(info.name)):
                continue
            if info.isreg() and not info.issparse() and info.size >= 0:
                intake.require_room(info.size)
                yield intake.spooled(path, reader.chunks(info.size))
            else:
                intake.note_link(f"{source}/{path}")
    except (tarfile.TarError, ValueError, OverflowError, IndexError, RecursionError) as error:
        raise OSError(f"it is truncated or corrupt ({error})") from error
    # tarfile takes a corrupt header for the end.
    rest = b"".join(reader.chunks(CHUNK_SIZE))
    if not rest or rest.strip(b"\0"):
        raise OSError("it is truncated or corrupt")


class _ForwardReader(io.RawIOBase):
    """A stream that seeks only forwards. Unlike tarfile's stream mode, it refuses a header of gigabytes."""

    def __init__(self, chunks: Iterator[bytes]) -> None:
        self._chunks, self._buffer, self._place = chunks, memoryview(b""), 0

    def chunks(self, size: int) -> Iterator[bytes]:
        while size > 0:
            self._buffer = self._buffer or memoryview(next(filter(None, self._chunks), b""))
            chunk, self._buffer = bytes(self._buffer[:size]), self._buffer[size:]
            if not chunk:
                return
            size -= len(chunk)
            self._place += len(chunk)
            yield chunk

    def read(self, size: int = -1) -> bytes:
        # Recent Pythons read a longer header in pieces of a megabyte, so the limit is below that.
        if not 0 <= size < CHUNK_SIZE // 2:
            raise tarfile.ReadError("a header is too large")
        return b"".join(self.chunks(size))

    def tell(self) -> int:
        return self._place

    def seek(self, offset: int, whence: int = 0) -> int:
        if offset < self._place:
            raise tarfile.ReadError("a header points backwards")
        for _ in self.chunks(offset - self._place):
            pass
        return self._place
