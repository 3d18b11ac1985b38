"""`--collect-on`: collect a full bundle when a finding first appears, within limits on time and disk."""

import time
from collections.abc import Callable
from contextlib import closing, suppress
from pathlib import Path

from raydoctor.diagnosis.model import SEVERITY_RANK, Finding
from raydoctor.errors import RaydoctorError
from raydoctor.rules.base import Severity
from raydoctor.watch.bundles import Collection

PAUSE_SECONDS, KEPT = 300, 5


class Incidents:
    """Writes bundles beside `recording`, and names them after it. `collect` starts a collection."""

    def __init__(
        self,
        threshold: Severity,
        recording: Path,
        collect: Callable[[Path], Collection],
        finish: Callable[[Collection], None],
    ) -> None:
        self._threshold, self._recording = threshold, recording
        self._collect, self._finish = collect, finish
        self._wanted_for: str | None = None
        self._not_before = float("-inf")
        self._running: tuple[Path, Collection] | None = None
        self._written: list[Path] = []

    def notice(self, finding: Finding) -> None:
        if SEVERITY_RANK[finding.severity] <= SEVERITY_RANK[self._threshold]:
            self._wanted_for = self._wanted_for or finding.rule

    def advance(self, now: float) -> str | None:
        """Start or finish a collection if one is due, and return a message. Findings wait out the pause."""
        try:
            if self._running and self._running[1].done:
                return self._write(*self._running)
            if self._wanted_for and not self._running and now >= self._not_before:
                rule, self._wanted_for, self._not_before = self._wanted_for, None, now + PAUSE_SECONDS
                stamp = time.strftime("%Y%m%dT%H%M%SZ", time.gmtime(now))
                path = self._recording.with_name(f"{self._recording.stem}-{stamp}-{rule}.zip")
                self._running = path, self._collect(path)
        except RaydoctorError as error:
            return f"Could not collect for a finding: {error}"
        return None

    def abandon(self) -> None:
        if self._running:
            self._running[1].close()

    def _write(self, path: Path, collection: Collection) -> str:
        self._running = None
        with closing(collection):
            self._finish(collection)
        self._written.append(path)
        if len(self._written) > KEPT:
            # The first is the likeliest to hold the cause.
            old = self._written.pop(1)
            for file in (old, old.with_suffix(".private-map.json")):
                with suppress(OSError):
                    file.unlink()
        return f"Wrote {path}."
