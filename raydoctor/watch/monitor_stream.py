"""Keeps the probe's "monitor" step running on the watched host, and queues what it sends."""

import queue
import threading
import time
from contextlib import suppress
from dataclasses import dataclass

from raydoctor.collect.discovery.entry_point import find_head
from raydoctor.collect.discovery.targets import Target
from raydoctor.collect.settings import Settings
from raydoctor.collect.transports.base import TransportError
from raydoctor.errors import RaydoctorError
from raydoctor.probe.protocol import WireFrame
from raydoctor.redact.redactor import Redactor
from raydoctor.watch.dashboard_polling import must_be_polled, poll

_SAMPLES_PER_SNAPSHOT, _SNAPSHOT_SECONDS = 5, 45
_RETRY_SECONDS = 10
# The longest that a timer can run on every platform is about seven weeks.
_CONNECTION_SECONDS = 30 * 86400
_QUEUED = 64


@dataclass(frozen=True)
class Lost:
    reason: str


Message = Target | WireFrame | Lost


class Connection:
    """Queues each message with its time of arrival. Each connection begins with a `Target`."""

    def __init__(self, settings: Settings, redactor: Redactor, interval: float) -> None:
        self.news: queue.Queue[tuple[float, Message]] = queue.Queue(_QUEUED)
        self._settings, self._redactor, self._interval = settings, redactor, interval
        self._target: Target | None = None
        self._stopped = threading.Event()

    def connect(self) -> Target:
        """Raises `RaydoctorError` if there is no cluster. Without this, `start` waits for one."""
        self._target = self._target or find_head(self._settings, self._redactor)
        return self._target

    def start(self) -> None:
        threading.Thread(target=self._run, daemon=True).start()

    def stop(self) -> None:
        self._stopped.set()
        if target := self._target:
            target.transport.close()

    def _run(self) -> None:
        while not self._stopped.is_set():
            try:
                self._put(target := self.connect())
                self._listen(target)
            except (RaydoctorError, TransportError) as error:
                self._put(Lost(str(error)))
            except Exception as error:
                self._put(Lost(f"the watch's connection failed with {error!r}"))
            finally:
                if self._target:
                    self._target.transport.close()
                self._target = None
            self._stopped.wait(min(self._interval, _RETRY_SECONDS))

    def _listen(self, target: Target) -> None:
        interval = self._interval
        between_snapshots = max(min(interval * _SAMPLES_PER_SNAPSHOT, _SNAPSHOT_SECONDS), interval)
        while must_be_polled(target) and not self._stopped.is_set():
            due = time.monotonic() + between_snapshots
            for frame in poll(target):
                self._put(frame)
            self._stopped.wait(due - time.monotonic())
        request = {
            "step": "monitor",
            "seconds": _CONNECTION_SECONDS,
            "cluster": target.cluster,
            "running_sessions": list(target.others),
            "sample": min(self._settings.sample, interval),
            "interval": interval,
            "snapshot_interval": between_snapshots,
        }
        if not self._stopped.is_set():
            for frame in target.transport.ask(request, _CONNECTION_SECONDS):
                self._put(frame)

    def _put(self, news: Message) -> None:
        arrival = round(time.time(), 1)
        while not self._stopped.is_set():
            with suppress(queue.Full):
                self.news.put((arrival, news), timeout=1)
                return
