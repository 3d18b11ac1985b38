"""Jobs that leak, keep failing or burn time without ending, each with a healthy twin."""

import asyncio
import contextlib
import ctypes
import itertools
import math
import random
import sys
import time
import traceback
import urllib.request

import ray
import scene


@ray.remote(num_cpus=0)
class Indexer:
    def __init__(self):
        self.seen = []

    def add(self, keep):
        self.seen = [*self.seen[:keep], b"x" * 20_000_000]


@ray.remote(num_cpus=0)
class Splitter:
    def split(self):
        time.sleep(0.5)


def index(keep):
    indexer, splitter = Indexer.remote(), Splitter.remote()
    try:
        while True:
            ray.get([indexer.add.remote(keep), splitter.split.remote()])
    finally:
        scene.marker().touch()


def leaking_actor():
    index(keep=10_000)


def bounded_actor():
    scene.marker().touch()
    index(keep=3)


@ray.remote(num_cpus=0)
class Catalogue:
    def load(self):
        self.rows = b"x" * 1_250_000_000
        return len(b"x" * 350_000_000)


@ray.remote(num_cpus=0, max_retries=0)
def resize():
    held = []
    while True:
        # Slowly, or the kernel acts before Ray's monitor.
        held.append(b"x" * 5_000_000)
        time.sleep(0.4)


def spared_actor():
    catalogue = Catalogue.remote()
    ray.get(catalogue.load.remote())
    try:
        ray.get(resize.remote())
    except ray.exceptions.OutOfMemoryError:
        traceback.print_exc()
    scene.marker().touch()
    time.sleep(3600)


def crowded_tasks():
    try:
        ray.get([resize.remote() for _ in range(5)])
    finally:
        scene.marker().touch()


@ray.remote
def render():
    return b"x" * 8_000_000


def render_frames(keep):
    frames = []
    for number in itertools.count():
        frames = [*frames[-keep:], render.remote()]
        ray.wait(frames[-1:])
        if number == 40:
            scene.marker().touch()
        time.sleep(0.2 if number < 60 else 2)


def kept_references():
    render_frames(keep=10_000)


def released_references():
    render_frames(keep=16)


@ray.remote(num_cpus=0)
class Archive:
    def __init__(self):
        self.frames = []

    def add(self, frames, keep):
        self.frames = [*self.frames[-keep:], *frames]


def archive_frames(keep):
    archive = Archive.remote()
    for _ in range(30):
        frame = render.remote()
        ray.wait([frame])
        ray.get(archive.add.remote([frame], keep))
    scene.marker().touch()
    time.sleep(3600)


def borrowed_references():
    archive_frames(keep=10_000)


def returned_references():
    archive_frames(keep=2)


class Features:
    async def __call__(self, seconds):
        await asyncio.sleep(seconds)


class Pricer:
    def __init__(self, features, prices, seconds):
        self.features, self.prices, self.seconds = features, prices, seconds

    async def __call__(self, request):
        await self.features.remote(self.seconds)
        return self.prices[request.query_params["item"]]


def serve_prices(items, seconds):
    from ray import serve

    prices = dict.fromkeys(items, 1)
    features = serve.deployment(Features, ray_actor_options={"num_cpus": 0}).bind()
    serve.run(serve.deployment(Pricer, ray_actor_options={"num_cpus": 0}).bind(features, prices, seconds))
    for number, item in enumerate(itertools.cycle("abcd")):
        with contextlib.suppress(OSError):
            urllib.request.urlopen(f"http://127.0.0.1:8000/?item={item}").read()
        if number == 12:
            scene.marker().touch()
        time.sleep(0.2)


def failing_requests():
    serve_prices("abc", seconds=1.5)


def answered_requests():
    serve_prices("abcd", seconds=0.01)


@ray.remote(num_cpus=0, max_restarts=-1, max_task_retries=-1)
class Simulator:
    def __init__(self):
        self.cell = 0

    def step(self, cells):
        self.cell += 1
        try:
            return range(cells)[self.cell]
        except IndexError:
            # RLlib does this when it is set to restart failed runners.
            traceback.print_exc()
            sys.exit(1)


def simulate(cells):
    simulator = Simulator.remote()
    for _ in range(14):
        ray.get(simulator.step.remote(cells))
    scene.marker().touch()


def restarted_actor():
    simulate(cells=4)


def lasting_actor():
    simulate(cells=100)


@ray.remote(max_retries=30, retry_exceptions=True)
def download(failing):
    if random.random() < failing:
        raise ConnectionResetError("the mirror closed the connection")


def download_all(failing):
    for _ in range(20):
        ray.get(download.remote(failing))
    scene.marker().touch()


def retried_tasks():
    download_all(failing=0.5)


def reliable_tasks():
    download_all(failing=0)


def tune(diverges_at):
    import ray.tune

    def objective(config):
        for step in range(1, 13):
            loss = math.nan if step >= diverges_at else 1 / step
            ray.tune.report({"loss": loss, "val_loss": math.nan if step < 5 else loss})

    ray.tune.Tuner(objective).fit()
    scene.marker().touch()


def diverging_trial():
    tune(diverges_at=7)


def converging_trial():
    tune(diverges_at=99)


@ray.remote
def count_unique(marker):
    marker.touch()
    seen = []
    for word in map(str, itertools.count()):
        if word not in seen:
            seen.append(word)


def hot_line():
    ray.get(count_unique.remote(scene.marker()))


@ray.remote(num_cpus=0)
def count_words(marker):
    marker.touch()
    while True:
        words = [str(number) for number in range(20_000)]
        counts = {word: len(word) for word in words}
        sorted(counts, key=lambda word: word[::-1])


def even_lines():
    ray.get(count_words.remote(scene.marker()))


@ray.remote(max_retries=0)
def decode(pointer):
    return ctypes.string_at(pointer)


def native_crash():
    scene.marker().touch()
    ray.get(decode.remote(8))


def native_call():
    ray.get(decode.remote(b"text"))
    scene.marker().touch()


if __name__ == "__main__":
    ray.init()
    scene.run(globals())
