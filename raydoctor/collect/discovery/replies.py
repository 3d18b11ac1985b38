"""Ask the probe for a step's small results, and hold them until all secrets are known."""

from contextlib import suppress
from dataclasses import dataclass, field

import msgspec

from raydoctor.bundle.manifest import Outcome
from raydoctor.collect.transports.base import Transport, TransportError
from raydoctor.probe.protocol import Json, WireFrame
from raydoctor.redact.redactor import RedactionError, Redactor

# The probe gets this share of its transport's timeout, so that it has time to report what was late.
_PROBE_SHARE = 0.85
TOO_LATE = "time ran out before its turn; a longer --timeout may help"


@dataclass
class Reply:
    files: dict[str, WireFrame] = field(default_factory=dict)
    info: Json = field(default_factory=dict)
    outcomes: list[Outcome] = field(default_factory=list)
    # Why the transport failed, if it did. The frames that arrived before are still valid.
    failure: str | None = None

    def take(self, frame: WireFrame, redactor: Redactor) -> None:
        if frame.kind in ("json", "text"):
            self.files[frame.meta["name"]] = frame
        if frame.kind in ("json", "learn"):
            # The writer fails in the same way, and then records the file as a gap.
            with suppress(RedactionError):
                redactor.learn(msgspec.json.decode(frame.data))
        elif frame.kind == "secret":
            redactor.learn_secret(frame.data.decode())
        elif frame.kind == "info":
            values = msgspec.json.decode(frame.data)
            self.info.update((name, value) for name, value in values.items() if value is not None)
        elif frame.kind == "outcome":
            self.outcomes.append(msgspec.convert(frame.meta, Outcome))

    def status(self, source: str) -> str | None:
        return next((outcome.status for outcome in self.outcomes if outcome.source == source), None)

    @property
    def complaint(self) -> str:
        """The reason for the first failure, or an empty string."""
        return next(filter(None, [self.failure, *(outcome.reason for outcome in self.outcomes)]), "")

    def replace_rows(self, name: str, rows: list[Json]) -> None:
        self.files[name] = self.files[name]._replace(data=msgspec.json.encode(rows))

    def rows(self, name: str) -> list[Json]:
        rows: list[Json] = msgspec.json.decode(self.files[name].data) if name in self.files else []
        return rows


def timed(request: Json, seconds: float) -> Json:
    return {**request, "seconds": seconds * _PROBE_SHARE}


def ask(transport: Transport, request: Json, seconds: float, redactor: Redactor) -> Reply:
    if seconds <= 0:
        return Reply(failure=TOO_LATE)
    reply = Reply()
    try:
        for frame in transport.ask(timed(request, seconds), seconds):
            reply.take(frame, redactor)
    except TransportError as error:
        reply.failure = str(error)
    return reply
