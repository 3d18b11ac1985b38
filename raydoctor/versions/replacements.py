"""Find the name to use instead of one that went, or that never was."""

import re
from difflib import get_close_matches

from raydoctor.versions.history import Definition, NameState, package_of
from raydoctor.versions.subjects import DISTINCTIVE, Subject


def successor(subject: Subject, old: Definition, last_working: int, release: int) -> str | None:
    """Return what stands for the subject in `release`. `old` is its last working definition."""
    history, successors = subject.history, subject.history.contents.successors
    named = successors.get(f"{old.module}:{old.key}", "")
    if named.isidentifier():
        if subject.lookup(named, release).state is NameState.PRESENT:
            return named if subject.kind == "keyword" else f"{subject.owner}.{named}"
        named = f"{old.module}.{named}"
    if subject.kind in ("member", "keyword"):
        return None
    parts = subject.path.split(".")
    prefixes = ((".".join(parts[:end]), parts[end:]) for end in range(1, len(parts) + 1))
    moved = [".".join([successors[start], *rest]) for start, rest in prefixes if start in successors]
    for path in [*moved, named]:
        if package_of(path) == history.package and history.find(path, release).state is NameState.PRESENT:
            return path
    if not old.key or old.value.startswith("=") or not DISTINCTIVE.search(subject.name):
        return None
    # A namesake that stood beside it from the start is another thing.
    first = next(n for n in range(last_working + 1) if history.value(old.module, old.key, n))
    for path in homes(subject, release):
        new = history.find(path, release)
        if new.module == old.module or not history.value(new.module, new.key, first):
            return path
    return None


def homes(subject: Subject, release: int) -> list[str]:
    """List the paths of a name that has one definition in a release, the public and short ones first."""
    history = subject.history
    paths = [f"{module}.{subject.name}" for module in history.holders(subject.name)]
    found = {path: history.find(path, release) for path in paths}
    found = {
        path: each for path, each in found.items() if each.state is NameState.PRESENT and each.value[0] != "="
    }
    if len(set(found.values())) != 1:
        return []

    def is_offered(module: str, definition: Definition) -> bool:
        """Any module may import a name. Only its own and a package's `__init__` offer it."""
        return module == definition.module or any(
            m.startswith(f"{module}.") for m in history.contents.modules
        )

    offered = [path for path, each in found.items() if is_offered(path.rpartition(".")[0], each)]
    return sorted(offered, key=lambda path: ("._" in path.rpartition(".")[0], path.count("."), path))


def closest(subject: Subject, release: int) -> str | None:
    """Return the owner's name that differs from the subject's by a slip of the hand."""
    name = subject.name
    alike = rf'[."(+]([{name[0].lower()}{name[0].upper()}]\w{{{max(len(name) - 3, 1)},{len(name) + 1}}})":'
    words = {word.decode() for word in re.findall(alike.encode(), subject.history.text)}
    reordered = [w for w in sorted(words) if sorted(w.lower()) == sorted(name.lower())]
    candidates = [*reordered, *get_close_matches(name, sorted(words), 20, 0.85)]
    return next(
        (word for word in candidates if subject.lookup(word, release).state is NameState.PRESENT), None
    )
