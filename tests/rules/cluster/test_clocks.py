import pytest

from raydoctor.bundle.manifest import HostEntry
from tests.support.analysis import alarms, diagnose_files, only


def diagnose(offsets, error=0.1):
    hosts = [
        HostEntry(name=f"h{n}", clock_offset=offset, clock_error=error) for n, offset in enumerate(offsets)
    ]
    return diagnose_files({}, hosts=hosts)


@pytest.mark.parametrize("offsets", [(0, -90), (600, 510, 600.2)])
def test_the_odd_host_is_named_even_when_the_collector_is_wrong_too(offsets):
    assert only(diagnose(offsets), "clock-skew").title == "The clock of h1 is 90 s behind the cluster's"


@pytest.mark.parametrize(("offsets", "error"), [((600,), 0.1), ((600, 601), 0.1), ((0, 20), 10)])
def test_hosts_that_agree_as_far_as_was_measured_are_fine(offsets, error):
    assert not alarms(diagnose(offsets, error))
