"""Read a zip's members in place, or recover them if the zip's directory is lost."""

import io
import mmap
import stat
import struct
import tempfile
import weakref
import zipfile
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import partial
from typing import IO

from isal import isal_zlib

from raydoctor.bundle.deflate import CHUNK_SIZE, RAW_DEFLATE, Deflated
from raydoctor.bundle.importers.limits import MAX_FILES, Intake, LimitError, safe_path, too_many_files
from raydoctor.bundle.model import Member

_MEMBER, _EMPTY, _SIZES = b"PK\3\4", b"PK\5\6", b"PK\7\x08"
# A member's own header: flags, method, compressed size, and the lengths of its name and its extra field.
_HEADER = struct.Struct("<6xHH8xI4xHH")
_ENCRYPTED, _SIZES_FOLLOW = 0x1, 0x8
_ERRORS = (zipfile.BadZipFile, EOFError, ValueError, NotImplementedError, OverflowError, struct.error)


class _BoundedReader(io.BufferedReader):
    """zipfile reads a directory whole, and makes an object of each entry. This refuses a huge one."""

    def read(self, size: int | None = -1) -> bytes:
        if size and size > 300 * MAX_FILES:
            raise too_many_files()
        return super().read(size)


def is_zip(head: bytes) -> bool:
    return head.startswith((_MEMBER, _EMPTY))


def members(content: str | Iterable[bytes], source: str, intake: Intake) -> Iterator[Member]:
    """`content` is a path, or the zip's bytes. The file stays open for as long as a member is in use."""
    file = _BoundedReader(io.FileIO(content) if isinstance(content, str) else _temporary_copy(content))
    if archive := _open(file):
        weakref.finalize(archive, file.close)
        yield from _listed(archive, source, intake)
    else:
        intake.note(source, "it is truncated or corrupt; the members that were found were read", "partial")
        with file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
            yield from _recovered(data, intake)


def _temporary_copy(chunks: Iterable[bytes]) -> io.FileIO:
    file = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
    file.writelines(chunks)
    return file


def _open(file: IO[bytes]) -> zipfile.ZipFile | None:
    try:
        archive = zipfile.ZipFile(file)
    except LimitError:
        raise
    except (OSError, *_ERRORS):
        return None
    if len(infos := archive.infolist()) > MAX_FILES:
        raise too_many_files()
    # If no member starts the file, the directory is that of a zip stored inside a truncated one.
    file.seek(0)
    return archive if any(info.header_offset == 0 for info in infos) or file.read(4) == _EMPTY else None


def _listed(archive: zipfile.ZipFile, source: str, intake: Intake) -> Iterator[Member]:
    offsets = set()
    for info in archive.infolist():
        intake.count_file()
        path = safe_path(info.filename)
        if stat.S_IFMT(info.external_attr >> 16 & 0xFFFF) == stat.S_IFLNK:
            intake.note_link(f"{source}/{path}")
        elif not info.filename.endswith(("/", "\\")):
            try:
                if info.flag_bits & _ENCRYPTED:
                    raise OSError("it is encrypted; unpack the zip first")
                # zipfile does not bound the memory of the other methods.
                if info.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
                    raise OSError("it is compressed by a method other than deflate; unpack the zip first")
                if info.header_offset in offsets:
                    raise OSError("its data overlaps another member")
                offsets.add(info.header_offset)
                intake.unpacked(max(info.file_size, info.compress_size))
            except OSError as error:
                intake.note(f"{source}/{path}", error)
            else:
                yield Member(path, info.file_size, partial(_chunks, archive, info))


def _chunks(archive: zipfile.ZipFile, info: zipfile.ZipInfo) -> Iterator[bytes]:
    try:
        if info.compress_type == zipfile.ZIP_STORED:
            with archive.open(info) as file:
                yield from iter(partial(file.read, CHUNK_SIZE), b"")
            return
        # ISA-L inflates logs up to four times as fast as zlib, so zipfile is asked for the compressed bytes.
        raw = zipfile.ZipInfo(info.orig_filename)
        raw.header_offset, raw.flag_bits = info.header_offset, info.flag_bits
        raw.compress_size = raw.file_size = info.compress_size
        with archive.open(raw) as file:
            stream = Deflated(
                lambda _, size: file.read(size), 0, info.compress_size, info.file_size, info.CRC
            )
            yield from stream.chunks()
    except _ERRORS as error:
        raise OSError(f"it is truncated or corrupt ({error})") from error


def _recovered(data: mmap.mmap, intake: Intake) -> Iterator[Member]:
    """Find the members by their own headers. zipfile cannot, and a cut-off download has no directory."""
    while 0 <= (start := data.find(_MEMBER)) <= len(data) - _HEADER.size:
        intake.count_file()
        data.seek(start)
        flags, method, size, name_size, extra_size = _HEADER.unpack(data.read(_HEADER.size))
        name = data.read(name_size + extra_size)[:name_size].decode(errors="replace")
        if flags & _ENCRYPTED or name.endswith(("/", "\\")):
            continue
        if method == zipfile.ZIP_DEFLATED:
            yield intake.spooled(safe_path(name), intake.counted(_inflated(data)))
        elif method == zipfile.ZIP_STORED:
            end = data.find(_SIZES) % (len(data) + 1) if flags & _SIZES_FOLLOW else data.tell() + size
            starts = range(data.tell(), min(end, len(data)), CHUNK_SIZE)
            yield intake.spooled(safe_path(name), (data.read(min(CHUNK_SIZE, end - at)) for at in starts))


def _inflated(data: mmap.mmap) -> Iterator[bytes]:
    """Inflate as far as possible, and leave `data` at the end of the stream."""
    inflater = isal_zlib.decompressobj(RAW_DEFLATE)
    with suppress(isal_zlib.error):  # type: ignore[arg-type]  # its stubs declare an instance
        while not inflater.eof and (compressed := data.read(4096)):
            yield inflater.decompress(compressed)
        data.seek(-len(inflater.unused_data), io.SEEK_CUR)
