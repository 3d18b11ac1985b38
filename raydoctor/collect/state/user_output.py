"""--no-user-logs: tables quote the user's output too."""

import re
from collections.abc import Iterator

from raydoctor.probe.protocol import Json

# A failed job's message ends with the last lines of its own output. KubeRay repeats it in several places.
_QUOTED_OUTPUT = re.compile(r"(last available logs[^\n]*\n).*", re.DOTALL)


def drop_quoted_output(table: object) -> None:
    for record in _records(table):
        if isinstance(record.get("message"), str):
            record["message"] = _QUOTED_OUTPUT.sub(r"\1[left out by --no-user-logs]", record["message"])


def drop_termination_messages(pods: object) -> None:
    """Each can be the end of its container's log."""
    for record in _records(pods):
        if isinstance(record.get("terminated"), dict):
            record["terminated"].pop("message", None)


def _records(value: object) -> Iterator[Json]:
    pending = [value]
    while pending:
        value = pending.pop()
        if isinstance(value, dict):
            yield value
            pending += value.values()
        elif isinstance(value, list):
            pending += value
