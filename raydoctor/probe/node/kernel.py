"""Source: the kernel's message buffer, with wall-clock times."""

from __future__ import annotations

import ctypes
import os
import re
import sys
import time

from .. import sessions
from ..context import Context
from ..sources import NotApplicable, Skipped

_READ_ALL, _BUFFER_SIZE = 3, 10
_ENTRY = re.compile(r"(?:<\d+>)?\[ *(\d+\.\d+)\] ?(.*)")


def read(context: Context) -> None:
    if sys.platform != "linux":
        raise NotApplicable
    context.output.text("kernel.log", kernel_messages(sessions.start_time(context.cluster["session_dir"])))


def kernel_messages(since: float | None) -> str:
    klogctl = ctypes.CDLL(None, use_errno=True).klogctl
    # Formatting adds a prefix to each record, so the text is larger than the buffer.
    buffer = ctypes.create_string_buffer(2 * max(klogctl(_BUFFER_SIZE, None, 0), 1 << 17))
    length = klogctl(_READ_ALL, buffer, len(buffer))
    if length == 0:
        raise Skipped("the kernel's message buffer is empty")
    if length < 0:
        raise Skipped(
            f"{os.strerror(ctypes.get_errno())}: kernel messages need CAP_SYSLOG or kernel.dmesg_restrict=0; "
            "`dmesg -T` on the machine itself shows them"
        )
    return with_wall_clock(
        buffer.raw[:length].decode(errors="replace"), time.time() - time.monotonic(), since
    )


def with_wall_clock(messages: str, booted: float, since: float | None) -> str:
    lines = []
    for entry in filter(None, map(_ENTRY.match, messages.splitlines())):
        moment = booted + float(entry[1])
        if moment >= (since or 0):
            lines.append(f"{time.strftime('%Y-%m-%d %H:%M:%S', time.localtime(moment))} kernel: {entry[2]}\n")
    return "".join(lines)
