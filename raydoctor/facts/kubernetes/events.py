"""An event, as the core API and `events.k8s.io` give it."""

from msgspec import field

from raydoctor.facts.kubernetes.base import ApiObject, Part
from raydoctor.parsers.kubernetes.values import parse_time


class Reference(Part):
    kind: str = ""
    name: str = ""


class EventSeries(Part):
    count: int = 0
    last_observed_time: str = ""


class Event(ApiObject):
    involved_object: Reference = field(default_factory=Reference)
    regarding: Reference | None = None
    type: str = ""
    reason: str = ""
    message: str = ""
    note: str = ""
    count: int = 0
    first_timestamp: str = ""
    last_timestamp: str = ""
    # The scheduler and newer controllers set these two in place of the three above.
    event_time: str = ""
    series: EventSeries = field(default_factory=EventSeries)
    # Seconds since it was last seen, where kubectl printed that. This is not an API field.
    last_age: float | None = None

    @property
    def about(self) -> Reference:
        return self.regarding or self.involved_object

    @property
    def first_time(self) -> float | None:
        return parse_time(self.first_timestamp or self.event_time)

    @property
    def last_time(self) -> float | None:
        return parse_time(self.series.last_observed_time or self.last_timestamp or self.event_time)
