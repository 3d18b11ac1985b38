"""The node's dashboard agent is killed, and the raylet follows it."""

import os
import time

import ray

import psutil  # isort: skip (importing Ray puts its own copy on the path)

ray.init("127.0.0.1:6379")
raylet = psutil.Process(ray.get(ray.remote(lambda: os.getppid()).remote()))
agent = next(
    child
    for child in raylet.children()
    if any(name in " ".join(child.cmdline()) for name in ("dashboard/agent.py", "ray::DashboardAgent"))
)
agent.kill()
while any(node["Alive"] for node in ray.nodes()):
    time.sleep(0.2)
