"""Workers and actors that are gone, each with all that Ray said of it."""

import re
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

from raydoctor.facts.base import Facts, view
from raydoctor.facts.failures.death_reports import Notice, Source, notices
from raydoctor.facts.processes.identity import ProcessIdentity, by_process
from raydoctor.facts.processes.worker_lookup import roster

Manner = Literal[
    "intended",
    "memory-monitor",
    "constructor",
    "owner",
    "idle-node",
    "node",
    "sigterm",
    "exited",
    "vanished",
    "",
]

# The first that matches wins. Ray's lists of possible causes decide nothing.
_MANNERS: tuple[tuple[Manner, str], ...] = (
    ("owner", r"its owner has died"),
    ("memory-monitor", r"NODE_OUT_OF_MEMORY|running low on memory"),
    (
        "intended",
        r"INTENDED_|`ray\.kill`|killed by ray\.kill|all references to the actor|placement group was removed",
    ),
    ("constructor", r"USER_ERROR|CREATION_TASK_ERROR|in its creation task|in the initialization method"),
    ("idle-node", r"node that's idle|idle termination"),
    ("node", r"its node has died|actor's node was (?:terminated|preempted)|died by preemption"),
    ("sigterm", r"receives a SIGTERM"),
    ("exited", r"Worker exits (?:unexpectedly|with an exit code)"),
    ("vanished", r"SYSTEM_ERROR|connection error code|worker process has died"),
)


@dataclass
class Death:
    who: ProcessIdentity
    notices: list[Notice]

    @cached_property
    def manner(self) -> Manner:
        text = " ".join(notice.text for notice in self.notices)
        return next((manner for manner, regex in _MANNERS if re.search(regex, text)), "")

    @property
    def time(self) -> float | None:
        """The GCS and the raylet notice at once; a caller may ask much later."""
        prompt = [n.time for n in self.notices if n.time and n.source in ("gcs", "raylet")]
        return min(prompt or [n.time for n in self.notices if n.time], default=None)

    @property
    def detail(self) -> str:
        return self.find(r"(?:Worker exit detail: |exit_detail = )(.+)")

    def find(self, regex: str) -> str:
        return next((match[1] for n in self.notices if (match := re.search(regex, n.text))), "")

    def told_by(self, *sources: Source) -> bool:
        return any(notice.source in sources for notice in self.notices)


@view
def deaths(facts: Facts) -> list[Death]:
    named = [replace(notice, who=roster(facts).complete(notice.who)) for notice in notices(facts)]
    return [Death(who, group) for who, group in by_process(named, lambda notice: notice.who)]
