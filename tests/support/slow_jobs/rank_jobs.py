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
            step(dist, is_odd=rank == 1 and number == 3)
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

    learn(step)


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


def timed_out_ranks():
    def step(dist, is_odd):
        from torch._C._distributed_c10d import _dump_fr_trace

        if is_odd:
            read_batch()
        try:
            dist.all_reduce(ones())
        except RuntimeError:
            # NCCL's watchdog writes this file at a timeout. With gloo, the program has to.
            dump = Path.home() / f".cache/torch/comm_lib_trace_{dist.get_rank()}"
            dump.parent.mkdir(parents=True, exist_ok=True)
            dump.write_bytes(_dump_fr_trace())
            time.sleep(3)
            raise

    learn(step, timeout=20)


def skipped_all_reduce():
    import ray.train.torch

    def loop(config):
        import torch.distributed as dist

        for epoch in itertools.count():
            if epoch == 3:
                config["marker"].touch()
            if (epoch, dist.get_rank()) != (3, 2):
                dist.all_reduce(ones())
            ray.train.report({"epoch": epoch})

    scaling = ray.train.ScalingConfig(num_workers=3)
    config = {"marker": scene.marker()}
    ray.train.torch.TorchTrainer(loop, train_loop_config=config, scaling_config=scaling).fit()


if __name__ == "__main__":
    ray.init()
    scene.run(globals())
