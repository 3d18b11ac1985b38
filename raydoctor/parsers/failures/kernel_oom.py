"""The kernel's report of an OOM kill, as `dmesg` prints it.

memory: usage 8388608kB, limit 8388608kB, failcnt 412
Memory cgroup out of memory: Killed process 511 (ray::Trainer) total-vm:9000000kB, anon-rss:8000000kB
"""

import re

from msgspec import Struct

from raydoctor.logs.evidence import Evidence
from raydoctor.logs.model import Hit, scan_for
from raydoctor.text.lazy_regex import lazy_regex

# One kill is logged in several of these forms. The last is from Kubernetes.
KILL = scan_for(
    *("Killed process ", "Kill process ", "reaped process ", "oom-kill:constraint=", "victim process: "),
    regex=r"(?:Kill(?:ed)?|reaped) process (?P<pid>\d{1,9})(?:, UID \d+,)? \((?P<name>[^()]{1,40})\)"
    r"|(?:,task=|victim process: )(?P<task>[^,]{1,40}), ?pid[=:] ?(?P<task_pid>\d{1,9})",
    before=3,
)
LIMIT = scan_for("memory: usage ", regex=r"\bmemory: usage \d+kB, limit (?P<kb>\d{1,12})kB")
_RESIDENT = lazy_regex(r"(?:anon|file|shmem)-rss: ?(\d{1,12})kB")
# The kernel lists every task of the group between its limit and the kill.
_REPORT_LINES = 2000


class KernelKill(Struct):
    # Its most informative line.
    hit: Hit
    pid: int
    # At most 15 bytes of the process's title.
    name: str
    resident: int
    # True for a cgroup's limit, False for the machine's memory, None if the log does not say.
    in_cgroup: bool | None
    limit: int | None
    evidence: list[Evidence]


def parse_kills(kills: list[Hit], limits: list[Hit]) -> list[KernelKill]:
    reports: dict[tuple[str, int], list[Hit]] = {}
    for hit in kills:
        pid = int(hit.groups.get("pid") or hit.groups["task_pid"])
        reports.setdefault((hit.member.path, pid), []).append(hit)
    return [_kill(pid, hits, limits) for (_, pid), hits in reports.items()]


def _kill(pid: int, hits: list[Hit], limits: list[Hit]) -> KernelKill:
    hit = max(hits, key=lambda hit: "Killed process" in hit.line.text)
    text = "\n".join(each.window for each in hits)
    in_cgroup = None
    if re.search("cgroup out of memory|CONSTRAINT_MEMCG|Out of memory|CONSTRAINT_NONE", text):
        in_cgroup = "Out of memory" not in hit.line.text and bool(re.search("cgroup out of|MEMCG", text))
    limits = [
        limit
        for limit in limits
        if limit.member is hit.member
        and limit.line.position < hit.line.position
        and limit.line.position.lines_to(hit.line.position) < _REPORT_LINES
    ][-1:] * bool(in_cgroup)
    return KernelKill(
        hit=hit,
        pid=pid,
        name=hit.groups.get("name") or hit.groups["task"],
        resident=sum(map(int, _RESIDENT.findall(hit.line.text))) * 1024,
        in_cgroup=in_cgroup,
        limit=int(limits[0].groups["kb"]) * 1024 if limits else None,
        evidence=[hit.cite(), *(limit.cite() for limit in limits)],
    )
