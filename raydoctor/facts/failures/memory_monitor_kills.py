"""Workers that Ray's memory monitor killed, with the figures in its report, in every release's wording."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from raydoctor.facts.base import Facts, optional, view
from raydoctor.facts.processes.identity import ProcessIdentity, by_process
from raydoctor.facts.processes.worker_lookup import roster
from raydoctor.facts.state import tables
from raydoctor.logs.evidence import Evidence
from raydoctor.logs.model import Hit, scan_for

_START = r"Memory on the node \(IP|More than \d+% of the memory on node"
_REPORT = scan_for("Memory on the node (IP", "% of the memory on node", regex=_START, after=110)
# What is left of a report that was cut short, and what Ray tells a driver of kills that it retried.
_MENTION = scan_for(
    *("running low on memory", "exceptions.OutOfMemoryError", "RayOutOfMemoryError", "NODE_OUT_OF_MEMORY"),
    *(
        "exceeds the memory usage threshold",
        "due to memory pressure (OOM)",
        "Selected to kill: ",
        "Top 10 memory users",
        "how to address the out of memory issue",
    ),
    regex=r"(?<!\d)(?P<count>[1-9]\d{0,6}) Workers \(tasks / actors\) killed"
    r"|killed due to the node running low"
    r"|(?<!except )(?:ray\.exceptions\.|Ray)OutOfMemoryError\)?(?:: \S|$)"
    r"|(?:exit[ _]type(?::| =)|type=) ?NODE_OUT_OF_MEMORY|which exceeds the memory usage threshold"
    r"|Selected to kill: "
    r"|^\s*Top 10 memory users|^\s*Refer to the documentation on how to address",
    after=30,
)
# Apart from the rest, whose regex is slow: every retry of a task logs these words, with a 0.
_RETRY = scan_for("failed due to oom", regex=r"failed due to oom(?!: *(?:0|false))", after=30)
_NUMBER = r"\d{1,9}(?:\.\d{1,9})?"
_USAGE = re.compile(rf"(?:was |is used \()({_NUMBER})(?:GB)?(?: used)? / ({_NUMBER}) ?GB")
_THRESHOLD = re.compile(
    rf"usage threshold of ({_NUMBER})|B \(({_NUMBER})% of|More than (\d\d?)% of the memory"
)
_VICTIM = re.compile(r"Selected to kill: \(.*|where the (?:task|lease|actor) \(.*")
_CONSUMER = re.compile(rf"\s*(?P<pid>\d{{1,9}})\s+(?P<gb>{_NUMBER})(?:GiB)?\s+(?P<command>\S.*)")


@dataclass(frozen=True)
class Consumer:
    pid: int
    gb: float
    command: str


@dataclass(kw_only=True)
class MonitorKill:
    """Figures are in Ray's "GB", which are GiB, so that they agree with the lines cited."""

    who: ProcessIdentity
    evidence: list[Evidence]
    repeats: list[Evidence] = field(default_factory=list)
    time: float | None = None
    count: int = 1
    # Before Ray 2.2, a worker refused its next task instead.
    refused: bool = False
    used_gb: float | None = None
    total_gb: float | None = None
    threshold: float | None = None
    own_gb: float | None = None
    consumers: list[Consumer] = field(default_factory=list)


@view
def monitor_kills(facts: Facts) -> list[MonitorKill]:
    reports = list(_from_table(facts))
    hits = optional(lambda facts: facts.hits(_REPORT), facts) if reports else facts.hits(_REPORT)
    reports += [kill for hit in hits for kill in _from_log(hit)]
    reports = [replace(kill, who=roster(facts).complete(kill.who)) for kill in reports]
    kills = [_fullest(who, copies) for who, copies in by_process(reports, lambda kill: kill.who)]
    mentioned = optional(lambda facts: [*facts.hits(_MENTION), *facts.hits(_RETRY)], facts)
    mentions = list(filter(_tells_of_a_kill, mentioned))
    if not kills:
        return _from_mentions(mentions)
    # The raylet's tally also counts the kills whose reports went to a log that is not here.
    tally = _tally(mentions)
    kills[0].count += max(tally - sum(kill.count for kill in kills), 0)
    kills[0].repeats += [hit.cite() for hit in mentions]
    return kills


def _tells_of_a_kill(hit: Hit) -> bool:
    """The raylet also lists the largest processes where it finds nothing to kill."""
    return hit.member.is_pasted or "Top 10" not in hit.anchor


def _from_table(facts: Facts) -> Iterator[MonitorKill]:
    for worker in optional(tables.workers, facts):
        if worker.exit_type == "NODE_OUT_OF_MEMORY":
            cited = worker.cite(f"worker {worker.worker_id[:8]} (pid {worker.pid}): NODE_OUT_OF_MEMORY")
            kills = _parse(worker.exit_detail, [cited], worker.end_time_ms / 1000 or None)
            own = next((kill for kill in kills if kill.who.pid == worker.pid), kills[0])
            yield replace(own, who=replace(own.who, worker_id=worker.worker_id, pid=worker.pid))


def _from_log(hit: Hit) -> list[MonitorKill]:
    lines = [hit.line]
    for line in hit.after:
        if re.search(_START, line.text):
            break
        lines.append(line)
    kills = _parse("\n".join(line.text for line in lines), [hit.cite()], hit.time)
    rows = [line for line in lines if _CONSUMER.match(line.text)][:1] if kills[0].consumers else []
    return [replace(kill, evidence=[hit.cite(), *map(hit.cite, rows)]) for kill in kills]


def _parse(text: str, evidence: list[Evidence], time: float | None) -> list[MonitorKill]:
    """One report can name several victims."""
    usage, threshold = _USAGE.search(text), _THRESHOLD.search(text)
    limit = float(next(filter(None, threshold.groups()))) if threshold else None
    report = MonitorKill(
        who=_node(text),
        evidence=evidence,
        time=time,
        refused="% of the memory on node" in text,
        used_gb=float(usage[1]) if usage else None,
        total_gb=float(usage[2]) if usage else None,
        threshold=limit / 100 if limit and threshold and not threshold[1] else limit,
        consumers=_consumers(text),
    )
    worker = _find(r"Ray killed this worker \(ID: ([0-9a-f]+)", text)
    return [_with_victim(report, victim, worker) for victim in _VICTIM.findall(text)] or [report]


def _node(text: str) -> ProcessIdentity:
    address = _find(r"\bIP: ([\w.:-]*\w)|% of the memory on node (\S+)", text)
    return ProcessIdentity(
        role="worker", address=address, node_id=_find(r"(?:, |\()ID: ([0-9a-f]{40,56})", text)
    )


def _with_victim(report: MonitorKill, text: str, worker: str) -> MonitorKill:
    name, memory = _find(r"name=([^,]+)", text), _find(rf"memory used=({_NUMBER})", text)
    # A named actor is shown as `name:Class`.
    job = _find(rf"{tables.SUPERVISOR_PREFIX}([^:]+):", name)
    name = name.rpartition(":")[2] if job else name
    is_actor = bool(re.search(r"actor ID|\(Actor|\.__init__", text))
    who = replace(
        report.who,
        name=name.removesuffix(".__init__"),
        runs="actor" if is_actor else "task" if name else "",
        pid=int(_find(r"\bpid=(\d{1,9})", text) or 0),
        worker_id=_find(r"worker ID=([0-9a-f]+)", text) or worker,
        actor_id=_find(r"actor ID[:=] ?([0-9a-f]{32})", text),
        job=job or _find(r"job ID=(\w+)", text),
    )
    return replace(report, who=who, own_gb=float(memory) if memory else None)


def _consumers(text: str) -> list[Consumer]:
    rows: list[Consumer] = []
    for line in re.split(r"[Tt]op 10 memory (?:users|consumers)", text + " top 10 memory users")[
        1
    ].splitlines():
        if row := _CONSUMER.match(line):
            rows.append(Consumer(int(row["pid"]), float(row["gb"]), row["command"].strip()))
        elif rows and line.strip():
            break
    return rows


def _find(regex: str, text: str) -> str:
    match = re.search(regex, text)
    return next(filter(None, match.groups())) if match else ""


def _fullest(who: ProcessIdentity, copies: list[MonitorKill]) -> MonitorKill:
    best = max(copies, key=lambda kill: (len(kill.consumers), len(kill.evidence)))
    return replace(best, who=who, repeats=[copy.evidence[0] for copy in copies])


def _tally(mentions: list[Hit]) -> int:
    """The raylet's own count. A driver's log repeats its lines."""
    distinct = {
        hit.line.text: int(hit.groups["count"]) * hit.count for hit in mentions if "count" in hit.groups
    }
    return sum(distinct.values())


def _from_mentions(mentions: list[Hit]) -> list[MonitorKill]:
    if not mentions:
        return []
    first = min(mentions, key=lambda hit: "count" not in hit.groups)
    kill = _parse(first.window, [first.cite()], first.time)[0]
    return [replace(kill, count=_tally(mentions) or 1, repeats=[hit.cite() for hit in mentions])]
