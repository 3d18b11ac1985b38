"""check-failure: a process ended on one of Ray's assertions or fatal errors."""

import re
from collections import defaultdict
from collections.abc import Iterator

from raydoctor.facts.base import Facts, view
from raydoctor.facts.failures.check_failures import FailedCheck, failed_checks
from raydoctor.facts.failures.crashes import Crash, crashes
from raydoctor.parsers.failures.fatal_signals import Form
from raydoctor.phrases import shorten
from raydoctor.rules.base import Observation, check, subjects_of_process
from raydoctor.rules.crashes.descriptions import (
    VARYING,
    Reports,
    capitalized,
    count_folded,
    described,
    identity,
    kind_of,
    places,
)

_SOCKET_CLOSED = re.compile(r"IOError: .{0,80}(?:Broken pipe|Connection reset by peer|End of file)")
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
    aborts = [crash for crash in crashes(facts) if ends_a_failed_check(facts, crash)]
    banners = [banner.hit.cite() for crash in aborts for banner in crash.banners]
    alike: dict[str, list[Observation]] = defaultdict(list)
    reports: dict[str, list[Reports]] = defaultdict(list)
    for failed in failed_checks(facts):
        who, log, hits = failed.who, failed.copies[0], [copy.hit for copy in failed.copies]
        hit, what = log.hit, "a failed check" if log.is_check else "a fatal error"
        signature = VARYING.sub("N", log.message)[:120]
        if log.is_check:
            signature = f"Check failed: {(VARYING.split(log.message)[0] or log.message)[:120].strip()}"
        source = f" at {log.file}:{log.line}" if log.file else ""
        inside = f", in `{shorten(log.frames[0].symbol, 100)}`" if log.frames else ""
        loss = {"raylet": " Its node is lost.", "gcs": " The cluster cannot work without it."}
        lost_raylet = who.role not in ("raylet", "gcs") and _SOCKET_CLOSED.search(log.message)
        second_init = "already initialized for core worker" in log.message
        title = (
            "called `ray.init()` and aborted" if second_init else f"aborted on {what} in {log.file or 'Ray'}"
        )
        observation = Observation(
            severity="error",
            title=f"{capitalized(kind_of(who))} {title}",
            summary=f"{capitalized(described(facts, who))} aborted on {what} in Ray{source}{inside}: "
            f"`{shorten(log.message, 240)}`.{loss.get(who.role or '', '')}",
            remedy=_LOOK_AT_THE_RAYLET if lost_raylet else _INIT_IN_WORKER if second_init else "",
            remedy_if_caused="Fix its cause: the check is only how the process ended.",
            evidence=[hit.cite(), *(hit.cite(frame.source) for frame in log.frames[:2])],
            repeats=[*(copy.cite() for copy in hits), *banners],
            key=f"{log.file} {signature}",
            subjects=subjects_of_process(who),
            nodes=places(facts, who),
            first_seen=hit.time,
            last_seen=hit.time,
            struck=who.role,
            fallback=True,
            details={
                "signature": signature,
                "condition": log.message,
                "file": log.file,
                "native_frames": [frame.symbol for frame in log.frames[:12]],
                **identity(who),
            },
        )
        banners = []
        alike[observation.key].append(observation)
        reports[observation.key].append([(copy.member.path, copy.count) for copy in hits])
    for key, observations in alike.items():
        yield from count_folded(observations, reports[key])


def ends_a_failed_check(facts: Facts, crash: Crash) -> bool:
    """Return True if the crash is only the abort that follows a failed check."""
    failed, pid = _failed_in_files(facts), crash.who.pid
    if pid and any(not c.who.differs_from(crash.who) for c in _by_pid(facts).get(pid, ())):
        # The abort can itself fault, so the signal does not matter.
        return True
    if crash.signal not in ("SIGABRT", ""):
        return False
    if crash.first.form >= Form.SHELL and not pid:
        return any(c.who.role in (None, crash.who.role) or not crash.who.role for c in failed_checks(facts))
    pids = {known for banner in crash.banners for known in failed.get(banner.hit.member.path, ())}
    return bool(pids) and (not pid or not pids.isdisjoint((0, pid)))


@view
def _by_pid(facts: Facts) -> dict[int, list[FailedCheck]]:
    found = defaultdict(list)
    for failed in failed_checks(facts):
        found[failed.who.pid].append(failed)
    return found


@view
def _failed_in_files(facts: Facts) -> dict[str, set[int]]:
    """Return, by file, the pids whose checks failed. An unknown pid is 0."""
    pids: dict[str, set[int]] = {}
    for failed in failed_checks(facts):
        for log in failed.copies:
            pids.setdefault(log.hit.member.path, set()).add(failed.who.pid)
    return pids
