"""Runs in the interpreter that is being checked. Its argument names a function, whose result it prints."""

from __future__ import annotations

import csv
import importlib.metadata
import importlib.util
import json
import os
import platform
import re
import sys
import traceback
from contextlib import suppress
from glob import glob
from typing import Any, Iterator

# The packages whose names have a recorded history.
TRACKED = re.compile(
    r"(ray|vllm|verl|transformers|huggingface_hub|datasets|numpy|pandas|pyarrow|pydantic|google\.protobuf"
    r"|gymnasium|setuptools|pkg_resources|torch)(?:\.|$)"
)
# A line that several modules reach is put down to one of these, which users know.
_RAY_LIBRARIES = ("ray.data", "ray.serve", "ray.train", "ray.tune")
# Only a statement that is not indented is sure to run on import. `ast` would take 30 times as long.
_STATEMENT = re.compile(
    r"\n(?:(?:from (?P<source>[\w.]+) )?import (?P<names>\([^)]*\)|.*)"
    r"|(?:class \w+\(|\w+ = (?!.* (?:if|or|and) ))(?P<used>\w+\.[\w.]*\w))"
)
_NOT_A_LIBRARY = re.compile(
    r"(?:^|\.)(?:tests?|testing|examples|benchmarks?|conftest|setup|__main__)(?:\.|$)"
)


def _installed() -> dict[str, tuple[str, str, Any]]:
    """Return each package's name, version and distribution. Of two copies, Python imports the first."""
    found: dict[str, tuple[str, str, Any]] = {}
    for each in importlib.metadata.distributions():
        metadata = each.metadata
        if metadata and "Name" in metadata:
            found.setdefault(_key(metadata["Name"]), (metadata["Name"], metadata["Version"], each))
    return found


def _key(name: str) -> str:
    return re.sub(r"[-_.]+", "-", name).lower()


def packages() -> object:
    pins = sorted((f"{name}=={version}\n" for name, version, _ in _installed().values()), key=str.lower)
    return "".join([f"# Python {platform.python_version()}\n", *pins])


def requirements() -> object:
    """List the requirements that apply here without extras, as `pip check` does."""
    library = "packaging" if importlib.util.find_spec("packaging") else "pip._vendor.packaging"
    parse = importlib.import_module(f"{library}.requirements").Requirement
    installed, rows = _installed(), []
    for package, (_, version, distribution) in installed.items():
        for text in distribution.requires or ():
            with suppress(ValueError):
                needed = None if "extra ==" in text else parse(text)
                if needed and (not needed.marker or needed.marker.evaluate({"extra": ""})):
                    name, allowed = _key(needed.name), needed.specifier
                    has = installed[name][1] if name in installed else None
                    row = {"package": package, "version": version, "name": name, "allowed": str(allowed)}
                    rows.append({**row, "installed": has, "met": bool(has and allowed.contains(has, True))})
    return rows


def imports() -> object:
    """List the names of tracked packages that other packages use on import, without running any of them."""
    rows: dict[tuple[str, str], dict[str, object]] = {}
    for package, (_, version, distribution) in _installed().items():
        unread = _modules(package, distribution)
        for entry in sorted(
            unread, key=lambda module: (module.count("."), module not in _RAY_LIBRARIES, module)
        ):
            pending = [entry]
            while pending:
                module = pending.pop()
                if module not in unread:
                    continue
                folder, file = unread.pop(module)
                for name, line in _names_used(folder, file):
                    parts = name.split(".")
                    if parts[0] == entry.partition(".")[0]:
                        pending += [".".join(parts[:depth]) for depth in range(2, len(parts) + 1)]
                    elif TRACKED.match(name):
                        row = {"package": package, "version": version, "name": name, "entry": entry}
                        rows.setdefault((package, name), {**row, "file": file, "line": line})
    return list(rows.values())


def _modules(package: str, distribution: Any) -> dict[str, tuple[str, str]]:
    """Return each module's import root, and its file below that."""
    folder = str(distribution.locate_file(""))
    files = [row[0] for row in csv.reader((distribution.read_text("RECORD") or "").splitlines()) if row]
    if '"editable": true' in (distribution.read_text("direct_url.json") or ""):
        spec = importlib.util.find_spec(package.replace("-", "_"))
        for root in (spec and spec.submodule_search_locations) or ():
            folder, paths = os.path.dirname(root), glob(f"{root}/**/*.py", recursive=True)
            files = [os.path.relpath(path, folder).replace(os.sep, "/") for path in paths]
    files = [file for file in files if file.endswith(".py") and re.fullmatch(r"[\w/]+", file[:-3])]
    names = (re.sub(r"(/__init__)?\.py$", "", file).replace("/", ".") for file in files)
    return {name: (folder, file) for name, file in zip(names, files) if not _NOT_A_LIBRARY.search(name)}


def _names_used(folder: str, file: str) -> Iterator[tuple[str, int]]:
    """Yield the dotted names that a module imports, subclasses or assigns, each with its line."""
    text, position, line, quotes = "", 0, 0, [0, 0]
    aliases: dict[str, str] = {}
    with suppress(OSError), open(os.path.join(folder, file), encoding="utf-8", errors="replace") as source:
        text = "\n" + source.read()
    for match in _STATEMENT.finditer(text):
        before, position = text[position : match.start() + 1], match.start() + 1
        line += before.count("\n")
        quotes = [count + before.count(quote) for count, quote in zip(quotes, ('"""', "'''"))]
        if quotes[0] % 2 or quotes[1] % 2:
            continue
        alias, _, attribute = (match["used"] or "").partition(".")
        if alias in aliases:
            yield f"{aliases[alias]}.{attribute}", line
        base = (match["source"] or "").lstrip(".")
        level = len(match["source"] or "") - len(base)
        parents = file.split("/")[:-level] if level else []
        for name, alias in re.findall(
            r"([\w.]+|\*)(?: as (\w+))?", re.sub("[#;].*", "", match["names"] or "")
        ):
            full = ".".join(filter(None, [*parents, base, name.strip("*")]))
            aliases[alias or name] = full
            yield full, line


def ray() -> object:
    """Import Ray's command line and libraries, and ask Ray what it would do on this host."""
    errors = {}
    for module in ("ray", "ray.scripts.scripts", "ray.data", "ray.serve"):
        try:
            importlib.import_module(module)
        except Exception:
            text = traceback.format_exc()
            if module not in _RAY_LIBRARIES:
                errors[module] = text
                break
            # A library whose packages are missing was just not installed.
            if "ModuleNotFoundError" not in text:
                errors[module] = text
    about: dict[str, object] = {"python_version": platform.python_version(), "import_errors": errors}
    with suppress(AttributeError, KeyError):
        about["ray_version"] = sys.modules["ray"].__version__
        about["ray_cpus"] = sys.modules["ray._private.utils"].get_num_cpus()
        core = sys.modules["ray._raylet"]
        about["needs_token"] = core.get_authentication_mode() == core.AuthenticationMode.TOKEN
    return about


if __name__ == "__main__":
    print("\n" + json.dumps(globals()[sys.argv[1]]()))
