"""Cases that are awkward to stage; tests/live/test_hangs.py has the plain ones on real Ray."""

from tests.support.analysis import only
from tests.support.clusters import Cluster

RULE = "actor-deadlock"


def ring(size, ago=600, keep=True):
    """Each actor is in `run`, and has called `ping` on the next."""
    cluster = Cluster()
    actors = [cluster.actor(f"A{index}", cluster.head) for index in range(size)]
    running = [cluster.task(f"{actor['class_name']}.run", "RUNNING", ago, actor=actor) for actor in actors]
    for actor, task, callee in zip(actors, running, actors[1:] + actors[:1], strict=True):
        call = cluster.task(
            f"{callee['class_name']}.ping", "SUBMITTED_TO_WORKER", ago, actor=callee, parent=task
        )
        if keep:
            cluster.reference(call, actor["pid"])
    return cluster, actors, running


def test_a_ring_is_one_finding_and_those_waiting_behind_it_are_not_part_of_it():
    cluster, actors, _ = ring(3)
    bystander = cluster.actor("Bystander", cluster.head)
    task = cluster.task("Bystander.run", "RUNNING", 500, actor=bystander)
    cluster.reference(cluster.task("A0.ping", "SUBMITTED_TO_WORKER", 500, actor=actors[0], parent=task), 103)
    finding = only(cluster.diagnose(), RULE)
    assert sorted(step["in"] for step in finding.details["cycle"]) == ["A0.run", "A1.run", "A2.run"]
    assert "10 min" in finding.summary


def test_a_cycle_must_last():
    assert not ring(2, ago=2)[0].diagnose().findings


def test_a_cycle_through_a_plain_task():
    cluster = Cluster()
    actor = cluster.actor("Server", cluster.head)
    method = cluster.task("Server.run", "RUNNING", 60, actor=actor)
    helper = cluster.task("helper", "RUNNING", 60, node_id=cluster.head, parent=method)
    cluster.reference(helper, actor["pid"])
    cluster.reference(cluster.task("Server.get", "SUBMITTED_TO_WORKER", 60, actor=actor, parent=helper), 900)
    assert "`Server.run` and `helper`" in only(cluster.diagnose(), RULE).title


def test_a_caller_that_may_be_waiting_for_something_else_is_not_deadlocked():
    cluster, actors, running = ring(2)
    slow = cluster.task("download", "RUNNING", 600, node_id=cluster.head, parent=running[0])
    cluster.reference(slow, actors[0]["pid"])
    assert not cluster.diagnose().findings


def test_dropped_results_are_no_waits_and_without_the_object_table_the_finding_is_a_warning():
    cluster, _, _ = ring(2, keep=False)
    assert not cluster.diagnose().findings
    assert only(cluster.diagnose(without=("objects.json",)), RULE).severity == "warning"


def test_a_stack_that_shows_other_work_overrules_the_tables():
    cluster, actors, _ = ring(2)
    frames = [{"name": "A0.run", "filename": "/app/main.py", "line": 7}]
    cluster.files["hosts/head/stacks/100.json"] = [{"pid": actors[0]["pid"], "frames": frames}]
    assert not cluster.diagnose().findings


def test_a_busy_process_is_not_waiting():
    cluster, actors, _ = ring(2)
    cluster.files["hosts/head/processes.json"] = [{"pid": actors[0]["pid"], "cpu_percent": 99}]
    assert not cluster.diagnose().findings
