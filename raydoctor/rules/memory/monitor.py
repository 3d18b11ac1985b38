"""oom-ray-monitor: which workers Ray killed, and which processes had the memory."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from raydoctor.facts.base import Facts, optional
from raydoctor.facts.failures.oom_kills import MonitorKill, monitor_kills
from raydoctor.facts.processes.identity import ProcessIdentity
from raydoctor.facts.processes.tables import processes
from raydoctor.facts.processes.worker_lookup import roster
from raydoctor.parsers.failures.memory_monitor import Consumer, MonitorReport
from raydoctor.phrases import capitalized, plural, shorten
from raydoctor.rules.base import Observation, check
from raydoctor.rules.crashes.descriptions import about_process, described, kind_of
from raydoctor.rules.memory.growth import describe_growth

# The share of the used memory above which one process, or the idle workers together, are the cause.
_DOMINANT = 0.4
# Ray lists ten processes. Below this share, they do not explain where the memory went.
_LISTED, _EXPLAINED = 10, 0.3
# The least share for which the process that stands out in the list is named.
_NOTICEABLE = 0.1
# A peak is mentioned if it is this many times the size at the kill.
_ABOVE = 1.05

_SERVICES = (
    (r"gcs_server", "the GCS server"),
    (r"raylet/raylet|^raylet", "the raylet"),
    (r"ray/dashboard/|ray-dashboard|ray::DashboardAgent", "the dashboard or its agent"),
)


class _Culprit(NamedTuple):
    # Such as "Actor Embedder held 9 GB". Empty where the report shows no culprit.
    clause: str = ""
    explanation: str = ""
    remedy: str = ""
    pid: int = 0
    # It leaks or is no worker, so a framework's settings for its workers would not help.
    is_apart: bool = False


@check("oom-ray-monitor")
def killed_workers(facts: Facts) -> Iterator[Observation]:
    for kill in sorted(monitor_kills(facts), key=lambda kill: (not kill.report.consumers, not kill.who.name)):
        who, report = kill.who, kill.report
        culprit = _culprit(facts, kill)
        done = f"{'refused a task in' if report.refused else 'killed'} {described(facts, who)}"
        held = f", which held {_gb(kill.own_gb)}" if kill.own_gb is not None else ""
        others = f", and {kill.count - 1:,} more" if kill.count > 1 else ""
        sentences = [f"Ray's memory monitor {done}{held}{others}.", _usage(report), culprit.explanation]
        observation = Observation(
            severity="error",
            title=_title(kill, culprit),
            summary=" ".join(filter(None, sentences)),
            remedy=culprit.remedy,
            knows_fix=culprit.is_apart,
            evidence=kill.evidence,
            repeats=kill.repeats,
            count=kill.count,
            details={
                "used_gb": report.used_gb,
                "total_gb": report.total_gb,
                "top_processes": [f"{c.gb:g} GB {c.command}" for c in report.consumers],
            },
        )
        yield about_process(facts, who, kill.time, observation)


def _title(kill: MonitorKill, culprit: _Culprit) -> str:
    who, victims = kill.who, kill.report.victims
    victim = kind_of(who) if who.name or kill.count == 1 else "workers"
    if culprit.clause and len(victims) > 1:
        is_among = any(each.pid == culprit.pid for each in victims)
        victim = (
            f"it and {plural(len(victims) - 1, 'other worker')}" if is_among else f"{len(victims)} workers"
        )
    elif culprit.pid and culprit.pid == who.pid:
        victim = "it"
    done = "refused to run a task" if kill.report.refused else f"killed {victim}"
    if culprit.clause:
        return f"{capitalized(culprit.clause)}, and Ray {done} because the node was out of memory"
    return f"Ray {done} because a node was out of memory"


def _gb(amount: float) -> str:
    return f"{amount:,.0f} GB" if amount >= 100 else f"{round(amount, 2):.3g} GB"


def _usage(report: MonitorReport) -> str:
    if not (report.used_gb and report.total_gb):
        return ""
    threshold = f", past the threshold of {100 * report.threshold:g}%" if report.threshold else ""
    return f"The node was using {report.used_gb:g} of {report.total_gb:g} GB{threshold}."


def _culprit(facts: Facts, kill: MonitorKill) -> _Culprit:
    """Find what had the memory: one process, many of one kind, idle workers or the object store."""
    report, used = kill.report, kill.report.used_gb or 0
    ranked = sorted(report.consumers, key=lambda consumer: -consumer.gb)
    if used and report.store_gb >= _DOMINANT * used and all(report.store_gb > c.gb for c in ranked):
        return _Culprit(
            f"the object store held {_gb(report.store_gb)}",
            "Killing workers frees none of the store's memory.",
            "Keep fewer objects alive at once, or lower `--object-store-memory` so that Ray spills sooner. "
            "While the job runs, `raydoctor collect` shows who holds the references.",
        )
    if not ranked:
        return _Culprit()
    top, listed = ranked[0], sum(consumer.gb for consumer in ranked)
    idle = sum(consumer.gb for consumer in ranked if consumer.command.startswith("ray::IDLE"))
    alike = [consumer for consumer in ranked if _name(consumer) == _name(top) and consumer.gb >= top.gb / 4]
    together = sum(consumer.gb for consumer in alike)
    largest = f"The largest process was {_name(top)} (pid {top.pid}) with {top.gb:g} GB"
    if used and idle >= _DOMINANT * used:
        return _Culprit(
            f"idle workers held {_gb(idle)}",
            "That memory is left over from tasks that have ended.",
            "Set `max_calls=1` on the tasks that use much memory, so that their workers exit and return it.",
        )
    # Programs outside Ray are not listed, so a worker can stand out in the list with less of the whole.
    stands_out = used and together >= max(listed / 2, _NOTICEABLE * used) and len(ranked) >= _LISTED
    is_many = len(alike) > 1 and top.command.startswith("ray::") and not _service(top)
    if is_many and (stands_out or together >= _EXPLAINED * used > 0) and top.gb < 0.7 * together:
        count = f"{'at least ' * (len(alike) == _LISTED)}{len(alike)}"
        return _Culprit(
            f"{count} processes of {_name(top)} held {_gb(together)}",
            f"{largest}.",
            f"Run fewer of {_name(top)} on each node: raise its `num_cpus`, or give it `memory=` of at least "
            f"{top.gb:g} GB.",
        )
    if stands_out or top.gb >= _DOMINANT * used > 0:
        return _one_process(facts, kill, top, largest)
    # A list that was pasted in part says nothing about the other processes.
    if listed < _EXPLAINED * used and len(ranked) >= _LISTED:
        return _Culprit(
            explanation=f"{largest}, and the ten largest hold only {_gb(listed)} together.",
            remedy="The memory is spread over many processes, or is not theirs: count the workers on that "
            "node, and check the object store and other files in `df -h /dev/shm`, and programs outside "
            "Ray's container.",
        )
    return _Culprit(explanation=f"{largest}.")


def _one_process(facts: Facts, kill: MonitorKill, top: Consumer, largest: str) -> _Culprit:
    place = ProcessIdentity(pid=top.pid, address=kill.who.address, host=kill.who.host)
    alive = roster(facts).running(top.pid, place.address, place.host)
    who = alive if alive.role else roster(facts).complete(place)
    # A worker's title says what it ran then, and the tables only what it ran last.
    is_named = who.role == "driver" or (who.name and top.command.startswith(f"ray::{who.name}"))
    name = kind_of(who) if is_named else _name(top)
    grew = describe_growth(facts, place, kill.time)
    spared = kill.who.pid and all(victim.pid != top.pid for victim in kill.report.victims)
    remedy = _shrink(top)
    if grew and top.command.startswith("ray::") and not _service(top):
        remedy = (
            f"Find what {name} keeps adding to, such as a list or a cache, with `memray` or `tracemalloc`. "
            "While it grows, a larger node only delays the kill."
        )
    peak = _peak_gb(facts, who, kill.time)
    peaked = f" ({_gb(peak)} at its peak)" if peak > _ABOVE * top.gb else ""
    return _Culprit(
        f"{name} {grew or f'held {_gb(top.gb)}{peaked}'}",
        f"{largest}{peaked}{', not the one killed' if spared else ''}.",
        remedy,
        top.pid,
        bool(grew or _service(top)) or not top.command.startswith("ray::"),
    )


def _peak_gb(facts: Facts, who: ProcessIdentity, time: float | None) -> float:
    """Return the most that a process has held, in the unit of Ray's report, or 0 unless it still runs."""
    for process in optional(processes, facts):
        is_same = (process.host, process.pid) == (who.host, who.pid)
        # A later process may have got the same pid.
        if is_same and process.started and facts.clock.from_epoch(who.host, process.started) < (time or 0):
            # The kernel's peak includes the object store's pages, and Ray's report does not.
            return ((process.peak_rss or 0) - (process.shared or 0)) / 2**30
    return 0


def _service(consumer: Consumer) -> str | None:
    return next((name for regex, name in _SERVICES if re.search(regex, consumer.command)), None)


def _name(consumer: Consumer) -> str:
    words = consumer.command.split()
    command = (
        words[0] if consumer.command.startswith("ray::") else " ".join(w.rpartition("/")[2] for w in words)
    )
    return _service(consumer) or f"`{shorten(command, 60)}`"


def _shrink(top: Consumer) -> str:
    name = _name(top)
    if _service(top):
        return (
            f"The memory is held by {name}, not by a task. Give that node more memory, keep work off a head "
            "node with `--num-cpus=0`, and try the latest Ray release."
        )
    if top.command.startswith("ray::"):
        return (
            f"Make {name} hold less at once, or give it a larger node. That will not cure a leak: "
            "`raydoctor watch` shows whether it grows steadily, and `memray` where it allocates."
        )
    return (
        f"{name} is not a worker, so killing workers cannot help. Make it hold less, or move it off this"
        " node."
    )
