"""The bundles that a watch writes: checkpoints, and full collections in the background."""

import threading
from dataclasses import dataclass, replace
from pathlib import Path

from raydoctor import finishing
from raydoctor.bundle.writer import BundleWriter
from raydoctor.collect.collector import Collector
from raydoctor.collect.settings import Settings
from raydoctor.diagnosis.model import Report
from raydoctor.errors import RaydoctorError
from raydoctor.redact.redactor import Redactor
from raydoctor.watch.recorded_data import RecordedData


@dataclass(frozen=True)
class Bundler:
    """Writes a watch's bundles. They share one redactor, which remembers secrets and replacement names."""

    settings: Settings
    redactor: Redactor
    anonymize: bool

    def diagnose(self, writer: BundleWriter) -> Report:
        return finishing.add_diagnosis(writer, self.settings)

    def commit(self, writer: BundleWriter, report: Report) -> list[str]:
        return finishing.commit(writer, self.settings, report)

    def writer(self, destination: Path | None) -> BundleWriter:
        writer = BundleWriter(destination, self.redactor)
        writer.manifest.anonymized = self.anonymize
        # The writer adds the redactor's totals, so this leaves only this bundle's counts.
        writer.manifest.masked = {kind: -count for kind, count in self.redactor.masked.items()}
        return writer


class Collection:
    """A full collection with the recorded history. It is staged and diagnosed, but not yet written."""

    def __init__(
        self, bundler: Bundler, destination: Path | None, past: RecordedData, timeout: float
    ) -> None:
        self.writer = bundler.writer(destination)
        self._bundler, self._past = bundler, past
        self._collector = Collector(
            replace(bundler.settings, timeout=timeout), self.writer, lambda step: None
        )
        self._outcome: Report | RaydoctorError = RaydoctorError("it did not finish in time")
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._thread.start()

    @property
    def done(self) -> bool:
        return not self._thread.is_alive()

    def report(self, seconds: float = 0) -> Report:
        """Wait for the diagnosis. Raises `RaydoctorError` if the collection fails or takes longer."""
        self._thread.join(max(seconds, 0))
        if isinstance(self._outcome, RaydoctorError):
            raise self._outcome
        return self._outcome

    def close(self) -> None:
        self._collector.stop()
        # A thread that still runs may use the files, so they stay open until the process ends.
        if self.done:
            self.writer.__exit__()

    def _run(self) -> None:
        try:
            self._past.add_history(self.writer)
            self._collector.run()
            self._past.replace_late_state(self.writer)
            self._past.fill_gaps(self.writer)
            self._outcome = self._bundler.diagnose(self.writer)
        except RaydoctorError as error:
            self._outcome = error
