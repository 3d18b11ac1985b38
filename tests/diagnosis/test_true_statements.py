"""Statements that a report must not make, since its input does not support them."""

import pytest

from raydoctor.bundle.manifest import HostEntry
from raydoctor.collect.discovery.targets import is_named
from raydoctor.diagnosis.scope import Scope
from raydoctor.report import outline
from tests.support.analysis import (
    bundle_of,
    diagnose_bundle,
    diagnose_files,
    diagnose_path,
    diagnose_text,
    only,
)
from tests.support.clusters import Cluster

START = "2026-01-05 10:00:00,000\tINFO worker.py:1 -- Started a local Ray instance.\n"
TRACEBACK = 'Traceback (most recent call last):\n  File "/app/main.py", line 3, in <module>\n    go()\n'
POD = """\
apiVersion: v1
kind: Pod
metadata:
  name: demo-head
  labels: {ray.io/node-type: head}
spec:
  containers:
  - name: &name ray-head
    resources:
      limits: &size {memory: 2Gi}
      requests: *size
status:
  containerStatuses:
  - name: *name
    state:
      terminated: {reason: OOMKilled, exitCode: 137}
"""


def raised(error, before=""):
    return only(diagnose_text(f"{START}{before}{TRACEBACK}{error}\n"), "python-exception")


def test_output_after_the_interpreters_message_is_not_part_of_it():
    assert "lr" not in raised("AttributeError: 'Env' object has no attribute 'agents'\n{'lr': 0.1}").summary


def test_lines_after_a_message_are_not_called_the_message():
    assert "With the lines after it" in raised("ValueError: bad shape\n{'lr': 0.1}").summary


def test_an_undated_traceback_does_not_take_the_time_of_the_start():
    assert raised("ValueError: bad shape").first_seen is None


def test_a_logged_traceback_has_the_time_of_its_record():
    finding = raised("ValueError: bad shape", "2026-01-05 10:07:00,000\tERROR main.py:9 -- Stopping\n")
    assert "10:07:00" in finding.first_seen


def test_a_worker_that_says_it_is_exiting_is_not_blamed_on_the_kernel():
    report = diagnose_text(
        f"(Runner pid=7) Reached 5 steps. Exiting.\n{TRACEBACK}"
        f"ray.exceptions.ActorUnavailableError: The actor {'a' * 32} is unavailable: "
        "The actor is temporarily unavailable: RpcError: keepalive watchdog timeout\n"
    )
    assert "sys.exit" in only(report, "worker-died").remedy


def test_a_dead_dataloader_process_is_looked_up_by_its_pid():
    assert "pid 4549" in raised("RuntimeError: DataLoader worker (pid(s) 4549) exited unexpectedly").remedy


@pytest.mark.parametrize("line", ["bash: ray: command not found", "zsh: command not found: ray"])
def test_a_missing_ray_command_is_not_answered_with_a_collection(line):
    assert "pip install" in diagnose_text(line).verdict


def test_a_call_through_a_handle_has_no_http_status():
    def log(name, text):
        lines = (f"INFO 2026-01-05 10:00:0{n},000 {name} request-{n} -- {text} 7.6ms\n" for n in range(5))
        return "".join(lines)

    report = diagnose_files(
        {
            "hosts/a/logs/serve/proxy_10.0.0.5.log": log("proxy 10.0.0.5", "GET /buy 500"),
            "hosts/a/logs/serve/replica_shop_Pricer_ab12.log": log("shop_Pricer ab12", "CALL price ERROR"),
        }
    )
    assert "ended with ERROR" in only(report, "serve-requests-failing").summary


def test_yaml_aliases_are_expanded():
    plain = POD.replace("*size", "{memory: 2Gi}").replace("*name", "ray-head")
    titles = [[finding.title for finding in diagnose_text(text).findings] for text in (POD, plain)]
    assert titles[0] == titles[1] != []


@pytest.mark.parametrize(
    "extra",
    [
        "x: *undefined\n",
        "x: &x [*x]\n",
        "x:\n a0: &a0 [1]\n" + "".join(f" a{n + 1}: &a{n + 1} [*a{n}, *a{n}, *a{n}]\n" for n in range(40)),
    ],
    ids=["undefined", "circular", "exponential"],
)
def test_yaml_that_cannot_be_expanded_is_a_gap(extra):
    assert "aliases" in str(diagnose_text(POD + extra).gaps)


def test_a_node_is_named_as_reports_shorten_it():
    first, second = "f" * 51 + "00000", "f" * 51 + "00001"
    assert is_named(["ff..00000"], [], [first])
    assert not is_named(["ff..00000"], [], [second])
    files = {}
    hosts = [HostEntry(name="a", node_ids=[first]), HostEntry(name="b", node_ids=[second])]
    for host in "ab":
        files[f"hosts/{host}/logs/raylet.out"] = (
            "[2026-01-05 10:00:00,000 E 1 1] (raylet) file_system_monitor.cc:116: /tmp/ray is over 95% full, "
            "available space: 1 GB; capacity: 100 GB. Object creation will fail if spilling is required.\n"
        )
    report = diagnose_bundle(bundle_of(files, hosts=hosts), scope=Scope(nodes=("ff..00000",)))
    assert {e.file for f in report.findings for e in f.evidence if "raylet" in e.file} == {
        "hosts/a/logs/raylet.out"
    }


def test_a_cluster_without_a_hang_does_not_lack_rank_dumps():
    cluster = Cluster()
    cluster.node({"CPU": 8})
    report = cluster.diagnose()
    assert "collective-diverged" in {entry.rule for entry in report.not_checked}
    assert "collective-diverged" not in str(outline.not_checked(report))


def test_kills_that_are_counted_together_are_not_all_dated_at_the_first():
    report = diagnose_text(
        "".join(
            f"(raylet) [2026-01-05 10:0{n}:00,000 E 8 8] (raylet) node_manager.cc:3007: {n} Workers (tasks / "
            "actors) killed due to memory pressure (OOM), 0 Workers crashed due to other reasons at node "
            f"(ID: {'c' * 56}, IP: 10.0.0.5) over the last time period.\n"
            for n in (1, 2)
        )
    )
    assert "from 2026-01-05 10:01:00" in str(outline.circumstances(report, only(report, "oom-ray-monitor")))


def test_an_interrupted_cell_is_not_also_an_earlier_cell():
    cell = (
        "KeyboardInterrupt                         Traceback (most recent call last)\n"
        "Cell In[4], line 2\n----> 2 train()\n\nKeyboardInterrupt: \n"
    )
    assert diagnose_text(START + cell).verdict == "The run was stopped with Ctrl-C."


def test_two_processes_that_fail_in_one_millisecond_are_both_counted():
    line = (
        "(raylet) [2026-01-05 10:01:00,000 E {0} {0}] core_worker.cc:1: "
        "Failed to register worker {1} to Raylet. Invalid: Unknown worker\n"
    )
    report = diagnose_text(line.format(71, "a" * 56) + line.format(72, "b" * 56))
    assert only(report, "raylet-register-failed").count == 2


def test_log_folders_are_not_counted_as_hosts(tmp_path):
    for day in (1, 2):
        (logs := tmp_path / f"try{day}" / "logs").mkdir(parents=True)
        (logs / "monitor.log").write_text("Ray version: 2.40.0\n")
    assert outline.environment(diagnose_path(tmp_path).cluster) == ["Ray 2.40.0"]


def test_the_banner_of_a_failed_job_is_no_error_of_its_own():
    banner = "".join(
        f"2026-01-05 10:01:00,000\tERR cli.py:1 -- {text}\n" for text in ("-" * 16, "Job 'etl' failed")
    )
    assert diagnose_text(START + TRACEBACK + "KeyError: 'a'\n" + banner).unexplained == []


@pytest.mark.parametrize(
    ("ending", "option"),
    [
        (
            "slurmstepd: error: *** JOB 7 ON a CANCELLED AT 2026-01-05T12:00:00 DUE TO TIME LIMIT ***",
            "sbatch",
        ),
        ("=>> PBS: job killed: walltime 688 exceeded limit 600", "qsub"),
        ("TERM_RUNLIMIT: job killed after reaching LSF run time limit.", "bsub"),
    ],
)
def test_a_time_limit_is_raised_with_the_option_of_its_own_scheduler(ending, option):
    assert f"(`{option} -" in only(diagnose_text(f"{START}{ending}\n"), "run-failed").remedy


@pytest.mark.parametrize(
    ("start", "is_advised"), [(START, False), ("Job 'a' submitted successfully\n", True)]
)
def test_only_a_submitted_job_is_told_to_upload_its_files(start, is_advised):
    report = diagnose_text(f"{start}python: can't open file 'a.py': [Errno 2] No such file or directory\n")
    assert ("--working-dir" in only(report, "run-failed").remedy) == is_advised


def test_a_hint_on_how_to_see_more_is_not_called_the_fix():
    hint = "ValueError: no room. If you want to see the tensors, add list_tensors to the options."
    assert "gives the fix" not in raised(hint).remedy


def test_an_inferred_success_says_so_beside_a_problem():
    small = "The object store is using /tmp instead of /dev/shm because /dev/shm has only 67108864 bytes.\n"
    end = "2026-01-05 10:09:00,000\tINFO tune.py:1 -- Total run time: 9 (8 seconds for the tuning loop)\n"
    assert "how its output ends. It had a problem" in diagnose_text(START + small + end).verdict
