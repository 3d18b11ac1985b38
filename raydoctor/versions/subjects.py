"""Work out which name of which package an exception is about, and whose code used it."""

import re
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property

from msgspec import Struct, structs

from raydoctor.parsers.missing_names import Kind, MissingName, missing_name
from raydoctor.parsers.traceback.model import STANDARD_LIBRARY, Frame
from raydoctor.text.lazy_regex import lazy_regex
from raydoctor.versions.history import Definition, NameHistory, NameState, history_of, package_of, packages

_RETIRED = lazy_regex(r"(?i)deprecat|removed|no longer|moved|renamed")
# A name of several words is unlikely to be the user's own as well.
DISTINCTIVE = lazy_regex(r"[a-z]_[a-z]|[a-z\d][A-Z]|[A-Z]{2}[a-z]|[A-Z]_[A-Z]|^LLM$")
_ALIASES = {"np": "numpy", "pd": "pandas", "pa": "pyarrow", "pq": "pyarrow", "gym": "gymnasium"}
_FRAMES = ("DataFrame", "Series")
# A release without the class or function cannot have raised an error about its member or keyword.
NO_OWNER = Definition(NameState.ABSENT, value="no owner")


class Subject(Struct, dict=True):
    history: NameHistory
    kind: Kind
    owner: str
    name: str
    # Finds a name in the owner, in a release.
    lookup: Callable[[str, int], Definition]
    # Only the name of its class points to this package.
    is_guess: bool = False

    @property
    def path(self) -> str:
        return f"{self.owner}.{self.name}".lstrip(".")

    def __str__(self) -> str:
        return f"the argument `{self.name}` of `{self.owner}`" if self.kind == "keyword" else f"`{self.path}`"

    @cached_property
    def timeline(self) -> list[Definition]:
        return [self.lookup(self.name, release) for release in range(len(self.history.releases))]

    @property
    def ever_worked(self) -> bool:
        return any(found.state is NameState.PRESENT for found in self.timeline)


def source_of(frame: Frame) -> str:
    return frame.source.text if frame.source else ""


def global_name(path: str, kind: Kind = "global") -> Subject | None:
    """Return the subject for a dotted name, if its package is covered."""
    if not (package := package_of(path)):
        return None
    history = history_of(package)
    owner, _, name = path.rpartition(".")
    find = history.module if kind == "module" else history.find
    return Subject(history, kind, owner, name, lambda each, n: find(f"{owner}.{each}".lstrip("."), n))


def subjects(message: str, frames: Sequence[Frame]) -> Iterator[Subject]:
    """Yield what the exception may be about, the most exact reading first."""
    frames = [frame for frame in frames if frame.package != STANDARD_LIBRARY]
    missing = missing_name(message)
    if not missing:
        yield from _retired(message, frames) if _RETIRED.search(message) else ()
    elif missing.kind == "model":
        yield from filter(
            None, [global_name(f"transformers.models.{missing.name.replace('-', '_')}", "module")]
        )
    elif missing.kind in ("member", "keyword"):
        yield from _by_short_name(missing, frames)
        yield from _passed_on(missing, frames) if missing.kind == "keyword" else ()
    elif not missing.file or re.search(r"-packages|/(ray|vllm|verl|src/\w+)/", missing.file):
        yield from filter(None, _imported(missing, source_of(frames[-1]) if frames else ""))


def _imported(missing: MissingName, source: str) -> Iterator[Subject | None]:
    path = f"{missing.owner}.{missing.name}".lstrip(".")
    if missing.kind == "module":
        # A package that is not installed at all has no history to tell.
        if package_of(path) != "setuptools" and not package_of(missing.owner):
            return
        # A pin has to serve the whole statement, of which the message names only the first part that failed.
        if whole := re.search(rf"(?:from|import) ({re.escape(path)}\b[\w.]*)(?: import (\w+))?", source):
            named = global_name(f"{whole[1]}.{whole[2]}") if whole[2] else None
            if named:
                lookup, history = named.lookup, named.history
                named.lookup = lambda name, n: min(
                    lookup(name, n), history.module(whole[1], n), key=lambda found: found.state
                )
            yield from (named, global_name(whole[1], "module"))
    yield global_name(path, missing.kind)


def _by_short_name(missing: MissingName, frames: list[Frame]) -> Iterator[Subject]:
    """Python names a class or function without its module, so other evidence must show whose it is."""
    source = source_of(frames[-1]) if frames else ""
    owner = re.sub(r"\.?__(init|new)__$", "", missing.owner)
    if not owner and (call := re.search(r"\b([A-Z]\w+)\(", source)):
        owner = call[1]
    short, _, method = owner.partition(".") if missing.kind == "keyword" else (owner.split(".")[-1], "", "")
    qualifier = re.search(rf"([\w.]+)\.{re.escape(short)}\b", f"{owner} {source}")
    words = [_ALIASES.get(word, word) for word in qualifier[1].split(".")] if qualifier else []
    shown = [package_of(name) for name in (*words[:1], *(frame.package or "" for frame in reversed(frames)))]
    candidates = [*shown, *packages()]
    if frames and (frames[-1].function.endswith("__getattr__") or f"self.{missing.name}" in source):
        # The object is then of a class of the last frame's package. torch's `__getattr__` serves any model.
        last = package_of(frames[-1].package or "")
        candidates = candidates if last == "torch" else [last]
    elif frames and missing.kind == "member":
        # pandas always shows its `__getattr__`, unlike Polars with the same class names.
        candidates = [package for package in candidates if package != "pandas" or short not in _FRAMES]
    for package in filter(None, dict.fromkeys(candidates if short else [])):
        history = history_of(package)
        homes = history.holders(short)
        qualified = [home for home in homes if set(words) & set(home.split(".")[1:])]
        is_sure = bool(package in shown or qualified or DISTINCTIVE.search(short))
        if homes and (is_sure or (short[0].isupper() and not words)):
            subject = _in_namesakes(history, qualified or homes, missing, f"{short}.{method}".rstrip("."))
            yield structs.replace(subject, is_guess=not is_sure)


def _in_namesakes(history: NameHistory, modules: list[str], missing: MissingName, owner: str) -> Subject:
    """Return the subject for a member or keyword of whichever of the modules defines its owner."""
    short, _, method = owner.partition(".")
    find = history.keyword if missing.kind == "keyword" else history.member

    def lookup(name: str, release: int) -> Definition:
        owners = [each for each in history.named(short, release) if each.module in modules]
        owners = [history.member(each, method, release) for each in owners] if method else owners
        found = [find(each, name, release) for each in owners if each.state is not NameState.ABSENT]
        return max(found, key=lambda each: each.state, default=NO_OWNER)

    return Subject(history, missing.kind, owner, missing.name, lookup)


def _passed_on(missing: MissingName, frames: list[Frame]) -> Iterator[Subject]:
    """Find a caller that once took the keyword itself, and now leaves it in `**kwargs`."""
    for frame, module, history in _covered(frames):
        for key in history.table(module):
            if f".{key}".endswith(f".{frame.function}({missing.name}"):
                yield _in_namesakes(
                    history, [module], missing, key.partition("(")[0].removesuffix(".__init__")
                )


def _covered(frames: list[Frame]) -> Iterator[tuple[Frame, str, NameHistory]]:
    """Yield the innermost frames that are in a covered package, each with its module."""
    for frame in reversed(frames[-3:]):
        path = re.sub(r"[\\/]+", ".", frame.file).rpartition("-packages.")[2]
        module = path[path.find(f"{frame.package}.") :].removesuffix(".py").removesuffix(".__init__")
        if frame.package and (package := package_of(module)):
            yield frame, module, history_of(package)


def _retired(message: str, frames: list[Frame]) -> Iterator[Subject]:
    """Find the stub that raised. It may be a module, a function, an argument or a branch of `__getattr__`."""
    words = re.findall(r"\w+", message[:300])
    for frame, module, history in _covered(frames):
        if frame.function == "<module>":
            yield from filter(None, [global_name(module, "module")])
        elif frame.function in ("__getattr__", "wrapper") and (quoted := re.search(r"`([\w.]+)`", message)):
            home = module if frame.function == "__getattr__" else module.partition(".")[0]
            yield from filter(None, [global_name(f"{home}.{quoted[1].rpartition('.')[2]}")])
        for key, changes in history.table(module).items():
            function, _, argument = key.partition("(")
            short, _, method = function.removesuffix(".__init__").partition(".")
            if "!" not in changes or function.rpartition(".")[2] != frame.function:
                continue
            if argument in words:
                missing = MissingName("keyword", function, argument)
                yield _in_namesakes(history, [module], missing, f"{short}.{method}".rstrip("."))
            elif not argument and (method or short) in words:
                yield from filter(None, [global_name(f"{module}.{short}.{method}".rstrip("."))])
