"""Processes and their CPU use, from pasted output of `ps`, `top` and `perf`."""

from typing import Literal

from msgspec import Struct

from raydoctor.bundle.model import Member
from raydoctor.facts.base import Absent, Facts, view
from raydoctor.facts.pasted import pastes
from raydoctor.facts.processes.rows import Process
from raydoctor.logs.evidence import Evidence
from raydoctor.logs.model import scan_for
from raydoctor.parsers import perf_output, process_listing

_TOP_SUMMARY = scan_for(
    " zombie", regex=r"Tasks: .{1,80} stopped, +(?P<count>\d{2,9}) zombie", files=("*.txt",)
)


class ThreadUsage(Struct, frozen=True):
    tool: Literal["perf", "top"]
    name: str
    # For top, the percent of one core. For perf, the percent of all the time in the profile.
    percent: float
    evidence: Evidence


@view
def _listings(facts: Facts) -> list[tuple[Member, process_listing.Listing]]:
    return [(paste.member, found) for paste in pastes(facts) for found in process_listing.parse(paste.lines)]


def pasted_processes(facts: Facts) -> list[list[Process]]:
    """Return one list for each pasted process table."""
    tables = ((member, listing) for member, listing in _listings(facts) if not listing.of_threads)
    return [[_process(row, member) for row in listing.rows] for member, listing in tables]


def _process(row: process_listing.Row, member: Member) -> Process:
    evidence, name = row.line.cite(member), row.name
    return Process(
        pid=row.pid,
        ppid=row.ppid,
        name=name,
        command=row.command,
        role=name if name in ("raylet", "gcs_server") else "worker" if name.startswith("ray::") else "",
        state=row.state,
        cpu_percent=row.cpu_percent,
        rss=row.rss,
        shared=row.shared,
        cited_file=evidence.file,
        cited_line=evidence.line,
        cited_text=evidence.text.rstrip(),
    )


@view
def pasted_thread_usage(facts: Facts) -> list[ThreadUsage]:
    usage = [
        ThreadUsage("perf", share.name, share.percent, share.line.cite(paste.member))
        for paste in pastes(facts)
        for share in perf_output.parse(paste.lines)
    ]
    usage += [
        ThreadUsage("top", row.name, row.cpu_percent or 0, _process(row, member).cite_row())
        for member, listing in _listings(facts)
        if listing.of_threads
        for row in listing.rows
    ]
    if not usage:
        raise Absent("CPU time per thread")
    return usage


def zombies_counted_by_top(facts: Facts) -> list[tuple[int, Evidence]]:
    return [(int(hit.groups["count"]), hit.cite()) for hit in facts.hits(_TOP_SUMMARY)]
