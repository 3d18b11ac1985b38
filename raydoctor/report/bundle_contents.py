"""Print what a bundle contains and lacks, for `raydoctor inspect`."""

from collections import defaultdict
from collections.abc import Sequence
from typing import TextIO, TypeVar

from raydoctor import phrases
from raydoctor.bundle.integrity import Integrity
from raydoctor.bundle.manifest import FileEntry, Manifest
from raydoctor.bundle.model import Bundle, Member
from raydoctor.report.safe_text import one_line
from raydoctor.report.terminal_page import Page

_FOLDERS = 30
_FILES_PER_FOLDER, _FILES_IN_ALL = 15, 100
_ROWS = 20

_T = TypeVar("_T")


class Contents:
    """Prints a bundle's contents. Long lists are shortened unless `everything` is set."""

    def __init__(self, file: TextIO, everything: bool) -> None:
        self._page = Page(file)
        self._everything = everything

    def print(self, name: str, size: int, bundle: Bundle, integrity: Integrity) -> None:
        self._overview(name, size, bundle)
        self._files(bundle.members)
        self._cuts([entry for entry in bundle.manifest.files if entry.cuts])
        self._gaps(bundle.manifest)
        self._masked(bundle.manifest)
        self._integrity(integrity, len(bundle.manifest.files))
        self._page.print()

    def _overview(self, name: str, size: int, bundle: Bundle) -> None:
        manifest = bundle.manifest
        self._page.prose(
            one_line(f"{name}: {phrases.size(size)}, unpacking to {_total(bundle.members)}"), 0, "bold"
        )
        facts = [
            f"Format {manifest.format}",
            manifest.tool_version and f"raydoctor {manifest.tool_version}",
            manifest.ray_version and f"Ray {manifest.ray_version}",
            phrases.plural(len(manifest.hosts), "host"),
            f"made {manifest.started_at:%Y-%m-%d %H:%M:%S %Z}" if manifest.started_at else None,
        ]
        self._page.prose(one_line(", ".join(filter(None, facts))), style="dim")

    def _files(self, members: Sequence[Member]) -> None:
        folders: dict[str, list[Member]] = defaultdict(list)
        for member in members:
            folders[_folder(member)].append(member)
        self._heading("Contents")
        shown = self._first(sorted(folders), _FOLDERS)
        for folder in shown:
            files = sorted(folders[folder], key=lambda member: -member.size)
            if folder:
                self._page.path(f"{folder} - {_total(files)}", 2)
            limit = min(_FILES_PER_FOLDER, _FILES_IN_ALL // len(shown))
            for member in (listed := self._first(files, limit)):
                size = f"{phrases.size(member.size):>9}  "
                self._page.row(_fitted(member.path.removeprefix(folder), self._room), 2, (size, "dim"))
            self._rest(len(files) - len(listed), "smaller file", 13)
        self._rest(len(folders) - len(shown), "more folder")

    def _cuts(self, entries: list[FileEntry]) -> None:
        self._heading(f"Cut: {phrases.plural(len(entries), 'file') if entries else 'nothing'}")
        self._explained([(entry.path, _describe_cuts(entry)) for entry in entries], "more file")

    def _gaps(self, manifest: Manifest) -> None:
        gaps = [
            (f"{gap.source} on {gap.host}" if gap.host else gap.source, f"{gap.status}: {gap.reason}")
            for gap in manifest.sources
            if gap.status != "ok"
        ]
        self._heading(f"Gaps: {len(gaps) or 'none'}")
        self._explained(gaps, "more gap")

    def _masked(self, manifest: Manifest) -> None:
        kinds = sorted((item for item in manifest.masked.items() if item[1] > 0), key=lambda item: -item[1])
        total = sum(count for _, count in kinds)
        self._heading(f"Masked: {phrases.plural(total, 'value') if total else 'nothing'}")
        for kind, count in (listed := self._first(kinds, 2 * _ROWS)):
            self._page.row(kind, 2, (f"{count:>9,}  ", "dim"))
        self._rest(len(kinds) - len(listed), "more kind")
        self._page.prose(
            "Addresses, host names, user names and e-mail addresses have stand-ins."
            if manifest.anonymized
            else "Addresses, host names and user names are as they were: `--anonymize` replaces them.",
            2,
        )
        self._page.prose("Data that your own code printed cannot be recognised, and is not masked.", 2)

    def _integrity(self, integrity: Integrity, file_count: int) -> None:
        problems = [
            *integrity.damaged.items(),
            *((path, "it was added afterwards, so raydoctor has not masked it") for path in integrity.added),
        ]
        if problems:
            self._heading(f"Integrity: {phrases.plural(len(problems), 'problem')}", "bold red")
            self._explained(problems, "more problem")
        else:
            self._heading("Integrity: intact", "bold green")
            self._page.prose(f"Sizes and checksums agree for {phrases.plural(file_count, 'file')}.", 2)

    @property
    def _room(self) -> int:
        return self._page.width - 13

    def _heading(self, text: str, style: str = "bold") -> None:
        self._page.blank()
        self._page.prose(text, style=style)

    def _explained(self, items: list[tuple[str, str]], noun: str) -> None:
        for subject, explanation in (listed := self._first(items, _ROWS)):
            self._page.path(phrases.shorten(subject, 300), 2)
            self._page.prose(one_line(phrases.shorten(explanation, 600)), 4)
        self._rest(len(items) - len(listed), noun)

    def _first(self, items: list[_T], limit: int) -> list[_T]:
        return items if self._everything else items[:limit]

    def _rest(self, count: int, noun: str, indent: int = 2) -> None:
        if count:
            self._page.prose(f"and {phrases.plural(count, noun)} (`--all` lists them)", indent, "dim")


def _folder(member: Member) -> str:
    """Return the folder to list a file under, such as `cluster/`, `hosts/a/` or `hosts/a/logs/`."""
    folders = member.path.split("/")[:-1]
    return "".join(f"{name}/" for name in folders[: 3 if member.host else 1])


def _total(members: Sequence[Member]) -> str:
    return f"{phrases.size(sum(member.size for member in members))} in {phrases.plural(len(members), 'file')}"


def _fitted(name: str, room: int) -> str:
    """Shorten a file name in the middle, where Ray's names have an id."""
    return name if len(name) <= room else f"{name[: room // 2 - 3]}...{name[-(room // 2) :]}"


def _describe_cuts(entry: FileEntry) -> str:
    counts = [cut.count for cut in entry.cuts]
    known = phrases.plural(sum(filter(None, counts)), entry.cuts[0].unit.removesuffix("s"))
    amount = known if None not in counts else f"more than {known}" if any(counts) else "lines"
    places = f" in {len(counts):,} places" if len(counts) > 1 else ""
    reasons = phrases.listing(cut.reason for cut in entry.cuts if cut.reason)
    kept = (
        f"; {phrases.size(entry.size)} of {phrases.size(entry.original_size)} kept"
        if entry.original_size
        else ""
    )
    return f"{amount} left out{places}{f' ({reasons})' if reasons else ''}{kept}"
