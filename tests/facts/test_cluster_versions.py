import pytest

from raydoctor.facts.cluster_versions import NEWEST_TESTED_RAY, is_untested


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
def test_only_a_newer_minor_release_is_untested(ray, expected):
    assert is_untested(ray) is expected
