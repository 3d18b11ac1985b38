"""The probe on hosts that differ from this one, made with real namespaces."""

import json
import subprocess
import sys

import pytest

from tests.support.analysis import ROOT
from tests.support.hosts import Host

SESSION = "/tmp/ray/session_2026-01-01_00-00-00_000000_1"
# Starts a process that has a raylet's arguments, runs the probe's steps, and prints what they sent.
PROBE = f"""
import json, os, subprocess, sys, time
node, hide_proc = sys.argv[1], sys.argv[2] == "True"
os.makedirs("{SESSION}/logs")
argv = ["/ray/raylet", "-c", "echo; read line", "--node_id=" + node, "--session_dir={SESSION}"]
raylet = subprocess.Popen(argv, executable="/bin/sh", stdin=subprocess.PIPE, stdout=subprocess.PIPE)
raylet.stdout.readline()
if hide_proc:
    import psutil
    subprocess.check_call("mkdir proc && mount --bind /proc proc && mount -t tmpfs none /proc", shell=True)
    psutil.PROCFS_PATH = os.path.abspath("proc")
from raydoctor.probe.steps import discover, survey
from raydoctor.probe.node.host_usage import Gauges
from raydoctor.probe.protocol import Output
frames = []
discover.run({{}}, Output(frames.append))
found = json.loads(frames[0].data)
survey.run({{"cluster": found["clusters"][0], "seconds": 60, "sample": 0}}, Output(frames.append))
found["files"] = {{f.meta["name"]: json.loads(f.data) for f in frames if f.kind == "json"}}
found["outcomes"] = {{f.meta["source"]: f.meta for f in frames if f.kind == "outcome"}}
found["gauges"] = Gauges("{SESSION}", raylet.pid).read()
print(json.dumps(found), flush=True)
sys.stdin.read()
"""


@pytest.fixture
def host():
    with Host() as host:
        yield host


def start_pod(host, node, hide_proc=False):
    """Give the pod its own /tmp/ray, but the host's pids, network and name."""
    pod = ["unshare", "--mount", "sh", "-c", 'mount -t tmpfs none /tmp/ray && exec "$@"', "sh"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    process = host.spawn(
        *pod, sys.executable, "-c", PROBE, node, hide_proc, env={"PYTHONPATH": str(ROOT)}, **pipes
    )
    return json.loads(process.stdout.readline())


def raylet_roles(found):
    return [(row["role"], row["node_id"]) for row in found["files"]["processes.json"] if row["role"]]


def test_pods_with_host_pid_are_separate_hosts(host):
    first, second = start_pod(host, "aa"), start_pod(host, "bb")
    assert first["identity"] != second["identity"]
    assert [node["node_id"] for cluster in second["clusters"] for node in cluster["nodes"]] == ["bb"]
    assert raylet_roles(second) == [("other-cluster", ""), ("raylet", "bb")]


def test_without_proc_the_cluster_and_the_hosts_figures_come_from_psutil(host):
    found = start_pod(host, "aa", hide_proc=True)
    assert raylet_roles(found) == [("raylet", "aa")]
    figures = found["files"]["host.json"]
    assert figures["memory_total"] > figures["memory_available"] > 0
    assert figures["disks"][0]["total"] > 0
    assert [row["role"] for row in found["gauges"]["processes"]] == ["raylet"]
    assert not [outcome for outcome in found["outcomes"].values() if outcome["status"] == "failed"]
