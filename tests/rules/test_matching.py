import pytest

from tests.support.analysis import alarms, diagnose_files, diagnose_text, found, only

MISSING = "ModuleNotFoundError: No module named '{}'"
CUDA_OOM = "torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2.00 GiB."
NODE = {"node_id": "ab" * 28, "node_ip": "10.0.0.7", "state": "ALIVE"}


def failed_task(number, message, error_type="TASK_EXECUTION_EXCEPTION"):
    row = {"task_id": str(number), "state": "FAILED", "node_id": NODE["node_id"], "end_time_ms": 1.7e12}
    return row | {"error_type": error_type, "error_message": f"Traceback:\n  File ...\n{message}"}


def test_each_key_is_one_finding_however_many_workers_saw_it():
    modules = ["yaml", "cv2", "yaml", "yaml"]
    text = "\n".join(f"(run pid={pid}) {MISSING.format(name)}" for pid, name in enumerate(modules, 1))
    counts = {f.details["module"]: f.count for f in found(diagnose_text(text), "import-failed")}
    assert counts == {"yaml": 3, "cv2": 1}


def test_one_failure_in_several_wordings_counts_once_and_the_specific_one_leads():
    text = """ray.exceptions.RuntimeEnvSetupError: Failed to set up runtime environment.
    ERROR: Could not find a version that satisfies the requirement torchh (from versions: none)
    ERROR: No matching distribution found for torchh"""
    finding = only(diagnose_text(text), "runtime-env-failed")
    assert (finding.title, finding.count) == ("The runtime_env cannot install torchh", 1)


def test_captures_come_from_the_nearest_failure_and_are_cited():
    text = "\n".join(
        f"ray.exceptions.RayTaskError: ray::{name}() (pid=1)\n{MISSING.format(module)}"
        for name, module in (("load", "yaml"), ("draw", "cv2"))
    )
    finding = next(f for f in found(diagnose_text(text), "import-failed") if f.details["module"] == "cv2")
    assert finding.details["name"] == "draw"
    assert {evidence.line for evidence in finding.evidence} == {3, 4}


def test_failed_tasks_are_diagnosed_without_any_log():
    tasks = [failed_task(number, CUDA_OOM) for number in range(3)]
    finding = only(diagnose_files({"cluster/tasks.json": tasks, "cluster/nodes.json": [NODE]}), "gpu-oom")
    assert (finding.count, finding.nodes, finding.first_seen) == (3, ["10.0.0.7"], "2023-11-14T22:13:20")
    assert (finding.evidence[0].file, finding.evidence[0].text) == ("cluster/tasks.json", CUDA_OOM)


def test_a_failure_in_both_the_state_and_a_log_is_one_occurrence():
    job = {"submission_id": "nightly", "status": "FAILED", "message": f"last available logs:\n{CUDA_OOM}"}
    files = {"cluster/jobs.json": [job], "hosts/a/logs/job-driver-nightly.log": CUDA_OOM}
    assert only(diagnose_files(files), "gpu-oom").count == 1


def test_echoes_of_a_workers_failure_in_rays_own_logs_are_not_counted():
    names = (
        "gcs_server.out",
        "python-core-worker-ab_7.log",
        "worker-ab-01000000-7.err",
        "worker-cd-01000000-8.err",
    )
    finding = only(diagnose_files({f"hosts/a/logs/{name}": CUDA_OOM for name in names}), "gpu-oom")
    assert finding.count == 2


def test_an_actor_whose_constructor_failed_is_diagnosed():
    cause = {"creation_task_failure_context": {"formatted_exception_string": MISSING.format("vllm")}}
    actor = {"actor_id": "a1", "state": "DEAD", "death_cause": cause}
    assert "`vllm`" in only(diagnose_files({"cluster/actors.json": [actor]}), "import-failed").title


def test_the_state_of_work_that_did_not_fail_is_not_read():
    job = {"submission_id": "ok", "status": "SUCCEEDED", "message": CUDA_OOM}
    task = failed_task(1, "The actor died because its node has died.", "ACTOR_DIED")
    assert not alarms(diagnose_files({"cluster/jobs.json": [job], "cluster/tasks.json": [task]}))


@pytest.mark.parametrize(
    "line",
    [
        '    if "CUDA out of memory" in str(error):',
        "    except torch.distributed.DistBackendError as error:",
        '$ grep -ri "Too many open files" /tmp/ray/session_latest/logs',
        'There is no "RuntimeError: CUDA out of memory" in the logs.',
        "I don't see any `No space left on device` either.",
    ],
)
def test_an_error_that_is_only_mentioned_is_no_finding(line):
    assert not diagnose_text(line).findings


@pytest.mark.parametrize(
    "line",
    [
        'After an hour I get "CUDA out of memory" on every rank.',
        f"if I raise the batch size it fails with {CUDA_OOM}",
        f"worker-01.err:{CUDA_OOM}",
    ],
)
def test_an_error_that_is_quoted_as_having_happened_is_one(line):
    assert alarms(diagnose_text(line)) == {"gpu-oom"}


def test_a_weak_signature_speaks_only_where_nothing_else_does():
    exited = "Some Ray subprocesses exited unexpectedly:\n  raylet [exit code=1]"
    assert alarms(diagnose_text(exited)) == {"node-dead"}
    report = diagnose_text(f"OSError: [Errno 24] Too many open files\n{exited}")
    assert alarms(report) == {"fd-exhaustion"}
    assert not report.unexplained
