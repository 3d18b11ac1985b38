"""The one interface that every way of reaching a host implements."""

from collections.abc import Generator
from typing import Protocol

from raydoctor.probe.protocol import Frame, Json

STOPPED = "collection was stopped"


class TransportError(Exception):
    """The host was not reached, or stopped answering."""


class Closable(Protocol):
    def close(self) -> None:
        """End whatever is still running. Called from another thread on Ctrl-C."""


class Transport(Closable, Protocol):
    # As `--via` names it, or "exec".
    @property
    def via(self) -> str: ...

    def ask(self, request: Json, seconds: float) -> Generator[Frame, None, None]:
        """Run one probe step and yield its frames. Raises `TransportError` after `seconds` at the latest.

        A request with "clock" set also yields the host's `clock_offset` and `clock_error` as info.
        """
