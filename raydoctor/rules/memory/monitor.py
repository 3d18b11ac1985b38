"""oom-ray-monitor: who was killed, and who had the memory."""

import re
from collections.abc import Iterator

from raydoctor.facts.base import Facts
from raydoctor.facts.failures.memory_monitor_kills import Consumer, MonitorKill, monitor_kills
from raydoctor.phrases import plural, shorten
from raydoctor.rules.base import Observation, check, subjects_of_process
from raydoctor.rules.crashes.wording import described, identity, kind_of, places

# The share of the used memory above which one process, or the idle workers together, are to blame.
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
    for kill in sorted(monitor_kills(facts), key=lambda kill: (not kill.consumers, not kill.who.name)):
        who = kill.who
        blame, remedy = _blame(kill)
        done = f"{'refused a task in' if kill.refused else 'killed'} {described(facts, who)}"
        verb = "refused to run" if kill.refused else "killed"
        victim = "a task" if kill.refused else kind_of(who) if who.name or kill.count == 1 else "workers"
        held = f", which held {kill.own_gb:.3g} GB" if kill.own_gb is not None else ""
        others = f", and {kill.count - 1:,} more" if kill.count > 1 else ""
        yield Observation(
            severity="error",
            title=f"Ray {verb} {victim} because a node was out of memory",
            summary=" ".join(
                filter(None, [f"Ray's memory monitor {done}{held}{others}.", _usage(kill), blame])
            ),
            remedy=remedy,
            evidence=kill.evidence,
            repeats=kill.repeats,
            subjects=subjects_of_process(who),
            nodes=places(facts, who),
            count=kill.count,
            first_seen=kill.time,
            last_seen=kill.time,
            details={
                "used_gb": kill.used_gb,
                "total_gb": kill.total_gb,
                "top_processes": [f"{c.gb:g} GB {c.command}" for c in kill.consumers],
                **identity(who),
            },
        )


def _usage(kill: MonitorKill) -> str:
    if not (kill.used_gb and kill.total_gb):
        return ""
    threshold = f", past the threshold of {100 * kill.threshold:g}%" if kill.threshold else ""
    return f"The node was using {kill.used_gb:g} of {kill.total_gb:g} GB{threshold}."


def _blame(kill: MonitorKill) -> tuple[str, str]:
    """What the list of the largest processes shows, and what to do about that."""
    if not kill.consumers:
        return "", ""
    top = max(kill.consumers, key=lambda consumer: consumer.gb)
    listed = sum(consumer.gb for consumer in kill.consumers)
    idle = sum(consumer.gb for consumer in kill.consumers if consumer.command.startswith("ray::IDLE"))
    largest = f"The largest process was {_name(top)} (pid {top.pid}) with {top.gb:g} GB"
    if not kill.used_gb:
        return f"{largest}.", ""
    if idle >= _DOMINANT * kill.used_gb:
        return (
            f"Idle workers hold {idle:.3g} GB of that, left over from tasks that have ended.",
            "Set `max_calls=1` on the tasks that use much memory, so that their workers exit and return it.",
        )
    if top.gb >= _DOMINANT * kill.used_gb:
        return (
            f"{largest}{'' if top.pid == kill.who.pid or not kill.who.pid else ', not the one killed'}.",
            _shrink(top),
        )
    # A list that was pasted in part says nothing of the rest.
    if listed < _EXPLAINED * kill.used_gb and len(kill.consumers) >= 10:
        return (
            f"{largest}, and the ten largest hold only {listed:.3g} GB together.",
            (
                "The memory is spread over many processes, or is not theirs: count the workers on that node,"
                " and check the object store and other files in `df -h /dev/shm`, and programs outside Ray's"
                " container."
            ),
        )
    alike = [consumer for consumer in kill.consumers if _name(consumer) == _name(top)]
    if len(alike) > 1 and _name(top).startswith("`ray::"):
        together = sum(consumer.gb for consumer in alike)
        return (
            f"{plural(len(alike), 'process', 'processes')} of {_name(top)} held {together:.3g} GB.",
            (
                f"Run fewer of {_name(top)} on each node: raise its `num_cpus`, or give it `memory=` of at"
                f" least {top.gb:g} GB."
            ),
        )
    return f"{largest}.", ""


def _name(consumer: Consumer) -> str:
    service = next((name for regex, name in _SERVICES if re.search(regex, consumer.command)), None)
    words = consumer.command.split()
    command = (
        words[0] if consumer.command.startswith("ray::") else " ".join(w.rpartition("/")[2] for w in words)
    )
    return service or f"`{shorten(command, 60)}`"


def _shrink(top: Consumer) -> str:
    name = _name(top)
    if not name.startswith("`"):
        return (
            f"It is {name} that grew, not a task. Give that node more memory, keep work off a head node with "
            "`--num-cpus=0`, and try the latest Ray release."
        )
    if top.command.startswith("ray::"):
        return f"Make {name} hold less at once, or give it a larger node. `memray` shows where it allocates."
    return (
        f"{name} is not a worker, so killing workers cannot help. Make it hold less, or move it off this"
        " node."
    )
