"""Show each run in pasted text by itself, for the rules that would join its faults to another run's."""

from collections import defaultdict
from dataclasses import replace

from raydoctor.facts.base import Facts, view
from raydoctor.facts.runs.merged import runs
from raydoctor.facts.runs.model import Run
from raydoctor.logs.paste.pasted import Paste
from raydoctor.logs.scanner import Scan


@view
def runs_apart(facts: Facts) -> dict[Run | None, Facts]:
    """Under None is the text outside any run. Empty if the input has more than text, which runs may share."""
    if not all(member.is_pasted for member in facts.bundle.members):
        return {}
    scans: dict[Run | None, Scan] = defaultdict(lambda: Scan(defaultdict(list), {}, []))
    for pattern, hits in facts.scan.hits.items():
        for hit in hits:
            scans[runs(facts).of(hit.member.cited_as, hit.line.position)].hits[pattern].append(hit)
    for paste in facts.scan.pastes:
        lines = defaultdict(list)
        for line in paste.lines:
            lines[runs(facts).of(paste.member.cited_as, line.position)].append(line)
        for run, own in lines.items():
            scans[run].pastes.append(Paste(paste.member, own, paste.continued))
    found = {}
    for run, scan in scans.items():
        members = [paste.member for paste in scan.pastes] + [
            h.member for hs in scan.hits.values() for h in hs
        ]
        found[run] = Facts(replace(facts.bundle, members=list(dict.fromkeys(members))), ())
        found[run].scan = scan
    return found
