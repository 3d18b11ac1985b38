"""A regular expression that a user wrote. A bad one gives a clear error, never a hang."""

from typing import TYPE_CHECKING

from raydoctor.errors import RaydoctorError
from raydoctor.phrases import shorten

if TYPE_CHECKING:
    from regex import Match

_SECONDS_PER_CALL = 1.0
_SECONDS_PER_CHARACTER = 2e-6


class SlowRegexError(RaydoctorError):
    """A user's pattern ran out of time."""


class UserRegex:
    """The syntax is Python's, with `^` and `$` at every line. `origin` says where the user wrote it."""

    def __init__(self, pattern: str, origin: str) -> None:
        # Unlike `re`, this engine can be given a deadline. Most runs never need it.
        import regex

        self.pattern = pattern
        self._described = f"{origin}: the pattern '{shorten(pattern, 80)}'"
        self._too_slow = False
        try:
            self._compiled = regex.compile(pattern, regex.MULTILINE)
        except (regex.error, ValueError, OverflowError, RecursionError) as error:
            raise RaydoctorError(f"{self._described} is not a valid regular expression: {error}.") from error
        self.groupindex = self._compiled.groupindex

    def search(self, text: str) -> "Match[str] | None":
        try:
            return self._compiled.search(text, timeout=self._allowance(text))
        except (TimeoutError, MemoryError) as error:
            raise self._give_up() from error

    def matches(self, text: str) -> "list[Match[str]]":
        try:
            return list(self._compiled.finditer(text, timeout=self._allowance(text), concurrent=True))
        except (TimeoutError, MemoryError) as error:
            raise self._give_up() from error

    def _allowance(self, text: str) -> float:
        # Otherwise each of a thousand files would wait out the deadline in turn.
        if self._too_slow:
            raise self._give_up()
        return _SECONDS_PER_CALL + len(text) * _SECONDS_PER_CHARACTER

    def _give_up(self) -> SlowRegexError:
        self._too_slow = True
        return SlowRegexError(
            f"{self._described} takes too long to match. "
            "Start it with a literal, and avoid repeats inside repeats, such as (a+)+."
        )
