"""Match the table of releases that break each other, `breaks.toml`, with a message or an environment."""

import re
from functools import cache
from pathlib import Path

import msgspec

from raydoctor.phrases import listing
from raydoctor.text.toml import read_toml
from raydoctor.versions.model import Answer, Environment, title


class Break(msgspec.Struct, forbid_unknown_fields=True, kw_only=True):
    """docs/check.md#versions describes the fields."""

    versions: dict[str, str]
    effect: str
    symptom: str = ""
    example: str = ""
    pin: str
    upgrade: str = ""
    is_fatal: bool = False
    needs_symptom: bool = False
    source: str

    def fits(self, environment: Environment) -> list[bool | None]:
        """Say for each range whether the installed version is in it. None means that it is unknown."""
        from packaging.specifiers import SpecifierSet
        from packaging.version import InvalidVersion, Version

        def is_in(version: str | None, releases: str) -> bool | None:
            try:
                parsed = Version(version or "")
            except InvalidVersion:
                return None
            return None if parsed.is_devrelease else SpecifierSet(releases).contains(parsed, prereleases=True)

        installed = {**environment.packages, "python": environment.python}
        return [is_in(installed.get(name), releases) for name, releases in self.versions.items()]

    def answer(self) -> Answer:
        ranges = listing(f"`{name}{releases}`" for name, releases in self.versions.items() if releases)
        upgrade = f", or upgrade to `{self.upgrade}`" if self.upgrade else ""
        cause = f"A known conflict: with {ranges}, {self.effect}."
        return Answer(cause, f"Run `pip install '{self.pin}'`{upgrade}.", self.pin)

    def installed(self, environment: Environment) -> str:
        names = [name for name, releases in self.versions.items() if releases and name != "python"]
        return listing(f"{title(name)} {environment.packages[name]}" for name in names)


@cache
def breaks() -> list[Break]:
    return read_toml(Path(__file__).with_name("breaks.toml"), dict[str, list[Break]])["break"]


def breaks_shown_by(text: str) -> list[Break]:
    return [entry for entry in breaks() if entry.symptom and re.search(entry.symptom, text)]
