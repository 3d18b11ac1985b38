from raydoctor.facts.processes.stack_groups import stack_groups
from tests.support.analysis import facts_of
from tests.support.clusters import Cluster

PACKAGES = "/home/ray/anaconda3/lib/python3.11/site-packages"
RAY = [("actor_method_executor", f"{PACKAGES}/ray/_private/function_manager.py", 696)]
MAIN_LOOP = [("main_loop", f"{PACKAGES}/ray/_private/worker.py", 880)]
IN_ALL_REDUCE = [
    ("all_reduce", f"{PACKAGES}/torch/distributed/distributed_c10d.py", 2050),
    ("wrapper", f"{PACKAGES}/torch/distributed/c10d_logger.py", 47),
    ("train", "/home/ray/train.py", 40),
    *RAY,
    *MAIN_LOOP,
]
SAVING = [
    ("save", f"{PACKAGES}/torch/serialization.py", 600),
    ("train", "/home/ray/train.py", 55),
    *MAIN_LOOP,
]
LOADING = [("train", "/home/ray/train.py", 12), *MAIN_LOOP]
HELPER_THREAD = [
    ("run", f"{PACKAGES}/tqdm/_monitor.py", 60),
    ("_bootstrap", "/usr/lib/python3.11/threading.py", 9),
]


def groups_of(*stacks, names=None):
    cluster = Cluster()
    for frames, name in zip(stacks, names or ["Worker"] * len(stacks), strict=True):
        pid = cluster.actor(name, cluster.head)["pid"]
        cluster.files[f"hosts/head/stacks/{pid}.json"] = [
            {"pid": pid, "frames": [dict(zip(("name", "filename", "line"), f, strict=True)) for f in thread]}
            for thread in (HELPER_THREAD, frames)
        ]
    return stack_groups(facts_of(cluster.bundle()))


def test_many_workers_at_one_line_are_one_entry_with_the_users_frame_first():
    (group,) = groups_of(*[IN_ALL_REDUCE] * 200)
    assert (group.count, len(group.who), group.odd_one_out) == (200, 20, "")
    assert group.frames == ["train (train.py:40)", "(2 Ray frames)"]
    assert group.inside == "all_reduce (distributed_c10d.py:2050)"


def test_the_rank_outside_the_collective_comes_first():
    odd, rest = groups_of(*[IN_ALL_REDUCE] * 7, SAVING)
    assert (odd.who, odd.frames[0], rest.count) == (["Worker (pid 107 on head)"], "train (train.py:55)", 7)
    assert odd.odd_one_out.startswith("7 peers wait in all_reduce")


def test_of_two_ranks_the_one_that_has_left_the_users_code_is_odd():
    odd, _ = groups_of(IN_ALL_REDUCE, MAIN_LOOP)
    assert odd.frames == ["(idle: no user code)"]


def test_idle_workers_scattered_ones_and_other_classes_are_not_odd():
    assert groups_of(MAIN_LOOP, MAIN_LOOP) == []
    assert not any(group.odd_one_out for group in groups_of(SAVING, SAVING, LOADING, LOADING))
    groups = groups_of(IN_ALL_REDUCE, IN_ALL_REDUCE, SAVING, names=["Worker", "Worker", "Logger"])
    assert not any(group.odd_one_out for group in groups)
