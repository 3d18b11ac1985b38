"""Answer a failed import, a missing attribute or an unexpected keyword from the history of names."""

import re
import shlex
from collections.abc import Sequence

from msgspec import Struct

from raydoctor.parsers.traceback.model import STANDARD_LIBRARY, Frame
from raydoctor.text.lazy_regex import lazy_regex
from raydoctor.versions import pins
from raydoctor.versions.history import NameState, history_of, package_of
from raydoctor.versions.model import Answer, Environment, title
from raydoctor.versions.replacements import closest, homes, successor
from raydoctor.versions.subjects import NO_OWNER, Subject, global_name, source_of, subjects

_UNPICKLING = lazy_regex(r"pickle\w*\.\w*load|\bfind_class\b|[Uu]npickler|Can't get attribute|System error: ")


class User(Struct):
    """The code that asked for a name. Without a library or a pickle, it is the user's own."""

    library: str | None = None
    is_pickle: bool = False


def explain_exception(message: str, frames: Sequence[Frame], environment: Environment) -> Answer | None:
    candidates = [(subject, _user(subject, message, frames)) for subject in subjects(message, frames)]
    known = [(subject, user) for subject, user in candidates if subject.ever_worked]
    for subject, user in known:
        answer = _explain(subject, user, environment)
        if answer and subject is not candidates[-1][0] and subject.kind in ("module", "global"):
            answer.cause += _since_when(candidates[-1][0], answer)
        if not answer and "has no attribute" in message and subject.timeline[-1].value in ("m", "?"):
            return Answer(f"{subject} is a module that was not imported.", f"Add `import {subject.path}`.")
        # Another package may have a class of the same name.
        if answer or subject.kind in ("module", "global"):
            return answer
    own = (subject for subject, user in candidates if user == User() and not (known or subject.is_guess))
    return next(filter(None, (_misspelt(subject, environment) for subject in own)), None)


def explain_import(name: str, library: str, environment: Environment) -> Answer | None:
    """Answer for a name that a library imports, if the installed release certainly lacks it."""
    subject = global_name(name)
    installed = subject.history.index(environment.packages.get(subject.history.package)) if subject else None
    if subject is None or installed is None:
        return None
    found = subject.lookup(subject.name, installed)
    fails = found.state is NameState.ABSENT or (found.state is NameState.RAISES and not found.key)
    return _explain(subject, User(library), environment) if fails and subject.ever_worked else None


def _since_when(module: Subject, answer: Answer) -> str:
    """Date the module that the message names, if it came before the name that was imported from it."""
    first = next((n for n, found in enumerate(module.timeline) if found.state is NameState.PRESENT), 0)
    since = pins.short(module.history.releases[first])
    return f" {module} itself came in {since}." if "<" not in answer.pin and since not in answer.pin else ""


def _user(subject: Subject, message: str, frames: Sequence[Frame]) -> User:
    frames = [frame for frame in frames if frame.package != STANDARD_LIBRARY]
    if _UNPICKLING.search(f"{message} {source_of(frames[-1]) if frames else ''}"):
        return User(is_pickle=True)
    # A package's own frames only pass a keyword on or raise the error, unless they spell the name.
    for frame in reversed(frames):
        is_owner = package_of(frame.package or "") == subject.history.package
        if re.search(rf"(?:import .*|\w\.){subject.name}\b(?!.*['\"`])", source_of(frame)) or not is_owner:
            return User(frame.package)
    return User()


def _explain(subject: Subject, user: User, environment: Environment) -> Answer | None:
    """Answer for a name that some release has. There is no answer if the installed release has it too."""
    history, timeline = subject.history, subject.timeline
    version = environment.packages.get(history.package)
    installed = history.index(version)
    suspects = [
        n
        for n in pins.possibly_installed(history, version, environment.python)
        if timeline[n].state is not NameState.PRESENT and timeline[n] is not NO_OWNER
    ]
    if not suspects:
        return None
    working = _nearest_range([found.state is NameState.PRESENT for found in timeline], suspects[-1])
    is_new = suspects[-1] < working.start
    # An attribute is also missing when `__init__` has failed.
    if is_new and installed is None and subject.kind == "member" and timeline[working.start].value != "f":
        return None
    change = _change(subject, working, is_new) + (f", and you have {version}" if version else "")
    if package_of(user.library or "") == history.package:
        return _mixed_installation(subject, change) if subject.kind in ("module", "global") else None
    cause = _used_by(subject, user, change, environment)
    pin = pins.requirement(history, working, timeline[working.start].module, suspects[0] < working.start)
    obstacle = pins.obstacle(history, working, environment)
    wanted = shlex.join([pin, *pins.companions(history, working, environment)])
    install = f"run `pip install {wanted}`" + (f", which {obstacle}" if obstacle else "")
    if is_new:
        return Answer(cause, _sentence(install), pin)
    old = timeline[working.stop - 1]
    if new := successor(subject, old, working.stop - 1, suspects[-1]):
        has_moved = new.endswith(f".{subject.name}") or not old.key
        cause += f" It is now `{new}`." if has_moved else f" Its deprecation notice points to `{new}`."
    ways = [install, _upgrade(subject, user, pins.short(history.releases[working.stop]))]
    if user == User():
        ways = [f"use `{new}`" if new else "leave the argument out" * (subject.kind == "keyword"), install]
    elif obstacle:
        ways.reverse()
    return Answer(cause, _sentence(", or ".join(filter(None, ways))), pin)


def _nearest_range(works: list[bool], failing: int) -> range:
    """Choose the unbroken run of working releases to move to. An upgrade is better than a downgrade."""
    good = [n for n, is_good in enumerate(works) if is_good]
    start = stop = next((n for n in good if n > failing), good[-1])
    while start and works[start - 1]:
        start -= 1
    while stop < len(works) and works[stop]:
        stop += 1
    return range(start, stop)


def _change(subject: Subject, working: range, is_new: bool) -> str:
    """Say when it came or went. Where run-time code may have provided it, say only what the source shows."""
    timeline, releases, package = subject.timeline, subject.history.releases, title(subject.history.package)
    before = [found.state for found in timeline[: working.start]]
    if is_new and NameState.PRESENT in before:
        last = max(n for n, state in enumerate(before) if state is NameState.PRESENT)
        return f"is missing from {package} after {releases[last]} and before {releases[working.start]}"
    if is_new:
        verb, release = "was first defined" if any(before) else "was added", working.start
    elif timeline[working.stop].state is NameState.UNKNOWN:
        return f"was last defined in {package} {pins.short(releases[working.stop - 1])}"
    else:
        verb, release = "stopped working" if timeline[working.stop].state else "was removed", working.stop
    # A series' first release may have been yanked, and was then not read.
    parts = pins.short(releases[release]).split(".")
    is_exact = len(parts) < 3 or parts[:2] == releases[release - 1].split(".")[:2]
    return f"{verb} {'in' if is_exact else 'by'} {package} {pins.short(releases[release])}"


def _used_by(subject: Subject, user: User, change: str, environment: Environment) -> str:
    if subject.is_guess:
        owner = subject.owner.partition(".")[0]
        return f"If this is the `{owner}` of {title(subject.history.package)}: {subject} {change}."
    if user.library:
        version = environment.packages.get(package_of(user.library) or user.library.replace("_", "-"), "")
        return f"{title(user.library)} {version}".strip() + f" uses {subject}, which {change}."
    return _sentence(
        f"a pickle refers to {subject}, which {change}" if user.is_pickle else f"{subject} {change}"
    )


def _upgrade(subject: Subject, user: User, since: str) -> str:
    package = title(subject.history.package)
    if not user.library:
        return f"write the pickle with the same {package} that reads it"
    covered = package_of(user.library)
    if covered and (release := pins.first_release_without(history_of(covered), subject.path)):
        return f"upgrade {title(covered)} to {release} or later"
    return f"move to a release of {title(user.library)} that supports {package} {since}"


def _mixed_installation(subject: Subject, change: str) -> Answer:
    package = subject.history.package
    return Answer(
        f"{title(package)}'s own code uses {subject}, which {change}. Files of two releases may be mixed.",
        f"Run `pip uninstall {package}`, delete what is left of its folder, install it again, and restart "
        "every process that had imported it.",
    )


def _misspelt(subject: Subject, environment: Environment) -> Answer | None:
    history = subject.history
    installed = history.index(environment.packages.get(history.package))
    release = len(history.releases) - 1 if installed is None else installed
    is_global = subject.kind == "global"
    lacks = f"`{subject.owner}` has no {'argument ' * (subject.kind == 'keyword')}`{subject.name}`"
    if is_global and (paths := homes(subject, release)):
        module = paths[0].rpartition(".")[0]
        return Answer(f"{lacks}. It is in `{module}`.", f"Write `from {module} import {subject.name}`.")
    if meant := closest(subject, release):
        return Answer(f"{lacks}, but it has `{meant}`.", f"Write `{meant}`.")
    return None


def _sentence(words: str) -> str:
    return f"{words[0].upper()}{words[1:]}."
