"""The last checks before a bundle is posted."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain

from raydoctor import phrases
from raydoctor.bundle.manifest import FileEntry
from raydoctor.bundle.masking import parsed_json
from raydoctor.bundle.model import MANIFEST, REPORT, Bundle, Member
from raydoctor.bundle.writer import BundleWriter
from raydoctor.redact.finders.generated import generated_values
from raydoctor.redact.streaming import LONGEST_LINE, blocks

_SHOWN = 8
# `collect` and `redact` read this much, so that they do not get slower. `inspect` reads everything.
_QUICK_BYTES = 16_000_000
# More values than this in one file are its data, such as request ids.
_MOST_PER_FILE = 200
_RAYS_OWN_LOGS = ("raylet.", "gcs_server.", "python-core-", "debug_state", "dashboard")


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


@dataclass(frozen=True)
class UnmaskedValue:
    path: str
    # In the bundle's copy of the file.
    line: int
    text: str

    def __str__(self) -> str:
        """Show only the start of the value, since this output may end up in a log too."""
        path = phrases.shorten(ascii(self.path)[1:-1], 200)
        return f"{path}:{self.line}: {self.text[:6]}... ({len(self.text)} characters)"


def unmasked_values(members: Iterable[Member]) -> list[UnmaskedValue]:
    """Return the first place of each value that looks generated. Files with few of them come first."""
    found: dict[str, UnmaskedValue] = {}
    by_file: list[list[UnmaskedValue]] = []
    for member in members:
        by_file.append(new := [])
        # `inspect` reports a damaged file in its own section.
        with suppress(OSError):
            for value in _values_in(member):
                if found.setdefault(value.text, value) is value:
                    new.append(value)
                if len(new) == _MOST_PER_FILE:
                    break
    return [value for values in sorted(by_file, key=len) for value in values]


def review_notes(bundle: Bundle, *, quick: bool = True, everything: bool = False) -> list[str]:
    """Return a note that lists the values to look at before posting, or nothing if there are none."""
    members = [member for member in bundle.members if member.path not in (MANIFEST, REPORT)]
    members.sort(key=lambda member: (member.name.startswith(_RAYS_OWN_LOGS), member.size))
    chosen = list(_within(members, _QUICK_BYTES)) if quick else members
    found = unmasked_values(chosen)
    lines = [f"  {value}" for value in (found if everything else found[:_SHOWN])]
    if len(found) > len(lines):
        lines.append(f"  and {len(found) - len(lines):,} more (`raydoctor inspect --all` lists them)")
    if found:
        count = phrases.plural(len(found), "value looks generated and is", "values look generated and are")
        lines.insert(0, f"{count} not masked. Check before you post; --redact REGEX masks more.")
    if skipped := len(members) - len(chosen):
        files = phrases.plural(skipped, "large file was", "large files were")
        lines.append(f"{files} not checked for missed secrets. `raydoctor inspect` checks every file.")
    return ["\n".join(lines)] if lines else []


def _within(members: list[Member], budget: int) -> Iterator[Member]:
    for member in members:
        if member.size <= budget:
            budget -= member.size
            yield member


def _values_in(member: Member) -> Iterator[UnmaskedValue]:
    line = 1
    for data in whole_lines(member.chunks()):
        position = 0
        for offset, text in generated_values(data + b"\n"):
            line, position = line + data.count(b"\n", position, offset), offset
            yield UnmaskedValue(member.path, line, text)
        line += data.count(b"\n", position)


def whole_lines(chunks: Iterable[bytes]) -> Iterator[bytes]:
    rest = b""
    for block in blocks(chunks):
        data = rest + block
        cut = data.rfind(b"\n") + 1 or (len(data) if len(data) > LONGEST_LINE else 0)
        yield data[:cut]
        rest = data[cut:]
    yield rest
