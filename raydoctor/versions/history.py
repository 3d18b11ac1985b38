"""Look up a name in any release of a package. `python -m scripts.name_history` writes the data.

Each module has a table from a key to its changes. "3 f;40 !;56 " is a function from the release of index 3,
a stub from 40, and gone from 56.

    key      "" (the module), `name`, `Class.member`, `function(argument`, `function(**`, `*star.imported`,
             `+` (it has `__all__`), `+exported`
    value    m module, ? module that may provide more at run time, o module that was not read, f function,
             c class and its bases, a field, v anything else, = the name that it stands for, ! only raises
"""

import re
import sys
from enum import IntEnum
from functools import cache, cached_property
from pathlib import Path

import msgspec
from packaging.version import InvalidVersion, Version

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

DATA = Path(__file__).with_name("data")
_OTHER_ROOTS = {"pkg_resources": "setuptools", "google.protobuf": "protobuf"}
_MAX_DEPTH = 12


class NameState(IntEnum):
    ABSENT = 0
    # Not in the source, but compiled code, `__getattr__` or another package's base class may provide it.
    UNKNOWN = 1
    RAISES = 2
    PRESENT = 3


class Definition(msgspec.Struct, frozen=True):
    state: NameState
    module: str = ""
    key: str = ""
    value: str = ""


_ABSENT, _UNKNOWN = Definition(NameState.ABSENT), Definition(NameState.UNKNOWN)


class HistoryFile(msgspec.Struct):
    releases: list[str]
    # The oldest and newest Python 3 that each release has a wheel for.
    pythons: list[tuple[int, int]]
    # The changes in what it requires of each other covered package.
    requires: dict[str, str]
    # The changes in whether any of its modules mentions each name of the other covered packages.
    uses: dict[str, str]
    # For a module or key that went, what its deprecation notice or its contents point to.
    successors: dict[str, str]
    modules: dict[str, msgspec.Raw]


def value_at(changes: str, release: int) -> str:
    for change in reversed(changes.split(";") if changes else []):
        since, _, value = change.partition(" ")
        if int(since) <= release:
            return value
    return ""


class NameHistory:
    """One package's names. A release is an index into `releases`."""

    def __init__(self, package: str, text: bytes) -> None:
        self.package, self.text = package, text
        self.table = cache(self._table)
        self.holders = cache(self._holders)
        self.stars = cache(self._stars)
        self.ever_has = cache(self._ever_has)

    @cached_property
    def contents(self) -> HistoryFile:
        return msgspec.json.decode(self.text, type=HistoryFile)

    @property
    def releases(self) -> list[str]:
        return self.contents.releases

    def index(self, version: str | None) -> int | None:
        """Find a published release. A nightly or a build from source has no place in the order."""
        try:
            wanted = Version(Version(version or "").public)
        except InvalidVersion:
            return None
        return next((n for n, release in enumerate(self.releases) if Version(release) == wanted), None)

    def nearest(self, version: str) -> int:
        """Find the release that a version is, or follows."""
        wanted = [int(part) for part in re.findall(r"\d{1,6}", version)[:3]]
        before = sum(list(Version(release).release) <= wanted for release in self.releases)
        return exact if (exact := self.index(version)) is not None else max(before - 1, 0)

    def _table(self, module: str) -> dict[str, str]:
        return msgspec.json.decode(self.contents.modules.get(module, b"{}"), type=dict[str, str])

    def _holders(self, key: str) -> list[str]:
        """List the modules that have ever had a key."""
        quoted = f'"{key}":'.encode()
        if quoted not in self.text:
            return []
        return [module for module, raw in self.contents.modules.items() if quoted in bytes(raw)]

    def _stars(self, module: str) -> list[str]:
        return [key[1:] for key in self.table(module) if key.startswith("*")]

    def _ever_has(self, module: str, name: str, depth: int) -> bool:
        table = self.table(module)
        if name in table or f"+{name}" in table or f"{module}.{name}" in self.contents.modules:
            return True
        return depth < _MAX_DEPTH and any(self.ever_has(star, name, depth + 1) for star in self.stars(module))

    def value(self, module: str, key: str, release: int) -> str:
        return value_at(self.table(module).get(key, ""), release)

    def module(self, name: str, release: int) -> Definition:
        parent = name.rpartition(".")[0]
        above = self.module(parent, release) if parent in self.contents.modules or "." in parent else _ABSENT
        if value := self.value(name, "", release):
            state = NameState.RAISES if value == "!" or above.state is NameState.RAISES else NameState.PRESENT
            return Definition(state, name, "", value)
        return _UNKNOWN if above.value == "o" or above.state is NameState.UNKNOWN else _ABSENT

    def find(self, name: str, release: int, depth: int = 0) -> Definition:
        """Follow a dotted name to its definition, through re-exports and base classes."""
        parent, _, last = name.rpartition(".")
        if depth > _MAX_DEPTH or package_of(name) != self.package:
            return _UNKNOWN
        if package_of(parent) != self.package:
            return self.module(name, release)
        owner = self.module(parent, release)
        owner = owner if owner.module else self.find(parent, release, depth + 1)
        return self.member(owner, last, release, depth + 1)

    def member(self, owner: Definition, name: str, release: int, depth: int = 0) -> Definition:
        if owner.state < NameState.RAISES or depth > _MAX_DEPTH:
            return _ABSENT if owner.state is NameState.ABSENT else _UNKNOWN
        search = self._in_class if owner.key else self._in_module
        found = search(owner, name, release, depth)
        return msgspec.structs.replace(found, state=min(found.state, owner.state))

    def keyword(self, function: Definition, name: str, release: int) -> Definition:
        if function.state < NameState.RAISES:
            return function
        if function.value.startswith("c"):
            field = self.member(function, name, release)
            function = self.member(function, "__init__", release)
            if not function.module:
                # A dataclass or a pydantic model takes its fields.
                return field if field.value in ("a", "!", "") else _ABSENT
        key = f"{function.key}({name}"
        if value := self.value(function.module, key, release):
            return Definition(
                NameState.RAISES if value == "!" else function.state, function.module, key, value
            )
        is_open = function.value != "f" or self.value(function.module, f"{function.key}(**", release)
        return _UNKNOWN if is_open else _ABSENT

    def _in_module(self, owner: Definition, name: str, release: int, depth: int) -> Definition:
        module, path = owner.module, f"{owner.module}.{name}"
        value = self.value(module, name, release)
        if value.startswith("=") and value[1:] != path:
            target = self.find(value[1:], release, depth + 1)
            return target if target.module else Definition(NameState.PRESENT, module, name, value)
        if value and value[1:] != path:
            is_stub = "!" in (value, self.value(module, f"{name}.__init__", release))
            return Definition(NameState.RAISES if is_stub else NameState.PRESENT, module, name, value)
        if self.value(path, "", release):
            return self.module(path, release)
        found = _UNKNOWN if value or owner.value in "?o" else _ABSENT
        for origin in self.stars(module):
            can_tell = found.state is NameState.ABSENT or self.ever_has(origin, name, 0)
            if can_tell and not found.module and self.value(module, f"*{origin}", release):
                starred = self._starred(origin, name, release, depth + 1)
                found = max(found, starred, key=lambda each: each.state)
        return found

    def _starred(self, origin: str, name: str, release: int, depth: int) -> Definition:
        source = self.module(origin, release)
        listing, is_listed = self.value(origin, "+", release), self.value(origin, f"+{name}", release)
        if not is_listed and (listing == "v" or name.startswith("_")):
            return _ABSENT
        found = self.member(source, name, release, depth) if source.module else _UNKNOWN
        if is_listed:
            return found if found.module else Definition(NameState.PRESENT, origin, name, "v")
        # A computed `__all__` mostly joins those of the modules below.
        is_doubtful = listing and found.module and not self.value(found.module, f"+{name}", release)
        return _UNKNOWN if is_doubtful else found

    def _in_class(self, owner: Definition, name: str, release: int, depth: int) -> Definition:
        key = f"{owner.key}.{name}"
        if value := self.value(owner.module, key, release):
            return Definition(
                NameState.RAISES if value == "!" else NameState.PRESENT, owner.module, key, value
            )
        if not owner.value.startswith("c"):
            return _UNKNOWN
        # A class that is known only from its stub has members that the stub does not list.
        is_open = self.value(owner.module, "", release) == "?"
        found = (
            _UNKNOWN if is_open or self.value(owner.module, f"{owner.key}.__getattr__", release) else _ABSENT
        )
        for base in filter(None, owner.value[1:].split(",")):
            parents = [self.find(base, release, depth + 1)] if "." in base else self.named(base, release)
            inherited = self.member(parents[0], name, release, depth + 1) if len(parents) == 1 else _UNKNOWN
            if inherited.module:
                return inherited
            found = max(found, inherited, key=lambda each: each.state)
        return found

    def named(self, name: str, release: int) -> list[Definition]:
        """Find the classes and functions of a name, in whichever module they are."""
        modules = [m for m in self.holders(name) if self.value(m, name, release)[:1] in ("c", "f", "!")]
        return [self.member(self.module(module, release), name, release) for module in modules]


@cache
def packages() -> list[str]:
    return sorted(path.name.removesuffix(".json.zst") for path in DATA.glob("*.json.zst"))


@cache
def package_of(name: str) -> str | None:
    """Name the covered package that a dotted name belongs to."""
    parts = name.split(".")
    root = ".".join(parts[:2]) if parts[0] == "google" else parts[0]
    package = _OTHER_ROOTS.get(root, root.replace("_", "-"))
    return package if package in packages() else None


@cache
def history_of(package: str) -> NameHistory:
    return NameHistory(package, zstd.decompress((DATA / f"{package}.json.zst").read_bytes()))
