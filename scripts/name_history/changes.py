"""Joins the cached releases of a package into the changes of each name."""

from collections import defaultdict
from functools import lru_cache

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from scripts.name_history.packages import ROOTS
from scripts.name_history.wheels import Cache, Release

# For each module and key, the releases in which its value changed. An empty value means that it is gone.
Changes = dict[str, dict[str, list[tuple[int, str]]]]


def at(changes: list[tuple[int, str]], release: int) -> str:
    return next((value for since, value in reversed(changes) if since <= release), "")


def changes_of(cache: Cache, releases: list[Release]) -> Changes:
    @lru_cache(maxsize=10_000)
    def table(keys: tuple[str, ...] | None) -> dict[str, str]:
        if not keys:
            return {} if keys is None else {"": "o"}
        merged = {}
        for key in sorted(keys, reverse=True):
            merged |= {"": "m"} if key == "namespace" else cache.summary(key)
        return merged | {"": "?"} if any(".pyi:" in key for key in keys) else merged

    changes: Changes = defaultdict(lambda: defaultdict(list))
    before: dict[str, tuple[str, ...]] = {}
    for number, release in enumerate(releases):
        now = {module: tuple(keys) for module, keys in release.modules.items()}
        for module in release.modules:
            while (module := module.rpartition(".")[0]) and module not in now and module != "google":
                now[module] = ("namespace",)
        for module in before.keys() | now.keys():
            if before.get(module) != now.get(module):
                old, new = table(before.get(module)), table(now.get(module))
                for key in {key for key, _ in old.items() ^ new.items()}:
                    changes[module][key].append((number, new.get(key, "")))
        before = now
    mark_raising_modules(changes, len(releases))
    return changes


def mark_raising_modules(changes: Changes, count: int) -> None:
    """Mark a module that, on import, calls a function which only raises, or which did and is gone."""
    for table in changes.values():
        for call in [key for key in table if key.startswith("^")]:
            called = table.pop(call)
            module, _, function = call[1:].rpartition(".")
            helper = changes.get(module, {}).get(function, [])
            if any(value == "!" for _, value in helper):
                values = [
                    "!" if at(called, n) and at(helper, n) in ("!", "") else at(table[""], n)
                    for n in range(count)
                ]
                table[""] = only_changes(values)


def only_changes(values: list[str]) -> list[tuple[int, str]]:
    return [(n, value) for n, value in enumerate(values) if value != (values[n - 1] if n else "")]


def take_uses(changes: Changes, count: int) -> dict[str, list[tuple[int, str]]]:
    """Take out the other packages' names that each module uses, and return when any module used them."""
    used = defaultdict(set)
    for table in changes.values():
        for key in [key for key in table if key.startswith("@")]:
            values, parts = table.pop(key), key[1:].split(".")
            releases = {n for n in range(count) if at(values, n)}
            for end in range(1, len(parts) + 1):
                used[".".join(parts[:end])] |= releases
    return {name: only_changes(["v" * (n in used[name]) for n in range(count)]) for name in sorted(used)}


def requirements(releases: list[Release]) -> dict[str, list[tuple[int, str]]]:
    """Return what each release always requires of the other covered packages."""
    rows = []
    for release in releases:
        needs = [
            Requirement(line.replace(".*", "") if ">" in line else line)
            for line in release.requires
            if ";" not in line
        ]
        rows.append({canonicalize_name(need.name): str(need.specifier) for need in needs})
    found = {name: only_changes([row.get(name, "") for row in rows]) for name in sorted(set(ROOTS.values()))}
    return {name: changes for name, changes in found.items() if changes}
