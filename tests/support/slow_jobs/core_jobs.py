"""Slow Ray Core jobs and their healthy twins. Most sleep, so that several fit on two cores."""

import itertools
import time

import ray
import scene


def read_partition(seconds):
    time.sleep(seconds)


@ray.remote
def convert(seconds):
    read_partition(seconds)


@ray.remote
def add_one(number):
    return number + 1


@ray.remote
def crunch():
    sum(range(20_000_000))


@ray.remote(num_cpus=0)
class Store:
    def put(self, seconds):
        time.sleep(seconds)


def keep_submitting(submit, in_flight):
    refs = []
    while True:
        refs += [submit() for _ in range(in_flight - len(refs))]
        _, refs = ray.wait(refs)
        scene.marker().touch()


def straggler():
    refs = [convert.remote(3600 if index == 7 else 0.4) for index in range(40)]
    ray.wait(refs, num_returns=20)
    scene.marker().touch()
    ray.get(refs)


def even_tasks():
    keep_submitting(lambda: convert.remote(1), 12)


def get_in_loop():
    while True:
        ray.get(convert.remote(0.5))
        scene.marker().touch()


def get_in_batches():
    while True:
        ray.get([convert.remote(0.5) for _ in range(4)])
        scene.marker().touch()


def one_actor():
    store = Store.remote()
    ray.get(store.put.remote(0))
    scene.marker().touch()
    ray.get([store.put.remote(0.5) for _ in range(1000)])


def actor_pool():
    stores = itertools.cycle([Store.remote() for _ in range(3)])
    keep_submitting(lambda: next(stores).put.remote(0.5), 6)


def tiny_tasks():
    while True:
        ray.get([add_one.remote(number) for number in range(2000)])
        scene.marker().touch()


def oversized_tasks():
    keep_submitting(lambda: convert.options(num_cpus=4).remote(5), 10)


def computing_tasks():
    keep_submitting(crunch.remote, 8)


if __name__ == "__main__":
    ray.init()
    scene.run(globals())
