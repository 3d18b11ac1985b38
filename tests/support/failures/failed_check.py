"""Killing an actor through a handle from an earlier session fails one of Ray 2.9's checks."""

import ray


@ray.remote
class Counter:
    def ready(self):
        return True


ray.init("127.0.0.1:6379")
counter = Counter.remote()
ray.get(counter.ready.remote())
ray.shutdown()
ray.init("127.0.0.1:6379")
ray.kill(counter)
