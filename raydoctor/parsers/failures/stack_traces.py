"""The native and Python stacks that a crashing process prints.

    @     0x7f1c2b0b6bba        128  cv::resize()
/env/ray/_raylet.so(+0xfee3d8) [0x7f1c2b0b6bba] ray::core::CoreWorker::ExecuteTask()
Stack (most recent call first):
  File "/app/train.py", line 9 in step
"""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

from raydoctor.logs.model import Line
from raydoctor.parsers.traceback.model import STANDARD_LIBRARY, Frame
from raydoctor.text.lazy_regex import lazy_regex

_NATIVE_FORMS = (
    # Abseil and glog: `@ 0x7f 128 symbol`
    r"@\s+0x[0-9a-fA-F]+\s+(?:(?:\d+|\(unknown\))\s+)?(?P<symbol>\S.*)",
    # Ray's own: `/path/_raylet.so(+0x1) [0x7f] symbol`
    r"\(\S*\+0x[0-9a-f]+\) \[0x[0-9a-f]+\] (?P<symbol>\S.*)",
    # gdb: `#0 0x7f in symbol ()`
    r"^\s*#\d+\s+(?:0x[0-9a-f]+ in )?(?P<symbol>[A-Za-z_]\S*) \(",
    # macOS: `0 _raylet.so 0x01 symbol + 12`
    r"^\s*\d+\s+\S+\s+0x[0-9a-f]{8,} (?P<symbol>\S+) \+ \d",
)
_PYTHON_FRAME = lazy_regex(r'^\s*File "(?P<path>[^"]+)", line (?P<line>\d{1,9}) in (?P<function>\S+)')
_REPEATED = lazy_regex(r"\s*\[repeated \d+x across cluster\].*")
# Frames of the code that reports a crash, which say nothing about its cause.
_CRASH_HANDLER = lazy_regex(
    r"\(unknown\)|\?\?|_*(?:GI_+)?(?:raise|abort|gsignal|pthread_kill\w*|restore_rt|sigtramp|cxa_\w+"
    r"|cxxabiv1.*)$|absl::.*(?:Failure|Signal)|ray::(?:operator<<|RayLog|SpdLog|GetCallTrace|TerminateHandler"
    r"|StackTrace)|google::Log|std::terminate|__gnu_cxx::__verbose|_ZN3ray(?:6RayLog|ls|13SpdLog|12GetCall)"
)
_RAY_WORKER_LOOP = lazy_regex(r"/ray/(?:_private/|util/tracing/|worker|workers/)")
_Program = Literal["worker", "gcs", "raylet"]
_PROGRAMS: tuple[tuple[_Program, str], ...] = (
    ("worker", r"RunTaskExecutionLoop|CoreWorker::ExecuteTask"),
    ("gcs", r"/gcs_server\(|ray::gcs::Gcs(?:Server|\w+Manager|\w+Scheduler)"),
    (
        "raylet",
        r"/raylet\(|ray::raylet::(?:NodeManager|WorkerPool|Local|Cluster)|plasma::PlasmaStore|ray::ObjectManager",
    ),
)


@dataclass(frozen=True)
class NativeFrame:
    symbol: str
    source: Line

    @property
    def library(self) -> str | None:
        """Its shared object where the trace gives that, else its C++ namespace."""
        found = re.search(r"/([\w.+-]+\.so)[.\d]*(?:\(|$)", self.source.text) or re.match(
            r"(\w+)::", self.symbol
        )
        return found[1] if found else None


@dataclass(frozen=True, kw_only=True)
class PythonFrame(Frame):
    source: Line

    @property
    def name(self) -> str:
        return self.file.rpartition("/")[2]

    @property
    def is_runtime(self) -> bool:
        """True for Python's standard library, and for the loop in which Ray runs tasks."""
        return self.package == STANDARD_LIBRARY or bool(_RAY_WORKER_LOOP.search(self.file))

    def __str__(self) -> str:
        return f"{self.function} ({self.name}:{self.line})"


def native_frames(lines: Iterable[Line]) -> list[NativeFrame]:
    """Return the frames that have a symbol, innermost first."""
    frames: dict[str, NativeFrame] = {}
    for line in lines:
        if "0x" not in line.text and "#" not in line.text:
            continue
        match = next(filter(None, (re.search(form, line.text) for form in _NATIVE_FORMS)), None)
        symbol = _REPEATED.sub("", match["symbol"]).strip().removesuffix("()") if match else ""
        if symbol and not _CRASH_HANDLER.match(symbol):
            frames.setdefault(symbol, NativeFrame(symbol, line))
    return list(frames.values())


def python_frames(lines: Iterable[Line]) -> list[PythonFrame]:
    """Return the frames of the thread that crashed, innermost first."""
    frames: list[PythonFrame] = []
    other_thread = False
    for line in lines:
        if "(most recent call first)" in line.text:
            if frames:
                break
            other_thread = line.text.lstrip().startswith("Thread 0x")
        elif not other_thread and (match := _PYTHON_FRAME.match(line.text)):
            frames.append(
                PythonFrame(
                    match["path"].replace("\\", "/"), int(match["line"]), match["function"], source=line
                )
            )
    return frames


def role_in_frames(frames: Iterable[NativeFrame]) -> _Program | None:
    """Return which of Ray's programs the frames belong to."""
    text = " ".join(frame.source.text for frame in frames)
    return next((role for role, regex in _PROGRAMS if re.search(regex, text)), None)
