"""Processes that died of a fatal signal. One crash prints several banners, in several files."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property

from raydoctor.facts.base import Facts, view
from raydoctor.facts.evidence import Evidence
from raydoctor.facts.identity import Who, by_process, role_named, writer_of
from raydoctor.facts.logs.model import Hit, Line, Pattern, scan_for
from raydoctor.facts.roster import roster
from raydoctor.facts.traces import NativeFrame, PythonFrame, native_frames, python_frames, role_in_frames

# Each fault signal's number on Linux, and what programs call it. SIGKILL and SIGTERM are no crash.
_SIGNALS = {
    "SIGSEGV": (11, "segmentation fault|segfault|access violation|stack overflow|general protection"),
    "SIGABRT": (6, "abort"),
    "SIGBUS": (7, "bus error"),
    "SIGILL": (4, "illegal (?:hardware )?instruction|invalid opcode"),
    "SIGFPE": (8, "floating.point exception|divide error"),
    "SIGTRAP": (5, "trace/breakpoint trap"),
}
# How far apart, in lines, the banners of one crash can be.
_TRACE_LINES = 90

_BANNER = scan_for(
    " received at time=",
    " received by PID ",
    regex=r"(?P<signal>SIG[A-Z]+|(?<=Signal )\d+) (?:received at time=(?P<epoch>\d{1,11})?"
    r"|\(@\w+\) received by PID (?P<pid>\d{1,9}))",
    after=_TRACE_LINES,
)
_INTERPRETER = scan_for(
    "Fatal Python error: ",
    "Windows fatal exception: ",
    regex=r"(?:Fatal Python error|Windows fatal exception): (?!code 0x|Terminated)(?P<words>\S.{0,200})",
    after=_TRACE_LINES,
)
_OTHER_HANDLERS = scan_for(
    *(
        "Caught signal ",
        "Signal: ",
        "received signal SIG",
        "with signal SIG",
        " at pc=",
        "Segfault encountered",
    ),
    regex=r"(?:Caught signal \d+ \(|\] Signal: |(?:Thread .{1,60}|Program) received signal "
    r"|terminated with signal |#\s+(?=SIG\w+ \(0x)|!!! )(?P<signal>[A-Za-z][A-Za-z ]+)",
    after=40,
)
_LAST_WORDS = scan_for(
    *("terminate called ", "Unhandled exception: ", "libc++abi", "(): ", "double free or corruption"),
    *("corrupted size vs", "corrupted double-linked", "stack smashing detected"),
    regex=r"(?P<reason>terminate called \w.{0,200}|(?<=: )Unhandled exception: \w+\. what.{0,200}"
    r"|(?<=: )terminating (?:with|due to) uncaught.{0,200}|double free or corruption.{0,20}"
    r"|\b(?:free|malloc|realloc|munmap_chunk|malloc_consolidate)\(\): (?:inval|corrup|double|unalig|unsort"
    r"|mem).{0,60}|corrupted (?:size vs|double-linked).{0,30}|stack smashing detected)",
    after=40,
)
_SHELL = scan_for(
    *(
        "(core dumped)",
        "Segmentation fault",
        "segmentation fault",
        "Bus error",
        "Illegal instruction",
        "Abort trap",
    ),
    regex=r"(?i)^\s*(?:zsh: |\[\d+\][ +-]+(?:\d+ )?|\S+: line \d+: +(?P<pid>\d{1,9}) )?"
    r"(?P<signal>segmentation fault|bus error|illegal instruction|abort(?:ed| trap)|floating point exception)"
    r"(?::? \d+)?(?:\s*$|\s+\(core dumped\)|\s\s)",
)
_EXIT_STATUS = scan_for(
    *("[exit code=-", "failed with exit code ", "finished with exit code 13"),
    regex=r"(?:(?P<process>\w+) \[exit code=|(?:entrypoint command failed|Process finished) with exit code )"
    r"(?P<status>-\d\d?|13\d)\b",
)
_KERNEL = scan_for(
    *("]: segfault at ", "] general protection", "] trap invalid opcode", "] trap divide error"),
    regex=r"(?P<process>ray::\S{0,15}|raylet|gcs_server)\[(?P<pid>\d{1,9})\]:? (?:trap )?"
    r"(?P<signal>segfault|general protection|invalid opcode|divide error)(?:.* in (?P<library>[^\s\[]+))?",
)
_PATTERNS = (_BANNER, _INTERPRETER, _OTHER_HANDLERS, _LAST_WORDS, _SHELL, _EXIT_STATUS, _KERNEL)


@dataclass
class Sighting:
    pattern: Pattern
    hit: Hit
    signal: str
    who: Who

    @cached_property
    def trace(self) -> list[Line]:
        """The lines after it that its process wrote, up to the next crash. A driver interleaves many."""
        lines = []
        for line in self.hit.after:
            if line.origin.pid and self.hit.line.origin.pid not in (None, line.origin.pid):
                continue
            epoch = re.search(r" received at time=(\d+)", line.text)
            if epoch and epoch[1] != self.hit.groups.get("epoch"):
                break
            lines.append(line)
        return lines

    @property
    def reason(self) -> str:
        """What the process said as it aborted."""
        words = self.hit.groups.get("words", "")
        said = self.hit.groups.get("reason") or ("" if _signal_named(words) else words)
        what = next((line.text for line in self.trace[:3] if line.text.lstrip().startswith("what():")), "")
        return " ".join(f"{said} {what}".split()) if said else ""


@dataclass
class Crash:
    who: Who
    sightings: list[Sighting] = field(default_factory=list)

    @property
    def first(self) -> Sighting:
        """The most telling banner, from the file that says the most."""
        return min(
            self.sightings, key=lambda s: (_PATTERNS.index(s.pattern), not s.hit.member.name.endswith(".err"))
        )

    @property
    def signal(self) -> str:
        return self.first.signal

    @property
    def library(self) -> str | None:
        return next((s.hit.groups["library"] for s in self.sightings if "library" in s.hit.groups), None)

    @cached_property
    def last_words(self) -> Sighting | None:
        return next((sighting for sighting in self.sightings if sighting.reason), None)

    @cached_property
    def native(self) -> tuple[Hit, list[NativeFrame]]:
        found = ((s.hit, native_frames(s.trace)) for s in (self.first, *self.sightings))
        return next((pair for pair in found if pair[1]), (self.first.hit, []))

    @cached_property
    def python(self) -> tuple[Hit, list[PythonFrame]]:
        ordered = sorted(self.sightings, key=lambda sighting: sighting.pattern is not _INTERPRETER)
        found = ((s.hit, python_frames(s.trace)) for s in ordered)
        return next((pair for pair in found if pair[1]), (self.first.hit, []))

    @property
    def banners(self) -> list[Evidence]:
        return [sighting.hit.cite() for sighting in self.sightings]

    def time(self, facts: Facts) -> float | None:
        """Without a zone, only a log header's time compares with the other lines' times."""
        for sighting in self.sightings:
            hit = sighting.hit
            if "epoch" in hit.groups and facts.clock.zone_known:
                return facts.clock.from_epoch(hit.member.host, int(hit.groups["epoch"]))
            if hit.time and re.search(r"\d\d:\d\d:\d\d", hit.line.raw):
                return hit.time
        return self.first.hit.time


@view
def crashes(facts: Facts) -> list[Crash]:
    sightings = sorted(_sightings(facts), key=lambda s: (s.hit.member.path, s.hit.line.number or 0))
    in_files = [replace(crash, who=_identify(facts, crash)) for crash in _join_neighbours(sightings)]
    merged = [
        Crash(who, [sighting for part in parts for sighting in part.sightings])
        for who, parts in by_process(in_files, lambda crash: crash.who)
    ]
    return _without_echoes(merged)


def _sightings(facts: Facts) -> Iterator[Sighting]:
    for pattern in _PATTERNS:
        for hit in facts.hits(pattern):
            groups = hit.groups
            signal = _signal_named(groups.get("signal") or groups.get("status") or groups.get("words", ""))
            if signal := signal or ("SIGABRT" if pattern in (_LAST_WORDS, _INTERPRETER) else None):
                yield Sighting(pattern, hit, signal, _victim(pattern, hit))


def _victim(pattern: Pattern, hit: Hit) -> Who:
    named = Who(role=role_named(hit.groups.get("process", "")), pid=int(hit.groups.get("pid", 0)))
    if pattern in (_EXIT_STATUS, _KERNEL):
        return named.completed_by(Who(role="driver", host=hit.member.host or ""))
    return named.completed_by(writer_of(hit))


def _signal_named(text: str) -> str | None:
    for name, (number, words) in _SIGNALS.items():
        if text.strip() in (name, str(number), str(-number), str(128 + number)) or re.match(
            words, text, re.I
        ):
            return name
    return None


def _join_neighbours(sightings: list[Sighting]) -> list[Crash]:
    """A bare banner names no process, but the next one, with a log header, does."""
    joined: list[Crash] = []
    for sighting in sightings:
        if joined and _continues(joined[-1], sighting):
            joined[-1].who = joined[-1].who.completed_by(sighting.who)
            joined[-1].sightings.append(sighting)
        else:
            joined.append(Crash(sighting.who, [sighting]))
    return joined


def _continues(crash: Crash, sighting: Sighting) -> bool:
    last, hit = crash.sightings[-1].hit, sighting.hit
    distance = (hit.line.number or 0) - (last.line.number or 0)
    if last.member is not hit.member or distance > 2 * _TRACE_LINES or crash.who.differs_from(sighting.who):
        return False
    if sighting.pattern in (_SHELL, _EXIT_STATUS) and crash.who.role == "worker":
        return False
    alike = [
        s for s in crash.sightings[-8:] if s.pattern is sighting.pattern and s.pattern is not _LAST_WORDS
    ]
    epoch = hit.groups.get("epoch")
    return all(epoch and s.hit.groups.get("epoch") == epoch for s in alike)


def _identify(facts: Facts, crash: Crash) -> Who:
    # Workers share the raylet's standard error until they open their own, and a raylet runs no Python.
    who, python = crash.who, crash.python[1]
    if any(frame.file == "default_worker.py" for frame in python) or (python and who.role == "raylet"):
        who = replace(who, role="worker")
    return roster(facts).complete(replace(who, role=who.role or role_in_frames(crash.native[1])))


def _without_echoes(found: list[Crash]) -> list[Crash]:
    """An exit status or a kernel line adds nothing to a crash whose own trace is there."""
    traced = {
        (c.signal, c.who.role): c for c in found if c.first.pattern not in (_SHELL, _EXIT_STATUS, _KERNEL)
    }
    kept = []
    for crash in found:
        original = traced.get((crash.signal, crash.who.role))
        if original and crash.first.pattern in (_SHELL, _EXIT_STATUS, _KERNEL):
            original.sightings += crash.sightings
        else:
            kept.append(crash)
    return kept
