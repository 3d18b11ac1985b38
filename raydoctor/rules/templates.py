"""Fill a signature's title, summary, remedy and key with its captures.

`{name}` is a capture, and `{name|text}` gives the text to use without it. A `[[part]]` is left out unless
all of its captures are known. `{name:bytes}` and `{name:ms}` put a number in handier units. Line breaks
count as spaces.
"""

import re
from collections.abc import Callable, Mapping

from raydoctor.phrases import duration, size
from raydoctor.text.lazy_regex import lazy_regex

_UNITS: dict[str, Callable[[float], str]] = {"bytes": size, "ms": lambda ms: duration(ms / 1000)}
_NUMBER = lazy_regex(r"\d{1,20}(?:\.\d+)?(?:e\+?\d\d?)?")
_CAPTURE = lazy_regex(r"\{(?P<name>\w+)(?::(?P<unit>bytes|ms))?(?:\|(?P<default>[^{}]*))?\}")
_OPTIONAL_PART = lazy_regex(r"\[\[(.*?)\]\](?!\])", re.DOTALL)


def fill(template: str, captures: Mapping[str, str]) -> str:
    def keep_if_known(part: re.Match[str]) -> str:
        return part[1] if needed_names(part[1]) <= captures.keys() else ""

    text = " ".join(_OPTIONAL_PART.sub(keep_if_known, template).split())
    # A quoted message brings its own full stop.
    return _CAPTURE.sub(lambda found: _value(found, captures), text).replace(".`.", "`.")


def names(template: str) -> set[str]:
    return {found["name"] for found in _CAPTURE.finditer(template)}


def needed_names(template: str) -> set[str]:
    """Return the captures that the text requires."""
    captures = _CAPTURE.finditer(_OPTIONAL_PART.sub("", template))
    return {found["name"] for found in captures if found["default"] is None}


def _value(capture: re.Match[str], captures: Mapping[str, str]) -> str:
    value = captures.get(capture["name"])
    if value is None:
        return "?" if capture["default"] is None else capture["default"]
    return _UNITS[capture["unit"]](float(value)) if capture["unit"] and _NUMBER.fullmatch(value) else value
