"""The lines of the user's code in which py-spy's profiles found each job."""

from collections import Counter, defaultdict

from msgspec import Struct, field

from raydoctor.facts.base import Facts, view
from raydoctor.facts.processes.identity import ProcessIdentity
from raydoctor.facts.processes.profiles import python_samples
from raydoctor.facts.processes.stack_groups import owner_of, services
from raydoctor.facts.processes.stacks import StackFrame, printed_frame
from raydoctor.facts.processes.worker_lookup import roster
from raydoctor.logs.evidence import Evidence


class HotLine(Struct):
    frame: StackFrame
    evidence: Evidence
    samples: int = 0
    # The samples by the function that the line was calling; "" where Python was in the line itself.
    callees: Counter[str] = field(default_factory=Counter)
    processes: set[ProcessIdentity] = set()


@view
def hot_lines(facts: Facts) -> dict[str, list[HotLine]]:
    """Return each job's lines, the busiest first. A sample counts for the user's innermost frame."""
    jobs: dict[str, dict[StackFrame, HotLine]] = defaultdict(dict)
    for member, pid, samples in python_samples(facts):
        if (member.host, pid) in services(facts):
            continue
        who = roster(facts).running(pid, host=member.host or "")
        for path, count in samples.most_common():
            frames = [frame for text in path[::-1] if (frame := printed_frame(facts, text))]
            depth = next((n for n, frame in enumerate(frames) if owner_of(frame) == "user"), None)
            # A worker that is starting imports Ray and its libraries.
            if depth is None or (
                frames[-1].filename.endswith("default_worker.py") and "importlib" in "".join(path[2:3])
            ):
                continue
            cited = Evidence(member.cited_as, None, f"{' <- '.join(map(str, frames[depth:][:3]))}: {count}")
            line = jobs[who.job].setdefault(frames[depth], HotLine(frames[depth], cited))
            line.samples += count
            line.callees[str(frames[depth - 1]) if depth else ""] += count
            line.processes.add(who)
    return {job: sorted(lines.values(), key=lambda line: -line.samples) for job, lines in jobs.items()}
