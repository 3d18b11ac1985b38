"""One cluster with a deadlock behind 15,000 queued calls, and a lowered State API limit."""

import json
import zipfile

import pytest

from tests.support import many_tasks
from tests.support.analysis import diagnose_path, only
from tests.support.hosts import Host
from tests.support.memory_limit import memory_limit


def read(bundle, name):
    with zipfile.ZipFile(bundle) as archive:
        return json.loads(archive.read(name))


def gaps(bundle):
    sources = read(bundle, "manifest.json")["sources"]
    return {outcome["source"]: outcome["reason"] for outcome in sources if outcome["status"] != "ok"}


@pytest.fixture(scope="module")
def host():
    with Host() as host:
        host.start_ray(env={"RAY_MAX_LIMIT_FROM_API_SERVER": "2000"})
        many_tasks.stage(host, queued=15_000)
        yield host


@pytest.fixture(scope="module")
def bundle(host):
    return host.collect("--sample=0.5", "--no-analyze")


def test_the_deadlock_and_the_failed_tasks_are_found_and_the_table_is_called_partial(bundle):
    report = diagnose_path(bundle)
    assert only(report, "actor-deadlock").title == "Deadlock: 2 actors wait for each other in `Peer.ask`"
    assert "cluster/tasks.json has only" in str(report)
    states = [row["state"] for row in read(bundle, "cluster/tasks.json")]
    assert states.count("FAILED") == many_tasks.FAILED_TASKS
    assert not {"tasks", "actors", "objects", "nodes"} & set(gaps(bundle))


def test_under_a_memory_limit_costly_sources_are_skipped_and_nothing_is_killed(host):
    with memory_limit(220) as limit:
        bundle = host.collect("--sample=0.5", "--no-analyze", preexec_fn=limit.join)
        assert limit.oom_kills == 0
    assert all("memory is short" in gaps(bundle)[source] for source in ("ray memory", "autoscaler", "tasks"))
    # The tasks that were looked up by id.
    assert read(bundle, "cluster/tasks.json")
    assert len(read(bundle, "cluster/actors.json")) == 3


def test_psutil_sees_the_same_processes_as_proc(host, bundle):
    other = host.collect("--sample=0.5", "--no-analyze", env={"RAYDOCTOR_USE_PSUTIL": "1"})

    def lasting_processes(path):
        rows = read(path, "hosts/head/processes.json")
        assert any(thread["name"] for row in rows for thread in row.get("threads", ())) == (path == bundle)
        # psutil splits a changed title at its spaces, and reads no environment after such a change.
        return [
            (row["pid"], row["ppid"], row["role"], row["node_id"], row["command"].split(), row["limits"])
            for row in rows
            if row["role"] not in ("", "descendant")
        ], [row["environment"] for row in rows if row["role"] == "raylet"]

    def findings(path):
        return {(finding.rule, finding.severity) for finding in diagnose_path(path).findings}

    assert lasting_processes(other) == lasting_processes(bundle)
    assert findings(other) == findings(bundle)
    assert gaps(other).keys() == gaps(bundle).keys()
