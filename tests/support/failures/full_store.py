"""More objects than the store holds, so that Ray spills them; then one that is larger than the store."""

import traceback

import ray

ray.init("127.0.0.1:6379")
try:
    held = [ray.put(bytes(30_000_000)) for _ in range(6)]
    ray.get(held[0])
    ray.put(bytes(150_000_000))
except ray.exceptions.RayError:
    traceback.print_exc()
