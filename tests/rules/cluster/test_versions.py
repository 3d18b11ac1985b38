import pytest

from tests.support.analysis import alarms, diagnose_files, diagnose_text, only


def comparison(ray, python, opening="RuntimeError: Version mismatch"):
    return f"""{opening}: The cluster was started with:
    Ray: 2.40.0
    Python: 3.11.9
This process on node 10.0.0.7 was started with:
    Ray: {ray}
    Python: {python}
"""


@pytest.mark.parametrize(
    ("ray", "python", "title", "remedy"),
    [
        ("2.44.1", "3.11.9", "Ray 2.44.1 here, but Ray 2.40.0 in the cluster", '"ray==2.40.0"'),
        ("2.40.0", "3.12.1", "Python 3.12.1 here, but Python 3.11.9 in the cluster", "Use Python 3.11.9"),
        ("2.40.0", "3.11.2", "Python 3.11.2 here, but Python 3.11.9 in the cluster", "MATCH_LEVEL=minor"),
    ],
)
def test_only_what_differs_is_named(ray, python, title, remedy):
    finding = only(diagnose_text(comparison(ray, python)), "version-mismatch")
    assert (finding.title, finding.severity, finding.nodes) == (title, "error", ["10.0.0.7"])
    assert remedy in finding.remedy


def test_a_mismatch_that_ray_tolerated_is_a_warning():
    text = comparison("2.40.0", "3.11.2", "WARNING utils.py:1591 -- Python patch version mismatch")
    assert only(diagnose_text(text), "version-mismatch").severity == "warning"


def test_a_paste_that_ends_before_the_versions_is_still_recognised():
    assert alarms(diagnose_text(comparison("", "").splitlines()[0])) == {"version-mismatch"}


def test_ray_upgraded_under_a_running_cluster():
    files = {"hosts/head/packages.txt": "ray==2.40.0+abc\n", "hosts/gpu/packages.txt": "ray==2.44.1\n"}
    finding = only(diagnose_files(files, ray_version="2.40.0", live=True), "version-mismatch")
    assert finding.title == "Ray 2.44.1 is installed on gpu, but the cluster runs 2.40.0"


def test_without_a_running_cluster_hosts_are_compared_with_each_other():
    files = {f"hosts/{host}/packages.txt": "ray==2.40.0\n" for host in "ab"}
    assert not alarms(diagnose_files(files, ray_version="2.9.3"))
    assert only(diagnose_files(files | {"hosts/c/packages.txt": "ray==2.9.3"}), "version-mismatch").nodes == [
        "c"
    ]
