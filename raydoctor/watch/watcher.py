"""The loop of `watch`: read messages, show them, write checkpoints, and end with a full bundle."""

import queue
import time
from contextlib import closing
from pathlib import Path

from raydoctor.diagnosis.model import Report
from raydoctor.errors import RaydoctorError
from raydoctor.facts.history.samples import WatchEvent
from raydoctor.probe.protocol import WireFrame
from raydoctor.rules.base import Severity
from raydoctor.watch.bundles import Bundler, Collection
from raydoctor.watch.display import Display
from raydoctor.watch.incidents import Incidents
from raydoctor.watch.monitor_stream import Connection, Lost, Message
from raydoctor.watch.recording import Recording
from raydoctor.watch.shown_findings import ShownFindings

_CHECKPOINT_SECONDS = 50
# The last collection's own time limit, and how long it is waited for. Kubernetes allows a pod 30 s to end.
_LAST_COLLECTION_SECONDS, _ENDING_SECONDS = 15, 17
_INCIDENT_SECONDS = 60
_TICK_SECONDS = 0.5


class Watcher:
    """Runs a watch. A destination of None means standard output, which gets no checkpoints."""

    def __init__(self, bundler: Bundler, destination: Path | None, interval: float, display: Display) -> None:
        self.stopped_at: float | None = None
        self._bundler, self._destination, self._display = bundler, destination, display
        self._feed = Connection(bundler.settings, bundler.redactor, interval)
        self._recording = Recording(bundler.settings, bundler.redactor)
        self._incidents: Incidents | None = None
        self._seen = ShownFindings()
        self._readings: set[str] = set()
        self._unsaved_since: float | None = None
        self._reviewed: float | None = None
        self._trouble = ""
        # Fail now, not after a day, if the destination cannot be written.
        with bundler.writer(destination):
            pass

    def collect_on(self, threshold: Severity, beside: Path) -> None:
        def finish(collection: Collection) -> None:
            self._bundler.commit(collection.writer, report=collection.report())

        def collect(path: Path) -> Collection:
            return Collection(self._bundler, path, self._recording.past(), _INCIDENT_SECONDS)

        self._incidents = Incidents(threshold, beside, collect, finish)

    def connect(self) -> None:
        """Fail now if the cluster cannot be found. Without this, `record` waits for it."""
        with self._bundler.redactor.masking_errors():
            self._feed.connect()

    def stop(self) -> None:
        """Ask the watch to end. This is safe to call from a signal handler."""
        self.stopped_at = self.stopped_at or time.monotonic()

    def record(self, duration: float | None) -> None:
        """Record until `stop` is called, or for `duration` seconds."""
        end = time.monotonic() + (duration or float("inf"))
        try:
            self._feed.start()
            while not self.stopped_at and time.monotonic() < end:
                self._step()
        finally:
            self.stop()
            self._feed.stop()
            self._display.close()
            if self._incidents:
                self._incidents.abandon()

    def finish(self) -> tuple[Report, list[str]]:
        """Write the last bundle. Returns its diagnosis, and notes for the user."""
        assert self.stopped_at
        # This starts first, because in a pod that is being deleted Ray is also about to end.
        past = self._recording.past()
        with closing(
            Collection(self._bundler, self._destination, past, _LAST_COLLECTION_SECONDS)
        ) as collection:
            if self._recording.snapshot_time:
                self._review()
            try:
                report = collection.report(self.stopped_at + _ENDING_SECONDS - time.monotonic())
            except RaydoctorError as error:
                return self._write_recording_only(error)
            return report, self._bundler.commit(collection.writer, report=report)

    def _write_recording_only(self, error: RaydoctorError) -> tuple[Report, list[str]]:
        if not self._recording.target:
            raise RaydoctorError(self._bundler.redactor.text(f"Nothing was recorded. {error}"))
        note = self._bundler.redactor.text(
            f"The bundle has only what was recorded. The last collection: {error}"
        )
        with self._bundler.writer(self._destination) as writer:
            self._recording.stage(writer)
            report = self._bundler.diagnose(writer)
            return report, [note, *self._bundler.commit(writer, report=report)]

    def _step(self) -> None:
        recording = self._recording
        try:
            self._take(*self._feed.news.get(timeout=_TICK_SECONDS))
            # Log lines come in bursts, so the diagnosis waits for a pause.
            prompted = False
        except queue.Empty:
            prompted = recording.tails.novelty
        overdue = self._unsaved_since and time.monotonic() - self._unsaved_since > _CHECKPOINT_SECONDS
        if overdue or (recording.snapshot_time and (prompted or recording.snapshot_time != self._reviewed)):
            self._review()
        if self._incidents and (message := self._incidents.advance(time.time())):
            self._display.say(time.time(), message)

    def _take(self, moment: float, news: Message) -> None:
        history = self._recording.history
        if isinstance(news, Lost) and not self._recording.target:
            self._report_trouble(f"Waiting for Ray. {news.reason}")
            return
        self._unsaved_since = self._unsaved_since or time.monotonic()
        self._recording.take(moment, news)
        while history.news:
            event = history.news.pop(0)
            if event.kind != "finding":
                self._display.say(event.time, event.text)
            if event.kind == "restart":
                self._seen.start_session()
        on_a_host = self._recording.target and self._recording.target.entry.session_dir
        if isinstance(news, WireFrame) and news.kind in ("gauges", "usage"):
            # The host's and the cluster's readings come in either order, and one may never come.
            if self._readings or not on_a_host:
                self._display.samples(moment, history)
            self._readings = {news.kind} if not self._readings or news.kind in self._readings else set()

    def _review(self) -> None:
        """Diagnose what has been recorded, show what is new, and write the checkpoint."""
        recording = self._recording
        self._reviewed, self._unsaved_since, recording.tails.novelty = recording.snapshot_time, None, False
        try:
            with self._bundler.writer(self._destination) as writer:
                recording.stage(writer)
                report = self._bundler.diagnose(writer)
                self._announce(report)
                if self._destination:
                    self._bundler.commit(writer, report=report)
            self._trouble = ""
        except RaydoctorError as error:
            # The watch goes on, because a full disk may be the fault that it should record.
            self._report_trouble(f"No checkpoint: {error}")

    def _report_trouble(self, trouble: str) -> None:
        if trouble != self._trouble:
            self._display.say(time.time(), trouble)
        self._trouble = trouble

    def _announce(self, report: Report) -> None:
        now = round(time.time(), 1)
        for finding in filter(self._seen.is_new, report.findings):
            text = f"{finding.severity} {finding.rule}: {finding.title}"
            self._recording.history.note(WatchEvent(time=now, kind="finding", text=text))
            self._display.finding(now, finding)
            if self._incidents:
                self._incidents.notice(finding)
