"""Find a clue to a worker's death among the last lines that it wrote."""

import re
from bisect import bisect_left
from typing import NamedTuple

from raydoctor.facts.base import Facts
from raydoctor.facts.failures.deaths import Death
from raydoctor.facts.pasted import pastes
from raydoctor.facts.processes.worker_lookup import roster
from raydoctor.logs.excerpts import tail_lines
from raydoctor.logs.model import Line
from raydoctor.parsers import complaints
from raydoctor.parsers.failures.stack_traces import native_frames
from raydoctor.phrases import quoted

_BYTES, _LINES = 16_000, 60


class LastWords(NamedTuple):
    sentence: str = ""
    # Its last line says that it exits, and no crash trace comes before that.
    announces_exit: bool = False


def last_words(facts: Facts, death: Death) -> LastWords:
    """Describe the stack trace or the error that came just before the death, if there is one."""
    stderr = roster(facts).stderr_files.get(death.who.worker_id)
    lines = tail_lines(stderr, facts.clock, _BYTES)[-_LINES:] if stderr else _relayed_before(facts, death)
    whose = f"Near its end, `{stderr.name}` has" if stderr else "Just before it, a worker printed"
    fatal = next((line for line in reversed(lines) if complaints.grade(line.text) == complaints.FATAL), None)
    clues = [quoted(complaints.message(fatal.text))] if fatal else []
    clues += [f"a native stack trace through {quoted(frame.symbol)}" for frame in native_frames(lines)[:1]]
    if clues:
        return LastWords(f"{whose} {' and '.join(clues)}.")
    last = next((line.text for line in reversed(lines) if line.text.strip()), "")
    if stderr or not last:
        return LastWords()
    sentence = f"No crash trace comes before it. A worker's last line was {quoted(last)}."
    return LastWords(sentence, bool(re.search(r"\b[Ee]xiting\b", last)))


def _relayed_before(facts: Facts, death: Death) -> list[Line]:
    cited = death.notices[0].evidence
    for paste in (paste for paste in pastes(facts) if paste.member.cited_as == cited.file):
        end = bisect_left(paste.lines, cited.position, key=lambda line: line.position)
        relayed = [line for line in paste.lines[max(end - _LINES, 0) : end] if line.origin.pid]
        return [line for line in relayed if line.origin.pid == death.who.pid] or relayed
    return []
