"""Reads published wheels into a cache on disk, fetching and parsing only the files that changed."""

import io
import re
import sqlite3
import subprocess
import sys
import zipfile
import zlib
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import msgspec
from packaging.specifiers import SpecifierSet
from packaging.version import InvalidVersion, Version
from unearth import Link, PackageFinder

from scripts.name_history.packages import NEVER_READ, Package
from scripts.name_history.summary import skim, summarize

BLOCK = 1 << 20
MEMBER = re.compile(r"([\w/]+?)(/__init__)?(\.pyi?|(?:\.[\w-]+)?\.so)")
NEWEST_PYTHON = 99


class Release(msgspec.Struct):
    version: str
    pythons: tuple[int, int]
    requires: list[str]
    # For each module, its files' keys in the cache. A module that was not read has none.
    modules: dict[str, list[str]]


class Cache:
    def __init__(self, path: Path) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        self.db = sqlite3.connect(path, timeout=600)
        self.db.executescript(
            "PRAGMA journal_mode=WAL; PRAGMA synchronous=OFF;"
            "CREATE TABLE IF NOT EXISTS files (key PRIMARY KEY, summary, source);"
            "CREATE TABLE IF NOT EXISTS releases (version PRIMARY KEY, release);"
        )

    def releases(self) -> list[Release]:
        rows = self.db.execute("SELECT release FROM releases")
        return sorted(
            (msgspec.json.decode(row, type=Release) for (row,) in rows), key=lambda r: Version(r.version)
        )

    def summary(self, key: str) -> dict[str, str]:
        return msgspec.json.decode(
            self.db.execute("SELECT summary FROM files WHERE key=?", [key]).fetchone()[0]
        )

    def source(self, key: str) -> str:
        packed = self.db.execute("SELECT source FROM files WHERE key=?", [key]).fetchone()[0]
        return zlib.decompress(packed).decode(errors="replace") if packed else ""


class RemoteFile(io.RawIOBase):
    """A file read by HTTP ranges: a wheel is mostly compiled code, which is not needed."""

    def __init__(self, finder: PackageFinder, link: Link) -> None:
        self.session, self.url = finder.session, link.url_without_fragment
        self.size = int(self.fetch(0, 0).headers["content-range"].rpartition("/")[2])
        self.position, self.blocks = 0, {}

    def fetch(self, first: int, last: int):
        return self.session.get(
            self.url, headers={"Range": f"bytes={first}-{last}"}, timeout=300
        ).raise_for_status()

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = 0) -> int:
        self.position = offset + (0, self.position, self.size)[whence]
        return self.position

    def read(self, size: int = -1) -> bytes:
        end = self.size if size < 0 else min(self.size, self.position + size)
        parts = []
        while self.position < end:
            start = self.position // BLOCK * BLOCK
            if start not in self.blocks:
                self.blocks[start] = self.fetch(start, min(start + BLOCK, self.size) - 1).content
            parts.append(self.blocks[start][self.position - start : end - start])
            self.position += len(parts[-1])
        return b"".join(parts)


def configured_finder() -> PackageFinder:
    asked = subprocess.run([sys.executable, "-m", "pip", "config", "list"], capture_output=True, text=True)
    indexes = re.findall(r"\.index-url='(.*)'", asked.stdout)[:1]
    return PackageFinder(index_urls=indexes, ignore_compatibility=True)


def published_wheels(finder: PackageFinder, package: Package) -> dict[str, list[Link]]:
    wheels = defaultdict(list)
    for found in finder.find_all_packages(package.name):
        try:
            version = Version(found.version)
        except InvalidVersion:
            continue
        is_wanted = version >= Version(package.since) and not version.is_prerelease
        if is_wanted and re.search(r"(-any|-cp3.*-(many)?linux[\w.]*_x86_64)\.whl$", found.link.filename):
            wheels[found.version].append(found.link)
    return dict(sorted(wheels.items(), key=lambda item: Version(item[0])))


def python_range(links: list[Link]) -> tuple[int, int]:
    """Find the oldest and newest Python 3 that a release has a wheel for."""
    minors = set()
    for link in links:
        tag = re.search(r"-cp3(\d+)-(\w+)-", link.filename)
        oldest = int(tag[1]) if tag else 6
        newest = oldest if tag and tag[2] != "abi3" else NEWEST_PYTHON
        allowed = SpecifierSet((link.requires_python or "").replace(".*", ""))
        minors |= {minor for minor in range(oldest, newest + 1) if f"3.{minor}.50" in allowed}
    return min(minors, default=6), max(minors, default=NEWEST_PYTHON)


def read_wheel(
    wheel: zipfile.ZipFile, package: Package, cache: Cache, known: set[str]
) -> dict[str, list[str]]:
    modules: dict[str, list[str]] = {}
    roots = tuple(f"{root}/" for root in package.roots)
    names = set(wheel.namelist())
    for member in wheel.infolist():
        path = member.filename.rpartition(".data/purelib/")[2]
        if not path.startswith(roots) or not (match := MEMBER.fullmatch(path)):
            continue
        module = match[1].replace("/", ".")
        if skipped := NEVER_READ.search(path):
            modules.setdefault(path[: skipped.end() - 1].replace("/", ".") if skipped[2] else module, [])
            continue
        keys = modules.setdefault(module, [])
        # Stubs stand in for compiled code. NumPy builds its top level at run time, so its stub counts too.
        is_spare_stub = match[3] == ".pyi" and member.filename[:-1] in names and module != "numpy"
        if match[3].endswith(".so") or is_spare_stub:
            continue
        keys.append(key := f"{path}:{member.CRC:x}:{member.file_size}")
        if key not in known:
            data = wheel.read(member)
            source = data.decode(errors="replace")
            is_skimmed = not match[2] and re.search(package.skimmed, path)
            table = skim(source) if is_skimmed else summarize(source, module, bool(match[2]))
            row = [key, msgspec.json.encode(table), None if is_skimmed else zlib.compress(data, 1)]
            cache.db.execute("INSERT INTO files VALUES (?, ?, ?)", row)
            known.add(key)
    return modules


def update(package: Package, cache: Cache) -> None:
    """Add the releases that the cache lacks."""
    finder = configured_finder()
    done = {version for (version,) in cache.db.execute("SELECT version FROM releases")}
    known = {key for (key,) in cache.db.execute("SELECT key FROM files")}
    wanted = [item for item in published_wheels(finder, package).items() if item[0] not in done]

    def locate(links: list[Link]) -> RemoteFile:
        return RemoteFile(finder, min(links, key=lambda link: not link.filename.endswith("-any.whl")))

    # A mirror may have to fetch a wheel before it answers, so several are asked for ahead.
    with ThreadPoolExecutor(4) as pool:
        for (version, links), remote in zip(
            wanted, pool.map(locate, [links for _, links in wanted]), strict=True
        ):
            with zipfile.ZipFile(remote) as wheel:
                metadata = next(n for n in wheel.namelist() if re.fullmatch(r"[^/]+\.dist-info/METADATA", n))
                requires = re.findall(r"^Requires-Dist: (.*)", wheel.read(metadata).decode(), re.M)
                release = Release(
                    version, python_range(links), requires, read_wheel(wheel, package, cache, known)
                )
            remote.blocks.clear()
            cache.db.execute("INSERT INTO releases VALUES (?, ?)", [version, msgspec.json.encode(release)])
            cache.db.commit()
            print(package.name, version, file=sys.stderr)
