"""check-failure: a process ended on one of Ray's assertions or fatal errors."""

from collections import defaultdict
from collections.abc import Iterator

from raydoctor.facts.base import Facts, view
from raydoctor.facts.failures.check_failures import FailedCheck, failed_checks
from raydoctor.facts.failures.crashes import Crash, crashes
from raydoctor.parsers.failures.fatal_signals import BannerForm
from raydoctor.phrases import capitalized, shorten
from raydoctor.rules.base import Observation, check
from raydoctor.rules.crashes.descriptions import (
    VARYING,
    about_process,
    count_by_key,
    described,
    kind_of,
)
from raydoctor.text.lazy_regex import lazy_regex

_SOCKET_CLOSED = lazy_regex(r"IOError: .{0,80}(?:Broken pipe|Connection reset by peer|End of file)")
_LOOK_AT_THE_RAYLET = (
    "The check only reports that the node's raylet, which also runs the object store, closed its socket. Read"
    " the end of `raylet.out` on that node: a raylet does so when it exits, and when it drops a worker."
)
_INIT_IN_WORKER = (
    "Move `ray.init()` under `if __name__ == '__main__':`. It ran a second time inside a worker, usually "
    "because the worker imported a module that calls it. This is not a bug in Ray."
)


@check("check-failure")
def check_failures(facts: Facts) -> Iterator[Observation]:
    found = [
        (_observe(facts, failed), [(c.hit.member.path, c.hit.count) for c in failed.copies])
        for failed in failed_checks(facts)
    ]
    for crash in crashes(facts):
        if ends_a_failed_check(facts, crash):
            found[0][0].repeats += [banner.hit.cite() for banner in crash.banners]
    return count_by_key(found)


def _observe(facts: Facts, failed: FailedCheck) -> Observation:
    who, log = failed.who, failed.copies[0]
    hit, what = log.hit, "a failed check" if log.is_check else "a fatal error"
    signature = VARYING.sub("N", log.message)[:120]
    if log.is_check:
        signature = f"Check failed: {(VARYING.split(log.message)[0] or log.message)[:120].strip()}"
    source = f" at {log.file}:{log.line}" if log.file else ""
    inside = f", in `{shorten(log.frames[0].symbol, 100)}`" if log.frames else ""
    loss = {"raylet": " Its node is lost.", "gcs": " The cluster cannot work without it."}
    lost_raylet = who.role not in ("raylet", "gcs") and _SOCKET_CLOSED.search(log.message)
    second_init = "already initialized for core worker" in log.message
    title = "called `ray.init()` and aborted" if second_init else f"aborted on {what} in {log.file or 'Ray'}"
    observation = Observation(
        severity="error",
        title=f"{capitalized(kind_of(who))} {title}",
        summary=f"{capitalized(described(facts, who))} aborted on {what} in Ray{source}{inside}: "
        f"`{shorten(log.message, 240)}`.{loss.get(who.role or '', '')}",
        remedy=_LOOK_AT_THE_RAYLET if lost_raylet else _INIT_IN_WORKER if second_init else "",
        remedy_if_caused="Fix its cause: the check is only how the process ended.",
        evidence=[hit.cite(), *(hit.cite(frame.source) for frame in log.frames[:2])],
        repeats=[copy.hit.cite() for copy in failed.copies],
        key=f"{log.file} {signature}",
        struck=who.role,
        fallback=True,
        details={
            "signature": signature,
            "condition": log.message,
            "file": log.file,
            "native_frames": [frame.symbol for frame in log.frames[:12]],
        },
    )
    return about_process(facts, who, hit.time, observation)


def ends_a_failed_check(facts: Facts, crash: Crash) -> bool:
    """Return True if the crash is only the abort that follows a failed check."""
    who, index = crash.who, _checks_by_pid_and_file(facts)
    if who.pid and any(not failed.who.differs_from(who) for failed in index[who.pid]):
        # The abort can itself fault, so the signal does not matter.
        return True
    if crash.signal not in ("SIGABRT", ""):
        return False
    if crash.first.form >= BannerForm.SHELL and not who.pid:
        return any(c.who.role in (None, who.role) or not who.role for c in failed_checks(facts))
    same_file = (failed for banner in crash.banners for failed in index[banner.hit.member.path])
    return any(not who.pid or failed.who.pid in (0, who.pid) for failed in same_file)


@view
def _checks_by_pid_and_file(facts: Facts) -> defaultdict[int | str, list[FailedCheck]]:
    index: defaultdict[int | str, list[FailedCheck]] = defaultdict(list)
    for failed in failed_checks(facts):
        index[failed.who.pid].append(failed)
        for log in failed.copies:
            index[log.hit.member.path].append(failed)
    return index
