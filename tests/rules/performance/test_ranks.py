"""Which of a group of plain actors is blamed, on made-up stacks."""

import pytest

from tests.support.analysis import found
from tests.support.clusters import Cluster, ms_ago

C10D = "/env/site-packages/torch/distributed/distributed_c10d.py"
PLACES = {
    "reduce": [("all_reduce", C10D, 9), ("step", "/app/train.py", 20)],
    "barrier": [("barrier", C10D, 5), ("save", "/app/train.py", 31)],
    "backward": [("backward", "/env/site-packages/torch/_tensor.py", 3), ("step", "/app/train.py", 18)],
    "load": [("load", "/app/train.py", 7)],
    "idle": [("main_loop", "/env/site-packages/ray/_private/worker.py", 1)],
    "awaiting": [("run_forever", "/usr/lib/python3.11/asyncio/base_events.py", 1)],
    "upload": [
        ("persist_current_checkpoint", "/env/site-packages/ray/train/v2/_internal/execution/storage.py", 2),
        ("report", "/env/site-packages/ray/train/v2/api/train_fn_utils.py", 6),
        ("save", "/app/train.py", 33),
    ],
    "queue": [
        ("recv", "/env/site-packages/vllm/distributed/device_communicators/shm_broadcast.py", 4),
        ("main_loop", "/env/site-packages/ray/_private/worker.py", 1),
    ],
}


def diagnose(places, *, age=100, woke=False):
    cluster, rows = Cluster(ray_version="2.61.0"), []
    node = cluster.node({"CPU": 8})
    for rank, place in enumerate(places.split()):
        actor = cluster.actor("Learner", node)
        actor["serialized_runtime_env"] = f'{{"env_vars":{{"LOCAL_RANK":"0","RANK":"{rank}"}}}}'
        pid = actor["pid"]
        frames = [{"name": name, "filename": file, "line": line} for name, file, line in PLACES[place]]
        cluster.files[f"hosts/head/stacks/{pid}.json"] = [{"pid": pid, "os_thread_id": pid, "frames": frames}]
        state = "FINISHED" if place == "idle" else "RUNNING"
        cluster.task("Learner.learn", state, age, actor=actor, start_time_ms=ms_ago(age))
        rows.append({"pid": pid, "role": "worker", "threads": [{"tid": pid, "woke": woke}]})
    cluster.files["hosts/head/processes.json"] = rows
    return found(cluster.diagnose(), "train-rank-stuck")


def titles(places, **options):
    return [f"{each.severity}: {each.title}" for each in diagnose(places, **options)]


def test_the_finding_is_located_on_the_odd_ranks_node():
    assert len(diagnose("reduce load reduce")[0].located_on) == 1


@pytest.mark.parametrize(
    ("places", "start"),
    [
        (
            "reduce load reduce",
            "warning: Rank 1 has not reached `all_reduce`, where 2 other ranks wait; it is at",
        ),
        ("reduce idle", "warning: Rank 1 has returned without calling `all_reduce` at `step (train.py:20)`"),
        ("upload reduce reduce", "warning: Rank 0 has not reached `all_reduce`"),
        ("reduce awaiting", "warning: Rank 1 has not reached `all_reduce`"),
        ("reduce idle idle", "warning: Rank 0 waits in `all_reduce` at `step (train.py:20)`, and the others"),
        (
            "reduce reduce barrier",
            "error: Deadlock: rank 2 waits in `barrier` at `save (train.py:31)`, while",
        ),
        ("barrier backward backward", "error: Deadlock: rank 0 waits in `barrier`"),
    ],
)
def test_the_odd_rank_leads_the_title(places, start):
    (title,) = titles(places)
    assert title.startswith(start)


@pytest.mark.parametrize(
    ("places", "options"),
    [
        ("reduce load reduce", {"age": 10}),
        ("reduce load reduce", {"woke": True}),
        ("reduce barrier reduce", {"woke": True}),
        ("reduce reduce reduce", {}),
        ("queue idle queue", {}),
        ("upload idle idle", {}),
    ],
    ids=[
        "just begun",
        "moving",
        "moving through two calls",
        "all together",
        "an idle vLLM",
        "the last checkpoint",
    ],
)
def test_one_moment_of_a_healthy_group_blames_nobody(places, options):
    assert titles(places, **options) == []
