"""clock-skew, from the offsets that the collector measured."""

from collections.abc import Iterator

from raydoctor.bundle.model import MANIFEST
from raydoctor.facts.base import Facts, Missing
from raydoctor.facts.state.tables import host_label
from raydoctor.logs.evidence import Evidence
from raydoctor.phrases import duration
from raydoctor.rules.base import Observation, check, subjects

_TOLERATED_SECONDS = 5


@check("clock-skew")
def skewed_hosts(facts: Facts) -> Iterator[Observation]:
    """Compare each host's clock with the median. The collector's own clock may be the wrong one."""
    clocks = [
        (host.clock_offset, host.clock_error or 0, host.name)
        for host in facts.bundle.manifest.hosts
        if host.clock_offset is not None
    ]
    if not clocks:
        raise Missing("the input has no clock readings")
    # Of two in the middle, the one that agrees with the collector is more likely right.
    middle = sorted(clocks)[(len(clocks) - 1) // 2 : len(clocks) // 2 + 1]
    usual, usual_error, usual_host = min(middle, key=lambda clock: abs(clock[0]))
    for offset, error, host in sorted(clocks, key=lambda clock: -abs(clock[0] - usual)):
        skew, margin = offset - usual, error + usual_error
        if abs(skew) - margin > _TOLERATED_SECONDS:
            label = host_label(facts, host)
            gap = f"{duration(abs(skew))} {'ahead of' if skew > 0 else 'behind'}"
            yield Observation(
                severity="warning",
                title=f"The clock of {label} is {gap} the cluster's",
                summary=f"It is {gap} {host_label(facts, usual_host)}, to within {margin:.1f} s. "
                "Its times are wrong in Ray's logs, timeline and metrics.",
                evidence=[Evidence(MANIFEST, None, f"{host}: clock_offset {offset}, clock_error {error}")],
                subjects=subjects(("host", host)),
                times=[facts.clock.now],
                ongoing=True,
            )
