"""Write deflated members as an ordinary zip, atomically."""

import os
import tempfile
import time
import zipfile
from collections.abc import Callable, Mapping
from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import IO

from raydoctor.bundle.deflate import Deflated

# The end record with its Zip64 forms, and slack for a manifest that changes by a few digits.
ZIP_END_SIZE = 98 + 200


def member_size(path: str, compressed_size: int) -> int:
    """Return the size of a member's data and its two headers."""
    return compressed_size + 30 + 46 + 2 * len(path.encode())


def write_zip(output: IO[bytes], members: Mapping[str, Deflated]) -> int:
    """Write the zip, which need not be seekable, and return its size."""
    with zipfile.ZipFile(output, "w") as archive:
        stream, now = archive.fp, time.gmtime()[:6]
        assert stream is not None
        for path, member in members.items():
            # zipfile cannot take data that is already deflated, so it writes only the headers. Its own zlib
            # packs logs at 134 MB/s where ISA-L does 565, and the size cap needs the sizes beforehand.
            info = zipfile.ZipInfo(path, now)
            info.compress_type = zipfile.ZIP_DEFLATED
            info.external_attr = 0o100600 << 16
            info.CRC, info.file_size, info.compress_size = member.crc, member.size, member.compressed_size
            info.header_offset = stream.tell()
            stream.write(info.FileHeader(max(member.size, member.compressed_size) > zipfile.ZIP64_LIMIT))
            for piece in member.compressed():
                stream.write(piece)
            archive.filelist.append(info)
        archive.start_dir = stream.tell()
    return stream.tell()


def move_to_free_name(file: Path, name: Path) -> Path:
    """Rename a file to `name`, or else to NAME-2.zip and so on."""
    # An empty file claims the name, since many file systems have no hard links.
    for number in count(1):
        free = name.with_stem(f"{name.stem}-{number}") if number > 1 else name
        with suppress(FileExistsError):
            free.touch(0o600, exist_ok=False)
            break
    try:
        return file.replace(free)
    except BaseException:
        free.unlink(missing_ok=True)
        raise


def set_aside(bundle: Path, name: Path) -> None:
    """Move a bundle, with its map of original names, to `name` or to the next free number."""
    free = move_to_free_name(bundle, name)
    with suppress(FileNotFoundError):
        bundle.with_suffix(".private-map.json").replace(free.with_suffix(".private-map.json"))


def write_atomically(path: Path, write: Callable[[IO[bytes]], int], replace: bool = True) -> tuple[Path, int]:
    """Write a temporary file of mode 0600, and only then name it. Return its name and size."""
    descriptor, partial = tempfile.mkstemp(
        dir=path.absolute().parent, prefix=f".{path.name}.", suffix=".partial"
    )
    try:
        with open(descriptor, "wb") as output:
            size = write(output)
            output.flush()
            os.fsync(descriptor)
        # After `nsenter`, a relative path and an absolute one can reach one folder through two mounts.
        move = Path.replace if replace else move_to_free_name
        return path.with_name(move(Path(partial), Path(partial).with_name(path.name)).name), size
    except BaseException:
        os.unlink(partial)
        raise
