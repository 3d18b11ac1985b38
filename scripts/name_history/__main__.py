"""Update raydoctor/versions/data/: python -m scripts.name_history [--cache DIR] [--offline] [PACKAGE...]"""

import argparse
import gc
import re
import warnings
from pathlib import Path

import msgspec

from raydoctor.versions.history import DATA, HistoryFile, zstd
from scripts.name_history.changes import Changes, changes_of, requirements, take_uses
from scripts.name_history.packages import PACKAGES, Package
from scripts.name_history.successors import successors
from scripts.name_history.wheels import Cache, update

# The arguments of private functions, and special methods.
UNWANTED = re.compile(r"(^|\.)_(?!_init__|_call__)\w*\(|\.__(?!init__|call__|getattr__)\w+__")
# Also private members, and all arguments but a constructor's.
UNWANTED_IF_PRIVATE = re.compile(r"\._(?!_init__|_getattr__)|(?<!__init__)\(")


def encoded(changes: list[tuple[int, str]]) -> str:
    return ";".join(f"{since} {value}" for since, value in changes)


def worth_keeping(changes: Changes) -> dict[str, dict[str, str]]:
    """Leave out what other code hardly ever uses, so that the data stays small."""
    starred = {key[1:] for table in changes.values() for key in table if key.startswith("*")}
    parents = {module.rpartition(".")[0] for module in changes}
    values = {value for table in changes.values() for each in table.values() for _, value in each}
    targets = {target for value in values for target in value[1:].split(",")}
    public = [table for module, table in changes.items() if module in parents and "._" not in module]
    exported = {value[1:] for table in public for each in table.values() for _, value in each}
    modules = {}
    for module, table in sorted(changes.items()):
        offers_imports = module in parents or module in starred or module.count(".") < 2
        offers_imports = offers_imports or not any("(" in key for key in table)
        is_hidden = module not in starred and ("._" in module or module.count(".") > 3)
        kept = modules[module] = {}
        for key, each in sorted(table.items()):
            is_exported = f"{module}.{re.split(r'[.(]', key)[0]}" in exported
            unwanted = UNWANTED_IF_PRIVATE if is_hidden and not is_exported else UNWANTED
            is_import = all(value[:1] in ("=", "") for _, value in each)
            if is_import and not offers_imports and f"{module}.{key}" not in targets:
                continue
            if key[:1] == "*" or not (unwanted.search(key) or (key[:1] == "+" and module not in starred)):
                kept[key] = encoded(each)
    return modules


def write(package: Package, cache: Cache) -> None:
    releases = cache.releases()
    changes = changes_of(cache, releases)
    contents = HistoryFile(
        [release.version for release in releases],
        [release.pythons for release in releases],
        {name: encoded(values) for name, values in requirements(releases).items()},
        {name: encoded(values) for name, values in take_uses(changes, len(releases)).items()},
        dict(sorted(successors(cache, releases, changes).items())),
        {name: msgspec.Raw(msgspec.json.encode(table)) for name, table in worth_keeping(changes).items()},
    )
    text = msgspec.json.encode(contents)
    size = (DATA / f"{package.name}.json.zst").write_bytes(zstd.compress(text, 19))
    print(f"{package.name}: {len(releases)} releases, {len(text):,} bytes, {size:,} packed")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("packages", nargs="*")
    parser.add_argument("--cache", type=Path, default=Path.home() / ".cache" / "raydoctor-names")
    parser.add_argument("--offline", action="store_true", help="use only the releases that are in the cache")
    options = parser.parse_args()
    if unknown := set(options.packages) - {package.name for package in PACKAGES}:
        parser.error(f"add {', '.join(sorted(unknown))} to packages.py first")
    # Old source has invalid escapes, and syntax trees keep the collector busy.
    warnings.simplefilter("ignore")
    gc.set_threshold(200_000)
    for package in PACKAGES:
        if package.name in (options.packages or [package.name]):
            cache = Cache(options.cache / f"{package.name}.db")
            if not options.offline:
                update(package, cache)
            write(package, cache)


if __name__ == "__main__":
    main()
