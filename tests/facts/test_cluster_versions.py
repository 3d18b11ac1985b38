import pytest

from raydoctor.facts.cluster_versions import NEWEST_TESTED_RAY
from tests.support.analysis import diagnose_files


@pytest.mark.parametrize(
    ("ray", "expected"),
    [
        ("2.9.3", False),
        (f"{NEWEST_TESTED_RAY}.7", False),
        ("3.0.0.dev0", False),
        (None, False),
        ("2.200.0", True),
    ],
)
def test_only_a_newer_minor_release_is_reported_as_untested(ray, expected):
    assert [gap.source for gap in diagnose_files({}, ray_version=ray).gaps] == [f"Ray {ray}"] * expected
