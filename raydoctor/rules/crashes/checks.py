"""check-failure."""

import re
from collections import defaultdict
from collections.abc import Iterator

from raydoctor.facts.base import Facts, view
from raydoctor.facts.failures.check_failures import failed_checks
from raydoctor.facts.failures.crash_banners import Form
from raydoctor.facts.failures.crashes import Crash, crashes
from raydoctor.phrases import shorten
from raydoctor.rules.base import Observation, check, subjects_of_process
from raydoctor.rules.crashes.wording import (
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


@check("check-failure")
def check_failures(facts: Facts) -> Iterator[Observation]:
    aborts = [crash for crash in crashes(facts) if ends_a_failed_check(facts, crash)]
    banners = [banner.hit.cite() for crash in aborts for banner in crash.banners]
    alike: dict[str, list[Observation]] = defaultdict(list)
    reports: dict[str, list[Reports]] = defaultdict(list)
    for failed in failed_checks(facts):
        who, hit = failed.who, failed.hits[0]
        signature = f"Check failed: {(VARYING.split(failed.condition)[0] or failed.condition)[:120].strip()}"
        source = f" at {failed.file}:{failed.line}" if failed.file else ""
        inside = f", in `{shorten(failed.frames[0].symbol, 100)}`" if failed.frames else ""
        loss = {"raylet": " Its node went with it.", "gcs": " The cluster cannot work without it."}
        lost_raylet = who.role not in ("raylet", "gcs") and _SOCKET_CLOSED.search(failed.condition)
        observation = Observation(
            severity="error",
            title=f"{capitalized(kind_of(who))} stopped on a failed check in {failed.file or 'Ray'}",
            summary=f"{capitalized(described(facts, who))} ended itself because one of Ray's assertions "
            f"did not hold{source}{inside}: "
            f"`{shorten(failed.condition, 240)}`.{loss.get(who.role or '', '')}",
            remedy=_LOOK_AT_THE_RAYLET if lost_raylet else "",
            remedy_if_caused="Fix its cause: the check is only how the process ended.",
            evidence=[hit.cite(), *(hit.cite(frame.source) for frame in failed.frames[:2])],
            repeats=[*(copy.cite() for copy in failed.hits), *banners],
            key=f"{failed.file} {signature}",
            subjects=subjects_of_process(who),
            nodes=places(facts, who),
            first_seen=hit.time,
            last_seen=hit.time,
            struck=who.role,
            fallback=True,
            details={
                "signature": signature,
                "condition": failed.condition,
                "file": failed.file,
                "native_frames": [frame.symbol for frame in failed.frames[:12]],
                **identity(who),
            },
        )
        banners = []
        alike[observation.key].append(observation)
        reports[observation.key].append([(copy.member.path, copy.count) for copy in failed.hits])
    for key, observations in alike.items():
        yield from count_folded(observations, reports[key])


def ends_a_failed_check(facts: Facts, crash: Crash) -> bool:
    """A failed check aborts its process: that is one death."""
    failed, pid = _failed_in_files(facts), crash.who.pid
    if crash.signal not in ("SIGABRT", ""):
        return False
    if crash.first.form >= Form.SHELL and not pid:
        return any(c.who.role in (None, crash.who.role) or not crash.who.role for c in failed_checks(facts))
    pids = {known for banner in crash.banners for known in failed.get(banner.hit.member.path, ())}
    return bool(pids) and (not pid or not pids.isdisjoint((0, pid)))


@view
def _failed_in_files(facts: Facts) -> dict[str, set[int]]:
    """The pids whose checks failed, with 0 for an unknown one."""
    pids: dict[str, set[int]] = {}
    for failed in failed_checks(facts):
        for hit in failed.hits:
            pids.setdefault(hit.member.path, set()).add(failed.who.pid)
    return pids
