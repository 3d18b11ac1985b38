"""Processes that died of a fatal signal. One crash prints several banners, in several files."""

import re
from functools import cached_property

from msgspec import Struct
from msgspec.structs import replace

from raydoctor.facts.base import Facts, view
from raydoctor.facts.processes.identity import ProcessIdentity, by_process, role_named, writer_of
from raydoctor.facts.processes.worker_lookup import roster
from raydoctor.logs.model import Hit
from raydoctor.parsers.failures.fatal_signals import PATTERNS, TRACE_LINES, Banner, BannerForm, parse_banner
from raydoctor.parsers.failures.stack_traces import (
    NativeFrame,
    PythonFrame,
    native_frames,
    python_frames,
    role_in_frames,
)
from raydoctor.text.lazy_regex import lazy_regex

_TOP_FRAMES = 3
# A fault in these is their caller's.
_SYSTEM = lazy_regex(r"lib(?:c|m|pthread|stdc\+\+|gcc_s|python[\d.]*|ffi)[.-]|(?:std|boost|absl|__\w+)$")


class Crash(Struct, dict=True):
    who: ProcessIdentity
    banners: list[Banner]

    @property
    def first(self) -> Banner:
        """The most informative banner. A `.err` file has more of the trace than its copies."""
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
    def faulting_library(self) -> str | None:
        """The shared object, C++ namespace or Python package that was running, past the system's own."""
        named = (self.library, *(frame.library for frame in self.native[1][:_TOP_FRAMES]))
        library = next((name for name in named if name and not _SYSTEM.match(name)), None)
        package = next((frame.package for frame in self.python[1] if not frame.is_runtime), None)
        if self.python[1] and "/ctypes/" in self.python[1][0].file:
            package = "ctypes"
        return library or (None if package == "ray" else package) or self.library

    @property
    def abort_message(self) -> Banner | None:
        return next((banner for banner in self.banners if banner.reason), None)

    @property
    def is_top_missing(self) -> bool:
        """True if the input has only the end of the native trace, above Python's report."""
        return self.first.form in (BannerForm.PYTHON, BannerForm.PYTHON_TAIL)

    @cached_property
    def native(self) -> tuple[Hit, list[NativeFrame]]:
        if self.is_top_missing:
            return self.first.hit, native_frames([*self.first.preamble, *self.first.trace])
        found = ((banner.hit, native_frames(banner.trace)) for banner in (self.first, *self.banners))
        return next((pair for pair in found if pair[1]), (self.first.hit, []))

    @cached_property
    def python(self) -> tuple[Hit, list[PythonFrame]]:
        ordered = sorted(self.banners, key=lambda banner: (banner.form is not BannerForm.PYTHON, banner.form))
        found = ((banner.hit, python_frames(banner.trace)) for banner in ordered)
        return next((pair for pair in found if pair[1]), (self.first.hit, []))

    def time(self, facts: Facts) -> float | None:
        """Return the time of the crash. The banner's epoch is usable only if the time zone is known."""
        for hit in (banner.hit for banner in self.banners):
            if "epoch" in hit.groups and facts.clock.zone_known:
                return facts.clock.from_epoch(hit.member.host, int(hit.groups["epoch"]))
            if hit.time and re.search(r"\d\d:\d\d:\d\d", hit.line.text if hit.line.part else hit.line.raw):
                return hit.time
        return self.first.hit.time


@view
def crashes(facts: Facts) -> list[Crash]:
    parsed = (parse_banner(form, hit) for form, pattern in PATTERNS.items() for hit in facts.hits(pattern))
    found = sorted(
        filter(None, parsed), key=lambda banner: (banner.hit.member.path, banner.hit.line.position)
    )
    if any(banner.signal for banner in found):
        found = [banner for banner in found if banner.signal]
    in_files = [replace(crash, who=_identify(facts, crash)) for crash in _join_neighbours(found)]
    merged = [
        Crash(who, [banner for part in parts for banner in part.banners])
        for who, parts in by_process(in_files, lambda crash: crash.who)
    ]
    return _merge_outside_reports(merged)


def _join_neighbours(found: list[Banner]) -> list[Crash]:
    """Group the consecutive banners of one crash. Often only the second names its process."""
    joined: list[Crash] = []
    for banner in found:
        who = _victim(banner)
        if joined and _continues(joined[-1], banner, who):
            joined[-1].who = joined[-1].who.completed_by(who)
            joined[-1].banners.append(banner)
        else:
            joined.append(Crash(who, [banner]))
    return joined


def _victim(banner: Banner) -> ProcessIdentity:
    form, hit = banner.form, banner.hit
    process, pid = hit.groups.get("process", ""), int(hit.groups.get("pid", 0))
    if form not in (BannerForm.EXIT_STATUS, BannerForm.KERNEL):
        writer = writer_of(hit)
        if form is BannerForm.SHELL and writer.role == "worker":
            # No shell waits for a worker, so this was a command that the worker ran.
            return ProcessIdentity(pid=pid, job=writer.job, address=writer.address, host=writer.host)
        return ProcessIdentity(pid=pid).completed_by(writer)
    role = role_named(process) if process else "driver"
    return ProcessIdentity(role=role, name="" if role else process, pid=pid, host=hit.member.host or "")


def _continues(crash: Crash, banner: Banner, who: ProcessIdentity) -> bool:
    last, hit = crash.banners[-1].hit, banner.hit
    distance = last.line.position.lines_to(hit.line.position)
    if last.member is not hit.member or distance > 2 * TRACE_LINES or crash.who.differs_from(who):
        return False
    if banner.form in (BannerForm.SHELL, BannerForm.EXIT_STATUS) and crash.who.role == "worker":
        return False
    # Only Ray's banner comes twice, with the same time.
    alike = [
        b for b in crash.banners[-8:] if b.form is banner.form and b.form is not BannerForm.ABORT_MESSAGE
    ]
    epoch = hit.groups.get("epoch")
    return all(epoch and earlier.hit.groups.get("epoch") == epoch for earlier in alike)


def _identify(facts: Facts, crash: Crash) -> ProcessIdentity:
    # Workers share the raylet's standard error until they open their own, and a raylet runs no Python.
    who, python = crash.who, crash.python[1]
    if any(frame.name == "default_worker.py" for frame in python) or (python and who.role == "raylet"):
        who = replace(who, role="worker")
    return roster(facts).complete(replace(who, role=who.role or role_in_frames(crash.native[1])))


def _merge_outside_reports(found: list[Crash]) -> list[Crash]:
    """Attach exit statuses and kernel lines to the crash that has a trace, if there is one."""
    traced = {(c.signal, c.who.role, c.who.host): c for c in found if c.first.form < BannerForm.SHELL}
    kept = []
    for crash in found:
        original = traced.get((crash.signal, crash.who.role, crash.who.host))
        if original and crash.first.form >= BannerForm.SHELL:
            original.banners += crash.banners
        else:
            kept.append(crash)
    return kept
