"""Find the exception that a finding cites, and describe it as the report's JSON does."""

from collections.abc import Iterable

from msgspec import Struct

from raydoctor.facts.base import Facts, view
from raydoctor.facts.exceptions.chains import exception_chains
from raydoctor.facts.exceptions.model import LoggedException
from raydoctor.logs.evidence import Evidence
from raydoctor.parsers.traceback.model import Frame
from raydoctor.phrases import shorten

_MAX_MESSAGE = 4000


class ReportedFrame(Struct, frozen=True):
    file: str
    line: int | None
    function: str
    # The installed package that holds the file: "Python" for the standard library, null for the user's code.
    package: str | None
    source: str | None


class ReportedException(Struct, kw_only=True):
    """The exception with which a traceback began, without Ray's wrappers around it."""

    type: str
    message: str
    # The task or actor method that raised it, such as "Trainer.step", and the actor's class.
    task: str | None = None
    actor: str | None = None
    rank: int | None = None
    # In the process that raised it, outermost first.
    frames: list[ReportedFrame] = []


def cited_exception(facts: Facts, evidence: Iterable[Evidence]) -> LoggedException | None:
    """Return the traceback that holds the first of these lines to be in one."""
    return next(filter(None, map(_by_line(facts).get, evidence)), None)


def reported_exception(facts: Facts, evidence: Iterable[Evidence]) -> ReportedException | None:
    logged = cited_exception(facts, evidence)
    if logged is None or not logged.chain.root.type:
        return None
    root, task, origin = logged.chain.root, logged.chain.task, logged.line.origin
    is_actor = task and (task.actor_id or task.is_constructor)
    return ReportedException(
        type=root.type,
        message=shorten(root.message.strip(), _MAX_MESSAGE),
        task=task.name if task else None,
        actor=task.name.rpartition(".")[0] or None if task and is_actor else None,
        rank=origin.rank if root.rank is None else root.rank,
        frames=[_frame(frame) for frame in root.frames],
    )


def _frame(frame: Frame) -> ReportedFrame:
    source = frame.source.text.strip() if frame.source else None
    return ReportedFrame(frame.file, frame.line, frame.function, frame.package, source)


@view
def _by_line(facts: Facts) -> dict[Evidence, LoggedException]:
    return {
        cited.as_reported(): logged
        for logged in reversed(exception_chains(facts))
        for cited in (logged.evidence, *logged.message_lines)
    }
