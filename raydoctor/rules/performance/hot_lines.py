"""hot-line: where a profile found the user's code."""

from collections.abc import Iterator

from raydoctor.facts.base import Facts
from raydoctor.facts.processes.hot_lines import hot_lines
from raydoctor.phrases import listing, plural
from raydoctor.rules.base import Observation, check, subjects
from raydoctor.rules.crashes.descriptions import kind_of

_ENOUGH_SAMPLES = 20


@check("hot-line")
def busiest_lines(facts: Facts) -> Iterator[Observation]:
    for job, lines in hot_lines(facts).items():
        top, total = lines[0], sum(line.samples for line in lines)
        if total < _ENOUGH_SAMPLES:
            continue
        callee, inside = top.callees.most_common(1)[0]
        names = listing(sorted(map(kind_of, top.processes)), 2)
        yield Observation(
            severity="info",
            title=f"`{top.frame}` takes {top.samples / total:.0%} of the profiled time in your code",
            summary=f"That line has {top.samples:,} of {total:,} samples, from "
            f"{plural(len(top.processes), 'process', 'processes')}: {names}."
            + (f" {inside / top.samples:.0%} of them are in its call of `{callee}`." if callee else ""),
            remedy=f"To make the job faster, start at `{top.frame}`.",
            evidence=[top.evidence],
            table=[
                ("Time", "Line"),
                *((f"{line.samples / total:.0%}", str(line.frame)) for line in lines[:5]),
            ]
            * (len(lines) > 1),
            key=job,
            subjects=subjects(("job", job), *(("host", who.host) for who in top.processes)),
            nodes=[],
            ongoing=True,
            details={
                "function": top.frame.name,
                "file": top.frame.filename,
                "line": top.frame.line,
                "share": round(top.samples / total, 2),
            },
        )
