import pytest

from raydoctor.diagnosis.scope import Scope
from tests.support.analysis import (
    FIXTURES,
    bundle_of,
    diagnose_bundle,
    diagnose_files,
    diagnose_path,
    diagnose_text,
)


def traceback(ending):
    return (
        f'Traceback (most recent call last):\n  File "train.py", line 3, in <module>\n    main()\n{ending}\n'
    )


def in_daemon_log(text, **options):
    return diagnose_bundle(bundle_of({"hosts/head/logs/dashboard.log": text}), **options)


def templates(report):
    return [(entry.template, entry.count) for entry in report.unexplained]


def test_errors_that_differ_only_in_figures_are_one_template():
    text = "".join(traceback(f"KeyError: 'row {n} of /data/part-{n}.csv at 10.0.0.{n}:80'") for n in range(3))
    report = in_daemon_log(text)
    assert templates(report) == [("KeyError: 'row <n> of <path> at <address>'", 3)]
    assert report.unexplained[0].evidence[0].line == 4


@pytest.mark.parametrize("ending", ["Diverged: loss is nan", "AssertionError"])
def test_any_traceback_is_listed(ending):
    assert templates(in_daemon_log(traceback(ending))) == [(ending, 1)]


def test_lines_logged_as_errors_are_listed_without_their_header():
    text = (
        "[2024-03-01 10:00:00,123 E 97 97] (raylet) pull_manager.cc:12: Odd state 7\n"
        "2024-03-01 10:00:01,123\tERROR tuner.py:9 -- Trial 12 stalled\n"
        "2024-03-01 10:00:02,123\tINFO tuner.py:9 -- ERROR count is 0\n"
    )
    assert templates(in_daemon_log(text)) == [("Odd state <n>", 1), ("Trial <n> stalled", 1)]


def test_what_a_rule_explains_is_not_listed_even_when_the_rule_is_ignored():
    text = traceback("ray.exceptions.OutOfDiskError: Local disk is full") + traceback("KeyError: 'a'")
    report = in_daemon_log(text, ignore=["disk-full"])
    assert templates(report) == [("KeyError: 'a'", 1)]


def test_a_failed_task_of_a_running_job_is_listed_unless_it_was_retried():
    failed = {
        "task_id": "a",
        "job_id": "01000000",
        "state": "FAILED",
        "error_type": "TASK_EXECUTION_EXCEPTION",
    }
    failed["error_message"] = traceback("KeyError: 'a'")
    files = {
        "cluster/jobs.json": [{"job_id": "01000000", "status": "RUNNING"}],
        "cluster/tasks.json": [failed],
    }
    assert templates(diagnose_files(files)) == [("KeyError: 'a'", 1)]
    assert not diagnose_bundle(bundle_of(files), scope=Scope(jobs=("other",))).unexplained
    files["cluster/tasks.json"].append({"task_id": "a", "state": "FINISHED", "attempt_number": 1})
    assert not diagnose_files(files).unexplained


def test_many_kinds_are_summed_up_and_not_dropped():
    report = in_daemon_log("".join(traceback(f"KeyError: '{'x' * n}'") for n in range(1, 31)))
    assert len(report.unexplained) == 20
    assert sum(entry.count for entry in report.unexplained) == 30


@pytest.mark.parametrize(
    ("statement", "expected"),
    [
        ("assert len(node_ids) == len(responses)", []),
        ("assert ip in self._ip_to_node_id", []),
        ("assert self.http_server", [("AssertionError", 1)]),
    ],
)
def test_the_dashboards_stumble_over_a_scaled_down_node_is_routine(statement, expected):
    log = f'Traceback (most recent call last):\n  File "a.py", line 9\n    {statement}\nAssertionError\n'
    assert templates(diagnose_files({"hosts/head/logs/dashboard.log": log})) == expected


@pytest.mark.parametrize("path", sorted(FIXTURES.glob("bundles/*-healthy.zip")), ids=lambda path: path.stem)
def test_a_healthy_cluster_has_none(path):
    assert templates(diagnose_path(path)) == []


@pytest.mark.parametrize(
    ("text", "recognized"),
    [
        ("Dear diary, the weather was fine.", False),
        (traceback("KeyError: 'a'"), False),
        ("2024-03-01 10:00:00,123\tINFO worker.py:1724 -- Started a local Ray instance.", True),
        ("(train pid=123) epoch 1", True),
    ],
)
def test_text_that_is_not_rays_is_not_called_healthy(text, recognized):
    assert diagnose_text(text).cluster.recognized is recognized


@pytest.mark.parametrize(
    ("text", "ray", "python"),
    [
        ("Ray version: 2.9.3\nPython version: 3.10.12", "2.9.3", "3.10.12"),
        (
            'image: rayproject/ray:2.39.0-py311\n  File "/opt/lib/python3.11/site-packages/ray/a.py"',
            "2.39.0",
            "3.11",
        ),
        ("ray[default]==2.24.0\nxarray==2.1.0\nkuberay 1.1.0", "2.24.0", None),
        ("It worked with ray 2.9.3 and fails with ray 2.10.0", None, None),
    ],
)
def test_versions_are_read_from_pasted_text(text, ray, python):
    cluster = diagnose_text(text).cluster
    assert (cluster.ray_version, cluster.python_version) == (ray, python)


def test_words_that_ray_logs_in_passing_do_not_hide_an_exception():
    text = "[2024-03-01 10:00:00,123 E 97 97] exporter.cc:12: Failed to export metrics\n"
    raised = "RuntimeError: Failed to export the model"
    assert templates(in_daemon_log(text + traceback(raised))) == [(raised, 1)]
