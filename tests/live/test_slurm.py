"""A heterogeneous job on a real Slurm, with a worker in a container. It is collected, and then times out."""

import sys
from types import SimpleNamespace

import pytest

from tests.support.analysis import alarms, diagnose_path, only
from tests.support.bundles import Collected
from tests.support.hosts import OBJECT_STORE_BYTES, RAY_PYTHON, wait_until
from tests.support.slurm import NODES, start_slurm

DRIVER = """
import ctypes, pathlib, ray, time
ray.init("auto")

@ray.remote(num_cpus=0, resources={"far": 1}, max_retries=0)
def crash():
    ctypes.string_at(0)

ray.wait([crash.remote()])
pathlib.Path("ready").touch()
time.sleep(3600)
"""
# As in Ray's guide to Slurm, the steps hold all of the job's CPUs and memory. --label would garble the probe.
SCRIPT = f"""
ray="{RAY_PYTHON} -m ray.scripts.scripts start --block"
ray+=" --num-cpus=1 --object-store-memory={OBJECT_STORE_BYTES}"
raydoctor="{sys.executable} -m raydoctor"
export SLURM_LABELIO=1 RAY_GRACEFUL_SHUTDOWN_DRAIN_TIMEOUT_S=0
srun --het-group=0 $ray --head --include-dashboard=false &
until [ -e /tmp/ray/ray_current_cluster ]; do sleep 0.2; done
# Like pyxis, this gives Ray a user namespace and a temp folder of its own.
srun --het-group=1 unshare --map-root-user --mount sh -c 'mount -t tmpfs none /tmp/ray && exec "$@"' - \\
    $ray --address=$(hostname -i):6379 --resources='{{"far":1}}' &
(until [ -e ready ]; do sleep 0.2; done; $raydoctor collect --sample=0.2 -o running.zip; touch collected) &
exec $raydoctor run -o limit.zip -- {RAY_PYTHON} driver.py
"""


@pytest.fixture(scope="module")
def job():
    with start_slurm() as site:
        folder = site.login.folder
        # The newest session on this node is not the job's.
        (site.nodes[1].ray_tmp / "session_2099-01-01_00-00-00_000000_1/logs").mkdir(parents=True)
        (folder / "driver.py").write_text(DRIVER)
        each = ("--ntasks=1", "--cpus-per-task=2", "--mem=2000", "--time=10")
        options = ("--output=%N.%J.%s.out", "-w", NODES[0], *each, ":", "-w", NODES[1], *each)
        job_id = site.submit(SCRIPT, "--job-name=nightly train", *options)
        try:
            wait_until((folder / "collected").exists, "the collection in the job", 200)
            site.login.run("scontrol", "update", f"JobId={job_id}", "EndTime=now+1")
            wait_until(lambda: site.state(job_id) == "TIMEOUT", "the time limit", 120)
        finally:
            print(site.output(job_id))
        yield SimpleNamespace(site=site, id=job_id, folder=folder)


def test_collect_in_the_job_reaches_the_other_node_through_srun(job):
    bundle = Collected(job.folder / "running.zip")
    assert bundle.ways == {"gpu-01": "local", "gpu-02": "slurm"}
    assert bundle.hosts["gpu-02"]["session_dir"] == bundle.hosts["gpu-01"]["session_dir"]
    assert not {"host", "logs", "slurm"} & {source for _, source in bundle.gaps}
    (record,) = bundle.json("cluster/slurm-job.json")
    assert (record["name"], record["state"], record["nodes"]) == ("nightly train", "RUNNING", list(NODES))
    assert b"Ray runtime started" in bundle.files[f"text/slurm-{job.id}.out"]
    report = diagnose_path(bundle.path)
    assert only(report, "native-crash").nodes == [job.site.nodes[1].address]
    assert {run.outcome for run in report.runs} == {"running"}


def test_run_saves_a_bundle_at_the_time_limit(job):
    report = diagnose_path(job.folder / "limit.zip")
    assert report.verdict.startswith(f"Slurm job {job.id} ")
    assert "time limit" in report.verdict
    # Slurm's SIGTERM takes the GCS and the agents down. That is not why the job ended.
    assert not {"gcs-unreachable", "agent-died"} & set(alarms(report))
    assert "hosts/gpu-01/logs/raylet.out" in Collected(job.folder / "limit.zip").files


def test_the_ended_job_gets_its_verdict_from_the_login_node(job):
    path = job.site.login.collect(env={"SLURM_JOB_ID": job.id})
    report, bundle = diagnose_path(path), Collected(path)
    assert "time limit" in report.verdict
    assert [(run.name, run.outcome) for run in report.runs] == [(job.id, "failed")]
    assert "is TIMEOUT" in bundle.gaps[None, "slurm nodes"]
