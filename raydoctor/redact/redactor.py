"""Masks secrets in text, streams and JSON values."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import Literal

from raydoctor.errors import RaydoctorError

_NAMED = re.compile(rb"""(?i)((?:password|secret|_token|api_key)["']?[=:] ?["']?)[^\s"',\\]+""")


class RedactionError(RaydoctorError):
    """Content could not be masked, and so must be left out."""


class Redactor:
    """Learn first, from the small sources; then mask, from any thread."""

    def __init__(self, patterns: Sequence[str] = (), anonymize: bool = False) -> None:
        self.stand_ins: dict[str, str] = {}
        self.masked: Counter[str] = Counter()
        self._values: set[bytes] = set()

    def learn_secret(self, value: str) -> None:
        """Remove this value wherever it appears."""
        self._values.add(value.encode())

    def learn_identity(self, kind: Literal["host", "user"], value: str) -> None:
        """Give this name a stand-in, when anonymizing."""

    def learn(self, source: object) -> None:
        """Find secrets in text or in a JSON value, to remove them wherever else they appear."""
        for match in _NAMED.finditer(str(source).encode(errors="replace")):
            if len(value := match[0][len(match[1]) :]) >= 10:
                self._values.add(value)

    def stream(self, chunks: Iterable[bytes]) -> Iterator[bytes]:
        rest = b""
        for chunk in chunks:
            lines, newline, rest = (rest + chunk).rpartition(b"\n")
            yield self._mask(lines + newline)
        yield self._mask(rest)

    def text(self, text: str) -> str:
        return self._mask(text.encode(errors="replace")).decode(errors="replace")

    def json(self, value: object) -> object:
        if isinstance(value, dict):
            return {key: self.json(item) for key, item in value.items()}
        if isinstance(value, list):
            return [self.json(item) for item in value]
        return self.text(value) if isinstance(value, str) else value

    def _mask(self, data: bytes) -> bytes:
        for value in self._values:
            data = data.replace(value, b"[masked]")
        data, count = _NAMED.subn(rb"\1[masked]", data)
        self.masked["named"] += count
        return data
