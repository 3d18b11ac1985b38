"""How runs ended, from their output."""

import json
from itertools import permutations

import pytest

from raydoctor.diagnosis.scope import Scope
from tests.support.analysis import (
    FIXTURES,
    alarms,
    bundle_of,
    diagnose_bundle,
    diagnose_files,
    diagnose_path,
    diagnose_text,
    only,
)

START = "2026-03-01 10:00:00,000\tINFO worker.py:1841 -- Started a local Ray instance.\n"
TUNE_END = "2026-03-01 10:09:00,000\tINFO tune.py:1 -- Total run time: 9 (8 seconds for the tuning loop)\n"
WORKER_DIED = (
    "(raylet) A worker died or was killed while executing a task by an unexpected system error. "
    "Worker PID: 44 Worker exit type: SYSTEM_ERROR\n"
)


def steps(first, last):
    return "".join(f"step {n}/435 loss=0.{n}\n" for n in range(first, last + 1))


def raised(error, prefix="", function="<module>", file="/app/train.py"):
    lines = [
        "Traceback (most recent call last):",
        f'  File "{file}", line 8, in {function}',
        "    fit()",
        error,
    ]
    return "".join(f"{prefix}{line}\n" for line in lines)


def slurm(reason=""):
    return f"slurmstepd: error: *** JOB 77 ON gpu-07 CANCELLED AT 2026-03-01T12:00:00 {reason}***\n"


ENDINGS = {
    "exception": (
        raised("KeyError: 'a'"),
        "failed",
        "failed at step 3 of 435: KeyError: 'a' in app/train.py:8.",
    ),
    "killed": (
        "run.sh: line 7: 3509 Killed                  python train.py\n",
        "failed",
        "killed by SIGKILL",
    ),
    "segfault": ("Segmentation fault (core dumped)\n", "failed", "crashed with SIGSEGV"),
    "137": ("command terminated with exit code 137\n", "failed", "killed by SIGKILL"),
    "exit code": ("srun: error: gpu-07: task 0: Exited with exit code 3\n", "failed", "with exit code 3"),
    "Ctrl-C": ("^C" + raised("KeyboardInterrupt"), "stopped", "stopped with Ctrl-C"),
    "Windows Ctrl-C": ("Process finished with exit code -1073741510 (0xC000013A)\n", "stopped", "Ctrl-C"),
    "job stop": ("Job 'nightly' was stopped\n", "stopped", "Job nightly was cancelled"),
    "scancel": (
        slurm() + "*** SIGTERM received at time=1 on cpu 3 ***\n",
        "stopped",
        "Slurm job 77 was cancelled",
    ),
    "time limit": (slurm("DUE TO TIME LIMIT "), "failed", "killed at its time limit"),
    "Slurm OOM": ("slurmstepd: error: Detected 1 oom_kill event in StepId=77.0.\n", "failed", "memory limit"),
    "bad flag": ("train.py: error: unrecognized arguments: --lr\n", "failed", "unrecognized arguments: --lr"),
    "success": ("Job 'nightly' succeeded\n", "succeeded", "Job nightly succeeded"),
    "just stops": ("saving checkpoint\n", "unknown", "Its last line is `saving checkpoint`"),
}


@pytest.mark.parametrize(("ending", "outcome", "words"), ENDINGS.values(), ids=ENDINGS)
def test_each_ending(ending, outcome, words):
    report = diagnose_text(START + steps(1, 3) + ending)
    (run,) = report.runs
    assert (run.outcome, run.progress) == (outcome, "step 3 of 435")
    assert words in report.verdict
    assert [finding.severity for finding in report.findings] == ["error"] * (outcome == "failed")
    assert run.cause == ("F1" if outcome == "failed" else None)


def test_a_saved_or_pasted_copy_gives_the_same_verdict():
    text = START + steps(1, 3) + raised("KeyError: 'a'")
    saved = (
        "\ufeffMy job died\n\n```\n"
        + "".join(f"\x1b[31m{line}\x1b[0m\r\n" for line in text.splitlines())
        + "```\n"
    )
    assert diagnose_text(saved).verdict == diagnose_text(text).verdict


def test_runs_in_one_file_are_kept_apart():
    again = START.replace("10:00:00", "11:00:00")
    report = diagnose_text(START + raised("KeyError: 'a'") + again + steps(1, 2) + TUNE_END)
    assert [(run.outcome, run.cause) for run in report.runs] == [("failed", "F1"), ("succeeded", None)]
    assert report.findings[0].run == report.runs[0].name


def test_the_first_rank_to_fail_is_the_cause_and_the_others_timeouts_follow():
    timeout = "RuntimeError: [../gloo/transport/tcp/pair.cc:534] Connection closed by peer [10.0.0.2]:1"
    text = (
        START
        + raised("ValueError: bad batch", "[rank3]: ")
        + "".join(raised(timeout, f"[rank{n}]: ") for n in (0, 1))
    )
    first, *rest = diagnose_text(text).findings
    assert first.title == "ValueError: bad batch, in app/train.py:8, rank 3"
    assert [(finding.rule, finding.caused_by) for finding in rest] == [("collective-failed", "F1")]


def test_the_first_rank_is_found_behind_any_number_of_timeouts():
    timeouts = (
        raised("RuntimeError: Connection closed by peer [10.0.0.2]:1", f"[rank{n}]: ") for n in range(3000)
    )
    report = diagnose_text(START + raised("ValueError: bad batch", "[rank3000]: ") + "".join(timeouts))
    assert report.verdict == "The run failed: ValueError: bad batch, in app/train.py:8, rank 3000."


def test_a_traceback_inside_a_printed_string_ends_nothing():
    report = diagnose_text(START + f"ToolResponse(text={raised('NameError: x')!r})\n")
    assert (report.runs[0].outcome, report.findings) == ("unknown", [])


def cell(count, *outputs):
    return {"cell_type": "code", "source": "f()", "execution_count": count, "outputs": list(outputs)}


def printed(text):
    return {"output_type": "stream", "name": "stdout", "text": text}


CELL_ERROR = {
    "output_type": "error",
    "ename": "KeyError",
    "traceback": [
        "KeyError   Traceback (most recent call last)",
        "Cell In[2], line 1",
        "----> 1 f()",
        "KeyError: 5",
    ],
}


@pytest.mark.parametrize(
    ("cells", "outcome"),
    [
        ([cell(2, printed(steps(1, 3))), cell(3)], "succeeded"),
        ([cell(2, printed("0.93\n"))], "succeeded"),
        ([cell(2, printed(steps(1, 3)))], "unknown"),
        ([cell(None), cell(None)], "unknown"),
        ([cell(2, printed(":actor_name:Worker\n"), CELL_ERROR), cell(3, printed("more\n"))], "failed"),
    ],
    ids=["a later cell ran", "a result", "saved while training", "still queued", "a cell raised"],
)
def test_a_notebook_succeeded_only_if_its_cells_are_known_to_have_finished(tmp_path, cells, outcome):
    (path := tmp_path / "a.ipynb").write_text(json.dumps({"cells": [cell(1, printed(START)), *cells]}))
    assert [run.outcome for run in diagnose_path(path).runs] == [outcome]


def test_an_actors_own_exception_is_the_cause_of_its_death():
    died = "ray.exceptions.ActorDiedError: The actor died unexpectedly before finishing this task.\n\tpid: 44"
    report = diagnose_text(START + raised("OSError: no disk", "(Loader pid=44) ", "load") + raised(died))
    assert report.findings[0].title == "OSError: no disk, in load (app/train.py:8), worker Loader"


@pytest.mark.parametrize("repeats", [3, 20_000], ids=["short", "past the limit of a paste"])
def test_one_fatal_exception_outranks_many_handled_ones_at_any_length(repeats):
    handled = raised("ValueError: bad row", "(Reader pid=9) ", "parse") * repeats
    report = diagnose_text(START + handled + steps(1, 3) + raised("KeyError: 'a'"))
    assert report.verdict == "The run failed at step 3 of 435: KeyError: 'a' in app/train.py:8."
    assert report.findings[0].evidence[0].line == 4 * repeats + 8
    assert bool(report.gaps) == (repeats > 3)


def test_a_table_at_the_end_of_a_long_log_is_read():
    listing = "  PID  PPID STAT CMD\n" + "".join(
        f"{900 + n}     1 Z    [ray::IDLE] <defunct>\n" for n in range(40)
    )
    assert alarms(diagnose_text(listing)) == alarms(diagnose_text("loading\n" * 60_000 + listing)) != set()


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        (WORKER_DIED + steps(1, 3), "The run went on after it."),
        (WORKER_DIED + "Job 'a' succeeded\n", "The run succeeded all the same."),
        (slurm() + WORKER_DIED, "It happened while the run was being ended."),
    ],
)
def test_a_fault_that_cost_no_work_is_no_error(text, reason):
    finding = only(diagnose_text(START + text), "worker-died")
    assert finding.severity == "warning"
    assert reason in finding.summary


def test_a_quoted_source_line_is_no_event():
    text = raised("KeyError: 'a'").replace(
        "fit()", 'log("ray.exceptions.OutOfDiskError: Local disk is full")'
    )
    assert alarms(diagnose_text(text)) == {"python-exception"}


def test_a_rule_that_explains_the_exception_keeps_it_and_gains_the_place():
    report = diagnose_text(raised("ModuleNotFoundError: No module named 'mylib'", "(Loader pid=9) ", "load"))
    assert alarms(report) == {"import-failed"}
    assert "in load (app/train.py:8), worker Loader" in report.findings[0].summary


@pytest.mark.parametrize(
    ("file", "words"),
    [
        ("/app/train.py", "your own code"),
        ("/env/site-packages/torch/nn/module.py", "The library `torch` raised it"),
        ("/env/site-packages/ray/data/dataset.py", "Ray raised it"),
    ],
)
def test_it_says_whose_code_raised(file, words):
    text = raised(f'  File "{file}", line 2, in call\n    x()\nTypeError: bad')
    assert words in only(diagnose_text(text), "python-exception").summary


def failed_trial(number, error):
    return (
        f"2026-03-01 10:01:00,000\tERROR tune.py:1 -- Trial task failed for trial t_ab12c_0000{number}\n"
        f"ray.exceptions.RayTaskError: ray::ImplicitFunc.train() (pid={number + 1}, ip=10.0.0.1)\n"
        f'  File "/app/tune.py", line 5, in objective\n    fit()\n{error}\n'
    )


@pytest.mark.parametrize(
    ("status", "outcome", "severity"),
    [("97 TERMINATED | 3 ERROR", "succeeded", "warning"), ("3 ERROR", "failed", "error")],
)
def test_failed_trials_are_grouped_by_exception(status, outcome, severity):
    errors = ["ValueError: nan in layer 1", "ValueError: nan in layer 2", "KeyError: 'lr'"]
    trials = "".join(failed_trial(number, error) for number, error in enumerate(errors))
    report = diagnose_text(f"{START}{trials}Trial status: {status}\n{TUNE_END}")
    assert report.runs[0].outcome == outcome
    assert [(f.rule, f.severity, f.count) for f in report.findings] == [
        ("tune-trials-failed", severity, 2),
        ("tune-trials-failed", severity, 1),
    ]
    assert "ValueError: nan" in report.verdict


def job(name, number, status, message=""):
    return {
        "submission_id": name,
        "job_id": f"0{number}000000",
        "status": status,
        "message": message,
        "start_time": number,
    }


def test_the_jobs_table_overrules_what_the_output_suggests():
    files = {
        "cluster/jobs.json": [job("caught", 1, "SUCCEEDED"), {"job_id": "02000000", "status": "SUCCEEDED"}],
        "hosts/head/logs/job-driver-caught.log": START + raised("KeyError: 'a'"),
    }
    report = diagnose_files(files)
    # Ray lists every plain driver that has ended as SUCCEEDED.
    assert [run.outcome for run in report.runs] == ["succeeded", "unknown"]
    assert not report.findings + report.unexplained


def test_job_keeps_out_what_names_another_job():
    message = "Job entrypoint command failed with exit code 1, last available logs:\n" + raised(
        "KeyError: 'a'"
    )
    files = {
        "cluster/jobs.json": [job("etl", 1, "FAILED", message), job("web", 2, "RUNNING")],
        "hosts/head/logs/gcs_server.out": "[2026-03-01 10:00:00,000 E 9 9] a.cc:1: Odd job_id=02000000\n",
    }
    assert diagnose_files(files).unexplained
    report = diagnose_bundle(bundle_of(files), scope=Scope(jobs=("etl",)))
    assert report.verdict == "Job etl failed: KeyError: 'a' in app/train.py:8."
    assert ([run.name for run in report.runs], report.unexplained) == (["etl"], [])
    assert not diagnose_bundle(bundle_of(files), scope=Scope(jobs=("web",))).findings


@pytest.mark.parametrize(("time", "severity"), [("10:04:59", "error"), ("10:05:01", "warning")])
def test_a_crash_after_the_driver_has_gone_is_no_error(time, severity):
    registered = "[2026-03-01 10:00:00,000 I 9 9] a.cc:1: Registering job. job_id=01000000\n"
    gone = (
        "[2026-03-01 10:05:00,000 I 8 8] (raylet) a.cc:1: Driver (pid=4) is disconnected. job_id=01000000\n"
    )
    crash = f"[2026-03-01 {time},000 C 7 7] core_worker.cc:29:  Check failed: is_alive\n"
    logs = {"gcs_server.out": registered, "raylet.out": gone, f"worker-{'ab' * 28}-01000000-7.err": crash}
    report = diagnose_files({f"hosts/head/logs/{name}": text for name, text in logs.items()})
    assert [(finding.severity, finding.run) for finding in report.findings] == [(severity, "01000000")]


def test_a_drivers_output_and_its_sessions_logs_are_one_run():
    registered = "[2026-03-01 10:00:01,000 I 9 9] a.cc:1: Registering job. job_id=01000000\n"
    files = {"text/out.txt": START + raised("KeyError: 'a'"), "hosts/head/logs/gcs_server.out": registered}
    report = diagnose_files(files)
    assert [(run.name, run.outcome) for run in report.runs] == [("01000000", "failed")]


def test_a_pending_job_has_not_started_and_has_no_driver():
    files = {
        "cluster/jobs.json": [{"submission_id": "etl", "status": "PENDING"}],
        "hosts/head/logs/job-driver-etl.log": "Runtime env is setting up.\n",
    }
    assert diagnose_files(files).verdict == "Job etl has not started."


def test_a_fault_that_names_no_job_is_not_given_to_one_of_several():
    start = 1_772_359_200_000
    times = {"start_time": start, "end_time": start + 60_000}
    killed = "Job entrypoint command failed with exit code -9."
    jobs = [job("etl", 1, "FAILED", killed) | times, job("web", 2, "SUCCEEDED") | times]
    fault = "2026-03-01 10:00:30,000\tERROR a.py:1 -- torch.OutOfMemoryError: CUDA out of memory.\n"
    report = diagnose_files({"cluster/jobs.json": jobs, f"hosts/head/logs/worker-{'ab' * 28}-7.err": fault})
    assert [(finding.rule, finding.run) for finding in report.findings] == [
        ("run-failed", "etl"),
        ("gpu-oom", None),
    ]


@pytest.mark.parametrize(("others", "outcome"), [([], "failed"), (["b"], "succeeded")])
def test_failed_trials_are_found_in_the_task_table(others, outcome):
    call = {"name": "ImplicitFunc.train", "job_id": "01000000", "state": "FINISHED"}
    error = raised("KeyError: 'a'", function="train", file="/env/ray/tune/trainable/trainable.py")
    tasks = [call | {"task_id": "a", "actor_id": "a", "state": "FAILED", "error_message": error}]
    tasks += [call | {"task_id": name, "actor_id": name} for name in others]
    report = diagnose_files(
        {"cluster/jobs.json": [job("search", 1, "SUCCEEDED")], "cluster/tasks.json": tasks}
    )
    assert report.runs[0].outcome == outcome


def test_a_fault_that_the_cluster_has_now_is_named_beside_an_old_failure():
    report = diagnose_path(FIXTURES / "bundles/ray-2.60.zip", scope=Scope(jobs=("train-model",)))
    assert report.verdict.startswith("Job train-model failed")
    assert "The cluster has a fault" not in report.verdict
    pods = "NAME READY STATUS RESTARTS AGE\ndemo-head-x7k2p   0/1   ImagePullBackOff   0   19m\n"
    files = {
        "cluster/jobs.json": [job("etl", 1, "FAILED", "Job entrypoint command failed with exit code 3.")]
    }
    verdict = diagnose_files(files | {"text/pods.txt": pods}).verdict
    assert verdict.startswith("Job etl failed with exit code 3. The cluster has a fault: ")


def test_a_job_filter_that_matches_nothing_is_no_all_clear():
    bundle = bundle_of({"cluster/jobs.json": [job("nightly-etl", 1, "FAILED")], "text/a.txt": "no run here"})
    verdict = diagnose_bundle(bundle, scope=Scope(jobs=("nightly",))).verdict
    assert verdict == "No run matches the filters. The input has nightly-etl."


def test_the_verdict_is_about_the_job_that_was_asked_for():
    files = {"cluster/jobs.json": [job("etl", 1, "SUCCEEDED")], "text/a.txt": raised("KeyError: 'a'")}
    assert diagnose_bundle(bundle_of(files), scope=Scope(jobs=("etl",))).verdict.startswith(
        "Job etl succeeded."
    )


def test_the_trials_of_two_searches_are_not_added_up():
    first = "".join(f"| f_d8d14_0000{n} | TERMINATED |\n" for n in range(4))
    second = "| f_81e1c_00001 | RUNNING |\n| f_81e1c_00000 | TERMINATED |\n"
    assert "1 of 2 trials finished" in diagnose_text(START + first + second).verdict


def test_an_episodes_turn_is_not_called_progress():
    verdict = diagnose_text(START + "Step 12 - Env response: reward=0, done=False\n").verdict
    assert ("progress" in verdict, "12" in verdict) == (False, False)


@pytest.mark.parametrize(
    "ending",
    list(
        permutations(
            [
                # The second component of a heterogeneous job has an id of its own.
                slurm("DUE TO TIME LIMIT ").replace("JOB 77", "STEP 78.1"),
                slurm("DUE TO TIME LIMIT "),
                "*** SIGTERM received at time=1 on cpu 3 ***\nSystemExit: 15\n"
                "srun: error: gpu-08: task 0: Exited with exit code 1\n",
            ]
        )
    ),
)
def test_the_lines_of_a_time_limit_may_come_in_any_order(ending):
    report = diagnose_text(START + steps(1, 3) + "".join(ending))
    assert report.verdict.startswith("Slurm job 77 was killed at its time limit")
