"""The processes that hold GPU memory, whether collected or in a pasted `nvidia-smi`."""

from msgspec import Struct

from raydoctor.facts.base import Facts, optional, view
from raydoctor.facts.hosts.figures import hosts
from raydoctor.facts.pasted import pastes
from raydoctor.facts.processes.tables import processes
from raydoctor.logs.evidence import Evidence
from raydoctor.text.lazy_regex import lazy_regex

# "|  0  N/A  N/A  4121  C  ray::IDLE  9731MiB |"; older drivers have no instance columns.
_ROW = lazy_regex(r"\s(?P<pid>\d{1,9})\s+(?:M\+)?C(?:\+G)?\s+(?P<title>\S.{0,60}?)\s+(?P<mib>\d{1,9}) ?MiB")


class GpuUser(Struct):
    host: str | None
    pid: int
    title: str
    # On one GPU.
    memory: int
    evidence: Evidence


@view
def gpu_users(facts: Facts) -> list[GpuUser]:
    table = {(process.host, process.pid): process for process in optional(processes, facts)}
    collected = [
        GpuUser(host.name, user.pid, process.title, user.memory or 0, process.cite_row())
        for host in optional(hosts, facts)
        for gpu in host.gpus
        for user in gpu.processes
        if (process := table.get((host.name, user.pid))) and process.concerns_ray
    ]
    return collected + [
        GpuUser(None, int(row["pid"]), row["title"], int(row["mib"]) * 2**20, line.cite(paste.member))
        for paste in pastes(facts)
        for line in paste.lines
        if "MiB" in line.text and (row := _ROW.search(" ".join(["", *line.text[:300].split()])))
    ]
