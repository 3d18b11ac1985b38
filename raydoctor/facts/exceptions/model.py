"""A traceback, with where and when it was found."""

from functools import cached_property

from msgspec import Struct

from raydoctor.bundle.model import Member
from raydoctor.facts.state.recorded_errors import ReportedError
from raydoctor.logs.evidence import Evidence, Position, excerpt
from raydoctor.logs.model import Line
from raydoctor.logs.templates import template
from raydoctor.parsers.traceback.context import DEATHS
from raydoctor.parsers.traceback.model import ExceptionChain
from raydoctor.phrases import shorten

_CUT_OFF = "An exception whose name is cut off"


class LoggedException(Struct, eq=False, dict=True):
    """It comes from a log, which is `member`, or from a row of a state table, which is `record`."""

    chain: ExceptionChain
    member: Member | None = None
    record: ReportedError | None = None
    # How often the input holds it. Of many copies, only a few are parsed.
    count: int = 1

    @cached_property
    def key(self) -> str:
        """The same for every copy and repeat of one exception."""
        return template(str(self.chain.root) or _CUT_OFF)

    @property
    def line(self) -> Line:
        """The line that names the root exception."""
        return next(iter(self.chain.root.lines), self.chain.last_line)

    @property
    def job(self) -> str | None:
        """A job id or a submission id."""
        return str(self.record.about.get("job") or "") or None if self.record else self.line.job

    @property
    def pid(self) -> int | None:
        """The process that raised the root exception."""
        return (self.chain.task and self.chain.task.pid) or self.line.origin.pid

    @property
    def time(self) -> float | None:
        return self.record.time if self.record else self.line.time

    @cached_property
    def evidence(self) -> Evidence:
        return self.cite(self.line)

    @property
    def position(self) -> Position:
        return self.evidence.position

    @property
    def is_from_worker(self) -> bool:
        """Whether a worker printed it, either in its own log or through the driver."""
        return bool(self.line.origin.pid or self.line.origin.name) and not self.chain.from_notebook

    @cached_property
    def message_lines(self) -> list[Evidence]:
        """Every line of it on which another rule may have recognised the error."""
        chain = self.chain
        # A program that reports another error as its actor's death has not lost the actor.
        later = chain.exceptions[chain.exceptions.index(chain.root) + 1 :]
        told = [e for e in chain.exceptions if not (e.type in DEATHS and e in later)]
        lines = [line for e in told if e not in chain.expected for line in e.lines]
        return [self.cite(line) for line in (chain.first_line, *lines)]

    @property
    def where(self) -> str:
        """Such as " in normalize (etl/clean.py:88), task normalize, rank 3". It may be empty."""
        chain, origin = self.chain, self.line.origin
        name = (
            chain.task.name if chain.task else origin.name if origin.pid and chain.root.rank is None else None
        )
        is_actor = bool(chain.task and (chain.task.actor_id or chain.task.is_constructor))
        kind = "actor" if is_actor else "task" if chain.task else "worker"
        rank = origin.rank if chain.root.rank is None else chain.root.rank
        parts = [chain.place, name and f"{kind} {shorten(name, 80)}", rank is not None and f"rank {rank}"]
        return " in " * any(parts) + ", ".join(shorten(str(part), 160) for part in parts if part)

    def describe(self, limit: int = 200, *, names_worker: bool = True) -> str:
        """Return the exception, cut to about `limit` characters, and where it was raised."""
        text = str(self.chain.root) or _CUT_OFF
        # A long path or address is cut rather than left out with all that follows it.
        cut = text[: max(text.rfind(" ", limit // 2, limit), 0) or limit]
        text = text.rstrip(".") if len(text) <= limit else f"{cut} [...]"
        where = self.where if names_worker else f" in {self.chain.place}" * bool(self.chain.place)
        # Without a comma, "low on memory in main" would read as one message.
        return text + "," * bool(where and " " in text and text[-1].isalnum()) + where

    def cite(self, line: Line) -> Evidence:
        if self.member:
            return line.cite(self.member)
        assert self.record
        return Evidence(self.record.cited_file, self.record.cited_line, excerpt(line.text.strip()))
