"""native-crash: which process crashed, where, and what to try."""

import re
from collections.abc import Iterator

from msgspec.structs import replace

from raydoctor.facts.base import Facts, optional
from raydoctor.facts.failures.crashes import Crash, crashes
from raydoctor.facts.failures.deaths import deaths
from raydoctor.facts.processes.identity import ProcessesByPid
from raydoctor.logs.evidence import Evidence
from raydoctor.parsers.failures.fatal_signals import BannerForm
from raydoctor.parsers.failures.stack_traces import PythonFrame
from raydoctor.phrases import capitalized, shorten
from raydoctor.rules.base import Observation, check
from raydoctor.rules.crashes.checks import ends_a_failed_check
from raydoctor.rules.crashes.descriptions import (
    VARYING,
    about_process,
    count_by_key,
    described,
    kind_of,
)
from raydoctor.text.lazy_regex import lazy_regex

_MEANINGS = {
    "SIGSEGV": "a segmentation fault",
    "SIGABRT": "an abort",
    "SIGBUS": "a bus error",
    "SIGILL": "an illegal instruction",
    "SIGFPE": "an arithmetic fault",
    "SIGTRAP": "a trap",
}
_SIGNAL_ADVICE = {
    "SIGBUS": "A bus error usually means that a mapped file could not grow: check `df -h /dev/shm` and the "
    "disk under Ray's temporary folder on that node.",
    "SIGILL": "The code was built for another CPU: compare `lscpu` on that node with what the wheel or image "
    "needs.",
}
_RAYS_SYMBOL = lazy_regex(r"ray::|plasma::|grpc|_raylet|boost::|opencensus|opentelemetry")
_SHOWN_FRAMES = 3


@check("native-crash")
def native_crashes(facts: Facts) -> Iterator[Observation]:
    # Ray's notice of the death knows the node and the job, which a pasted trace does not.
    dead = ProcessesByPid(death.who for death in optional(deaths, facts))
    found = [crash for crash in crashes(facts) if not ends_a_failed_check(facts, crash)]
    found = [replace(crash, who=dead.complete(crash.who)) for crash in found]
    # A driver's output drops repeated lines, so a crash may have lost the frames that a similar crash kept.
    traced = {(c.signal, c.who.name): c for c in found if c.native[1] or c.python[1]}
    observed = []
    for crash in found:
        similar = traced.get((crash.signal, crash.who.name)) if crash.who.name else None
        source = crash if crash.native[1] or crash.python[1] else similar or crash
        reports = [(b.hit.member.path, b.hit.count) for b in crash.banners if b.form is BannerForm.PYTHON]
        observed.append((_observe(facts, crash, source), reports))
    return count_by_key(observed)


def _observe(facts: Facts, crash: Crash, traced: Crash) -> Observation:
    who = crash.who
    native, python = [frame.symbol for frame in traced.native[1]], traced.python[1]
    own = _own_frame(traced)
    top = shorten(native[0], 60) if native and not traced.is_top_missing else ""
    spot = own.function if own and own.function != "<module>" else top
    spot = "" if spot == who.name else spot
    signature, signal = _signature(traced), f" with {crash.signal}" if crash.signal else ""
    meaning = f"{_MEANINGS[crash.signal]} ({crash.signal})" if crash.signal else "a fatal signal"
    library = traced.faulting_library
    inside = f", inside `{library}`" if library and library not in spot else ""
    observation = Observation(
        severity="error",
        title=f"{capitalized(kind_of(who))} crashed{signal}" + (f" in {spot}" if spot else "") + inside,
        summary=f"{capitalized(described(facts, who))} died of {meaning}. {_describe_frames(traced)}",
        remedy=" ".join(filter(None, [_SIGNAL_ADVICE.get(crash.signal), _advice(traced)])),
        evidence=_evidence(crash),
        repeats=[banner.hit.cite() for banner in crash.banners],
        remedy_if_caused="Fix its cause: the signal is only how the process ended.",
        key=f"{kind_of(who)} {crash.signal} {own or signature}",
        struck=who.role or "worker" if who.role or who.pid else None,
        details={
            "signal": crash.signal,
            "library": library,
            "signature": signature,
            "native_frames": native[:12],
            "python_frames": [str(frame) for frame in python[:12]],
        },
    )
    return about_process(facts, who, crash.time(facts), observation)


def _own_frame(crash: Crash) -> PythonFrame | None:
    """Return the innermost frame that is neither Python's library nor Ray's task loop."""
    return next((frame for frame in crash.python[1] if not frame.is_runtime), None)


def _signature(crash: Crash) -> str:
    """Return a text to search for, without addresses, pids, paths and line numbers."""
    parts = [frame.symbol for frame in crash.native[1][:2]]
    if not parts and crash.abort_message:
        parts = [shorten(VARYING.sub("N", crash.abort_message.reason), 120)]
    parts = parts or [f"{frame.name}:{frame.function}" for frame in crash.python[1][:2]]
    return " ".join([crash.signal, *parts]).strip()


def _describe_frames(crash: Crash) -> str:
    native, python, own = crash.native[1], crash.python[1], _own_frame(crash)
    sentences = []
    if crash.abort_message:
        sentences.append(f"Its last message was `{shorten(crash.abort_message.reason, 240)}`.")
    if native:
        symbols = ", ".join(f"`{shorten(frame.symbol, 80)}`" for frame in native[:_SHOWN_FRAMES])
        sentences.append(f"{'Some' if crash.is_top_missing else 'Top'} named native frames: {symbols}.")
    elif crash.library:
        sentences.append(f"The kernel places the fault in `{crash.library}`.")
    if python:
        caller = f", under `{own}`" if own and own is not python[0] else ""
        sentences.append(f"Python was in `{python[0]}`{caller}.")
    return " ".join(sentences) or "The input has no named frames for it."


def _advice(crash: Crash) -> str:
    own, native = _own_frame(crash), crash.native[1]
    if crash.who.role in ("raylet", "gcs") or (native and _RAYS_SYMBOL.search(native[0].symbol)):
        return (
            "The top frames are Ray's own or those of a library that it bundles. Try the latest Ray release; "
            "if it persists, `raydoctor issue` writes a report with this trace."
        )
    if own and own.package not in (None, "ray"):
        return (
            f"The crash is inside `{own.package}`. Make the same call outside Ray with `python -X "
            f"faulthandler`, and check that `{own.package}` was built for this node's libraries and drivers, "
            f"or try another release of it."
        )
    if own and not own.package:
        return (
            f"Look at the native code that `{own}` calls. Run it outside Ray with `python -X faulthandler`: "
            "if it crashes there too, Ray is not involved."
        )
    if native and (library := re.match(r"(?!std::|boost::|absl::)(\w+)::", native[0].symbol)):
        return (
            f"The top frames belong to `{library[1]}`, not to Ray. Make the same call outside Ray, and try "
            "another release of that library."
        )
    if native or crash.python[1]:
        return (
            "The trace does not run through your code. Start Ray after `ulimit -c unlimited`, and open the "
            "next core file in `gdb`."
        )
    return ""


def _evidence(crash: Crash) -> list[Evidence]:
    (native_hit, native), (python_hit, python) = crash.native, crash.python
    frames = dict.fromkeys(filter(None, [*python[:1], _own_frame(crash)]))
    return [
        crash.first.hit.cite(),
        *([crash.abort_message.hit.cite()] if crash.abort_message else []),
        *(native_hit.cite(frame.source) for frame in native[:2]),
        *(python_hit.cite(frame.source) for frame in frames),
    ]
