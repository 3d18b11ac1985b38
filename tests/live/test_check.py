"""`check` on real environments and on two real nodes, each broken and healthy."""

import json
import shutil

import pytest

from raydoctor.facts.cluster_versions import NEWEST_TESTED_RAY, is_untested
from tests.support.environments import copy_of, install
from tests.support.hosts import RAY_PYTHON, Host, require
from tests.support.network import Network


def findings(host, *arguments, **options):
    report = json.loads(host.raydoctor("check", "--format=json", *arguments, **options).stdout)
    return {finding["rule"]: finding for finding in report["findings"]}


def assert_one_line(host, *arguments):
    (line,) = host.raydoctor("check", "--fail-on=warning", *arguments).stdout.splitlines()
    assert line.startswith("No problem found in ")
    return line


def test_the_installed_ray_is_not_newer_than_the_newest_tested():
    with Host() as host:
        version = host.ray("--version").stdout.split()[-1]
    assert not is_untested(version), f"Once all other tests pass on {version}, raise {NEWEST_TESTED_RAY=}."


@pytest.mark.every_ray
def test_an_environment_and_its_broken_twin(tmp_path):
    whole, broken = copy_of(RAY_PYTHON, tmp_path / "a b"), copy_of(RAY_PYTHON, tmp_path / "c", "filelock")
    with Host() as host:
        assert str(whole) in assert_one_line(host, "--python", whole)
        found = findings(host, "--python", broken)
    assert "No module named 'filelock'" in found["ray-cannot-start"]["title"]
    assert found.keys() == {"ray-cannot-start", "requirement-unmet"}
    assert all("filelock" in finding["remedy"] for finding in found.values())


def test_a_host_on_which_ray_would_not_start():
    confined = "mount -t tmpfs -o size=64m tmpfs /dev/shm && ulimit -n 256 && exec taskset -c 0"
    holds_port = "import socket, time; s = socket.create_server(('127.0.0.1', 6379)); print('READY')"
    with Host(token=None) as host:
        host.drive(holds_port)
        command = f"{confined} {host.python} -m raydoctor check --format=json --fail-on=error"
        result = host.run("sh", "-c", command, env={"RAY_TMPDIR": "/tmp/ray/" + "deep" * 15}, check=False)
    assert result.returncode == 1
    assert {finding["rule"] for finding in json.loads(result.stdout)["findings"]} == {
        "auth-failed",
        "cpus-overcommitted",
        "fd-exhaustion",
        "port-conflict",
        "shm-too-small",
        "socket-path-too-long",
    }


@pytest.fixture(scope="module")
def cluster():
    with Network() as network:
        head, worker = hosts = [network.add("head"), network.add("worker")]
        for host, join in zip(hosts, (None, f"{head.address}:6379"), strict=True):
            install(host.folder / "site", "features", "1.0")
            options, env = ["--object-manager-port=8076"], {"PYTHONPATH": str(host.folder / "site")}
            options += [f"--worker-port-list={','.join(map(str, range(6985, 7005)))}"] if join else []
            host.start_ray(*options, address=host.address, join=join, cpus=1, env=env)
        yield head, worker


@pytest.mark.every_ray
def test_two_healthy_nodes_get_one_line(cluster):
    assert "the cluster's 2 hosts" in assert_one_line(cluster[0])


@pytest.mark.every_ray
def test_a_differing_package_and_blocked_ports(cluster):
    head, worker = cluster
    require(shutil.which("nft"), "needs nftables")
    shutil.rmtree(worker.folder / "site")
    install(worker.folder / "site", "features", "2.0")
    for host, rule in ((worker, "{ 8076, 7004 } reject"), (head, "19999 drop")):
        chain = f"type filter hook input priority 0; iif eth0 tcp dport {rule};"
        host.run("nft", f"table ip test {{ chain input {{ {chain} }}; }}")
    found = findings(head)
    assert found.keys() == {"packages-differ", "port-blocked"}
    assert found["packages-differ"]["title"] == f"features is 1.0 on the head, but 2.0 on {worker.address}"
    assert [row[:4] for row in found["port-blocked"]["table"][1:]] == [
        [head.address, worker.address, "8076", "object manager"],
        [head.address, worker.address, "7004", "workers"],
        [worker.address, head.address, "19999", "workers"],
    ]
