"""Overloaded Ray Serve deployments and their healthy twin, each with its own clients."""

import asyncio
import threading
import time
import urllib.request

import ray
import scene
from ray import serve


class Model:
    async def __call__(self, request):
        await asyncio.sleep(1)


class Lookup:
    async def __call__(self, request):
        time.sleep(1)


def deploy(name, deployment, clients):
    serve.run(deployment.bind(), name=name, route_prefix=f"/{name}")

    def client():
        while True:
            urllib.request.urlopen(f"http://127.0.0.1:8000/{name}").read()

    for _ in range(clients):
        threading.Thread(target=client, daemon=True).start()


def keep_serving():
    scene.marker().touch()
    time.sleep(3600)


def overloaded_deployments():
    deploy("fixed", serve.deployment(Model, max_ongoing_requests=2), clients=16)
    scaling = {"min_replicas": 1, "max_replicas": 2, "target_ongoing_requests": 1, "upscale_delay_s": 1}
    scaled = serve.deployment(Model, name="Scaled", max_ongoing_requests=2, autoscaling_config=scaling)
    deploy("scaled", scaled, clients=24)
    deploy("blocking", serve.deployment(Lookup, max_ongoing_requests=100), clients=8)
    keep_serving()


def steady_deployment():
    deploy("steady", serve.deployment(Model, max_ongoing_requests=10), clients=6)
    keep_serving()


if __name__ == "__main__":
    ray.init()
    scene.run(globals())
