"""Open a bundle in place. Nothing is extracted."""

import struct
import zipfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import msgspec

from raydoctor.bundle.deflate import CHUNK_SIZE, Deflated
from raydoctor.bundle.manifest import FORMAT, Manifest
from raydoctor.bundle.model import MANIFEST, Bundle, Member
from raydoctor.errors import RaydoctorError

_LOCAL_HEADER = struct.Struct("<26xHH")


def read_bundle(path: Path) -> Bundle:
    try:
        with zipfile.ZipFile(path) as archive:
            infos = [info for info in archive.infolist() if not info.is_dir()]
            manifest = msgspec.json.decode(archive.read(MANIFEST), type=Manifest)
    except (OSError, KeyError, zipfile.BadZipFile, msgspec.DecodeError) as error:
        raise RaydoctorError(f"{path} is not a readable bundle: {error}") from error
    if manifest.format > FORMAT:
        raise RaydoctorError(f"{path} is a format {manifest.format} bundle: upgrade raydoctor to read it.")
    return Bundle(manifest, [Member(i.filename, i.file_size, partial(_chunks, path, i)) for i in infos])


def _chunks(path: Path, info: zipfile.ZipInfo) -> Iterator[bytes]:
    if info.compress_type != zipfile.ZIP_DEFLATED:
        with zipfile.ZipFile(path) as archive, archive.open(info) as member:
            yield from iter(partial(member.read, CHUNK_SIZE), b"")
        return
    with path.open("rb") as file:

        def read_at(offset: int, length: int) -> bytes:
            file.seek(offset)
            return file.read(length)

        name_and_extra = _LOCAL_HEADER.unpack(read_at(info.header_offset, _LOCAL_HEADER.size))
        start = info.header_offset + _LOCAL_HEADER.size + sum(name_and_extra)
        yield from Deflated(read_at, start, info.compress_size, info.file_size, info.CRC).chunks()
