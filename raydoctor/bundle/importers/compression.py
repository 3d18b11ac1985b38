"""Decompress gzip, bzip2, xz and zstd in bounded memory, keeping all that comes before any damage."""

import bz2
import lzma
import sys
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from isal import igzip_lib

from raydoctor.bundle.deflate import CHUNK_SIZE

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

# By the first bytes of a file. Each has the interface of `bz2.BZ2Decompressor`.
_DECOMPRESSORS: dict[bytes, Callable[[], Any]] = {
    b"\x1f\x8b\x08": partial(igzip_lib.IgzipDecompressor, igzip_lib.DECOMP_GZIP),
    b"\xfd7zXZ\0": partial(lzma.LZMADecompressor, memlimit=1 << 28),
    b"\x28\xb5\x2f\xfd": zstd.ZstdDecompressor,
    # pzstd starts with a frame of metadata.
    b"\x50\x2a\x4d\x18": zstd.ZstdDecompressor,
    **{b"BZh%d1AY&SY" % level: bz2.BZ2Decompressor for level in range(1, 10)},
}


def decompressor_for(head: bytes) -> Callable[[], Any] | None:
    return next((new for magic, new in _DECOMPRESSORS.items() if head.startswith(magic)), None)


def decompress(chunks: Iterator[bytes], new: Callable[[], Any]) -> Iterator[bytes]:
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
        except (OSError, EOFError, lzma.LZMAError, zstd.ZstdError, igzip_lib.IsalError) as error:  # type: ignore[misc]
            raise OSError(f"its data is corrupt ({error})") from error
        pending = b""
        yield chunk
