"""A zip's members, read in place. Without a sound directory, they are found by their own headers."""

import io
import os
import struct
import weakref
import zipfile
from collections.abc import Callable, Iterator
from contextlib import nullcontext, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from isal import isal_zlib

from raydoctor.bundle.deflate import CHUNK_SIZE, RAW_DEFLATE, Deflated
from raydoctor.bundle.importers.intake import MAX_FILES, Intake, PastLimit, safe_path, too_many_files
from raydoctor.bundle.model import Member

MAGIC = b"PK\x03\x04"
EMPTY = b"PK\x05\x06"
_LOCAL_HEADER = struct.Struct("<4s2xHH4xIIIHH")
_ENCRYPTED, _SIZES_FOLLOW = 0x1, 0x8
_ZIP64 = 0xFFFFFFFF
_WORTH_KEEPING_OPEN = 10_000_000
_SYMLINK = 0o120000
_MAX_DIRECTORY_SIZE = 500 * MAX_FILES


@dataclass(frozen=True)
class Extent:
    """Bytes that any thread can read at any place."""

    read_at: Callable[[int, int], bytes]
    size: int

    @classmethod
    def of_file(cls, path: Path, size: int) -> "Extent":
        """Opened for each read, since a folder can have more files than a process has descriptors."""

        def read_at(offset: int, length: int) -> bytes:
            with open(path, "rb") as file:
                file.seek(min(offset, size))
                return file.read(length)

        return cls(read_at, size)

    @classmethod
    def of_large_file(cls, path: Path, size: int) -> "Extent":
        """Kept open while it is in use: an archive is read twice for each of its members."""
        if size < _WORTH_KEEPING_OPEN or not hasattr(os, "pread"):
            return cls.of_file(path, size)
        descriptor = os.open(path, os.O_RDONLY)

        def read_at(offset: int, length: int) -> bytes:
            return os.pread(descriptor, length, min(offset, size))

        weakref.finalize(read_at, os.close, descriptor)
        return cls(read_at, size)

    def chunks(self, start: int = 0, length: int | None = None) -> Iterator[bytes]:
        end = self.size if length is None else min(start + length, self.size)
        for offset in range(start, end, CHUNK_SIZE):
            yield self.read_at(offset, min(CHUNK_SIZE, end - offset))


def zip_members(extent: Extent, source: str, intake: Intake) -> Iterator[Member]:
    infos = _directory(extent)
    if infos is None:
        intake.note(
            source, "it is truncated or corrupt; the members that could be found were read", "partial"
        )
    packed = 0
    for info in _salvage(extent, intake) if infos is None else infos:
        intake.count_file()
        if info.filename.endswith(("/", "\\")):
            continue
        path = safe_path(info.filename)
        try:
            _check(info)
            if infos is not None and packed + info.compress_size > extent.size:
                raise OSError("its data overlaps other members")
            intake.unpacked(info.file_size)
        except OSError as error:
            if not path.endswith("session_latest"):
                intake.note(f"{source}/{path}", error)
        else:
            packed += info.compress_size
            yield Member(path, info.file_size, partial(_chunks, extent, info, infos is None))


def _check(info: zipfile.ZipInfo) -> None:
    if info.external_attr >> 16 & 0o170000 == _SYMLINK:
        raise OSError("it is a link, and links are not followed")
    if info.flag_bits & _ENCRYPTED:
        raise OSError("it is encrypted; unpack the zip first")
    if info.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise OSError("it is compressed by a method other than deflate; unpack the zip first")


def _chunks(extent: Extent, info: zipfile.ZipInfo, salvaged: bool) -> Iterator[bytes]:
    header = extent.read_at(info.header_offset, _LOCAL_HEADER.size)
    if len(header) < _LOCAL_HEADER.size or not header.startswith(MAGIC):
        raise OSError("its header is corrupt")
    start = info.header_offset + _LOCAL_HEADER.size + sum(_LOCAL_HEADER.unpack(header)[-2:])
    length = min(info.compress_size, max(extent.size - start, 0))
    if info.compress_type == zipfile.ZIP_DEFLATED:
        chunks = Deflated(extent.read_at, start, length, info.file_size, info.CRC).chunks()
    else:
        chunks = _checked(extent.chunks(start, length), info.CRC)
    is_cut = salvaged and start + length >= extent.size
    # The member in which a zip was cut ends early; the zip's own gap says so.
    with suppress(OSError) if is_cut else nullcontext():
        yield from chunks


def _checked(chunks: Iterator[bytes], expected: int) -> Iterator[bytes]:
    crc = 0
    for chunk in chunks:
        crc = isal_zlib.crc32(chunk, crc)
        yield chunk
    if crc != expected:
        raise OSError("it is truncated or fails its checksum")


class _DirectoryReader(io.RawIOBase):
    """What zipfile reads the directory through. It takes that in one read, which is the place to bound it."""

    def __init__(self, extent: Extent) -> None:
        self._extent, self._place = extent, 0

    def seek(self, offset: int, whence: int = 0) -> int:
        place = offset + (0, self._place, self._extent.size)[whence]
        if place < 0:
            raise OSError("before the start")
        self._place = place
        return place

    def read(self, size: int = -1) -> bytes:
        size = max(min(self._extent.size if size < 0 else size, self._extent.size - self._place), 0)
        data = self._extent.read_at(self._place, min(size, _MAX_DIRECTORY_SIZE))
        if size > _MAX_DIRECTORY_SIZE or data.count(b"PK\x01\x02") > MAX_FILES:
            raise too_many_files()
        self._place += len(data)
        return data


def _directory(extent: Extent) -> list[zipfile.ZipInfo] | None:
    try:
        with zipfile.ZipFile(_DirectoryReader(extent)) as archive:
            infos = archive.infolist()
    except PastLimit:
        raise
    except (zipfile.BadZipFile, OSError, ValueError, NotImplementedError, OverflowError, struct.error):
        return None
    # Otherwise the directory is corrupt, or that of a zip stored inside a truncated one.
    starts_here = any(info.header_offset == 0 for info in infos) or extent.read_at(0, len(EMPTY)) == EMPTY
    return infos if starts_here else None


def _salvage(extent: Extent, intake: Intake) -> Iterator[zipfile.ZipInfo]:
    place = 0
    while (place := _find(extent, MAGIC, place)) + _LOCAL_HEADER.size <= extent.size:
        _, flags, method, crc, packed, size, name_size, extra_size = _LOCAL_HEADER.unpack(
            extent.read_at(place, _LOCAL_HEADER.size)
        )
        name_and_extra = extent.read_at(place + _LOCAL_HEADER.size, name_size + extra_size)
        start = place + _LOCAL_HEADER.size + name_size + extra_size
        if flags & _SIZES_FOLLOW or _ZIP64 in (packed, size):
            packed, size, crc = _measure(extent, start, method, intake)
        info = zipfile.ZipInfo(name_and_extra[:name_size].decode(errors="replace"))
        info.header_offset, info.flag_bits, info.compress_type = place, flags, method
        info.compress_size, info.file_size, info.CRC = packed, size, crc
        yield info
        place = start + packed


def _measure(extent: Extent, start: int, method: int, intake: Intake) -> tuple[int, int, int]:
    """The packed size, size and checksum of a member whose header does not give them."""
    packed = size = crc = 0
    if method != zipfile.ZIP_DEFLATED:
        size = max(_find(extent, b"PK\x07\x08", start) - start, 0)
        for chunk in extent.chunks(start, size):
            crc = isal_zlib.crc32(chunk, crc)
        return size, size, crc
    inflater = isal_zlib.decompressobj(RAW_DEFLATE)
    try:
        while not inflater.eof and (pending := extent.read_at(start + packed, 1 << 16)):
            packed += len(pending)
            while not inflater.eof and (chunk := inflater.decompress(pending, CHUNK_SIZE)):
                intake.unpacked(len(chunk))
                size, crc, pending = size + len(chunk), isal_zlib.crc32(chunk, crc), inflater.unconsumed_tail
    except isal_zlib.error:  # type: ignore[misc]  # its stubs declare an instance
        return packed, size, crc
    return packed - len(inflater.unused_data), size, crc


def _find(extent: Extent, magic: bytes, start: int) -> int:
    """Where the magic is next found, or else the end."""
    step = 1 << 14
    for offset in range(start, extent.size, step):
        if (place := extent.read_at(offset, step + len(magic)).find(magic)) >= 0:
            return offset + place
    return extent.size
