"""Mask a stream block by block, in bounded memory, with the same result however it was chunked."""

import zlib
from collections.abc import Callable, Iterable, Iterator

from raydoctor.redact.spans import MASK, Span

BLOCK_SIZE = 256 * 1024
# Held back and masked again with the next block, for secrets that take several lines.
OVERLAP = 20 * 1024
# A longer line is split.
LONGEST_LINE = 4 * 1024 * 1024

_COMPRESSED = (b"\x1f\x8b\x08", b"PK\x03\x04", b"\x28\xb5\x2f\xfd", b"\xfd7zXZ\x00", b"\x04\x22\x4d\x18")
# A block with fewer masks is masked again sooner than it is deflated.
_WORTH_CACHING, _CACHE_SIZE = 50, 16 * 1024 * 1024


class BlockCache:
    """Keeps blocks that are full of secrets, masked and deflated, for a redactor that learns no more."""

    def __init__(self) -> None:
        self._blocks: dict[int, bytes] = {}
        self._size = 0

    def masked(self, mask: Callable[[bytes], bytes], data: bytes) -> bytes:
        if self._blocks and (deflated := self._blocks.get(hash(data))):
            return zlib.decompress(deflated)
        masked = mask(data)
        if masked is not data and self._size < _CACHE_SIZE and masked.count(MASK.encode()) >= _WORTH_CACHING:
            self._blocks[hash(data)] = deflated = zlib.compress(masked, 1)
            self._size += len(deflated)
        return masked


def is_compressed(head: bytes) -> bool:
    return head.startswith(_COMPRESSED) or (head.startswith(b"BZh") and head[4:10] == b"1AY&SY")


def blocks(chunks: Iterable[bytes]) -> Iterator[bytes]:
    """Join small chunks and split huge ones."""
    pending: list[bytes] = []
    size = 0
    for chunk in chunks:
        for start in range(0, len(chunk), LONGEST_LINE):
            pending.append(chunk[start : start + LONGEST_LINE])
            size += len(pending[-1])
            if size >= BLOCK_SIZE:
                yield b"".join(pending)
                pending, size = [], 0
    if pending:
        yield b"".join(pending)


def mask_blocks(
    source: Iterable[bytes], mask: Callable[[bytes], bytes], find: Callable[[bytes], Iterable[Span]]
) -> Iterator[bytes]:
    """Yield masked pieces that end at a line break or between words. `mask` must be idempotent."""
    masked = raw = b""
    source = iter(source)
    block = next(source, None)
    while block is not None:
        following = next(source, None)
        if following is None:
            yield mask(masked + raw + block)
            return
        if cut := block.rfind(b"\n") + 1:
            data, raw = b"".join([masked, raw, memoryview(block)[:cut]]), block[cut:]
        elif len(raw := raw + block) > LONGEST_LINE:
            data = masked + raw
            cut = _safe_cut(data, len(masked), find)
            data, raw = data[:cut], data[cut:]
        else:
            block = following
            continue
        data = mask(data)
        cut = _boundary(data, len(data) - OVERLAP)
        yield data[:cut]
        masked, block = data[cut:], following


def _safe_cut(data: bytes, earliest: int, find: Callable[[bytes], Iterable[Span]]) -> int:
    """Return an offset near the end that is outside any secret. Half of one might be missed."""
    cut = latest = _boundary(data, len(data) - OVERLAP)
    for span in sorted(find(data), reverse=True):
        if span.start < cut < span.end:
            cut = span.start
    return cut if cut > earliest + OVERLAP else latest


def _boundary(data: bytes, position: int) -> int:
    """Return the last line break, or else the last gap between words, shortly before `position`."""
    if position <= OVERLAP:
        return 0
    for separator in (b"\n", b" ", b",", b'"'):
        if (found := data.rfind(separator, position - OVERLAP, position)) >= 0:
            return found + 1
    return position
