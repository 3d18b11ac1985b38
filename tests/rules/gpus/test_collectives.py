"""The lines are made up, in the wordings of PyTorch's ProcessGroupNCCL."""

import pytest

from tests.support.analysis import diagnose_files, diagnose_text, only

REPEATED = " [repeated 3x across cluster]"
STARTED = "Started training worker group of size 4: \n"


def timed_out(rank, operation="ALLREDUCE", number=812, group=0, suffix=""):
    prefix = f"(RayTrainWorker pid=90{rank}) [rank{rank}]:[E301 10:00:00.0 ProcessGroupNCCL.cpp:632]"
    return (
        f"{prefix} [Rank {rank}] Watchdog caught collective operation timeout: WorkNCCL(SeqNum={number}, "
        f"OpType={operation}, NumelIn=1, NumelOut=1, Timeout(ms)=600000) ran for 600041 milliseconds "
        f"before timing out.{suffix}\n"
        f"{prefix} [PG ID {group} PG GUID {group}(default_pg) Rank {rank}]  failure detected by "
        f"watchdog at work sequence id: {number} PG status: "
        f"last enqueued work: {number}, last completed work: {number - 1}\n"
    )


def dump_signal(rank, enqueued):
    return (
        f"(RayTrainWorker pid=90{rank}) [rank{rank}]:[E301 10:00:01.0 ProcessGroupNCCL.cpp:1746] "
        f"[PG ID 0 PG GUID 0(default_pg) Rank {rank}] Received a dump signal due to a collective timeout "
        "from rank 0 and we will try "
        f"our best to dump the debug info. Last enqueued NCCL work: {enqueued}, last completed NCCL work: "
        f"{enqueued}.This is most likely caused by incorrect usages of collectives\n"
    )


def finding_in(*parts):
    return only(diagnose_text("".join(parts)), "collective-failed")


def test_the_rank_that_fell_behind_is_named():
    finding = finding_in(timed_out(0), timed_out(1), dump_signal(2, 811), dump_signal(3, 812))
    assert finding.title == "Rank 2 fell behind, and a collective (ALLREDUCE) timed out"
    assert "Ranks 0 and 1 waited in ALLREDUCE number 812" in finding.summary


def test_ranks_are_compared_across_the_logs_of_one_job_only():
    logs = {(0, "01"): timed_out(0), (1, "01"): dump_signal(1, -1), (2, "02"): dump_signal(2, 5)}
    files = {
        f"hosts/a/logs/worker-{str(rank) * 56}-{job}000000-90{rank}.err": text.replace(
            f"(RayTrainWorker pid=90{rank}) ", ""
        )
        for (rank, job), text in logs.items()
    }
    titles = [finding.title for finding in diagnose_files(files).findings]
    assert any(title.startswith("Rank 1 fell behind") for title in titles)


@pytest.mark.parametrize(("header", "ranks", "missing"), [(STARTED, (0, 1, 2), 3), ("", (0, 1, 3), 2)])
def test_the_rank_with_no_line_is_named(header, ranks, missing):
    assert finding_in(header, *map(timed_out, ranks)).title.startswith(
        f"Rank {missing} probably never joined"
    )


def test_the_rank_that_made_another_call_is_named():
    finding = finding_in(timed_out(0, "BROADCAST"), timed_out(1), timed_out(2))
    assert finding.title == "Rank 0 called BROADCAST where the other ranks called ALLREDUCE"


@pytest.mark.parametrize(
    "text",
    [
        pytest.param(timed_out(7), id="an excerpt"),
        pytest.param(STARTED + "".join(map(timed_out, range(4))), id="every rank timed out"),
        pytest.param(STARTED + timed_out(0) + timed_out(2, suffix=REPEATED), id="dedup"),
        pytest.param(timed_out(0, group=3) + dump_signal(2, 40), id="another group's numbers"),
        pytest.param(timed_out(0, number=9) + timed_out(1) + dump_signal(2, 9), id="two attempts"),
    ],
)
def test_no_rank_is_blamed_without_evidence(text):
    assert finding_in(text).title.startswith("A collective (ALLREDUCE) timed out")


def test_ranks_that_wait_without_a_timeout_are_not_said_to_have_timed_out():
    finding = finding_in(
        "(Sync pid=7) `ray.train.report` has not been called by all 3 workers in the group.\n",
        "(Sync pid=7) The workers have been waiting for 60.06 s for the following ranks to "
        "join the `ray.train.report` call: [2].\n",
    )
    assert finding.title == "Some ranks were kept waiting in `ray.train.report` by rank 2"
    assert "timed out" not in finding.summary
