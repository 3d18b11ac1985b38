"""Slow Ray Data pipelines and their healthy twins."""

import time

import numpy as np
import ray
import scene


def decode(batch):
    time.sleep(0.2)
    return batch


def expand(batch):
    return {"image": np.ones((60, 1_000_000), dtype=np.uint8)}


class Embed:
    def __init__(self, seconds):
        self.seconds = seconds

    def __call__(self, batch):
        time.sleep(self.seconds)
        return batch


def rows(blocks=1000):
    return ray.data.range(blocks * 10, override_num_blocks=blocks)


def embedded(dataset, seconds, actors):
    pool = ray.data.ActorPoolStrategy(size=actors)
    return dataset.map_batches(Embed, fn_constructor_args=[seconds], compute=pool, num_cpus=1, batch_size=10)


def decoded(tasks=2):
    return rows().map_batches(decode, batch_size=10, compute=ray.data.TaskPoolStrategy(size=tasks))


def consume(dataset, seconds=0, batch_size=10):
    for _ in dataset.iter_batches(batch_size=batch_size):
        scene.marker().touch()
        time.sleep(seconds)


def slow_operator():
    consume(embedded(decoded(), 2, actors=1))


def slow_pool():
    """Like `slow_operator`, with only the arguments that Ray 2.9 has."""
    consume(embedded(ray.data.range(2000, parallelism=200), 2, actors=1))


def balanced_pipeline():
    consume(embedded(rows().map_batches(decode, batch_size=10), 0.2, actors=2))


def slow_consumer():
    consume(decoded(), seconds=2)


def starved_pipeline():
    scene.marker().touch()
    consume(embedded(rows(), 0.1, actors=int(ray.cluster_resources()["CPU"])))


def large_blocks():
    kept = []
    for bundle in rows(12).map_batches(expand, batch_size=10).iter_internal_ref_bundles():
        kept.append(bundle)
        scene.marker().touch()
        time.sleep(5)


if __name__ == "__main__":
    ray.init()
    scene.run(globals())
