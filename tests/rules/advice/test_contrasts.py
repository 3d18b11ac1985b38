import pytest

from raydoctor.bundle.manifest import Cut, FileEntry, HostEntry
from tests.support.analysis import bundle_of, diagnose_bundle

ERROR = (
    "ray.exceptions.RayTaskError(TypeError): ray::scale() (pid=7, ip=10.0.0.2)\n"
    '  File "/app/feats.py", line 3, in scale\n'
    "TypeError: unsupported operand\n"
)
HOSTS = [HostEntry(name=name, via="ssh", node_ids=[name * 56]) for name in "ab"]


def job(name, status, entrypoint="python feats.py", **fields):
    number = {"old": 1, "good": 2, "bad": 3, "later": 4}[name]
    return {
        "submission_id": name,
        "job_id": f"0{number}000000",
        "status": status,
        "entrypoint": entrypoint,
        "start_time": number * 1e6,
        "end_time": number * 1e6 + 1000,
        "message": f"Job entrypoint command failed with exit code 1, last available logs:\n{ERROR}"
        * (status == "FAILED"),
        **fields,
    }


def failure(jobs, outcomes=(), hosts=HOSTS, cut=()):
    """`outcomes` has a letter for each task's node, a capital if it failed."""
    tasks = [
        {"task_id": f"{n:048}", "name": "scale", "job_id": "03000000", "node_id": node.lower() * 56}
        | (
            {"state": "FAILED", "error_type": "TASK_EXECUTION_EXCEPTION"}
            if node.isupper()
            else {"state": "FINISHED"}
        )
        for n, node in enumerate(outcomes)
    ]
    files = {
        "cluster/jobs.json": jobs,
        "cluster/tasks.json": tasks,
        "cluster/nodes.json": [{"node_id": n * 56, "node_ip": f"10.0.0.{i}"} for i, n in enumerate("ab", 1)],
        "hosts/a/packages.txt": "featlib==2.0\nnumpy==2.1\n",
        "hosts/b/packages.txt": "featlib==1.4\nnumpy==2.1\n",
    }
    bundle = bundle_of(files, hosts=hosts)
    bundle.manifest.files += cut
    report = diagnose_bundle(bundle)
    return next(finding for finding in report.findings if finding.rule == "python-exception")


def test_a_task_that_fails_on_one_node_is_told_how_that_node_differs():
    finding = failure([job("bad", "FAILED")], "aaaaaBBB")
    assert finding.summary.startswith(
        "It fails only on node 10.0.0.2 (bbbbbbbb): none of 3 tasks passed there, "
        "and all 5 did on 1 other node. "
        "What differs there: featlib `1.4`, not `2.0`."
    )
    assert finding.remedy.startswith("Run `pip install featlib==2.0` on 10.0.0.2")


def test_a_node_whose_host_was_not_collected_is_not_said_to_differ():
    finding = failure([job("bad", "FAILED")], "aaaaaBBB", hosts=HOSTS[:1])
    assert "fails only on" in finding.summary
    assert "featlib" not in finding.summary + finding.remedy


@pytest.mark.parametrize("outcomes", ["aaaabBBB", "aaaaABBB", "BBBBBB", "aaB", "aaaaaaaaaaaa"])
def test_no_node_is_blamed_for_what_may_be_chance(outcomes):
    assert "fails only on" not in failure([job("bad", "FAILED")], outcomes).summary


def test_no_node_is_blamed_from_part_of_the_tasks():
    cut = [FileEntry(path="cluster/tasks.json", size=1, original_size=2, cuts=[Cut(unit="rows", count=5)])]
    assert "fails only on" not in failure([job("bad", "FAILED")], "aaaaaBBB", cut=cut).summary


def test_a_failed_job_is_compared_with_the_last_like_it_that_succeeded():
    jobs = [
        job("old", "SUCCEEDED", "python feats.py --batch 2"),
        job("good", "SUCCEEDED", "python feats.py --batch 8 --fast", runtime_env={"pip": ["numpy==1.26"]}),
        job(
            "bad",
            "FAILED",
            "python feats.py --batch 0 --fast",
            runtime_env={"pip": {"packages": ["numpy==2.1"], "pip_check": False}, "env_vars": {"MODE": "b"}},
        ),
        job("later", "SUCCEEDED"),
    ]
    assert failure(jobs).summary.startswith(
        "Job good ran the same program earlier, and succeeded. What changed since: "
        "entrypoint `--batch 0`, was "
        "`--batch 8`; package numpy `2.1`, was `1.26`; variable MODE `b`, was absent."
    )


@pytest.mark.parametrize(
    "other",
    [
        job("good", "SUCCEEDED", "python other.py"),
        job("good", "STOPPED"),
        job("good", "SUCCEEDED", submission_id=None),
    ],
)
def test_other_programs_and_plain_drivers_are_not_compared(other):
    assert "earlier" not in failure([other, job("bad", "FAILED")]).summary


def test_a_masked_command_is_not_called_the_same():
    command = "python train.py --data [masked]"
    summary = failure([job("good", "SUCCEEDED", command), job("bad", "FAILED", command)]).summary
    assert "and succeeded. Masking hides whether these changed: entrypoint." in summary
