"""The rules of `check`, each beside its healthy twin."""

import pytest

from raydoctor.bundle.manifest import HostEntry
from tests.support.analysis import alarms, diagnose_files, only

GB = 10**9
SHM = {"path": "/dev/shm", "total": 12 * GB, "free": 12 * GB}
HOST = {"memory_available": 500 * GB, "cpus_allowed": 16, "disks": [SHM]}
SETUP = {"ray_cpus": 16, "limits": {"open_files": 1024, "processes": 4096}, "before_start": {}}


def diagnose_host(setup=(), host=()):
    return diagnose_files({"hosts/a/setup.json": SETUP | dict(setup), "hosts/a/host.json": HOST | dict(host)})


@pytest.mark.parametrize(
    ("setup", "host", "rule"),
    [
        ({}, {}, None),
        ({}, {"disks": [SHM | {"free": 5 * GB}]}, "shm-too-small"),
        ({}, {"disks": [SHM | {"free": 5 * GB}], "cgroup": {"memory_limit": 8 * GB}}, None),
        ({"before_start": None, "store_bytes": 11 * GB}, {"disks": [SHM | {"free": 5 * GB}]}, None),
        ({"ray_cpus": 64}, {"cpus_allowed": 64}, "fd-exhaustion"),
        ({"limits": {"processes": 300}}, {}, "thread-exhaustion"),
        ({"limits": {"processes": 300}, "is_root": True}, {}, None),
        ({"is_root": True}, {"cgroup": {"pids_limit": 300}}, "thread-exhaustion"),
        ({}, {"cgroup": {"cpu_limit": 4}}, "cpus-overcommitted"),
        ({}, {"cgroup": {"cpu_limit": 15.5}}, None),
        ({"needs_token": True}, {}, "auth-failed"),
        ({"needs_token": True, "before_start": {"has_credentials": True}}, {}, None),
        ({"before_start": {"temp_dir_writable": False}}, {}, "ray-cannot-start"),
        ({"import_errors": {"ray.data": "AttributeError: no PyExtensionType\n"}}, {}, "ray-cannot-start"),
    ],
)
def test_a_host(setup, host, rule):
    assert alarms(diagnose_host(setup, host)) == {rule} - {None}


def needs(package, name, allowed="", installed="1.0", met=True):
    return {
        "package": package,
        "version": "1",
        "name": name,
        "allowed": allowed,
        "installed": installed,
        "met": met,
    }


def test_the_pin_for_an_unmet_requirement_suits_the_other_packages_too():
    rows = [needs("vllm", "numpy", "<2", "2.1", met=False), needs("pandas", "numpy", ">=1.22", "2.1")]
    finding = only(diagnose_files({"hosts/a/requirements.json": rows}), "requirement-unmet")
    assert finding.title == "vllm 1 requires numpy<2, but 2.1 is installed"
    assert "pip install 'numpy<2,>=1.22'" in finding.remedy


def diagnose_pair(head, worker, **files):
    files = {f"hosts/{name.replace('_', '/')}.json": content for name, content in files.items()}
    files |= {
        "cluster/nodes.json": [{"node_id": "1", "state": "ALIVE", "is_head_node": True}],
        "hosts/head/requirements.json": [needs("torch", "sympy"), needs("raydoctor", "typer")],
        "hosts/head/packages.txt": "\n".join(head.split()),
        "hosts/worker/packages.txt": "\n".join(worker.split()),
    }
    return diagnose_files(files, hosts=[HostEntry(name="head", node_ids=["1"]), HostEntry(name="worker")])


def test_nodes_may_differ_in_tools_builds_and_what_only_a_worker_has():
    report = diagnose_pair("torch==2.4+cpu raydoctor==1 typer==1 pip==24", "torch==2.4 triton==3 pip==25")
    assert alarms(report) == set()


def test_a_missing_package_is_named_without_its_requirements():
    finding = only(diagnose_pair("torch==2.4 sympy==1", "pip==25"), "packages-differ")
    assert finding.title == "torch is 2.4 on the head, but missing on worker"


def test_a_node_with_another_python():
    setups = {"head_setup": {"python_version": "3.11.7"}, "worker_setup": {"python_version": "3.11.9"}}
    assert only(diagnose_pair("", "", **setups), "version-mismatch").nodes == ["worker"]


@pytest.mark.parametrize(
    ("use", "severities"), [("workers", []), ("agent HTTP", ["warning"]), ("raylet", ["error"])]
)
def test_a_refusal_counts_only_where_ray_listens(use, severities):
    row = {"address": "10.0.0.2", "port": 10002, "use": use, "error": "Connection refused", "refused": True}
    assert [
        finding.severity for finding in diagnose_files({"hosts/a/ports.json": [row]}).findings
    ] == severities
