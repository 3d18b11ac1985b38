"""Compressed streams and tars, which can only be read from start to end."""

import bz2
import io
import lzma
import tarfile
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import chain
from typing import IO, Protocol, cast

from isal import igzip_lib

from raydoctor.bundle.deflate import CHUNK_SIZE
from raydoctor.bundle.importers.intake import Intake, safe_path

HEAD_SIZE = 4096


class Decompressor(Protocol):
    @property
    def eof(self) -> bool: ...
    @property
    def needs_input(self) -> bool: ...
    @property
    def unused_data(self) -> bytes: ...
    def decompress(self, data: bytes, /, max_length: int) -> bytes: ...


DECOMPRESSORS: dict[bytes, Callable[[], Decompressor]] = {
    b"\x1f\x8b\x08": partial(igzip_lib.IgzipDecompressor, igzip_lib.DECOMP_GZIP),
    b"\xfd7zXZ\0": partial(lzma.LZMADecompressor, memlimit=1 << 28),
    **{b"BZh%d1AY&SY" % level: bz2.BZ2Decompressor for level in range(1, 10)},
}


def peek(chunks: Iterable[bytes]) -> tuple[bytes, Iterator[bytes]]:
    """The first bytes, and the whole stream."""
    rest, head = iter(chunks), b""
    while len(head) < HEAD_SIZE and (chunk := next(rest, None)) is not None:
        head += chunk
    return head[:HEAD_SIZE], chain([head], rest)


def decompressed(chunks: Iterator[bytes], new: Callable[[], Decompressor]) -> Iterator[bytes]:
    """Streams that were joined with `cat` are read as one."""
    decompressor, pending = new(), b""
    while True:
        if decompressor.eof:
            pending = decompressor.unused_data or next(filter(None, chunks), b"")
            if not pending.strip(b"\0"):
                return
            decompressor = new()
        elif decompressor.needs_input and not (pending := next(filter(None, chunks), b"")):
            raise OSError("it is truncated")
        try:
            chunk = decompressor.decompress(pending, max_length=CHUNK_SIZE)
        except (OSError, EOFError, lzma.LZMAError, igzip_lib.IsalError) as error:  # type: ignore[misc]
            raise OSError(f"its data is corrupt ({error})") from error
        pending = b""
        yield chunk


def is_tar(head: bytes) -> bool:
    try:
        tarfile.TarInfo.frombuf(head[: tarfile.BLOCKSIZE], "utf-8", "replace")
    except tarfile.HeaderError:
        return False
    return True


def tar_members(
    chunks: Iterator[bytes], source: str, intake: Intake
) -> Iterator[tuple[str, Iterator[bytes]]]:
    """Each file's path and content, which must be used before the next is asked for."""
    reader = _ForwardReader(chunks)
    try:
        archive = tarfile.TarFile(fileobj=cast(IO[bytes], reader), errors="replace")
        while info := archive.next():
            intake.count_file()
            path = safe_path(info.name)
            if info.isreg() and not info.issparse() and info.size >= 0:
                intake.require_room(info.size)
                yield path, reader.chunks(info.size)
            elif not (info.isdir() or path.endswith("session_latest")):
                intake.note(f"{source}/{path}", "it is a link or a special file, and those are not read")
    except (tarfile.TarError, ValueError, OverflowError, IndexError, RecursionError) as error:
        raise OSError(f"it is truncated or corrupt ({error})") from error
    # tarfile takes a corrupt header for the end.
    rest = b"".join(reader.chunks(CHUNK_SIZE))
    if not rest or rest.strip(b"\0"):
        raise OSError("it is truncated or corrupt")


class _ForwardReader(io.RawIOBase):
    """A stream that tarfile can seek in, forwards. It reads only headers through it, so reads are small."""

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
