import pytest

from raydoctor.bundle.manifest import HostEntry
from tests.support.analysis import diagnose_files, diagnose_text, found, only

RAYLET = {"pid": 10, "ppid": 1, "name": "raylet", "role": "raylet"}


def diagnose(processes, files=None):
    files = {"hosts/a/processes.json": processes, **(files or {})}
    return diagnose_files(files, hosts=[HostEntry(name="a", node_ids=["n1"])])


@pytest.mark.parametrize(("used", "severities"), [(800, []), (900, ["warning"]), (1024, ["error"])])
def test_descriptors_against_the_limit(used, severities):
    report = diagnose([RAYLET | {"descriptors": used, "limits": {"open_files": 1024}}])
    assert [finding.severity for finding in found(report, "fd-exhaustion")] == severities


def test_a_full_control_group_names_who_fills_it():
    host = {"hosts/a/host.json": {"cgroup": {"pids_limit": 1024, "pids_used": 1020}}}
    report = diagnose([RAYLET | {"thread_count": 30}, {"pid": 11, "name": "java", "thread_count": 990}], host)
    assert "`java` (990 threads) and `raylet` (30 threads)" in only(report, "thread-exhaustion").summary


@pytest.mark.parametrize(("threads", "count"), [(100, 0), (3900, 1), (9000, 0)])
def test_threads_against_a_user_limit_that_is_enforced(threads, count):
    report = diagnose([RAYLET | {"thread_count": threads, "limits": {"processes": 4096}}])
    assert len(found(report, "thread-exhaustion")) == count


@pytest.mark.parametrize(("actors", "count"), [(0, 1), (60, 0)])
def test_many_task_workers_are_a_fault_and_many_actors_are_not(actors, count):
    workers = [{"pid": 100 + n, "ppid": 10, "role": "worker", "command": "ray::crawl"} for n in range(60)]
    files = {
        "cluster/nodes.json": [{"node_id": "n1", "state": "ALIVE", "resources_total": {"CPU": 4}}],
        "cluster/actors.json": [
            {"actor_id": str(n), "state": "ALIVE", "node_id": "n1", "pid": 100 + n} for n in range(actors)
        ],
    }
    titles = [finding.title for finding in found(diagnose([RAYLET, *workers], files), "too-many-workers")]
    assert titles == ["60 task workers share 4 CPUs"] * count


def test_rays_warning_about_a_few_workers_counts_only_when_someone_pastes_it():
    warning = "WARNING: 8 PYTHON worker processes have been started on node: 3f1c9a7b with address: 10.0.0.7."
    assert only(diagnose_text(warning), "too-many-workers").nodes == ["10.0.0.7"]
    assert not found(diagnose_files({"hosts/a/logs/raylet.out": warning}), "too-many-workers")


def test_another_programs_limits_are_not_rays():
    stranger = {
        "pid": 11,
        "name": "triton",
        "role": "gpu",
        "descriptors": 1024,
        "limits": {"open_files": 1024},
    }
    assert not diagnose([RAYLET, stranger]).findings
