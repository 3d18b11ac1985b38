"""From a path or a stream to the plain files in it, however they are packed.

Nothing is written under a name: what cannot be read in place waits in a nameless temporary file.
"""

import os
import re
import tempfile
import threading
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, closing
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from raydoctor.bundle.encoding import has_text_name, is_text
from raydoctor.bundle.importers import notebooks, streams, zips
from raydoctor.bundle.importers.intake import MAX_NESTING, Intake, PastLimit, safe_path
from raydoctor.bundle.importers.zips import Extent
from raydoctor.bundle.model import Member
from raydoctor.bundle.spool import Spool

# Environments, code and data that Ray keeps beside its logs, and what archivers and editors leave behind.
_CLUTTER = re.compile(
    r"(?:^|/)(?:session_[^/]+/(?:runtime_resources|sockets|metrics|artifacts|ray_spilled_objects[^/]*)"
    r"|\w+_port_[0-9a-f]{56}|(?:node_ip_address|ports_by_node|\w+_service_discovery)\.json|ray_current_cluster"
    r"|runtime_resources|site-packages|node_modules|__pycache__|__MACOSX|\.ipynb_checkpoints"
    r"|\.git|\.DS_Store|\._[^/]+|[^/]+\.lock"
    r")(?:/|$)"
)
_UNSUPPORTED = {b"\x28\xb5\x2f\xfd": "zstd", b"7z\xbc\xaf\x27\x1c": "7-Zip", b"Rar!\x1a\x07": "RAR"}


def without_compression(name: str) -> str:
    return re.sub(r"(?<=[^/])\.(?:gz|bz2|xz)$", "", name)


class Unpacker:
    """Yields files by their path in the input. An input that is itself one plain file has the path ""."""

    def __init__(self, intake: Intake, cleanup: ExitStack) -> None:
        self._intake, self._cleanup = intake, cleanup

    def folder(self, root: Path, source: str) -> Iterator[Member]:
        pending, name = deque([""]), root.resolve().name
        while pending:
            relative = pending.popleft()
            for entry in self._listing(root / relative, f"{source}/{relative}", is_root=not relative):
                path = relative + entry.name
                if _CLUTTER.search(f"{name}/{path}"):
                    continue
                self._intake.count_file()
                if entry.is_dir(follow_symlinks=False):
                    pending.append(f"{path}/")
                elif entry.is_file(follow_symlinks=False):
                    yield from self._folder_file(entry, safe_path(path), source)
                elif entry.name != "session_latest":
                    self._intake.note(
                        f"{source}/{path}", "it is a link or a special file, and those are not read"
                    )

    def file(self, path: Path, size: int, source: str) -> Iterator[Member]:
        self._intake.received(size)
        extent = Extent.of_large_file(path, size)
        return self._unpack(extent.chunks(), source, 0, Member("", size, extent.chunks), extent)

    def stream(self, chunks: Iterable[bytes], source: str) -> Iterator[Member]:
        def counted() -> Iterator[bytes]:
            for chunk in chunks:
                self._intake.received(len(chunk))
                yield chunk

        return self._unpack(counted(), source, 0)

    def _listing(self, folder: Path, source: str, is_root: bool) -> list[os.DirEntry[str]]:
        try:
            with os.scandir(folder) as entries:
                return sorted(entries, key=lambda entry: entry.name)
        except OSError as error:
            if is_root:
                raise
            self._intake.note(source, error, "failed")
            return []

    def _folder_file(self, entry: os.DirEntry[str], path: str, source: str) -> Iterator[Member]:
        try:
            extent = Extent.of_file(Path(entry.path), entry.stat(follow_symlinks=False).st_size)
        except OSError as error:
            self._intake.note(f"{source}/{path}", error, "failed")
            return
        self._intake.received(extent.size)
        yield from self._inner(Member(path, extent.size, extent.chunks), source, 0, extent)

    def _inner(
        self, member: Member, source: str, depth: int, extent: Extent | None = None
    ) -> Iterator[Member]:
        """A file of a folder or an archive, or the files in it. Its failure is its own."""
        # Taking the name's word for it saves opening each file twice.
        if has_text_name(member.path):
            yield member
            return
        source = f"{source}/{member.path}"
        try:
            for inner in self._unpack(member.chunks(), source, depth, replace(member, path=""), extent):
                if inner.path:
                    yield replace(
                        inner, path=f"{member.path}/{inner.path}", origin=f"{member.path}/{inner.cited_as}"
                    )
                else:
                    yield replace(inner, path=without_compression(member.path), origin=member.path)
        except OSError as error:
            self._intake.note(source, error)

    def _unpack(
        self,
        chunks: Iterable[bytes],
        source: str,
        depth: int,
        as_is: Member | None = None,
        extent: Extent | None = None,
    ) -> Iterator[Member]:
        """`as_is` and `extent` are the same bytes, where they can be read again without a copy."""
        head, content = streams.peek(self._intake.as_far_as_readable(source, chunks))
        decompressor = next(
            (new for magic, new in streams.DECOMPRESSORS.items() if head.startswith(magic)), None
        )
        is_zip, is_tar = head.startswith((zips.MAGIC, zips.EMPTY)), streams.is_tar(head)
        if (decompressor or is_zip or is_tar) and depth >= MAX_NESTING:
            raise PastLimit(f"it is packed more than {MAX_NESTING} layers deep; unpack it first")
        if decompressor:
            unpacked = self._intake.unpacking(streams.decompressed(content, decompressor))
            yield from self._unpack(unpacked, source, depth + 1)
        elif is_zip or is_tar:
            members = (
                self._tar(content, source)
                if is_tar
                else zips.zip_members(extent or self._copy(content), source, self._intake)
            )
            for member in members:
                if not _CLUTTER.search(member.path):
                    yield from self._inner(member, source, depth + 1)
        elif packer := next((name for magic, name in _UNSUPPORTED.items() if head.startswith(magic)), None):
            raise OSError(f"it is packed with {packer}, which raydoctor does not read; unpack it first")
        elif notebooks.is_notebook(head):
            yield self._spooled("", [notebooks.notebook_outputs(content)])
        elif not is_text(head):
            raise OSError("it is neither text nor a zip or tar archive")
        else:
            yield as_is or self._spooled("", content)

    def _tar(self, content: Iterator[bytes], source: str) -> Iterator[Member]:
        try:
            for path, chunks in streams.tar_members(content, source, self._intake):
                if not _CLUTTER.search(path):
                    yield self._spooled(path, chunks)
        except OSError as error:
            self._intake.note(source, error, "partial")

    def _spooled(self, path: str, chunks: Iterable[bytes]) -> Member:
        deflated = self._spool.add(chunks)
        return Member(path, deflated.size, deflated.chunks)

    @cached_property
    def _spool(self) -> Spool:
        return self._cleanup.enter_context(closing(Spool(None)))

    def _copy(self, chunks: Iterable[bytes]) -> Extent:
        file, lock = self._cleanup.enter_context(tempfile.TemporaryFile()), threading.Lock()  # noqa: SIM115
        size = sum(map(file.write, chunks))

        def read_at(offset: int, length: int) -> bytes:
            with lock:
                file.seek(min(offset, size))
                return file.read(length)

        return Extent(read_at, size)
