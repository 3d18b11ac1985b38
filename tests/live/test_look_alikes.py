"""Faults that resemble the founding incidents, on one cluster that also runs Ray Serve."""

import json
import zipfile

import pytest

from tests.support.analysis import diagnose_path, found, only
from tests.support.hosts import Host
from tests.support.scenes import stage

SERVE = """
import ray, threading, time
from ray import serve

@serve.deployment(ray_actor_options={"num_cpus": 0})
class Embedder:
    async def __call__(self):
        end = time.thread_time() + 0.2
        while time.thread_time() < end:
            sum(range(10_000))

def send_requests():
    while True:
        for response in [handle.remote() for _ in range(4)]:
            response.result()

ray.init("127.0.0.1:6379")
handle = serve.run(Embedder.bind())
handle.remote().result()
threading.Thread(target=send_requests, daemon=True).start()
print("READY")
"""


@pytest.fixture(scope="module")
def bundle():
    with Host() as host:
        host.start_ray()
        host.drive(SERVE)
        stage(host, "supervisor_sigkill", "leftover_thread")
        yield host.collect("--profile=1")


@pytest.fixture(scope="module")
def report(bundle):
    return diagnose_path(bundle)


def test_a_serve_replicas_time_is_given_back_to_it(report):
    assert "Embedder" in only(report, "idle-thread-mislabel").title


def test_a_thread_left_by_a_task_is_not_a_mislabel(report):
    summary = only(report, "idle-worker-busy").summary
    assert "`prefetch`" in summary
    assert "score_batch" in summary


def test_sigkill_is_not_a_segfault(report):
    assert not found(report, "native-crash")
    assert not found(report, "oom-kernel")
    assert "tune-model" in only(report, "job-supervisor-died").summary


def test_serve_status_and_profiles_are_collected(bundle):
    with zipfile.ZipFile(bundle) as archive:
        serve = json.loads(archive.read("cluster/serve.json"))
        profiles = b"".join(archive.read(name) for name in archive.namelist() if "/profiles/" in name)
    assert "Embedder" in serve["applications"]["default"]["deployments"]
    assert b"score_batch" in profiles
