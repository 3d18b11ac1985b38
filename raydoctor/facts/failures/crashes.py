"""Processes that died of a fatal signal. One crash prints several banners, in several files."""

import re
from dataclasses import dataclass, replace
from functools import cached_property

from raydoctor.facts.base import Facts, view
from raydoctor.facts.failures.crash_banners import TRACE_LINES, Banner, Form, banners
from raydoctor.facts.failures.crash_frames import (
    NativeFrame,
    PythonFrame,
    native_frames,
    python_frames,
    role_in_frames,
)
from raydoctor.facts.processes.identity import ProcessIdentity, by_process
from raydoctor.facts.processes.worker_lookup import roster
from raydoctor.logs.model import Hit


@dataclass
class Crash:
    who: ProcessIdentity
    banners: list[Banner]

    @property
    def first(self) -> Banner:
        """The most telling banner, from the file that says the most."""
        return min(
            self.banners, key=lambda banner: (banner.form, not banner.hit.member.name.endswith(".err"))
        )

    @property
    def signal(self) -> str:
        return self.first.signal

    @property
    def library(self) -> str | None:
        return next((b.hit.groups["library"] for b in self.banners if "library" in b.hit.groups), None)

    @property
    def last_words(self) -> Banner | None:
        return next((banner for banner in self.banners if banner.reason), None)

    @property
    def lost_its_top(self) -> bool:
        """Whether only the end of the native trace is there, above Python's report."""
        return self.first.form in (Form.PYTHON, Form.REMNANT)

    @cached_property
    def native(self) -> tuple[Hit, list[NativeFrame]]:
        if self.lost_its_top:
            return self.first.hit, native_frames([*self.first.preamble, *self.first.trace])
        found = ((banner.hit, native_frames(banner.trace)) for banner in (self.first, *self.banners))
        return next((pair for pair in found if pair[1]), (self.first.hit, []))

    @cached_property
    def python(self) -> tuple[Hit, list[PythonFrame]]:
        ordered = sorted(self.banners, key=lambda banner: (banner.form is not Form.PYTHON, banner.form))
        found = ((banner.hit, python_frames(banner.trace)) for banner in ordered)
        return next((pair for pair in found if pair[1]), (self.first.hit, []))

    def time(self, facts: Facts) -> float | None:
        """Without a zone, only a log header's time compares with the other lines' times."""
        for hit in (banner.hit for banner in self.banners):
            if "epoch" in hit.groups and facts.clock.zone_known:
                return facts.clock.from_epoch(hit.member.host, int(hit.groups["epoch"]))
            if hit.time and re.search(r"\d\d:\d\d:\d\d", hit.line.text if hit.line.part else hit.line.raw):
                return hit.time
        return self.first.hit.time


@view
def crashes(facts: Facts) -> list[Crash]:
    found = sorted(banners(facts), key=lambda banner: (banner.hit.member.path, banner.hit.line.position))
    if any(banner.signal for banner in found):
        found = [banner for banner in found if banner.signal]
    in_files = [replace(crash, who=_identify(facts, crash)) for crash in _join_neighbours(found)]
    merged = [
        Crash(who, [banner for part in parts for banner in part.banners])
        for who, parts in by_process(in_files, lambda crash: crash.who)
    ]
    return _without_echoes(merged)


def _join_neighbours(found: list[Banner]) -> list[Crash]:
    """A bare banner names no process, but the next one, with a log header, does."""
    joined: list[Crash] = []
    for banner in found:
        if joined and _continues(joined[-1], banner):
            joined[-1].who = joined[-1].who.completed_by(banner.who)
            joined[-1].banners.append(banner)
        else:
            joined.append(Crash(banner.who, [banner]))
    return joined


def _continues(crash: Crash, banner: Banner) -> bool:
    last, hit = crash.banners[-1].hit, banner.hit
    distance = last.line.position.lines_to(hit.line.position)
    if last.member is not hit.member or distance > 2 * TRACE_LINES or crash.who.differs_from(banner.who):
        return False
    if banner.form in (Form.SHELL, Form.EXIT_STATUS) and crash.who.role == "worker":
        return False
    # Only Ray's banner comes twice, with the same time.
    alike = [b for b in crash.banners[-8:] if b.form is banner.form and b.form is not Form.LAST_WORDS]
    epoch = hit.groups.get("epoch")
    return all(epoch and earlier.hit.groups.get("epoch") == epoch for earlier in alike)


def _identify(facts: Facts, crash: Crash) -> ProcessIdentity:
    # Workers share the raylet's standard error until they open their own, and a raylet runs no Python.
    who, python = crash.who, crash.python[1]
    if any(frame.file == "default_worker.py" for frame in python) or (python and who.role == "raylet"):
        who = replace(who, role="worker")
    return roster(facts).complete(replace(who, role=who.role or role_in_frames(crash.native[1])))


def _without_echoes(found: list[Crash]) -> list[Crash]:
    """An exit status or a kernel line adds nothing to a crash whose own trace is there."""
    traced = {(c.signal, c.who.role, c.who.host): c for c in found if c.first.form < Form.SHELL}
    kept = []
    for crash in found:
        original = traced.get((crash.signal, crash.who.role, crash.who.host))
        if original and crash.first.form >= Form.SHELL:
            original.banners += crash.banners
        else:
            kept.append(crash)
    return kept
