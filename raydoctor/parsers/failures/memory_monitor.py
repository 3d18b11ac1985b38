"""The report that Ray's memory monitor writes when it kills workers, in every release's wording.

Memory on the node (IP: 10.0.0.4, ID: 5d0c) where the task (task ID: 16a3, name=load, pid=511, memory
used=7.50GB) was running was 15.20GB / 16.00GB (0.95), which exceeds the memory usage threshold of 0.95.
Top 10 memory users:
PID     MEM(GB) COMMAND
511     7.50    ray::load
"""

import re
from itertools import takewhile

from msgspec import Struct

from raydoctor.logs.model import Hit, Line, scan_for
from raydoctor.text.lazy_regex import lazy_regex

_START = r"Memory on the node \(IP|More than \d+% of the memory on node"
REPORT = scan_for("Memory on the node (IP", "% of the memory on node", regex=_START, after=110)
# Parts of a report that was cut short, and the summary that a driver gets of kills that were retried.
MENTION = scan_for(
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
# Every retry of a task logs these words with a 0, so they are kept apart from the slow regex above.
RETRY = scan_for("failed due to oom", regex=r"failed due to oom(?!: *(?:0|false))", after=30)
_NUMBER = r"\d{1,9}(?:\.\d{1,9})?"
_USAGE = lazy_regex(rf"(?:was |is used \()({_NUMBER})(?:GB)?(?: used)? / ({_NUMBER}) ?GB")
_THRESHOLD = lazy_regex(
    rf"usage threshold of ({_NUMBER})|B \(({_NUMBER})% of|More than (\d\d?)% of the memory"
)
_IN_STORE = lazy_regex(r"- bytes (?:in use|evictable): (\d{1,18})")
_VICTIM = lazy_regex(r"Selected to kill: \(.*|where the (?:task|lease|actor) \(.*")
# Since Ray 2.56, one list can name several workers.
_LISTED_VICTIM = lazy_regex(r"\((?:Task|Actor)\b.{0,600}?\bpid=[^()\n]*")
_CONSUMER = lazy_regex(rf"\s*(?P<pid>\d{{1,9}})\s+(?P<gb>{_NUMBER})(?:GiB)?\s+(?P<command>\S.*)")


class Consumer(Struct, frozen=True):
    pid: int
    gb: float
    command: str


class Victim(Struct, frozen=True):
    name: str
    is_actor: bool
    pid: int
    worker_id: str
    actor_id: str
    job_id: str
    gb: float | None


class MonitorReport(Struct, kw_only=True):
    """Sizes are in Ray's "GB", which are GiB, so that they agree with the cited lines."""

    address: str
    node_id: str
    # Before Ray 2.2, a worker refused its next task instead of being killed.
    refused: bool
    used_gb: float | None
    total_gb: float | None
    threshold: float | None
    store_gb: float
    victims: list[Victim]
    consumers: list[Consumer]


def parse_hit(hit: Hit) -> tuple[MonitorReport, Line | None]:
    """Read a match of `REPORT`. Also return the line of the largest process."""
    lines = [hit.line, *takewhile(lambda line: not re.search(_START, line.text), hit.after)]
    report = parse_report("\n".join(line.text for line in lines))
    return report, next((line for line in lines if report.consumers and _CONSUMER.match(line.text)), None)


def parse_report(text: str) -> MonitorReport:
    usage, threshold = _USAGE.search(text), _THRESHOLD.search(text)
    limit = float(next(filter(None, threshold.groups()))) if threshold else None
    worker_id = _find(r"Ray killed this worker \(ID: ([0-9a-f]+)", text)
    victims = _VICTIM.findall(text) or _LISTED_VICTIM.findall(text.partition("killing policy:")[2])
    return MonitorReport(
        address=_find(r"\bIP: ([\w.:-]*\w)|% of the memory on node (\S+)", text),
        node_id=_find(r"(?:, |\()ID: ([0-9a-f]{40,56})", text),
        refused="% of the memory on node" in text,
        used_gb=float(usage[1]) if usage else None,
        total_gb=float(usage[2]) if usage else None,
        threshold=limit / 100 if limit and threshold and not threshold[1] else limit,
        store_gb=sum(map(int, _IN_STORE.findall(text)[:2])) / 2**30,
        victims=[_victim(part, worker_id) for part in victims],
        consumers=_consumers(text),
    )


def _victim(text: str, worker_id: str) -> Victim:
    memory = _find(rf"memory used=({_NUMBER})", text)
    return Victim(
        name=_find(r"name=([^,]+)", text),
        is_actor=bool(re.search(r"actor ID|\(Actor|\.__init__", text)),
        pid=int(_find(r"\bpid=(\d{1,9})", text) or 0),
        worker_id=_find(r"worker ID=([0-9a-f]+)", text) or worker_id,
        actor_id=_find(r"actor ID[:=] ?([0-9a-f]{32})", text),
        job_id=_find(r"job ID=(\w+)", text),
        gb=float(memory) if memory else None,
    )


def _consumers(text: str) -> list[Consumer]:
    rows: list[Consumer] = []
    for line in _find(r"(?s)[Tt]op 10 memory (?:users|consumers)(.+)", text).splitlines():
        if row := _CONSUMER.match(line):
            rows.append(Consumer(int(row["pid"]), float(row["gb"]), row["command"].strip()))
        elif rows and line.strip():
            break
    return rows


def _find(regex: str, text: str) -> str:
    match = re.search(regex, text)
    return next(filter(None, match.groups())) if match else ""
