"""What may be said where an input holds more than one run, or a fault that did not end its run."""

import json

import pytest

from tests.diagnosis.test_runs import CELL_ERROR, START, WORKER_DIED, cell, printed, raised, slurm, steps
from tests.diagnosis.test_timeline import EXIT, TRAINED, results, started
from tests.support.analysis import diagnose_files, diagnose_path, diagnose_text

AT_IMPORT = raised("ImportError: no name").replace("fit()", "from model import Net")


def notebook(tmp_path, *cells):
    (path := tmp_path / "a.ipynb").write_text(json.dumps({"cells": cells}))
    return diagnose_path(path)


@pytest.mark.parametrize(
    "rest",
    [AT_IMPORT, raised("KeyError: 'a'") + raised("OSError: b"), "Killed\n" + raised("OSError: b")],
    ids=["at an import", "after an exception", "after a kill"],
)
def test_a_program_that_fails_before_ray_starts_does_not_get_the_steps_of_the_one_before(rest):
    (run,) = diagnose_text(START + steps(1, 3) + rest).runs
    assert (run.outcome, run.progress) == ("failed", None)


def test_a_repeated_traceback_keeps_the_runs_steps():
    assert (
        diagnose_text(START + steps(1, 3) + 2 * raised("KeyError: 'a'")).runs[0].progress == "step 3 of 435"
    )


def test_steps_in_one_stream_are_not_given_to_one_of_several_runs_in_the_other():
    errors = started(1) + "Killed\n" + started(2) + raised("KeyError: 'a'")
    report = diagnose_files({"text/a.out": steps(1, 3), "text/a.err": errors})
    assert [(run.outcome, run.progress) for run in report.runs] == [("failed", None)] * 2


@pytest.mark.parametrize("names", [("a.log", "a.txt"), ("a_1_11.log", "a_11_1.err"), ("a.log", "b.err")])
def test_files_with_similar_names_stay_apart(names):
    assert len(diagnose_files({f"text/{name}": START for name in names}).runs) == 2


def test_the_latest_log_leads_though_it_has_no_ending():
    report = diagnose_files({"text/a.log": started(1) + raised("KeyError: 'a'"), "text/b.log": started(2)})
    assert report.verdict.startswith("The log of b.log stops")
    assert report.verdict.endswith("Another run, a.log, failed: KeyError: 'a' in app/train.py:8.")


def test_runs_that_failed_alike_are_counted_among_those_that_failed():
    endings = [raised("KeyError: 'a'"), raised("OSError: b"), TRAINED, raised("KeyError: 'a'")]
    verdict = diagnose_files({f"text/{n}.log": started(n) + end for n, end in enumerate(endings)}).verdict
    assert verdict.endswith("Of 3 other runs, 1 succeeded and 2 failed, 1 of them in the same way.")


def test_a_crash_before_a_time_limit_is_named_but_is_not_the_cause():
    report = diagnose_text(START + WORKER_DIED + slurm("DUE TO TIME LIMIT "))
    assert results(report) == [("failed", "run-failed")]
    assert report.verdict.startswith(
        "Slurm job 77 was killed at its time limit. It had a fault: A worker died"
    )


def test_a_stopped_run_has_no_cause():
    assert results(diagnose_text(START + WORKER_DIED + slurm())) == [("stopped", None)]


def test_a_slurm_job_is_named_by_its_first_cancellation():
    assert diagnose_text(START + slurm() + slurm().replace("JOB 77", "JOB 70")).runs[0].name == "77"


def test_an_exception_that_a_worker_only_logged_is_only_called_likely():
    logged = raised("ValueError: bad row", "(Reader pid=9) ", "parse")
    assert "with exit code 3. The likely cause: ValueError" in diagnose_text(START + logged + EXIT).verdict


def test_a_notebook_is_one_run_however_often_it_starts_ray(tmp_path):
    report = notebook(tmp_path, *(cell(n, printed(started(n) + "x" * 200), CELL_ERROR) for n in (1, 2, 3)))
    assert len(report.runs) == 1
    assert report.verdict.startswith("A notebook cell failed: KeyError: 5")


def test_a_cell_that_lacks_a_failed_cells_result_is_not_the_failure(tmp_path):
    lacking = CELL_ERROR | {
        "traceback": [t.replace("KeyError", "NameError") for t in CELL_ERROR["traceback"]]
    }
    assert "KeyError" in notebook(tmp_path, cell(1, printed(START), CELL_ERROR), cell(2, lacking)).verdict


@pytest.mark.parametrize(
    ("first", "verdict"),
    [
        ("ERROR", "The experiment failed (0 of 3 trials finished, 1 failed)"),
        ("TERMINATED", "The experiment has no recorded ending: its saved state has 1 trial TERMINATED and 2"),
    ],
)
def test_a_trial_that_never_started_has_not_finished(first, verdict):
    trials = [(first, 1772359200.0), ("TERMINATED", None), ("TERMINATED", None)]
    saved = [[json.dumps({"status": status}), json.dumps({"start_time": time})] for status, time in trials]
    files = {"text/search/experiment_state-2026-03-01_10-00-00.json": {"trial_data": saved}}
    assert diagnose_files(files).verdict.startswith(verdict)


def test_steps_after_a_runs_end_are_not_its_own():
    (run,) = diagnose_text(START + slurm("DUE TO TIME LIMIT ") + steps(1, 3)).runs
    assert (run.outcome, run.progress) == ("failed", None)


def test_an_old_ray_that_joins_a_cluster_begins_a_run():
    joins = START.replace(
        "Started a local Ray instance.", "Connecting to existing Ray cluster at address: a:1"
    )
    report = diagnose_text(joins + raised("KeyError: 'a'") + joins + TRAINED)
    assert [run.outcome for run in report.runs] == ["failed", "succeeded"]


@pytest.mark.parametrize(
    "failure",
    [EXIT, raised('  File "/env/ray/scripts/scripts.py", line 9, in start\n    go()\nOSError: busy')],
)
def test_a_step_that_fails_before_the_driver_starts_is_no_run_of_its_own(failure):
    (run,) = diagnose_text(failure + START + steps(1, 3) + TRAINED).runs
    assert (run.outcome, run.progress) == ("succeeded", "step 3 of 435")


def test_a_connection_that_does_nothing_before_the_driver_starts_is_no_run():
    report = diagnose_text(started(1) + "2 nodes are up\n" + started(2) + raised("KeyError: 'a'"))
    assert report.verdict == "The run failed: KeyError: 'a' in app/train.py:8."


def test_an_experiment_does_not_get_the_errors_of_earlier_ones_in_its_folder():
    files = {}
    for day, trial, status in [(1, "aaaaa_00000", "ERROR"), (2, "bbbbb_00000", "RUNNING")]:
        date, saved = f"2026-03-0{day}_10-00-00", json.dumps({"trial_id": trial, "status": status})
        files[f"text/search/experiment_state-{date}.json"] = {"trial_data": [[saved]]}
        files[f"text/search/fit_{trial}_0_{date}/params.json"] = {"lr": 0.1}
    files["text/search/fit_aaaaa_00000_0_2026-03-01_10-00-00/error.txt"] = raised("KeyError: 'a'")
    report = diagnose_files(files)
    assert [(run.name, run.outcome) for run in report.runs] == [
        ("search (earlier trials)", "failed"),
        ("search", "unknown"),
    ]
    assert report.verdict.startswith("Experiment search has no recorded ending")


def test_a_notebook_that_went_on_is_not_given_one_cells_counter(tmp_path):
    (run,) = notebook(tmp_path, cell(1, printed(START + steps(1, 3))), cell(2)).runs
    assert (run.outcome, run.progress) == ("succeeded", None)


def test_a_run_that_succeeded_is_not_said_to_have_ended_at_an_early_step():
    assert diagnose_text(START + steps(1, 3) + TRAINED).verdict.startswith("The run succeeded.")


def test_the_count_of_one_of_two_equal_searches_is_not_the_runs():
    search = (
        "Number of trials: 4/4 (4 TERMINATED)\n"
        "2026-03-01 10:05:00,000\tINFO tune.py:1 -- Total run time: 9.1 seconds (9.0 seconds for the loop).\n"
    )
    assert "4 of 4 trials finished)" in diagnose_text(START + search).verdict
    assert "4 of 4 trials finished in its last search)" in diagnose_text(START + 2 * search).verdict


def test_an_error_left_from_an_earlier_kernel_is_not_the_notebooks_failure(tmp_path):
    stale = CELL_ERROR | {"traceback": [t.replace("KeyError", "OSError") for t in CELL_ERROR["traceback"]]}
    assert "KeyError" in notebook(tmp_path, cell(1, printed(START), CELL_ERROR), cell(None, stale)).verdict


@pytest.mark.parametrize(("minute", "count"), [("00", 1), ("10", 2)])
def test_attempts_that_fail_before_ray_starts_are_told_apart_by_their_times(minute, count):
    attempt = "2026-03-01 10:{}:00,000\tWARNING node.py:1 -- Reading the settings.\n{}"
    text = attempt.format("00", raised("KeyError: 'a'")) + attempt.format(minute, raised("OSError: b"))
    assert [run.outcome for run in diagnose_text(text).runs] == ["failed"] * count


def test_a_trials_file_beside_the_state_does_not_hide_the_experiments_trials(tmp_path):
    saved = [[json.dumps({"trial_id": "aaaaa_00000", "status": "TERMINATED"})]]
    (tmp_path / "experiment_state-2026-03-01_10-00-00.json").write_text(json.dumps({"trial_data": saved}))
    (tmp_path / "progress.csv").write_text("loss\n0.5\n")
    assert [run.outcome for run in diagnose_path(tmp_path).runs] == ["succeeded"]


def test_a_trials_exception_is_the_cause_though_its_worker_echoed_it_and_other_trials_went_on():
    error, status = "KeyError: 'a'", "Number of trials: 4/4 (1 ERROR, {})\n"
    text = (
        START
        + raised(error, "(pid=7) ", "fit")
        + "2026-03-01 10:01:00,000\tERROR runner.py:1 -- Trial fit_aaaaa_00001: Error processing event.\n"
        + raised(error, function="fit")
        + "".join(map(status.format, ["3 RUNNING", "2 RUNNING, 1 TERMINATED", "3 TERMINATED"]))
        + raised("ray.tune.error.TuneError: ('Trials did not complete', [fit_aaaaa_00001])")
    )
    assert error in diagnose_text(text).verdict


def test_a_threads_exception_is_the_cause_where_the_driver_only_reports_that_thread():
    thread = "Exception in thread Thread-5:\n" + raised("KeyError: 'a'", function="_bootstrap_inner")
    reported, unrelated = (
        diagnose_text(START + thread + raised(error)).verdict
        for error in ("RuntimeError: Exception in ServerApp thread", "OSError: b")
    )
    assert ("KeyError" in reported, "KeyError" in unrelated) == (True, False)


def test_a_table_that_was_saved_before_its_cell_ended_is_not_the_notebooks_progress(tmp_path):
    table = printed(START + "Number of trials: 16/16 (15 PENDING, 1 RUNNING)\n")
    assert "trials" not in notebook(tmp_path, cell(1, table), cell(2, printed("best: 3\n"))).verdict
    assert "0 of 16 trials" in notebook(tmp_path, cell(1, table), cell(None)).verdict
