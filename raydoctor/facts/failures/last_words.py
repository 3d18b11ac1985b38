"""Find a clue to a worker's death among the last lines that it wrote."""

from bisect import bisect_left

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


def last_words(facts: Facts, death: Death) -> str:
    """Return a sentence about the stack trace or the error that came just before the death, or ""."""
    stderr = roster(facts).stderr_files.get(death.who.worker_id)
    lines = tail_lines(stderr, facts.clock, _BYTES)[-_LINES:] if stderr else _relayed_before(facts, death)
    whose = f"Near its end, `{stderr.name}` has" if stderr else "Just before it, a worker printed"
    fatal = next((line for line in reversed(lines) if complaints.grade(line.text) == complaints.FATAL), None)
    clues = [quoted(complaints.message(fatal.text))] if fatal else []
    clues += [f"a native stack trace through {quoted(frame.symbol)}" for frame in native_frames(lines)[:1]]
    if clues:
        return f"{whose} {' and '.join(clues)}."
    said = [line for line in lines if line.text.strip() and not stderr][-1:]
    return "".join(
        f"No crash trace comes before it. A worker's last line was {quoted(o.text)}." for o in said
    )


def _relayed_before(facts: Facts, death: Death) -> list[Line]:
    cited = death.notices[0].evidence
    for paste in (paste for paste in pastes(facts) if paste.member.cited_as == cited.file):
        end = bisect_left(paste.lines, cited.position, key=lambda line: line.position)
        relayed = [line for line in paste.lines[max(end - _LINES, 0) : end] if line.origin.pid]
        return [line for line in relayed if line.origin.pid == death.who.pid] or relayed
    return []
