"""The interface that every transport implements."""

from collections.abc import Generator
from typing import Protocol

from raydoctor.probe.protocol import Json, WireFrame

STOPPED = "collection was stopped"


class TransportError(Exception):
    """The host was not reached, or stopped answering."""


class Closable(Protocol):
    def close(self) -> None:
        """End whatever is still running. On Ctrl-C this is called from another thread."""


class Transport(Closable, Protocol):
    """Runs the probe's steps on one host."""

    # The name that the manifest and messages use. No code should branch on it.
    via: str
    # The host is this machine, so it has the same clock and files.
    is_local: bool = False
    # False if the transport only imitates the probe's steps, with less data.
    runs_probe: bool = True
    # The host's name in the bundle, if that is not its own host name.
    host_name: str | None = None

    def ask(self, request: Json, seconds: float) -> Generator[WireFrame, None, None]:
        """Run one probe step and yield its frames. Raise `TransportError` after `seconds` at the latest.

        A request with "clock" set also yields the host's `clock_offset` and `clock_error` as info.
        """


def too_slow(seconds: float) -> str:
    return f"not done in {seconds:.0f} s; a longer --timeout may help"
