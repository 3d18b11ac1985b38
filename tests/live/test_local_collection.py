"""`collect` on a node, through the life of one host: nothing, a cluster, two, and a dead one."""

import json
import os
import shutil
import signal
import stat
import subprocess
import sys
import zipfile

import pytest

from tests.support.analysis import ROOT, alarms, diagnose_path
from tests.support.hosts import Host, children, require, wait_until

PROMPT = "a prompt that the user's code printed"
CHATTY_JOB = f"""
import ray
ray.get(ray.remote(lambda: print({PROMPT!r})).remote())
raise SystemExit({PROMPT!r})
"""


def read(bundle, name):
    with zipfile.ZipFile(bundle) as archive:
        return json.loads(archive.read(name))


def everything(bundle):
    with zipfile.ZipFile(bundle) as archive:
        return b"".join(map(archive.read, archive.namelist())).decode(errors="replace")


def statuses(bundle):
    return {outcome["source"]: outcome for outcome in read(bundle, "manifest.json")["sources"]}


@pytest.fixture(scope="module")
def host():
    with Host() as host:
        earlier = host.ray_tmp / "custom" / "session_2020-01-01_00-00-00_000000_7" / "logs"
        earlier.mkdir(parents=True)
        (earlier / "raylet.out").write_text("the raylet before the restart\n")
        (earlier / f"worker-{'a' * 56}-01000000-9.out").write_text("old user output\n")
        host.start_ray("--temp-dir=/tmp/ray/custom", "--port=6400", env={"NCCL_DEBUG": "WARN"})
        host.wait_for_status("127.0.0.1:6400")
        yield host


@pytest.mark.every_ray
def test_a_healthy_cluster_under_a_custom_temp_dir_needs_no_arguments(host):
    host.spawn("sh", "-c", "sleep 600; echo someone-elses-argument")
    result = host.raydoctor("collect")
    (bundle,) = host.folder.glob("raydoctor-*Z.zip")
    assert f"Wrote {bundle.name} (" in result.stderr
    assert stat.S_IMODE(bundle.stat().st_mode) == 0o600
    assert {name for name, o in statuses(bundle).items() if o["status"] != "ok"} <= {"kernel messages"}
    assert alarms(diagnose_path(bundle)) == set()

    processes = read(bundle, "hosts/head/processes.json")
    raylet = next(process for process in processes if process["role"] == "raylet")
    assert raylet["environment"]["NCCL_DEBUG"] == "WARN"
    assert "HOME" not in raylet["environment"]
    assert raylet["descriptors"] < raylet["limits"]["open_files"]
    assert {"gcs_server", "dashboard", "agent", "monitor"} <= {process["role"] for process in processes}
    text = everything(bundle)
    assert "someone-elses-argument" not in text
    assert "the raylet before the restart" in text
    assert "old user output" not in text
    assert "ray==" in text


def test_perf_captures_are_text_or_the_gap_says_how_to_get_them(host):
    bundle = host.collect("--perf", "--profile=1", "--sample=0.2", "--no-analyze")
    outcome = statuses(bundle)["perf sched"]
    if outcome["status"] == "ok":
        assert "Runtime ms" in everything(bundle)
    else:
        assert "linux-perf" in outcome["reason"] or "perf_event_paranoid" in outcome["reason"]


def test_no_user_logs_leaves_out_what_a_job_printed(host):
    (host.folder / "job.py").write_text(CHATTY_JOB)
    host.ray(
        "job",
        "submit",
        "--address=http://127.0.0.1:8265",
        "--",
        "python",
        host.folder / "job.py",
        check=False,
    )
    assert PROMPT in everything(host.collect("--sample=0.1", "--no-analyze"))
    assert PROMPT not in everything(host.collect("--sample=0.1", "--no-user-logs"))


@pytest.mark.parametrize("interruption", [signal.SIGINT, signal.SIGTERM])
def test_an_interruption_leaves_no_process_and_no_file(host, interruption):
    adopted, files = children(host.init_pid), set(host.folder.iterdir())
    command = [sys.executable, "-m", "raydoctor", "collect", "--sample=30"]
    running = host.spawn(*command, env={"PYTHONPATH": str(ROOT)}, stderr=subprocess.PIPE)
    (collector,) = wait_until(lambda: children(running.pid), "raydoctor")
    wait_until(lambda: any(map(children, children(collector))), "a probe's child")
    os.kill(collector, interruption)
    assert running.wait(60) == 130
    assert b"Traceback" not in running.stderr.read()
    assert children(host.init_pid) <= adopted
    assert set(host.folder.iterdir()) == files


def test_a_full_disk_is_named_and_leaves_no_file(host):
    host.run("sh", "-c", "mkdir small && mount -t tmpfs -o size=16k tmpfs small")
    result = host.raydoctor("collect", "--sample=0.1", "-o", "small/bundle.zip", check=False)
    assert result.returncode == 2
    assert "Cannot write small/bundle.zip: No space left on device" in result.stderr
    assert host.run("ls", "-A", "small").stdout == ""


def test_an_ordinary_user_is_told_what_it_may_not_read(host):
    require(os.geteuid() == 0 and shutil.which("setpriv"), "needs root and setpriv, to become another user")
    host.folder.chmod(0o777)
    # It may read files, since the tests' Python can be in a private folder; it may not trace processes.
    caps = ["--inh-caps=+dac_read_search", "--ambient-caps=+dac_read_search"]
    nobody = ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups", *caps]
    command = [sys.executable, "-m", "raydoctor", "collect", "--sample=0.1", "-o", "nobody.zip"]
    host.run(*nobody, *command, env={"PYTHONPATH": str(ROOT)})
    outcomes = statuses(host.folder / "nobody.zip")
    assert "SYS_PTRACE" in outcomes["stacks"]["reason"]
    assert outcomes["actors"]["status"] == outcomes["logs"]["status"] == "ok"


def test_of_two_clusters_the_newer_is_taken_unless_an_address_picks(host):
    ports = ["--port=6500", "--include-dashboard=false", "--dashboard-agent-listen-port=0"]
    host.start_ray(
        *ports, "--ray-client-server-port=20001", "--min-worker-port=0", "--max-worker-port=0", cpus=0
    )
    result = host.raydoctor("collect", "--sample=0.1", "-o", "newer.zip")
    assert read(host.folder / "newer.zip", "manifest.json")["gcs_address"] == "127.0.0.1:6500"
    assert "127.0.0.1:6400" in result.stderr

    older = host.collect("--sample=0.1", "--address=localhost:6400")
    assert read(older, "manifest.json")["gcs_address"] == "127.0.0.1:6400"
    raylets = [p for p in read(older, "hosts/head/processes.json") if p["name"] == "raylet"]
    assert sorted(process["role"] for process in raylets) == ["other-cluster", "raylet"]


def test_with_no_live_cluster_the_last_session_is_taken(host):
    with Host() as rebooted:
        result = rebooted.raydoctor("collect", check=False)
        assert result.returncode == 2
        assert "no session folder in /tmp/ray" in result.stderr

        session = next((host.ray_tmp / "custom").glob("session_2*/logs/gcs_server.out")).parents[1]
        shutil.copytree(session / "logs", rebooted.ray_tmp / session.name / "logs")
        result = rebooted.raydoctor("collect", "--sample=0.1", "-o", "dead.zip")
        assert "No Ray cluster is running here" in result.stderr
        manifest = read(rebooted.folder / "dead.zip", "manifest.json")
    assert (manifest["live"], manifest["session"]) == (False, session.name)
    assert "hosts/head/logs/gcs_server.out" in [entry["path"] for entry in manifest["files"]]
