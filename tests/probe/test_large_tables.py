"""State tables that are too long, too slow or too costly to list, read from a stand-in dashboard."""

import json

import pytest

from raydoctor.collect.settings import Access
from raydoctor.probe.sources import TimedOut
from raydoctor.probe.state.dashboard import Dashboard
from tests.support.analysis import diagnose_path
from tests.support.bundles import collect_in_process
from tests.support.dashboard import NODE_ID, FakeDashboard, enveloped, table

CALL, CALLER = "a" * 48, "b" * 48
TASKS = [
    {"task_id": CALL, "state": "SUBMITTED_TO_WORKER", "parent_task_id": CALLER},
    {"task_id": CALLER, "state": "RUNNING"},
    {"task_id": "c" * 48, "state": "FAILED"},
]


@pytest.fixture
def dashboard():
    with FakeDashboard() as server:
        yield server


def collect(dashboard, tmp_path):
    return collect_in_process(tmp_path, Access(address=dashboard.url, via="dashboard"))


def tasks_route(unfiltered):
    def answer(request):
        key, value = request.query.get("filter_keys"), request.query.get("filter_values")
        is_wanted = request.query.get("filter_predicates") == "="
        return table([row for row in TASKS if (row[key] == value) == is_wanted]) if key else unfiltered

    return answer


def test_a_full_reply_is_taken_as_cut_and_rules_say_so(dashboard, tmp_path):
    finished = table([{"task_id": "d" * 48, "state": "FINISHED"}], num_after_truncation=10_000)
    dashboard.routes["/api/v0/tasks"] = tasks_route(finished)
    bundle = collect(dashboard, tmp_path)
    assert len(bundle.json("cluster/tasks.json")) == 4
    assert "cluster/tasks.json has only 4 rows of a longer table" in str(diagnose_path(bundle.path))


def test_running_and_failed_tasks_survive_a_listing_that_fails(dashboard, tmp_path):
    dashboard.routes["/api/v0/tasks"] = tasks_route((500, b"Deadline Exceeded"))
    bundle = collect(dashboard, tmp_path)
    assert {row["state"] for row in bundle.json("cluster/tasks.json")} == {"RUNNING", "FAILED"}
    assert "Deadline Exceeded" in bundle.gaps[None, "tasks"]


def test_on_a_head_that_is_short_of_memory_tasks_are_only_looked_up_by_id(dashboard, tmp_path):
    reference = {"object_id": f"{CALL}01000000", "task_status": "SUBMITTED_TO_WORKER", "pid": 7}
    dashboard.routes |= {
        f"/nodes/{NODE_ID}": enveloped({"detail": {"mem": [4e9, 4e8]}}),
        "/api/v0/objects": table([reference]),
        "/api/v0/tasks": tasks_route(table(TASKS)),
    }
    bundle = collect(dashboard, tmp_path)
    assert {row["task_id"] for row in bundle.json("cluster/tasks.json")} == {CALL, CALLER}
    assert {r.query.get("filter_keys") for r in dashboard.requests if r.route == "/api/v0/tasks"} == {
        "task_id"
    }
    assert "memory is short" in bundle.gaps[None, "tasks"]


@pytest.mark.parametrize("status", [400, 500])
def test_a_lowered_limit_is_respected(dashboard, tmp_path, status):
    refusal = status, b"Given limit 10000 exceeds the supported limit 50. Use a lower limit."
    actors = table([{"actor_id": "1"}])
    dashboard.routes["/api/v0/actors"] = lambda request: (
        refusal if int(request.query["limit"]) > 50 else actors
    )
    assert collect(dashboard, tmp_path).json("cluster/actors.json") == [{"actor_id": "1"}]


def test_live_actors_are_read_when_the_whole_table_times_out():
    def fetch(path, seconds):
        if "filter_values" not in path:
            raise TimedOut("no answer")
        status, reply = table([{"actor_id": "1"}] if "ALIVE" in path else [])
        return status, json.dumps(reply).encode()

    actors = Dashboard(fetch, 1).table("actors")
    assert (actors.rows, actors.rows_cut) == ([{"actor_id": "1"}], None)
