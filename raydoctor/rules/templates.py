"""The texts of a signature.

`{name}` is a capture, and `{name|text}` gives the text to use without it. A `[[part]]` is left out unless
all of its captures are known. Line breaks count as spaces.
"""

import re
from collections.abc import Mapping

_CAPTURE = re.compile(r"\{(?P<name>\w+)(?:\|(?P<default>[^{}]*))?\}")
_OPTIONAL_PART = re.compile(r"\[\[(.*?)\]\](?!\])", re.DOTALL)


def fill(template: str, captures: Mapping[str, str]) -> str:
    def keep_if_known(part: re.Match[str]) -> str:
        return part[1] if needed_names(part[1]) <= captures.keys() else ""

    text = " ".join(_OPTIONAL_PART.sub(keep_if_known, template).split())
    return _CAPTURE.sub(lambda found: captures.get(found["name"], _default(found)), text)


def names(template: str) -> set[str]:
    return {found["name"] for found in _CAPTURE.finditer(template)}


def needed_names(template: str) -> set[str]:
    """The captures without which the text has a hole."""
    captures = _CAPTURE.finditer(_OPTIONAL_PART.sub("", template))
    return {found["name"] for found in captures if found["default"] is None}


def _default(capture: re.Match[str]) -> str:
    return "?" if capture["default"] is None else capture["default"]
