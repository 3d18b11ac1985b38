"""The one interface that every way of reaching a host implements."""

from collections.abc import Generator
from typing import Protocol

from raydoctor.probe.protocol import Frame, Json


class TransportError(Exception):
    """The host was not reached, or stopped answering."""


class Transport(Protocol):
    # As `--via` names it.
    @property
    def via(self) -> str: ...

    def ask(self, request: Json, seconds: float) -> Generator[Frame, None, None]:
        """Run one probe step and yield its frames. Raises `TransportError` after `seconds` at the latest."""

    def close(self) -> None:
        """End whatever is still running. Called from another thread on Ctrl-C."""
