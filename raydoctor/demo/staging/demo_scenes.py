"""A driver that causes real faults: demo_scenes.py GCS_ADDRESS DASHBOARD_URL SCENE...

It prints each scene's name as it begins and READY at the end, then stays connected, since most of the
faults last only while it holds its references.
"""

from __future__ import annotations

import os
import shlex
import signal
import sys
import threading
import time
from collections.abc import Callable
from typing import Any

import ray
from ray.job_submission import JobSubmissionClient
from ray.util.state import list_actors, list_tasks

ON_HEAD = {"num_cpus": 0, "resources": {"node:__internal_head__": 0.001}}


def wait_until(condition: Callable[[], Any]) -> Any:
    deadline = time.monotonic() + 120
    while not (result := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError("the scene did not reach its state in time")
        time.sleep(0.2)
    return result


def finished_jobs() -> None:
    """Run three jobs. Each leaves two zombies if no process reaps them."""
    client = JobSubmissionClient(sys.argv[2])
    jobs = [client.submit_job(entrypoint="echo done", submission_id=f"nightly-{n}") for n in (1, 2, 3)]
    wait_until(lambda: all(client.get_job_status(job).is_terminal() for job in jobs))


def submit(job: str, function: str) -> JobSubmissionClient:
    client = JobSubmissionClient(sys.argv[2])
    script = os.path.join(os.path.dirname(__file__), "demo_jobs.py")
    client.submit_job(entrypoint=shlex.join([sys.executable, script, function]), submission_id=job)
    return client


def failed_job() -> None:
    client = submit("clean-users", "clean_users")
    wait_until(lambda: client.get_job_status("clean-users").is_terminal())


def slow_job() -> None:
    submit("convert-files", "convert_files")


def straggler_has_lasted() -> None:
    def has_lasted() -> bool:
        tasks = list_tasks(sys.argv[2], filters=[("name", "=", "convert")], detail=True)
        started = [task.start_time_ms / 1000 for task in tasks if task.state == "RUNNING"]
        ended = [task.end_time_ms / 1000 for task in tasks if task.state == "FINISHED"]
        # raydoctor reports a straggler after 30 s, once the other tasks have been done for 15 s.
        return len(ended) == 29 and bool(started) and time.time() > max(started[0] + 32, max(ended) + 17)

    wait_until(has_lasted)


def kill_supervisor(job: str, with_signal: signal.Signals) -> None:
    client = JobSubmissionClient(sys.argv[2])
    client.submit_job(entrypoint="sleep 600", submission_id=job)
    wait_until(lambda: client.get_job_status(job) == "RUNNING")
    (supervisor,) = list_actors(sys.argv[2], filters=[("name", "=", f"_ray_internal_job_actor_{job}")])
    os.kill(supervisor.pid, with_signal)
    wait_until(lambda: client.get_job_status(job) == "FAILED")


def supervisor_segfault() -> None:
    kill_supervisor("train-model", signal.SIGSEGV)


def supervisor_sigkill() -> None:
    kill_supervisor("tune-model", signal.SIGKILL)


def score_batch() -> None:
    while True:
        sum(range(10_000))


class Ranker:
    async def rank(self) -> None:
        score_batch()

    async def ready(self) -> None: ...


class PlainRanker:
    def rank(self) -> None:
        score_batch()

    def ready(self) -> None: ...


def keep_busy(actor_class: type) -> object:
    actor = ray.remote(actor_class).options(**ON_HEAD).remote()
    ray.get(actor.ready.remote())
    return actor, actor.rank.remote()


def busy_async_actor() -> object:
    return keep_busy(Ranker)


def busy_plain_actor() -> object:
    return keep_busy(PlainRanker)


def leftover_thread() -> None:
    def prefetch() -> None:
        threading.Thread(target=score_batch, name="prefetcher", daemon=True).start()

    ray.get(ray.remote(prefetch).options(**ON_HEAD).remote())


class Gate:
    """Blocks tasks until all have started, so that each gets its own worker."""

    def __init__(self, parties: int) -> None:
        self._barrier = threading.Barrier(parties)

    def wait(self) -> None:
        self._barrier.wait()


def burst(result: Callable[[], object], tasks: int = 5) -> object:
    gate = ray.remote(Gate).options(max_concurrency=tasks, **ON_HEAD).remote(tasks)

    # A worker caches the function, so a handle in its closure would keep the worker alive.
    def load_shard(gate: Any) -> object:
        ray.get(gate.wait.remote())
        return result()

    results = ray.get([ray.remote(load_shard).options(**ON_HEAD).remote(gate) for _ in range(tasks)])
    ray.kill(gate)
    return results


def leaked_workers() -> object:
    """A worker that calls `ray.put` owns the object, and cannot exit while anyone refers to it."""
    return burst(lambda: ray.put("shard"))


def worker_pool() -> object:
    return burst(lambda: "shard")


def held_node() -> object:
    """The primary copy of a result stays on the node that made it."""

    def build_index() -> bytes:
        return bytes(36_000_000)

    reference = ray.remote(build_index).options(resources={"worker": 1}).remote()
    ray.wait([reference], fetch_local=False)
    return reference


def freed_node() -> None:
    held_node()
    wait_until(lambda: any(not node["Alive"] for node in ray.nodes()))


def pending_group() -> object:
    return ray.util.placement_group([{"CPU": 64}], name="trainers")


def placed_group() -> object:
    group = ray.util.placement_group([{"CPU": 1, "node:__internal_head__": 0.001}], name="trainers")
    ray.get(group.ready())
    return group


if __name__ == "__main__":
    ray.init(sys.argv[1], log_to_driver=False)
    held = []
    for scene in sys.argv[3:]:
        print(scene, flush=True)
        held.append(globals()[scene]())
    print("READY", flush=True)
    threading.Event().wait()
