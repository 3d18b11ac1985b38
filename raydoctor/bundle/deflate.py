"""Read a deflated member from a byte range of a file, with ISA-L."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from isal import isal_zlib

CHUNK_SIZE = 1 << 20
RAW_DEFLATE = -15


@dataclass(slots=True)
class Deflated:
    """A deflate stream inside a larger file. `read_at(offset, length)` must be safe across threads."""

    read_at: Callable[[int, int], bytes]
    offset: int
    compressed_size: int
    size: int
    crc: int

    def compressed(self) -> Iterator[bytes]:
        end = self.offset + self.compressed_size
        for start in range(self.offset, end, CHUNK_SIZE):
            yield self.read_at(start, min(CHUNK_SIZE, end - start))

    def chunks(self) -> Iterator[bytes]:
        inflater = isal_zlib.decompressobj(RAW_DEFLATE)
        crc = size = 0
        try:
            for pending in self.compressed():
                while chunk := inflater.decompress(pending, CHUNK_SIZE):
                    size += len(chunk)
                    if size > self.size:
                        raise OSError("it unpacks to more than its declared size")
                    crc = isal_zlib.crc32(chunk, crc)
                    yield chunk
                    pending = inflater.unconsumed_tail
        except isal_zlib.error as error:  # type: ignore[misc]  # its stubs declare an instance
            raise OSError(f"its data is corrupt ({error})") from error
        if (size, crc) != (self.size, self.crc):
            raise OSError("it is truncated or fails its checksum")
