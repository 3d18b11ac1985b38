"""What holds for every run, whatever is printed around it and however many others there are."""

import json
import random
from datetime import datetime, timezone

import pytest

from raydoctor.diagnosis.scope import Scope
from raydoctor.logs.paste import pasted
from tests.diagnosis.test_runs import (
    CELL_ERROR,
    START,
    TUNE_END,
    WORKER_DIED,
    cell,
    job,
    printed,
    raised,
    slurm,
    steps,
)
from tests.support.analysis import FIXTURES, diagnose_files, diagnose_path, diagnose_text, only

KILLED_FOR_MEMORY = (
    "(raylet) [2026-03-01 10:01:00,000 E 1 1] (raylet) node_manager.cc:3069: "
    "1 Workers (tasks / actors) killed due to memory pressure (OOM), "
    "0 Workers crashed due to other reasons at node (ID: ab, IP: 10.0.0.1)\n"
)
EXIT = "srun: error: gpu-07: task 0: Exited with exit code 3\n"
WARNING = "a.py:1: UserWarning: slow\n"
STEP_ABORTED = "srun: Job step aborted: Waiting up to 32 seconds for job step to finish.\n"
TRAINED = "{'train_runtime': 12.0, 'train_loss': 0.3}\n"
DEAD_ACTOR = raised("ray.exceptions.ActorDiedError: The actor died unexpectedly.\n\tpid: 44")
# Each is what follows Ray's start, in blocks that belong together; then its outcome and its cause's rule.
RUNS = {
    "exception": ([steps(1, 3), raised("KeyError: 'a'")], "failed", "python-exception"),
    "buffered": ([raised("KeyError: 'b'"), steps(1, 300)], "failed", "python-exception"),
    "caught": ([raised("KeyError: 'c'", function="load"), steps(1, 3)], "unknown", None),
    "GPU": ([raised("torch.OutOfMemoryError: CUDA out of memory.")], "failed", "gpu-oom"),
    "actor": ([raised("OSError: no", "(Loader pid=44) ", "load"), DEAD_ACTOR], "failed", "python-exception"),
    "memory": ([KILLED_FOR_MEMORY, EXIT], "failed", "oom-ray-monitor"),
    "survived": ([KILLED_FOR_MEMORY, steps(1, 3), EXIT], "failed", "run-failed"),
    "killed": ([steps(1, 3), "Killed\n"], "failed", "run-failed"),
    "time limit": ([steps(1, 3), slurm("DUE TO TIME LIMIT ")], "failed", "run-failed"),
    "requeued": ([steps(1, 3), slurm("DUE TO JOB REQUEUE ")], "stopped", None),
    "Ctrl-C": ([steps(1, 3), "^C\n"], "stopped", None),
    "Tune": ([WORKER_DIED, TUNE_END], "succeeded", None),
    "Transformers": ([TRAINED], "succeeded", None),
    "helper": ([raised("KeyError: 'd'"), *(steps(n, n) + WARNING for n in (1, 2, 3))], "unknown", None),
    "ranks": (
        [WORKER_DIED, *(f"(W pid={n}) {steps(4, 4)}" for n in (1, 2, 3)), EXIT],
        "failed",
        "worker-died",
    ),
    "steps left": ([steps(1, 3), STEP_ABORTED, EXIT], "unknown", None),
    "second search": ([TUNE_END, STEP_ABORTED, slurm("DUE TO TIME LIMIT ")], "failed", "run-failed"),
    "client": (
        ["Starting Flower ServerApp, config: num_rounds=5\n[ROUND 2]\n", f"(C pid=3) {TRAINED}"],
        "unknown",
        None,
    ),
    "stops": ([steps(1, 3)], "unknown", None),
}


def started(hour):
    return START.replace("03-01 10", f"{1 + hour // 672:02}-{1 + hour // 24 % 28:02} {hour % 24:02}")


def results(report):
    rules = {finding.id: finding.rule for finding in report.findings}
    return [(run.outcome, rules.get(run.cause)) for run in report.runs]


@pytest.mark.parametrize("name", RUNS)
def test_neutral_lines_change_no_outcome_or_cause(name):
    blocks, outcome, rule = RUNS[name]
    chance = random.Random(name)
    for _ in range(2):
        text = "".join(
            "\nloading a shard\n" * chance.choice([0, 3, 250, 800]) + b for b in (START, *blocks, "")
        )
        assert results(diagnose_text(text)) == [(outcome, rule)]


@pytest.mark.parametrize(
    "closing", [steps(1, 3) + TRAINED, f"(T pid=1) {TRAINED}", TUNE_END, "Final validation metrics: {}\n"]
)
@pytest.mark.parametrize(
    "work",
    [
        steps(4, 4),
        "Evaluating:  12%|#    | 12/100 [00:31<01:33, 3.0s/it]\n",
        "(Eval pid=2) answer 1 of 900\n(Eval pid=2) answer 2 of 900\n",
        "Trial status: 1 RUNNING\n",
        "Training started with configuration:\n",
    ],
)
def test_later_work_never_leaves_succeeded(closing, work):
    assert diagnose_text(START + closing).runs[0].outcome == "succeeded"
    assert diagnose_text(START + closing + work).runs[0].outcome == "unknown"


@pytest.mark.parametrize("layout", ["one file", "one long file", "a folder", "a large folder"])
def test_runs_put_together_get_what_they_get_alone(layout, monkeypatch):
    if layout in ("one long file", "a large folder"):
        monkeypatch.setattr(pasted, "MAX_PASTE_SIZE", 1000)
        monkeypatch.setattr(pasted, "_ENDS_SIZE", 1000)
    # A long file's earlier runs are read only near their ends, which buffered output can fill.
    chosen = random.Random(layout).choices([name for name in RUNS if name != "buffered"], k=120)
    texts = [
        started(hour)
        + "".join(RUNS[name][0]).replace("JOB 77", f"JOB {hour}").replace("03-01 10", started(hour)[5:13])
        for hour, name in enumerate(chosen)
    ]
    files = {f"text/slurm-{number}.out": text for number, text in enumerate(texts)}
    report = diagnose_files(files) if "folder" in layout else diagnose_text("".join(texts))
    assert results(report) == [RUNS[name][1:] for name in chosen]
    assert len(report.findings) < 40
    assert len(report.verdict) < 400


def test_the_verdict_opens_with_the_latest_log_and_groups_those_that_failed_alike():
    files = {f"text/{n}.log": started(n) + raised("KeyError: 'a'") for n in range(4)}
    report = diagnose_files(files | {"text/last.log": started(9) + TRAINED})
    assert report.verdict.startswith("Run last.log succeeded.")
    assert report.verdict.endswith("4 other runs failed like this: KeyError: 'a' in app/train.py:8.")
    assert "It happened in 4 runs" in only(report, "python-exception").summary


@pytest.mark.parametrize(
    ("command", "subject"), [("a.py", "Job again succeeded"), ("b.py", "Job first failed")]
)
def test_a_failed_job_leads_unless_the_same_command_has_succeeded_since(command, subject):
    jobs = [
        job("first", 1, "FAILED") | {"entrypoint": "a.py"},
        job("again", 2, "SUCCEEDED") | {"entrypoint": command},
    ]
    assert diagnose_files({"cluster/jobs.json": jobs}).verdict.startswith(subject)


@pytest.mark.parametrize(
    ("out", "err"),
    [
        ("a-7.out", "a-7.err"),
        ("a.o7", "a.e7"),
        ("out/7.txt", "err/7.txt"),
        ("a.log", "a.err"),
        ("a.log", "a_stderr.log"),
        ("logs/7.txt", "errors/7.txt"),
    ],
)
def test_a_jobs_two_streams_are_one_run(out, err):
    report = diagnose_files(
        {f"text/{out}": steps(1, 3) + TRAINED, f"text/{err}": START + raised("KeyError: 'a'")}
    )
    assert report.verdict == "The run failed at step 3 of 435: KeyError: 'a' in app/train.py:8."


@pytest.mark.parametrize(
    ("last", "state", "verdict"),
    [
        (
            {"result.json": '{"done": true}\n'},
            None,
            "The experiment succeeded (1 of 2 trials finished, 1 failed).",
        ),
        ({"error.txt": raised("KeyError: 'a'")}, None, "The experiment failed in every trial: KeyError: 'a'"),
        ({"result.json": '{"done": false}\n'}, None, "The experiment has no recorded ending"),
        ({"result.json": '{"done": false}\n'}, "TERMINATED", "The experiment succeeded"),
    ],
)
def test_an_experiments_folder_is_one_run(last, state, verdict):
    trials = [{"error.txt": raised("KeyError: 'a'")}, last]
    files = {
        f"text/search/t_ab12c_0000{number}/{name}": text
        for number, own in enumerate(trials)
        for name, text in (own | {"params.json": "{}"}).items()
    }
    if state:
        saved = [[json.dumps({"status": status}), "{}"] for status in ("ERROR", state)]
        files["text/search/experiment_state-2026-03-01_10-00-00.json"] = {"trial_data": saved}
    assert diagnose_files(files).verdict.startswith(verdict)


@pytest.mark.parametrize(
    ("text", "progress"),
    [
        ("train.parquet:  5%|#  | 6.0M/120M [00:01<?, 6MB/s]\n", None),
        ("Generating train split:  5%|#  | 6/120 [00:01<?, 6 examples/s]\n", None),
        ("(A pid=1) Total training steps: 50\n(B pid=2) Step 21 - reward=0.5\n", None),
        ("(B pid=2) Total steps: 50, warmup: 0\n(A pid=1) step:7 - actor/kl:0.1\n", "step 7 of 50"),
        ("Step 2/5: load the data\n", None),
        ("Epoch 2/9, step 40/100 loss=0.1\n", "epoch 2 of 9"),
        (steps(1, 9) + steps(1, 2), None),
    ],
)
def test_progress_is_the_runs_own_counter(text, progress):
    assert diagnose_text(START + text).runs[0].progress == progress


@pytest.mark.parametrize(
    ("end", "words"),
    [(TUNE_END, " after 9 min"), (slurm("DUE TO TIME LIMIT "), ""), (KILLED_FOR_MEMORY + "Killed\n", "")],
)
def test_a_duration_needs_a_start_and_an_end_on_one_clock(end, words):
    verdict = diagnose_text(START + end).verdict
    assert words in verdict
    assert (" after " in verdict) == bool(words)


@pytest.mark.parametrize(("last", "stalled"), [("10:04", False), ("11:33", True)])
def test_a_killed_run_has_its_last_checkpoint_and_whether_it_had_stalled(last, stalled):
    work = "".join(
        f"2026-03-01 10:0{n}:00,000 step {n}/9 loss=1\nSaving model checkpoint to /out/{n}\n"
        for n in (1, 2, 3)
    )
    text = f"{START}{work}2026-03-01 {last}:00,000 waiting\n{slurm('DUE TO TIME LIMIT ')}"
    verdict = diagnose_text(text).verdict
    assert "The last checkpoint that it logged is `/out/3`" in verdict
    assert ("no progress in its last 90 min" in verdict) == stalled


def test_a_distant_cause_is_only_called_likely():
    assert "likely" not in diagnose_text(START + KILLED_FOR_MEMORY + EXIT).verdict
    assert "likely" in diagnose_text(START + KILLED_FOR_MEMORY + "loading\n" * 500 + EXIT).verdict


def test_tasks_that_finish_and_start_are_not_called_progress():
    task = {"name": "Worker.ask_again", "job_id": "01000000", "start_time_ms": 1_772_359_190_000}
    tasks = [task | {"task_id": "a", "state": "FINISHED", "end_time_ms": 1_772_359_195_000}]
    tasks += [task | {"task_id": "b", "state": "RUNNING"}]
    files = {"cluster/jobs.json": [job("etl", 1, "RUNNING")], "cluster/tasks.json": tasks}
    now = datetime(2026, 3, 1, 10, tzinfo=timezone.utc)
    assert diagnose_files(files, started_at=now).verdict == "Job etl is running."


@pytest.mark.parametrize(
    ("text", "quote", "command"),
    [
        (
            "ray up\nssh: connect to host a port 22: Network is unreachable\n",
            "is unreachable",
            "raydoctor collect",
        ),
        ("sbatch: error: Batch job submission failed: Invalid account\n", "Invalid account", "sacct"),
        (
            'could not ping\n{"level":"error","ts":1,"msg":"sync","error":"no lease"}\n',
            "`sync: no lease`",
            "collect",
        ),
    ],
)
def test_an_error_that_no_rule_knows_is_quoted(text, quote, command):
    verdict = diagnose_text(text).verdict
    assert quote in verdict
    assert command in verdict


def test_a_submitted_job_is_one_run_however_often_it_connects():
    log = f"{START}{TUNE_END}{started(11)}{raised('KeyError: 5')}"
    report = diagnose_text(
        f"Job 'a' submitted successfully\n{log}Job 'a' failed\nlast available logs:\n{log}"
    )
    assert [(run.name, run.outcome) for run in report.runs] == [("a", "failed")]


def test_dated_work_in_one_stream_shows_that_a_fault_in_the_other_was_survived():
    work = "".join(f"2026-03-01 10:0{n}:00,000 step {n}/9 loss=1\n" for n in (2, 3))
    report = diagnose_files({"text/a.err": START + KILLED_FOR_MEMORY, "text/a.out": work})
    assert only(report, "oom-ray-monitor").severity == "warning"


def test_a_dead_workers_last_stack_trace_is_named():
    frame = "(W pid=44) /env/torch/lib/libtorch_cuda.so(+0xe4) [0x7fd15b3007c9] c10d::Watchdog::run()\n"
    assert "`c10d::Watchdog::run`" in only(diagnose_text(frame + WORKER_DIED), "worker-died").summary


def test_a_retry_that_worked_is_no_error():
    retry = (
        "[2026-03-01 10:00:00,000 W 1 1] global_state_accessor.cc:389: Some processes that the driver needs "
        "to connect to have not registered with GCS, so retrying. Have you run 'ray start' on this node?\n"
    )
    report = diagnose_text(retry + "Ray runtime started.\n")
    assert ([finding.severity for finding in report.findings], report.runs) == (["warning"], [])


def test_a_notebooks_skipped_cell_does_not_hide_its_success(tmp_path):
    cells = [cell(7, printed(START)), cell(None), cell(2, printed("(Actor pid=1) done\n")), cell(None)]
    (path := tmp_path / "a.ipynb").write_text(json.dumps({"cells": cells}))
    (run,) = diagnose_path(path).runs
    assert run.outcome == "succeeded"
    assert "every cell" not in str(run.evidence)


def test_a_notebook_that_went_on_past_an_exception_says_both(tmp_path):
    cells = [cell(1, printed(START), CELL_ERROR), *(cell(n, printed("fine\n")) for n in range(2, 8))]
    (path := tmp_path / "a.ipynb").write_text(json.dumps({"cells": cells}))
    assert diagnose_path(path).verdict.startswith(
        "The notebook went on to its end. An earlier cell raised KeyError: 5"
    )


def test_an_old_rays_start_divides_runs_but_its_ray_start_does_not():
    def old(hour):
        return started(hour).replace(
            "worker.py:1841 -- Started a local Ray instance.", "services.py:1 -- View the Ray dashboard at x"
        )

    text = old(1) + "\nRay runtime started.\n" + started(2) + raised("KeyError: 5") + old(3) + steps(1, 2)
    assert [run.outcome for run in diagnose_text(text).runs] == ["failed", "unknown"]


def test_a_dead_sessions_job_has_an_outcome():
    log = (
        ":job_id:01000000\nException raised in creation task: ray::Trainer.__init__() (pid=7, ip=10.0.0.1)\n"
        '  File "/app/a.py", line 3, in __init__\n    load()\nKeyError: 5\n'
    )
    report = diagnose_files({f"hosts/a/logs/worker-{'ab' * 28}-ffffffff-7.err": log})
    assert report.verdict.startswith("Driver 01000000 appears to have failed: KeyError: 5")


def test_job_keeps_out_the_stacks_of_other_jobs():
    path = FIXTURES / "slow-jobs/train.zip"
    whole = diagnose_path(path)
    counts = [
        sum(g.count for g in diagnose_path(path, scope=Scope(jobs=(r.name,))).stack_groups)
        for r in whole.runs
    ]
    assert 0 < max(counts) <= sum(counts) <= sum(group.count for group in whole.stack_groups)
    assert len(counts) > 1
