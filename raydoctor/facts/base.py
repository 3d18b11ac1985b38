"""`Facts` holds a bundle and what has been parsed from it. Each view is a function of it, computed once."""

from collections.abc import Callable, Sequence
from functools import cached_property, wraps
from typing import TypeVar, cast

from raydoctor.bundle.model import Bundle
from raydoctor.logs.lines.clock import Clock
from raydoctor.logs.model import Hit, Pattern
from raydoctor.logs.scanner import Scan, scan

T = TypeVar("T")


class Missing(Exception):
    """A view cannot be made from this input. The message completes "not checked: ..."."""


class Absent(Missing):
    """The input does not have a source at all, such as "logs" or "task table"."""

    def __init__(self, source: str) -> None:
        super().__init__(source)
        self.source = source

    def __str__(self) -> str:
        return f"the input has no {self.source}"


class Facts:
    def __init__(self, bundle: Bundle, patterns: Sequence[Pattern]) -> None:
        self.bundle = bundle
        self.clock = Clock(bundle.manifest)
        # Members that could not be read or understood, with the reason.
        self.problems: dict[str, str] = {}
        # Why the views that were read since this was last cleared are incomplete.
        self.partial: set[str] = set()
        self._patterns = patterns
        self._views: dict[Callable[[Facts], object], tuple[object, set[str]]] = {}

    def note_partial(self, reason: str) -> None:
        """Record that a view is incomplete. Every rule that reads the view reports the reason."""
        self.partial.add(reason)

    @cached_property
    def scan(self) -> Scan:
        result = scan([m for m in self.bundle.members if m.is_log], self._patterns, self.clock)
        self.problems.update(result.problems)
        return result

    def hits(self, pattern: Pattern) -> list[Hit]:
        """Return the pattern's matches in file order, from the one pass over all logs."""
        if not any(member.is_log for member in self.bundle.members):
            raise Absent("logs")
        return self.scan.hits[pattern]

    def any_hits(self, *patterns: Pattern) -> list[Hit]:
        """Like `hits`, for lines that only add to another source: an input without logs has none."""
        try:
            return [hit for pattern in patterns for hit in self.hits(pattern)]
        except Absent:
            return []


def view(parse: Callable[[Facts], T]) -> Callable[[Facts], T]:
    """Compute a view at most once per `Facts`, also when it turns out to be `Missing`."""

    @wraps(parse)
    def cached(facts: Facts) -> T:
        if parse not in facts._views:
            outer, facts.partial = facts.partial, set()
            try:
                facts._views[parse] = parse(facts), facts.partial
            except Missing as missing:
                facts._views[parse] = missing, set()
            finally:
                facts.partial = outer
        result, partial = facts._views[parse]
        facts.partial |= partial
        if isinstance(result, Missing):
            raise type(result)(*result.args)
        return cast(T, result)

    return cached


def optional(parse: Callable[[Facts], list[T]], facts: Facts) -> list[T]:
    """Return a view's rows, or no rows if its source is missing."""
    try:
        return parse(facts)
    except Missing:
        return []
