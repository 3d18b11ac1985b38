"""Ranks of `torch.distributed`, over gloo, that go separate ways, and their healthy twin."""

import itertools
import time
from datetime import timedelta
from pathlib import Path

import ray
import scene


@ray.remote(num_cpus=0)
class Learner:
    def learn(self, step, rank, marker, timeout):
        import torch.distributed as dist

        print(f"rank {rank} is starting")
        store = f"file://{marker}.store"
        dist.init_process_group("gloo", store, timedelta(seconds=600), world_size=3, rank=rank)
        dist.distributed_c10d._set_pg_timeout(timedelta(seconds=timeout))
        for number in itertools.count():
            if number == 3:
                marker.touch()
            if step(dist, is_odd=rank == 1 and number == 3) == "done":
                return
            time.sleep(0.2)


def learn(step, timeout=3600):
    learners = [Learner.options(runtime_env={"env_vars": {"RANK": str(rank)}}).remote() for rank in range(3)]
    ray.get([each.learn.remote(step, rank, scene.marker(), timeout) for rank, each in enumerate(learners)])


def ones(count=8):
    import torch

    return torch.ones(count)


def read_batch():
    time.sleep(3600)


def steady_ranks():
    def step(dist, is_odd):
        # One rank is always late, so a dump is likely to find the others waiting.
        time.sleep(0.5 * (dist.get_rank() == 0))
        dist.all_reduce(ones())
        dist.all_gather([ones() for _ in range(3)], ones())

    learn(step)


def returned_rank():
    learn(lambda dist, is_odd: "done" if is_odd else dist.all_reduce(ones()))


def different_collectives():
    def step(dist, is_odd):
        if is_odd:
            dist.barrier()
        dist.all_reduce(ones())

    learn(step)


def mismatched_sizes():
    def step(dist, is_odd):
        rows = 5 if is_odd else 8
        dist.all_gather([ones(rows) for _ in range(3)], ones(rows))

    learn(step)


def write_dump(rank):
    """NCCL's watchdog writes this file at a timeout. With gloo, the program has to."""
    from torch._C._distributed_c10d import _dump_fr_trace

    dump = Path.home() / f".cache/torch/comm_lib_trace_{rank}"
    dump.parent.mkdir(parents=True, exist_ok=True)
    dump.write_bytes(_dump_fr_trace())


def dumping_ranks():
    steps = itertools.count()

    def step(dist, is_odd):
        dist.all_reduce(ones())
        if next(steps) == 5:
            write_dump(dist.get_rank())

    learn(step)


def timed_out_ranks():
    def step(dist, is_odd):
        if is_odd:
            read_batch()
        try:
            dist.all_reduce(ones())
        except RuntimeError:
            write_dump(dist.get_rank())
            time.sleep(3)
            raise

    learn(step, timeout=20)


def train(skips_at=None, returns_at=None, reduces=True):
    import ray.train.torch

    def loop(config):
        import torch.distributed as dist

        for epoch in itertools.count():
            if epoch == 3:
                config["marker"].touch()
            if (epoch, dist.get_rank()) == (returns_at, 2):
                return
            if reduces and (epoch, dist.get_rank()) != (skips_at, 2):
                dist.all_reduce(ones())
            ray.train.report({"epoch": epoch})

    scaling = ray.train.ScalingConfig(num_workers=3)
    config = {"marker": scene.marker()}
    ray.train.torch.TorchTrainer(loop, train_loop_config=config, scaling_config=scaling).fit()


def skipped_all_reduce():
    train(skips_at=3)


def returned_train_rank():
    train(returns_at=3)


def missing_report():
    train(returns_at=3, reduces=False)


def steady_train_ranks():
    train()


if __name__ == "__main__":
    ray.init()
    scene.run(globals())
