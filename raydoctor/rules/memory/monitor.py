"""oom-ray-monitor: which workers Ray killed, and which processes had the memory."""

import re
from collections.abc import Iterator

from raydoctor.facts.base import Facts
from raydoctor.facts.failures.oom_kills import monitor_kills
from raydoctor.parsers.failures.memory_monitor import Consumer, MonitorReport
from raydoctor.phrases import plural, shorten
from raydoctor.rules.base import Observation, check
from raydoctor.rules.crashes.descriptions import about_process, described, kind_of

# The share of the used memory above which one process, or the idle workers together, are the cause.
_DOMINANT = 0.4
# Ray lists ten processes. Below this share, they do not explain where the memory went.
_EXPLAINED = 0.3

_SERVICES = (
    (r"gcs_server", "the GCS server"),
    (r"raylet/raylet|^raylet", "the raylet"),
    (r"ray/dashboard/|ray-dashboard|ray::DashboardAgent", "the dashboard or its agent"),
)


@check("oom-ray-monitor")
def killed_workers(facts: Facts) -> Iterator[Observation]:
    for kill in sorted(monitor_kills(facts), key=lambda kill: (not kill.report.consumers, not kill.who.name)):
        who, report = kill.who, kill.report
        explanation, remedy = _explain_usage(report, who.pid)
        done = f"{'refused a task in' if report.refused else 'killed'} {described(facts, who)}"
        verb = "refused to run" if report.refused else "killed"
        victim = "a task" if report.refused else kind_of(who) if who.name or kill.count == 1 else "workers"
        held = f", which held {_gb(kill.own_gb)}" if kill.own_gb is not None else ""
        others = f", and {kill.count - 1:,} more" if kill.count > 1 else ""
        observation = Observation(
            severity="error",
            title=f"Ray {verb} {victim} because a node was out of memory",
            summary=" ".join(
                filter(None, [f"Ray's memory monitor {done}{held}{others}.", _usage(report), explanation])
            ),
            remedy=remedy,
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


def _gb(amount: float) -> str:
    return f"{amount:,.0f} GB" if amount >= 100 else f"{round(amount, 2):.3g} GB"


def _usage(report: MonitorReport) -> str:
    if not (report.used_gb and report.total_gb):
        return ""
    threshold = f", past the threshold of {100 * report.threshold:g}%" if report.threshold else ""
    return f"The node was using {report.used_gb:g} of {report.total_gb:g} GB{threshold}."


def _explain_usage(report: MonitorReport, victim_pid: int) -> tuple[str, str]:
    """Return what the list of the largest processes shows, and the remedy for that."""
    if not report.consumers:
        return "", ""
    top = max(report.consumers, key=lambda consumer: consumer.gb)
    listed = sum(consumer.gb for consumer in report.consumers)
    idle = sum(consumer.gb for consumer in report.consumers if consumer.command.startswith("ray::IDLE"))
    largest = f"The largest process was {_name(top)} (pid {top.pid}) with {top.gb:g} GB"
    if not report.used_gb:
        return f"{largest}.", ""
    if idle >= _DOMINANT * report.used_gb:
        return (
            f"Idle workers hold {_gb(idle)} of that, left over from tasks that have ended.",
            "Set `max_calls=1` on the tasks that use much memory, so that their workers exit and return it.",
        )
    if top.gb >= _DOMINANT * report.used_gb:
        return (
            f"{largest}{'' if top.pid == victim_pid or not victim_pid else ', not the one killed'}.",
            _shrink(top),
        )
    # A list that was pasted in part says nothing about the other processes.
    if listed < _EXPLAINED * report.used_gb and len(report.consumers) >= 10:
        return (
            f"{largest}, and the ten largest hold only {_gb(listed)} together.",
            (
                "The memory is spread over many processes, or is not theirs: count the workers on that node,"
                " and check the object store and other files in `df -h /dev/shm`, and programs outside Ray's"
                " container."
            ),
        )
    alike = [consumer for consumer in report.consumers if _name(consumer) == _name(top)]
    if len(alike) > 1 and top.command.startswith("ray::") and not _service(top):
        together = sum(consumer.gb for consumer in alike)
        return (
            f"{plural(len(alike), 'process', 'processes')} of {_name(top)} held {_gb(together)}.",
            (
                f"Run fewer of {_name(top)} on each node: raise its `num_cpus`, or give it `memory=` of at"
                f" least {top.gb:g} GB."
            ),
        )
    return f"{largest}.", ""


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
            f"node with "
            "`--num-cpus=0`, and try the latest Ray release."
        )
    if top.command.startswith("ray::"):
        return f"Make {name} hold less at once, or give it a larger node. `memray` shows where it allocates."
    return (
        f"{name} is not a worker, so killing workers cannot help. Make it hold less, or move it off this"
        " node."
    )
