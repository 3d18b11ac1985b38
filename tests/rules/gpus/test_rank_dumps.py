"""Flight recorder dumps and saved stacks, in the layouts of PyTorch 2.13 and Ray 2.61."""

import json
import os
import pickle
import shutil

import pytest

import raydoctor
from raydoctor.probe.context import Context
from raydoctor.probe.node import flight_recorder, training
from raydoctor.probe.protocol import Output
from raydoctor.probe.sources import NotApplicable
from tests.support.analysis import alarms, diagnose_path, diagnose_text, only

TORCH = "/env/site-packages/torch/distributed/distributed_c10d.py"


def call(
    number, operation="all_reduce", *, shape=(8,), line=20, state="scheduled", group="0", file="train.py"
):
    return {
        "collective_seq_id": number,
        "process_group": (group, "default_pg" if group == "0" else f"group_{group}"),
        "profiling_name": f"nccl:{operation}",
        "input_sizes": [list(shape)],
        "input_dtypes": ["Float"],
        "state": state,
        "retired": state == "completed",
        "time_discovered_started_ns": None,
        "frames": [
            {"name": operation, "filename": TORCH, "line": 3245},
            {"name": "step", "filename": f"/app/{file}", "line": line},
        ],
    }


def dump(*calls):
    groups = {"0": {"name": "0", "ranks": "[0, 1, 2, 3]"}, "1": {"name": "1", "ranks": "[2, 3]"}}
    return {"version": "2.10", "pg_config": groups, "entries": [call(1, state="completed", line=9), *calls]}


def write(folder, dumps, protocol=2):
    folder.mkdir(parents=True, exist_ok=True)
    for rank, content in dumps.items():
        (folder / f"comm_lib_trace_{rank}").write_bytes(pickle.dumps(content, protocol))
    return folder


def waiting(**others):
    return {**dict.fromkeys(range(3), dump(call(2))), **{int(name[1:]): d for name, d in others.items()}}


@pytest.mark.parametrize("protocol", [2, 4])
@pytest.mark.parametrize(
    ("dumps", "title"),
    [
        (
            waiting(r3=dump()),
            "Rank 3 never called `all_reduce` at `step (train.py:20)`, where ranks 0, 1 and 2",
        ),
        (waiting(), "Rank 3 left no dump, and probably never called `all_reduce` at `step (train.py:20)`"),
        (
            waiting(r3=dump(call(2, "barrier", line=31))),
            "Rank 3 called `barrier` at `step (train.py:31)` where",
        ),
        (waiting(r3=dump(call(2, shape=(5,)))), "Rank 3 called `all_reduce` on Float of shape [5] at"),
        # Rank 2 is missing from the default group only because it waits for rank 3 in their own.
        (
            {0: dump(call(2)), 1: dump(call(2)), 2: dump(call(1, "broadcast", group="1")), 3: dump()},
            "Rank 3 never called `broadcast`",
        ),
    ],
)
def test_the_rank_that_differs_is_named(tmp_path, dumps, title, protocol):
    assert diagnose_path(write(tmp_path, dumps, protocol)).findings[0].title.startswith(title)


@pytest.mark.parametrize(
    "dumps",
    [
        waiting(r3=dump(call(2))),
        {**dict.fromkeys(range(3), dump(call(2, state="completed"))), 3: dump()},
        {rank: dump(call(2, "all_to_all", shape=(rank,))) for rank in range(4)},
        {0: dump(call(2))},
    ],
    ids=["all in one call", "one dump is older", "sizes may differ", "too few dumps"],
)
def test_ranks_that_agree_are_not_blamed(tmp_path, dumps):
    assert diagnose_path(write(tmp_path, dumps)).findings == []


def test_dumps_are_found_in_an_archive_of_several_nodes(tmp_path):
    dumps = waiting(r3=dump())
    for node, ranks in (("a", (0, 1)), ("b", (2, 3))):
        write(tmp_path / "dumps" / node, {rank: dumps[rank] for rank in ranks})
    report = diagnose_path(shutil.make_archive(tmp_path / "all", "gztar", tmp_path / "dumps"))
    assert only(report, "collective-diverged").details["ranks_at_fault"] == [3]


def test_a_secret_in_a_pickle_is_masked(tmp_path):
    token = "hf_" + "aB3dE5gH7j" * 3 + "kLmN"
    report = raydoctor.analyze(write(tmp_path, waiting(r3=dump(call(2, "barrier", file=f"{token}.py")))))
    assert "barrier" in report.verdict
    assert token not in report.to_json() + report.to_html()


def test_a_pickle_that_would_run_code_is_refused(tmp_path):
    class MakesFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    report = diagnose_path(write(tmp_path / "dumps", waiting(r3={**dump(), "version": MakesFolder()})))
    assert not (tmp_path / "ran").exists()
    assert "more than plain data" in str(report.gaps)


def test_a_pickle_that_repeats_a_value_stays_small():
    nested = [1]
    for _ in range(60):
        nested = [nested, nested]
    entry = {**call(2), "state": nested, "frames": call(2)["frames"] * 5000}
    assert len(json.dumps(flight_recorder.from_pickle(pickle.dumps(dump(*[entry] * 5000))))) < 2_000_000


def test_a_damaged_pickle_is_an_error_that_says_so():
    whole = pickle.dumps(dump(call(2)), 2)
    for content in (*(whole[:end] for end in range(0, len(whole), 7)), pickle.dumps({"weights": [1]})):
        with pytest.raises(ValueError, match=r"pickle cannot be read|not a dump"):
            flight_recorder.from_pickle(content)


PY_SPY = """Process 7: ray::RayTrainWorker
Thread 7 (idle): "MainThread"
    epoll_wait (libc.so.6)
    main_loop (ray/_private/worker.py:1067)
Thread 9 (active): "TrainingThread(loop)"
    cudaStreamSynchronize (libcudart.so.12)
    {0} (train.py:{1})
    run (threading.py:982)
"""
TRACEBACK = """[py-spy unavailable: not installed; Python-only traceback follows]

# Thread 139 (TrainingThread(loop))
  File "/usr/lib/python3.11/threading.py", line 982, in run
    self._target()
  File "/app/train.py", line {1}, in {0}
    work()
"""


def hang_detector(folder, form=PY_SPY):
    for tool in ("stack_traces", "flight_recorder"):
        (folder / tool).mkdir(parents=True)
    for rank in range(4):
        place = ("load", 7) if rank == 3 else ("log_loss", 40)
        (folder / f"stack_traces/rank_{rank}.log").write_text(form.format(*place))
        content = {"dump_error": "timed out"} if rank == 3 else dump(call(2))
        (folder / f"flight_recorder/rank_{rank}.json").write_text(json.dumps(content))
    return folder


@pytest.mark.parametrize("form", [PY_SPY, TRACEBACK])
def test_the_hang_detectors_folder_gives_the_rank_its_collective_and_its_line(tmp_path, form):
    report = diagnose_path(hang_detector(tmp_path / "hang_detector", form))
    assert only(report, "collective-diverged").title.startswith("Rank 3 left no dump")
    stuck = only(report, "train-rank-stuck").title
    assert stuck.startswith("Rank 3 has not reached `log_loss (train.py:40)`")
    assert "load (train.py:7)" in stuck


def test_the_probe_sends_only_this_sessions_dumps(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.delenv("XDG_CACHE_HOME", raising=False)
    logs, frames = tmp_path / "session/logs/train", []
    logs.mkdir(parents=True)
    os.utime(logs.parent, (1000, 1000))
    context = Context(
        {"seconds": 5, "cluster": {"session_dir": str(tmp_path / "session")}}, Output(frames.append)
    )
    with pytest.raises(NotApplicable):
        training.read_rank_dumps(context)
    cache = write(tmp_path / ".cache/torch", waiting())
    os.utime(cache / "comm_lib_trace_2", (1, 1))
    storage = hang_detector(tmp_path / "storage/sft/hang_detector")
    (logs / "ray-train-app-controller-1.log").write_text(
        json.dumps(f"launch counts: {storage}/stack_traces\n")
    )
    training.read_rank_dumps(context)
    assert {frame.meta["name"] for frame in frames} == {
        "ranks/rank_0.json",
        "ranks/rank_1.json",
        *(f"ranks/sft/hang_detector/flight_recorder/rank_{rank}.json" for rank in range(3)),
        *(f"ranks/sft/hang_detector/stack_traces/rank_{rank}.log" for rank in range(4)),
    }


def test_pytorchs_own_comparison_gives_both_shapes():
    side = "Rank {} is running collective: CollectiveFingerPrint(SequenceNumber=1, "
    side += "OpType=ALLREDUCE, TensorShape=[{}], TensorDtypes=Float)"
    text = "RuntimeError: Detected mismatch between collectives on ranks. "
    text += f"{side.format(1, 5)}, but {side.format(0, 4)}"
    title = only(diagnose_text(text), "collective-mismatch").title
    assert all(words in title for words in ("Rank 1", "shape [5]", "rank 0", "shape [4]"))


def test_two_ranks_on_one_gpu_are_not_blamed_on_the_network():
    report = diagnose_text(
        "torch.distributed.DistBackendError: NCCL error in: NCCLUtils.cpp:94, invalid usage\n"
        "Last error:\nMultiple Ranks are using the same GPU/Partition.\n"
    )
    assert alarms(report) == {"collective-failed"}
    assert report.findings[0].title.startswith("Two ranks are on the same GPU")
