"""Change files that are already staged, once every file has been seen."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain

from raydoctor.bundle.manifest import FileEntry
from raydoctor.bundle.masking import parsed_json
from raydoctor.bundle.model import Member
from raydoctor.bundle.writer import BundleWriter
from raydoctor.redact.streaming import LONGEST_LINE, blocks


def mask_again(writer: BundleWriter) -> None:
    """Remove secrets and names that a later file revealed from the files that were staged before it."""
    if not writer.redactor.learn_from_masked_text():
        return
    for file in staged_files(writer):
        texts = chain([file.member.path.encode()], whole_lines(file.member.chunks()))
        if any(map(writer.redactor.has_known_value, texts)):
            file.replace(file.member.chunks(), parsed_json(file.member))


@dataclass(frozen=True)
class StagedFile:
    writer: BundleWriter
    member: Member
    entry: FileEntry

    def replace(self, chunks: Iterable[bytes] = (), table: object = None) -> None:
        """Stage a table, or else text, in place of this file. Its cuts and its time are kept."""
        path, old = self.member.path, self.entry
        if is_renamed := self.writer.redactor.text(path) != path:
            self.writer.remove(path)
        if table is None:
            new = self.writer.add(path, chunks, modified=old.modified, cuts=old.cuts)
        else:
            new = self.writer.add_json(path, table, cuts=old.cuts)
        if new:
            new.original_size = old.original_size
        elif not is_renamed:
            self.writer.remove(path)


def staged_files(writer: BundleWriter) -> list[StagedFile]:
    staged = writer.staged()
    entries = {entry.path: entry for entry in staged.manifest.files}
    return [StagedFile(writer, member, entries[member.path]) for member in staged.members]


def whole_lines(chunks: Iterable[bytes]) -> Iterator[bytes]:
    rest = b""
    for block in blocks(chunks):
        data = rest + block
        cut = data.rfind(b"\n") + 1 or (len(data) if len(data) > LONGEST_LINE else 0)
        yield data[:cut]
        rest = data[cut:]
    yield rest
