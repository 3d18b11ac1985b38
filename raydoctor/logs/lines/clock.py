"""Convert every host's times to the collector's clock, as seconds since the epoch."""

from datetime import datetime, timezone

from raydoctor.bundle.manifest import Manifest


class Clock:
    def __init__(self, manifest: Manifest) -> None:
        self._hosts = {host.name: host for host in manifest.hosts}
        # When the input was collected; None for input that does not say.
        self.now = manifest.started_at.timestamp() if manifest.started_at else None
        # Without a zone, local times are read as UTC and reported without one.
        self.zone_known = any(host.utc_offset is not None for host in manifest.hosts)

    def knows_zone(self, host: str | None) -> bool:
        entry = self._hosts.get(host or "")
        return entry.utc_offset is not None if entry else self.zone_known

    def lead_of(self, host: str | None) -> float:
        """Return how many seconds the host's clock is ahead, or 0 if that is within the measuring error."""
        entry = self._hosts.get(host or "")
        if entry and entry.clock_offset and abs(entry.clock_offset) > (entry.clock_error or 0):
            return entry.clock_offset
        return 0

    def from_epoch(self, host: str | None, seconds: float) -> float:
        return seconds - self.lead_of(host)

    def from_local(self, host: str | None, local: datetime) -> float:
        entry = self._hosts.get(host or "")
        utc_offset = (entry.utc_offset or 0) if entry else 0
        return self.from_epoch(host, local.replace(tzinfo=timezone.utc).timestamp() - utc_offset)

    def iso(self, seconds: float | None) -> str | None:
        if seconds is None:
            return None
        try:
            text = datetime.fromtimestamp(seconds, timezone.utc).strftime("%Y-%m-%dT%H:%M:%S")
        except (OverflowError, OSError, ValueError):
            return None
        return text + "Z" if self.zone_known else text
