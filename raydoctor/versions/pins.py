"""Word the `pip install` that brings a range of releases, and what stands in its way."""

import re

from packaging.specifiers import SpecifierSet

from raydoctor.versions.breaks import breaks
from raydoctor.versions.history import NameHistory, history_of, packages, value_at
from raydoctor.versions.model import Answer, Environment, title

# Releases without a wheel for this Python are worth a warning even if the user's is unknown.
_COMMON_PYTHON = 12
_OLDEST_COMMON_PYTHON = 9


def short(release: str) -> str:
    return re.sub(r"^(\d+\.\d+)\.0$", r"\1", release)


def possibly_installed(history: NameHistory, version: str | None, python: str | None) -> list[int]:
    """List the releases that the process may have had. A nightly or unknown one is taken for the nearest."""
    # A build from source that finds no tag calls itself 0.1.dev.
    if version and not version.startswith("0.1.dev"):
        return [history.nearest(version)]
    minor = _minor(python) or _OLDEST_COMMON_PYTHON
    pythons = enumerate(history.contents.pythons)
    return [n for n, (oldest, newest) in pythons if newest >= minor and (not python or oldest <= minor)]


def _minor(python: str | None) -> int | None:
    return int(python.split(".")[1]) if python else None


def requirement(history: NameHistory, working: range, module: str, needs_floor: bool) -> str:
    """Return the requirement that makes pip choose one of the working releases."""
    releases = history.releases
    floor = f">={short(releases[working.start])}" if needs_floor else ""
    ceiling = f"<{short(releases[working.stop]).removesuffix('.0')}" if working.stop < len(releases) else ""
    # Another release of one of Ray's libraries has other dependencies, which only its extra brings.
    library = re.match(r"ray\.(data|serve|train|tune|rllib)\b", module)
    return (f"ray[{library[1]}]" if library else history.package) + ",".join(filter(None, [floor, ceiling]))


def companions(history: NameHistory, working: range, environment: Environment) -> list[str]:
    """List the further pins without which the newest working release is known to break."""
    pinned = {**environment.packages, history.package: history.releases[working[-1]]}
    after, found = Environment(pinned, environment.python), dict[str, str]()
    for entry in breaks():
        if entry.is_fatal and history.package in entry.versions and not entry.pin.startswith(history.package):
            # A package of unknown version is taken to be the newest, which is what pip installs.
            fits = zip(entry.fits(after), entry.versions.values(), strict=True)
            if all(fit or (fit is None and "<" not in releases) for fit, releases in fits):
                found.setdefault(re.split("[<>=!]", entry.pin)[0], entry.pin)
    return list(found.values())


def obstacle(history: NameHistory, working: range, environment: Environment) -> str:
    """Say why none of the releases can simply be installed here. It is empty if one can."""
    pythons = history.contents.pythons
    minor = _minor(environment.python)
    oldest, newest = min(pythons[n][0] for n in working), max(pythons[n][1] for n in working)
    if (minor or _COMMON_PYTHON) > newest:
        return f"needs Python 3.{newest} or older"
    if minor and minor < oldest:
        return f"needs Python 3.{oldest} or newer"
    for other in sorted(environment.packages.keys() & set(packages()) - {history.package}):
        theirs, version = history_of(other), environment.packages[other]
        changes = theirs.contents.requires.get(history.package, "")
        wanted = value_at(changes, n) if changes and (n := theirs.index(version)) is not None else ""
        if wanted and not any(history.releases[n] in SpecifierSet(wanted) for n in working):
            return f"also needs another {title(other)}, since {version} requires `{history.package}{wanted}`"
    return ""


def explain_missing_wheel(version: str, python: str | None) -> Answer | None:
    """Answer pip's failure to find a release of Ray, unless that has a wheel for the user's Python."""
    history = history_of("ray")
    if (release := history.index(version)) is None:
        return None
    oldest, newest = history.contents.pythons[release]
    if oldest <= (_minor(python) or 0) <= newest:
        return None
    cause = f"Ray {version} has Linux wheels for Python 3.{oldest} to 3.{newest}."
    return Answer(cause, f"Use Python 3.{newest}, or a release that pip lists after `from versions`.")


def first_release_without(library: NameHistory, name: str) -> str | None:
    """Return the release from which a library no longer mentions another package's name."""
    since, _, is_used = library.contents.uses.get(name, "0 v").rpartition(";")[2].partition(" ")
    return None if is_used else short(library.releases[int(since)])
