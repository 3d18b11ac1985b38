"""No failure: a busy node is stopped as `ray stop` does it, with SIGTERM to the raylet and its workers."""

import os
import signal
import time

import ray


@ray.remote(num_cpus=0)
class Poller:
    def ids(self):
        return os.getpid(), os.getppid()

    def poll(self):
        time.sleep(600)


ray.init("127.0.0.1:6379")
pollers = [Poller.remote() for _ in range(2)]
ids = ray.get([poller.ids.remote() for poller in pollers])
busy = [poller.poll.remote() for poller in pollers] + [ray.remote(lambda: time.sleep(600)).remote()]
time.sleep(1)
for pid in (ids[0][1], *(worker for worker, _ in ids)):
    os.kill(pid, signal.SIGTERM)
time.sleep(3)
os._exit(0)
