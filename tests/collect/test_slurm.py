"""Slurm's states and failures that the live test does not stage. Scripts stand in for its commands."""

import os
import time

import pytest

from raydoctor.collect.settings import Access
from raydoctor.errors import RaydoctorError
from tests.support.analysis import diagnose_path, only
from tests.support.bundles import collect_in_process

STARTED = 1_790_000_000
# Shortened from Slurm 22.05, with SLURM_TIME_FORMAT=%s.
JOB = """JobId={id} ArrayJobId=7 ArrayTaskId={task} JobName=train lr=0.1
   JobState={state} Reason={reason} Dependency=(null)
   Requeue=1 Restarts=0 BatchFlag=1 Reboot=0 ExitCode={exit}
   RunTime=00:10:00 TimeLimit=00:10:00 TimeMin=N/A
   StartTime=1790000000 EndTime=1790000600 Deadline=N/A
   ReqNodeList=(null) ExcNodeList=(null)
   NodeList=gpu-01
   Command=/home/someone/job.sh JobState=FAKE
   StdErr={output}
   StdOut={output}

"""
FORGOTTEN = "echo 'slurm_load_jobs error: Invalid job id specified' >&2; exit 1"


@pytest.fixture
def slurm(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    monkeypatch.setenv("RAY_TMPDIR", str(tmp_path))
    monkeypatch.setenv("SLURM_JOB_ID", "7")
    monkeypatch.setenv("SLURMD_NODENAME", "gpu-01")
    (tmp_path / "job.out").write_text("epoch 1, a private prompt\n")

    def collect(
        state="", reason="None", exit="0:0", scontrol="", sacct="exit 1", version="22.05.8", **settings
    ):
        fields = {"reason": reason, "exit": exit, "output": tmp_path / "job.out"}
        jobs = JOB.format(id=8, task=1, state="RUNNING", **fields) + JOB.format(
            id=7, task=2, state=state, **fields
        )
        scontrol = '[ "$2" = hostnames ] && exec echo "$3"\n' + (scontrol or f"echo '{jobs}'")
        scontrol = f'[ "$1" = --version ] && exec echo slurm {version}\n{scontrol}'
        srun = 'echo "$1 $2 $3 gres=$SLURM_STEP_GRES" >&2; exit 1'
        for name, script in (("scontrol", scontrol), ("sacct", sacct), ("srun", srun)):
            (tmp_path / name).write_text(f"#!/bin/sh\n{script}\n")
            (tmp_path / name).chmod(0o755)
        return collect_in_process(tmp_path, Access(via="slurm"), **settings)

    return collect


@pytest.mark.parametrize(
    ("state", "reason", "exit", "outcome", "words"),
    [
        ("COMPLETED", "None", "0:0", "succeeded", "succeeded"),
        ("FAILED", "NonZeroExitCode", "3:0", "failed", "exit code 3"),
        ("FAILED", "RaisedSignal", "0:11", "failed", "SIGSEGV"),
        ("COMPLETING", "TimeLimit", "0:15", "failed", "time limit"),
        ("OUT_OF_MEMORY", "OutOfMemory", "0:125", "failed", "memory"),
        ("CANCELLED", "None", "0:15", "stopped", "Slurm job 7"),
    ],
)
def test_the_jobs_state_is_the_runs_ending(slurm, state, reason, exit, outcome, words):
    report = diagnose_path(slurm(state, reason, exit).path)
    assert [(run.name, run.outcome) for run in report.runs] == [("7", outcome)]
    assert words in report.verdict


def test_a_running_job_is_a_run_only_through_its_output(slurm):
    assert [run.outcome for run in diagnose_path(slurm("RUNNING").path).runs] == ["running"]
    assert not diagnose_path(slurm("RUNNING", job_output=False).path).runs


def test_the_bundle_has_no_paths_and_can_leave_out_the_output(slurm):
    bundle = slurm("RUNNING", user_logs=False)
    assert bundle.json("cluster/slurm-job.json")[0]["name"] == "train lr=0.1"
    assert not bundle.holds("private prompt")
    assert not bundle.holds("someone")


def accounted(job="7", alias="7", node="gpu-01", *more):
    row = f"{job},CANCELLED by 1000,0:0,1790000000,1790000600,00:10:00,main,{node},cpu=2,a|b,{alias},ada"
    return "echo '{}'\n".format("\x1f".join([*row.split(","), *(map(str, more or ["/work"]))]))


def test_accounting_knows_a_job_that_the_controller_has_forgotten(slurm):
    (record,) = slurm(scontrol=FORGOTTEN, sacct=accounted()).json("cluster/slurm-job.json")
    assert (record["state"], record["name"], record["end_time"]) == ("CANCELLED", "a|b", STARTED + 600)


def test_accounting_gives_the_output_since_24_05(slurm, tmp_path):
    (tmp_path / "ada-5_02.out").write_text("epoch 2\n")
    sacct = accounted("7", "5_2", "gpu-01", tmp_path, "%u-%A_%2a.out", "")
    assert slurm(scontrol=FORGOTTEN, sacct=sacct, version="24.05.1").files["text/slurm-7.out"] == b"epoch 2\n"


def test_symbols_that_scontrol_leaves_in_the_outputs_name_are_expanded(slurm, tmp_path):
    (tmp_path / "gpu-01.7.batch.00.out").write_text("epoch 3\n")
    job = JOB.format(
        id=7, task=2, state="FAILED", reason="None", exit="1:0", output=tmp_path / "%N.%J.%s.%2t.out"
    )
    assert slurm(scontrol=f"echo '{job}'").files["text/slurm-7.out"] == b"epoch 3\n"


@pytest.mark.parametrize(("version", "gres"), [("21.08.8", "none"), ("22.05.8", "")])
def test_each_component_of_a_heterogeneous_job_is_reached_as_its_group(slurm, version, gres):
    jobs = "".join(
        f"JobId={7 + n} HetJobId=7 HetJobOffset={n} JobState=RUNNING NodeList=gpu-0{n + 1}\n\n"
        for n in range(2)
    )
    bundle = slurm(scontrol=f"echo '{jobs}'", version=version)
    assert bundle.json("cluster/slurm-job.json")[0]["nodes"] == ["gpu-01", "gpu-02"]
    assert bundle.gaps["gpu-02", "host"].endswith(f"--jobid=7 --het-group=1 --nodelist=gpu-02 gres={gres}")


def test_accounting_lists_the_nodes_of_all_components(slurm):
    bundle = slurm(scontrol=FORGOTTEN, sacct=accounted("7", "7+0") + accounted("8", "7+1", "gpu-02"))
    assert bundle.json("cluster/slurm-job.json")[0]["nodes"] == ["gpu-01", "gpu-02"]


def test_an_unknown_job_is_an_error_that_quotes_both_commands(slurm):
    with pytest.raises(RaydoctorError, match=r"Invalid job id specified; .*storage is disabled"):
        slurm(scontrol=FORGOTTEN, sacct="echo 'Slurm accounting storage is disabled' >&2; exit 1")


def test_a_missing_output_file_is_a_gap(slurm, tmp_path):
    (tmp_path / "job.out").unlink()
    assert slurm("FAILED").gaps[None, "slurm output"] == "No such file or directory"


def test_only_a_session_that_began_during_the_job_is_collected(slurm, tmp_path):
    names = [
        time.strftime("session_%Y-%m-%d_%H-%M-%S_0_1", time.localtime(STARTED + s)) for s in (-900, 60, 900)
    ]
    for name in names:
        (tmp_path / "ray" / name / "logs").mkdir(parents=True)
    bundle = slurm("TIMEOUT")
    assert bundle.manifest["session"] == names[1]
    assert [host["previous_session_dir"] for host in bundle.hosts.values()] == [None]


@pytest.mark.parametrize(("seconds", "severity"), [(300, "error"), (600, "info")])
def test_a_fault_that_begins_when_slurm_kills_the_job_is_only_a_note(slurm, tmp_path, seconds, severity):
    logs = tmp_path / time.strftime("ray/session_%Y-%m-%d_%H-%M-%S_0_1/logs", time.localtime(STARTED))
    logs.mkdir(parents=True)
    (logs / "raylet.err").write_text(
        time.strftime("[%Y-%m-%d %H:%M:%S,335 E 181 211]", time.localtime(STARTED + seconds))
        + " (raylet) agent_manager.cc:87: The raylet exited immediately because one Ray agent failed,"
        " agent_name = runtime_env_agent.\n"
    )
    assert only(diagnose_path(slurm("TIMEOUT").path), "agent-died").severity == severity


@pytest.mark.parametrize("state", ["TIMEOUT", "CANCELLED"])
@pytest.mark.parametrize(
    "output",
    [
        "slurmstepd: error: *** STEP 8.1 ON gpu-02 CANCELLED AT 2026-03-01T12:00:00 ***\n",
        "srun: error: gpu-02: task 0: Exited with exit code 1\n"
        "slurmstepd: error: *** STEP 8.1 ON gpu-02 CANCELLED AT 2026-03-01T12:00:00 DUE TO TIME LIMIT ***\n",
        "SystemExit: 15\n",
        'Traceback (most recent call last):\n  File "a.py", line 1, in <module>\nConnectionError: closed\n',
        "*** SIGSEGV received at time=1 on cpu 3 ***\n",
    ],
)
def test_the_output_is_the_recorded_jobs_whichever_steps_it_names(slurm, tmp_path, state, output):
    (tmp_path / "job.out").write_text(output)
    report = diagnose_path(slurm(state).path)
    assert [run.name for run in report.runs] == ["7"]
    assert ("time limit" if state == "TIMEOUT" else "cancelled") in report.verdict
