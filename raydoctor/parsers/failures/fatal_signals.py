"""The banners with which Ray, Python, other libraries, shells and the kernel report a fatal signal.

*** SIGSEGV received at time=1709287200 on cpu 1 ***
Fatal Python error: Segmentation fault
train.sh: line 4:  511 Aborted                 (core dumped) python train.py
"""

import re
from enum import IntEnum
from functools import cached_property

from msgspec import Struct

from raydoctor.logs.model import Hit, Line, scan_for

TRACE_LINES = 90

# Each fault signal's number on Linux, and what programs call it. SIGKILL and SIGTERM are not crashes.
_SIGNALS = {
    "SIGSEGV": (11, "segmentation fault|segfault|access violation|stack overflow|general protection"),
    "SIGABRT": (6, "abort"),
    "SIGBUS": (7, "bus error"),
    "SIGILL": (4, "illegal (?:hardware )?instruction|invalid opcode"),
    "SIGFPE": (8, "floating.point exception|divide error"),
    "SIGTRAP": (5, "trace/breakpoint trap"),
}
# On Windows the exception's code becomes the exit status, which programs print signed or unsigned.
_WINDOWS_STATUSES = {
    str(code - wrap): name
    for code, name in ((0xC0000005, "SIGSEGV"), (0xC00000FD, "SIGSEGV"), (0xC000001D, "SIGILL"))
    for wrap in (0, 2**32)
}


class BannerForm(IntEnum):
    """Who wrote a banner. The most informative forms come first."""

    RAY = 0
    PYTHON = 1
    LIBRARY = 2
    ABORT_MESSAGE = 3
    # From here on, another process reports the crash.
    SHELL = 4
    EXIT_STATUS = 5
    KERNEL = 6
    # The end of Python's report, in a paste that lacks its start.
    PYTHON_TAIL = 7


PATTERNS = {
    BannerForm.RAY: scan_for(
        " received at time=",
        " received by PID ",
        regex=r"(?P<signal>SIG[A-Z]+|(?<=Signal )\d+) (?:received at time=(?P<epoch>\d{1,11})?"
        r"|\(@\w+\) received by PID (?P<pid>\d{1,9}))",
        after=TRACE_LINES,
    ),
    BannerForm.PYTHON: scan_for(
        "Fatal Python error: ",
        "Windows fatal exception: ",
        regex=r"(?:Python error|fatal exception): (?!code 0x|Terminated|init_)(?P<words>\S.{0,200})",
        before=30,
        after=TRACE_LINES,
    ),
    BannerForm.LIBRARY: scan_for(
        *["Caught signal ", "] Signal: ", "signal SIG", " at pc=", " raised at PC=", "Segfault encountered"],
        regex=r"(?:Caught signal \d+ \(|\] Signal: |(?:Thread .{1,60}|Program) received signal "
        r"|terminated with signal |#\s+(?=SIG\w+ \(0x)|!!! |RAW: Signal )(?P<signal>[A-Za-z][A-Za-z ]+|\d+)",
        after=40,
    ),
    BannerForm.ABORT_MESSAGE: scan_for(
        *["terminate called ", "Unhandled exception: ", "libc++abi", "free(): ", "alloc(): ", "_chunk(): "],
        *["double free or corruption", "corrupted size vs", "corrupted double-linked", "stack smashing"],
        *["uv_accept: "],
        regex=r"(?P<reason>terminate called \w.{0,200}|(?<=: )Unhandled exception: \w+\. what.{0,200}"
        r"|(?<=: )terminating (?:with|due to) uncaught.{0,200}|double free or corruption.{0,20}"
        r"|\b(?:free|malloc|realloc|munmap_chunk)\(\): (?:inval|corrup|double|unalig|unsort|mem).{0,60}"
        r"|corrupted (?:size vs|double-linked).{0,30}|stack smashing detected|uv_accept: invalid argument)",
        after=40,
    ),
    BannerForm.SHELL: scan_for(
        *["(core dumped)", "egmentation fault", "Bus error", "Illegal instruction", "Abort trap"],
        *["illegal hardware instruction"],
        regex=(
            r"(?i)^\s*(?:zsh: |\[\d+\][ +-]+(?:\d+ )?|\S+: line \d+: +(?P<pid>\d{1,9}) |srun: error:"
            r" .{0,100}: )?"
            r"(?P<signal>segmentation fault|bus error|illegal (?:hardware )?instruction|abort(?:ed| trap)"
            r"|floating point exception)(?::? \d+)?(?:\s*$|\s+\(core dumped\)|\s\s)"
        ),
    ),
    BannerForm.EXIT_STATUS: scan_for(
        *["[exit code=-", "failed with exit code ", "finished with exit code 13"],
        *["[exit code=32212", "finished with exit code -10737"],
        regex=r"(?:\b(?P<process>\w{1,40}) \[exit code=|(?:command failed|Process finished) with exit code )"
        r"(?P<signal>-\d\d?|13\d|-?\d{10})\b",
    ),
    BannerForm.KERNEL: scan_for(
        *["]: segfault at ", "] general protection", "] trap invalid opcode", "] trap divide error"],
        regex=r"(?P<process>ray::\S{0,15}|raylet|gcs_server)\[(?P<pid>\d{1,9})\]:? (?:trap )?(?P<signal>"
        r"segfault|general protection|invalid opcode|divide error)(?:.{0,200} in (?P<library>[^\s\[]+))?",
    ),
    BannerForm.PYTHON_TAIL: scan_for(
        "Extension modules: ", regex=r"^Extension modules: \w.*ray\._raylet", before=40
    ),
}


class Banner(Struct, dict=True):
    form: BannerForm
    hit: Hit
    # Empty where the input does not say.
    signal: str

    @cached_property
    def trace(self) -> list[Line]:
        """The following lines of the same process, up to the next crash."""
        if self.form is BannerForm.PYTHON_TAIL:
            return self.preamble
        lines = []
        for line in filter(self._is_own, self.hit.after):
            epoch = re.search(r" received at time=(\d+)", line.text)
            if epoch and epoch[1] != self.hit.groups.get("epoch"):
                break
            lines.append(line)
        return lines

    @property
    def preamble(self) -> list[Line]:
        return list(filter(self._is_own, self.hit.before))

    @property
    def reason(self) -> str:
        """The message that the process printed when it aborted."""
        words = self.hit.groups.get("words", "")
        said = self.hit.groups.get("reason") or ("" if _signal_named(words) else words)
        if not said:
            return ""
        what = next((line.text for line in self.trace[:3] if line.text.lstrip().startswith("what():")), "")
        return " ".join(f"{said} {what}".split())

    def _is_own(self, line: Line) -> bool:
        # A driver interleaves the lines of many workers.
        return not line.origin.pid or self.hit.line.origin.pid in (None, line.origin.pid)


def parse_banner(form: BannerForm, hit: Hit) -> Banner | None:
    """Read a match of `PATTERNS[form]`. Return None if the signal does not mean a crash."""
    signal = _signal_named(hit.groups.get("signal") or hit.groups.get("words", ""))
    signal = signal or ("SIGABRT" if form in (BannerForm.PYTHON, BannerForm.ABORT_MESSAGE) else "")
    return (
        Banner(form, hit, signal)
        if signal or (form is BannerForm.PYTHON_TAIL and hit.member.is_pasted)
        else None
    )


def _signal_named(text: str) -> str:
    for name, (number, words) in _SIGNALS.items():
        codes = (name, str(number), str(-number), str(128 + number))
        if text.strip() in codes or re.match(words, text, re.IGNORECASE):
            return name
    return _WINDOWS_STATUSES.get(text, "")
