"""Find the Ray session that a process, or any of its descendants, started or connected to."""

import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import psutil

from raydoctor.probe.roles import role_of, session_of
from raydoctor.probe.sessions import sessions_in, temp_dirs
from raydoctor.run.submissions import Submission, submission_of

# Every process that connects to Ray writes one of these. A driver's id starts with its job id.
_CORE_WORKER_LOG = re.compile(r"python-core-(?:driver-([0-9a-f]{8})|worker-)\w*_(\d+)\.log")
# File times can be rounded to seconds, and trail the clock.
_CLOCK_SLACK = 2


@dataclass(frozen=True)
class UsedSession:
    folder: str
    job_ids: list[str]
    # Other jobs may run there too, because the processes did not start the session.
    shared: bool


@dataclass
class ProcessTree:
    """Every process that has been seen under `root`, including those that have ended since."""

    root: int
    started: float
    pids: set[int] = field(default_factory=set)
    own_sessions: set[str] = field(default_factory=set)
    # The latest `ray job submit` among them.
    submission: Submission | None = None

    def update(self) -> None:
        self.pids.add(self.root)
        with suppress(psutil.Error):
            new = [p for p in psutil.Process(self.root).children(recursive=True) if p.pid not in self.pids]
            self.pids.update(process.pid for process in new)
            self.own_sessions.update(_sessions_of_daemons(new))
            for process in new:
                with suppress(psutil.Error):
                    self.submission = submission_of(process.cmdline(), process.environ()) or self.submission

    def used_sessions(self) -> Iterator[UsedSession]:
        """Yield the sessions on this host that these processes used, newest first."""
        folders = {*self.own_sessions, *_sessions_of_daemons(psutil.process_iter())}
        folders.update(folder for temp_dir in temp_dirs() for folder in sessions_in(temp_dir))
        for folder in sorted(folders, key=os.path.basename, reverse=True):
            # A session's name ends with the pid of the process that started it.
            own = folder in self.own_sessions or self._wrote(Path(folder), folder.rpartition("_")[2])
            logs = [
                log
                for path in sorted(Path(folder).glob("logs/python-core-*"))
                if (log := _CORE_WORKER_LOG.fullmatch(path.name)) and self._wrote(path, log[2])
            ]
            if own or logs:
                yield UsedSession(folder, [log[1] for log in logs if log[1]], shared=not own)

    def _wrote(self, path: Path, pid: str) -> bool:
        """Check the time too, because an earlier process may have had the same pid."""
        with suppress(OSError, ValueError):
            return int(pid) in self.pids and path.stat().st_mtime >= self.started - _CLOCK_SLACK
        return False


def _sessions_of_daemons(processes: Iterable[psutil.Process]) -> Iterator[str]:
    for process in processes:
        with suppress(psutil.Error):
            argv = process.cmdline()
            if role_of(argv) and (folder := session_of(argv)):
                yield os.path.realpath(folder)
