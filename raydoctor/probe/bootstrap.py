"""Import the probe's modules from memory. This is the first code that a node runs."""

from __future__ import annotations

import importlib
import importlib.machinery
import sys
from types import ModuleType
from typing import Any

PACKAGE = "raydoctor_probe"


class _MemoryImporter:
    def __init__(self, sources: dict[str, str]) -> None:
        self._sources = {f"{PACKAGE}.{name}": source for name, source in sources.items()}
        self._packages = {name.rpartition(".")[0] for name in self._sources}
        self._sources.update(dict.fromkeys(self._packages, ""))

    def find_spec(self, name: str, *_: object) -> importlib.machinery.ModuleSpec | None:
        loader: Any = self
        if name not in self._sources:
            return None
        return importlib.machinery.ModuleSpec(name, loader, is_package=name in self._packages)

    def create_module(self, spec: object) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        exec(compile(self._sources[module.__name__], module.__name__, "exec"), module.__dict__)

    def get_source(self, name: str) -> str:
        return self._sources[name]


def load(sources: dict[str, str]) -> ModuleType:
    """Return the probe's `main` module."""
    # On raydoctor's own host, the interpreter's argument is the folder that has psutil.
    sys.path += sys.argv[1:]
    sys.meta_path.insert(0, _MemoryImporter(sources))
    return importlib.import_module(f"{PACKAGE}.main")
