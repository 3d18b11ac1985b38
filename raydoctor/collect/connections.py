"""Everything that one collection has open: its platforms, transports and threads."""

import threading
from concurrent.futures import Executor, ThreadPoolExecutor
from typing import TypeVar

from raydoctor.collect.discovery.targets import HostScan, scan_host
from raydoctor.collect.platforms.base import Platform
from raydoctor.collect.settings import Deadline, Settings
from raydoctor.collect.transports.base import Closable, Transport, TransportError
from raydoctor.collect.transports.local import LocalTransport
from raydoctor.errors import RaydoctorError
from raydoctor.probe.protocol import Json
from raydoctor.redact.redactor import Redactor

# How many hosts are read at a time. Each costs a process such as ssh or kubectl and a few descriptors, so
# the number grows only for clusters that would otherwise need more than `_ROUNDS` turns.
MIN_CONCURRENCY, MAX_CONCURRENCY, _ROUNDS = 32, 128, 8

C = TypeVar("C", bound=Closable)


class Connections:
    def __init__(self, settings: Settings, redactor: Redactor) -> None:
        self.settings, self.redactor = settings, redactor
        self.closed = False
        self.platforms: list[Platform] = []
        self._open: list[Closable] = []
        self._pools: list[Executor] = []
        self._lock = threading.Lock()

    def __enter__(self) -> "Connections":
        return self

    def __exit__(self, *exception: object) -> None:
        # Closing the transports first wakes the threads that wait on them.
        self.close()
        for pool in self._pools:
            pool.shutdown(cancel_futures=True)

    def may_own(self, cluster: Json) -> bool:
        """Return False for a Ray session that a platform knows to be another job's."""
        return all(platform.may_own(cluster) for platform in self.platforms)

    def pool(self, hosts: int) -> Executor:
        """Return threads for one step on this many hosts."""
        self._pools.append(ThreadPoolExecutor(min(max(hosts // _ROUNDS, MIN_CONCURRENCY), MAX_CONCURRENCY)))
        return self._pools[-1]

    def keep(self, closable: C) -> C:
        """Close this when the collection ends or is stopped."""
        with self._lock:
            self._open.append(closable)
        if self.closed:
            closable.close()
        return closable

    def close(self, but: Closable | None = None) -> None:
        """Close everything, newest first. Any thread may call this."""
        with self._lock:
            self.closed = True
            closing, self._open = self._open, []
        for closable in reversed(closing):
            if closable is not but:
                closable.close()

    def local(self) -> Transport:
        return self.keep(LocalTransport())

    def scan_this_host(self, deadline: Deadline) -> HostScan:
        try:
            return scan_host(
                self.local(), "localhost", deadline.share(), self.redactor, self.settings.temp_dirs
            )
        except TransportError as error:
            raise RaydoctorError(f"Cannot look for Ray on this host: {error}.") from error
