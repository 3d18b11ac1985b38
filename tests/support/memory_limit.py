"""A memory cgroup of the test's own, created below the one that the tests run in."""

import os
import signal
import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest

from raydoctor.probe.operating_system import procfs
from tests.support.hosts import wait_until


class MemoryLimit:
    def __init__(self, folder, is_v2):
        self.folder = folder
        self._events = folder / ("memory.events" if is_v2 else "memory.oom_control")

    def join(self):
        """Use as `preexec_fn`, to start a process in the cgroup."""
        (self.folder / "cgroup.procs").write_text(str(os.getpid()))

    def end_processes(self):
        for pid in (self.folder / "cgroup.procs").read_text().split():
            with suppress(ProcessLookupError):
                os.kill(int(pid), signal.SIGKILL)

    @property
    def oom_kills(self):
        return procfs.counters(str(self._events))["oom_kill"]


@contextmanager
def memory_limit(megabytes):
    paths = dict(line.split(":", 2)[1:] for line in Path("/proc/self/cgroup").read_text().splitlines())
    is_v2 = "memory" not in paths
    parent = Path(f"/sys/fs/cgroup{paths['']}" if is_v2 else f"/sys/fs/cgroup/memory{paths['memory']}")
    limit_file = "memory.max" if is_v2 else "memory.limit_in_bytes"
    # No package can supply this right, so its absence is a skip in CI too.
    if not os.access(parent, os.W_OK):
        pytest.skip("needs the right to create a memory cgroup")
    folder = Path(tempfile.mkdtemp(prefix="raydoctor-test-", dir=parent))
    try:
        if not (folder / limit_file).exists():
            pytest.skip("needs a cgroup whose children have the memory controller")
        (folder / limit_file).write_text(str(megabytes * 10**6))
        yield MemoryLimit(folder, is_v2)
    finally:
        wait_until(lambda: not (folder / "cgroup.procs").read_text(), "the cgroup's processes to end")
        folder.rmdir()
