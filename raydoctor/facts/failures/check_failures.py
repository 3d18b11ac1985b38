"""Ray's own assertions: a failed `RAY_CHECK` ends the process."""

import re
from dataclasses import dataclass, replace

from raydoctor.facts.base import Facts, view
from raydoctor.facts.failures.crash_frames import NativeFrame, native_frames, role_in_frames
from raydoctor.facts.processes.identity import ProcessIdentity, by_process, writer_of
from raydoctor.facts.processes.worker_lookup import roster
from raydoctor.logs.model import Hit, scan_for

_CHECK = scan_for("Check failed: ", regex=r"Check failed: (?P<condition>\S.{0,400})", after=30)
_SOURCE = re.compile(r"\b(?P<file>\w+\.(?:cc|h)):(?P<line>\d+)")
# Other libraries use the same words, after the full path of a source file or in an exception.
_FOREIGN = re.compile(r"/[\w.-]+\.(?:cc|cu|cuh|cpp|h|hpp)[:(]\d|Error: |\[Fatal\]|^[FE]0000 ")
_MID_SENTENCE = re.compile(r"[A-Za-z] ?$")
_RAYS = re.compile(r"discovered a bug in Ray|\(PID: \d+, TID|src/ray/|\[[\d-]+ [\d:,]+ [A-Z] \d+ \d+\]")


@dataclass
class FailedCheck:
    who: ProcessIdentity
    hits: list[Hit]
    condition: str
    file: str
    line: str
    frames: list[NativeFrame]


@view
def failed_checks(facts: Facts) -> list[FailedCheck]:
    seen = [_read(facts, hit) for hit in facts.hits(_CHECK) if _is_rays(hit)]
    return [
        replace(max(copies, key=lambda check: len(check.frames)), who=who, hits=_hits(copies))
        for who, copies in by_process(seen, lambda check: check.who)
    ]


def _hits(copies: list[FailedCheck]) -> list[Hit]:
    return [hit for copy in sorted(copies, key=lambda check: -len(check.frames)) for hit in copy.hits]


def _is_rays(hit: Hit) -> bool:
    """Ray always names the source file, though a person may paste only the words after it."""
    start = hit.line.text.partition("Check failed: ")[0][-400:]
    if _RAYS.search(start):
        return True
    is_excerpt = hit.member.is_pasted and not _MID_SENTENCE.search(start)
    return bool(_SOURCE.search(start) or is_excerpt) and not _FOREIGN.search(start)


def _read(facts: Facts, hit: Hit) -> FailedCheck:
    source = _SOURCE.search(hit.line.text.partition("Check failed: ")[0][-400:])
    file, line = source.groups() if source else ("", "")
    frames = native_frames(line for line in hit.after if line.origin.pid == hit.line.origin.pid)
    who = writer_of(hit)
    who = replace(who, role=who.role or role_in_frames(frames))
    condition = re.split(r"\*\*\* StackTrace|\[repeated \d", hit.groups["condition"])[0].strip()
    return FailedCheck(roster(facts).complete(who), [hit], condition, file, line, frames)
