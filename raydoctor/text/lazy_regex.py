"""Regular expressions that compile on first use. A short analysis imports hundreds, and uses few."""

import re
from typing import AnyStr, cast


class LazyRegex:
    def __init__(self, pattern: str | bytes, flags: int) -> None:
        self.pattern, self._flags = pattern, flags

    def __getattr__(self, name: str) -> object:
        # Kept on the instance, so that only the first use of each method comes here.
        value = vars(self)[name] = getattr(re.compile(self.pattern, self._flags), name)
        return value


def lazy_regex(pattern: AnyStr, flags: int = 0) -> re.Pattern[AnyStr]:
    """Use in place of `re.compile` at the top of a module. Call its methods: `re`'s functions refuse it."""
    return cast("re.Pattern[AnyStr]", LazyRegex(pattern, flags))
