"""Silent hangs and their look-alikes, all on one real cluster."""

from dataclasses import replace

import pytest

from raydoctor.bundle.importers.inputs import open_inputs
from tests.support.analysis import alarms, diagnose_bundle, found, only
from tests.support.hosts import Host

SCENE = """\
import asyncio, os, time
import ray
from ray.util.state import list_tasks

ray.init(address="auto")
actor = ray.remote(num_cpus=0)

def meet(name, other):
    open(name, "w").close()
    while not os.path.exists(other):
        time.sleep(0.05)

class Base:
    def ping(self): pass

@actor
class Trainer(Base):
    def step(self, store):
        meet("trainer", "store")
        return ray.get(store.ping.remote())  # trainer waits

@actor
class Store(Base):
    def sync(self, trainer):
        meet("store", "trainer")
        return ray.get(trainer.ping.remote())  # store waits

@actor
class Selfish(Base):
    def ask(self, me):
        return ray.get(me.ping.remote())

@actor
class Forgetful(Base):
    def notify(self, other, name, others_name):
        meet(name, others_name)
        other.ping.remote()
        time.sleep(3600)

@actor
class Async:
    async def ping(self): pass
    async def slow(self): await asyncio.sleep(3600)
    async def ask(self, me): await me.slow.remote()

@ray.remote(num_cpus=0, max_concurrency=3)
class Threaded(Base):
    def slow(self): time.sleep(3600)
    def ask(self, me): ray.get(me.slow.remote())

@ray.remote(num_cpus=1)
class Hog(Base): pass

@actor
class Patient(Base):
    def ask(self, threaded): ray.get(threaded.slow.remote())

@ray.remote
def starved(): pass

@ray.remote(num_gpus=1)
def needs_gpu(): pass

kinds = Trainer, Store, Selfish, Forgetful, Forgetful, Async, Threaded, Patient, Hog
trainer, store, selfish, left, right, coroutine, threaded, patient, hog = actors = [k.remote() for k in kinds]
ray.get([each.ping.remote() for each in actors])
calls = [
    trainer.step.remote(store), store.sync.remote(trainer), selfish.ask.remote(selfish),
    left.notify.remote(right, "left", "right"), right.notify.remote(left, "right", "left"),
    coroutine.ask.remote(coroutine), threaded.ask.remote(threaded), patient.ask.remote(threaded),
    starved.remote(), starved.remote(), needs_gpu.remote(),
]
while True:
    tasks = [task for task in list_tasks(limit=200, detail=True) if task.state != "FINISHED"]
    running = [task for task in tasks if task.state == "RUNNING"]
    # Eight of the calls above run, and make eight more, of which three run. A hang counts after 5 s.
    lasting = all(task.creation_time_ms < (time.time() - 6) * 1000 for task in tasks)
    if (len(tasks), len(running)) == (19, 11) and lasting:
        break
    time.sleep(0.5)
print("READY")
"""


@pytest.fixture(scope="module")
def reports():
    """The diagnosis with stacks, and without them as on KubeRay."""
    with Host() as host:
        host.start_ray(cpus=1)
        host.drive(SCENE)
        with open_inputs([str(host.collect("--no-analyze"))]) as bundle:
            bare = replace(bundle, members=[m for m in bundle.members if m.area != "stacks"])
            return {"stacks": diagnose_bundle(bundle), "tables": diagnose_bundle(bare)}


def line_of(comment):
    return next(number for number, line in enumerate(SCENE.splitlines(), 1) if line.endswith(comment))


def deadlock(report, method):
    (finding,) = [finding for finding in found(report, "actor-deadlock") if method in finding.title]
    return finding


@pytest.mark.parametrize("source", ["stacks", "tables"])
def test_deadlocks_are_named_and_their_look_alikes_are_not(reports, source):
    report = reports[source]
    assert alarms(report) == {"actor-deadlock", "demand-starved", "demand-infeasible"}
    assert [finding.severity for finding in found(report, "actor-deadlock")] == ["error", "error"]
    steps = {(step["in"], step["waits_for"]) for step in deadlock(report, "Trainer.step").details["cycle"]}
    assert steps == {("Trainer.step", "Store.ping"), ("Store.sync", "Trainer.ping")}
    assert "`Selfish.ping` on its own actor" in deadlock(report, "Selfish.ask").title


def test_stacks_add_the_source_lines(reports):
    summary = deadlock(reports["stacks"], "Trainer.step").summary
    assert f".py:{line_of('# trainer waits')}," in summary
    assert f".py:{line_of('# store waits')}," in summary


def test_workers_at_one_line_are_one_group_and_rays_services_are_left_out(reports):
    groups = reports["stacks"].stack_groups
    assert (groups[0].count, groups[0].who[0].split()[0]) == (2, "Forgetful")
    assert all("(driver-" in group.frames[0] for group in groups)
    assert [group.inside for group in groups if group.who[0].startswith("Trainer")] == ["ray.get"]


def test_starved_work_names_the_waiter_and_the_holder(reports):
    finding = only(reports["tables"], "demand-starved")
    assert "2 `starved` tasks" in finding.title
    assert "{1 CPU} by 1 `Hog` actor" in finding.summary


def test_infeasible_work_names_what_no_node_has(reports):
    finding = only(reports["tables"], "demand-infeasible")
    assert "`needs_gpu`" in finding.title
    assert "No node has any `GPU`" in finding.summary
