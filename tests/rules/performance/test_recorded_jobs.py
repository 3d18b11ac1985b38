"""Slow jobs and their healthy twins, recorded on real Ray by `scripts/record_slow_jobs.py`."""

from dataclasses import replace
from functools import cache

import pytest

from raydoctor.bundle.manifest import Manifest
from raydoctor.bundle.model import Bundle
from raydoctor.bundle.reader import read_bundle
from raydoctor.diagnosis.scope import Scope
from raydoctor.facts.processes.tables import processes
from raydoctor.report.html.document import render_html
from raydoctor.report.html.time_spent import time_spent
from tests.support.analysis import (
    FIXTURES,
    alarms,
    bundle_of,
    diagnose_bundle,
    diagnose_text,
    facts_of,
    found,
    only,
)


@cache
def recorded(name):
    return read_bundle(FIXTURES / "slow-jobs" / f"{name}.zip")


@cache
def report_of(name):
    return diagnose_bundle(recorded(name))


def without(name, *areas):
    bundle = recorded(name)
    members = [member for member in bundle.members if member.area not in areas and member.name not in areas]
    return diagnose_bundle(replace(bundle, members=members))


def logs_only(name):
    logs = [member for member in recorded(name).members if member.area == "logs"]
    return diagnose_bundle(Bundle(Manifest(), logs))


def text_of(name, file):
    return next(member for member in recorded(name).members if member.name == file).read().decode()


def words(finding):
    return f"{finding.title} {finding.summary} {finding.remedy}"


SLOW = [
    ("core", "straggler", "task-straggler", ["`convert`", "read_partition (core_jobs.py:11)", "127.0.0.1"]),
    ("core", "get_in_loop", "tasks-run-serially", ["`ray.get` at `get_in_loop (core_jobs.py:56)`"]),
    ("core", "one_actor", "actor-bottleneck", ["one `Store` actor", "`Store.put`", "ActorPool"]),
    (
        "core",
        "waiting_for_data",
        "train-waiting-for-data",
        ["`MapBatches(augment)`", "TaskPoolStrategy(size=2)"],
    ),
    ("tiny", "tiny_tasks", "tasks-too-small", ["`add_one`", "batch"]),
    (
        "tiny",
        "oversized_tasks",
        "resources-unused",
        ["`convert` tasks reserve 4 CPUs", "1 CPU in `num_cpus`"],
    ),
    ("throttled", "computing_tasks", "cpu-throttled", ["limit of 0.5 CPUs", "--num-cpus=1"]),
    ("data", "slow_operator", "data-operator-slow", ["`MapBatches(Embed)`", "ActorPoolStrategy(size=2)"]),
    ("data", "slow_consumer", "data-consumer-slow", ["42 s in its own code"]),
    ("serve", "slow_consumer", "data-consumer-slow", ["map_batches"]),
    ("data", "large_blocks", "data-blocks-too-large", ["`MapBatches(expand)`", "60.0 MB", "batch_size"]),
    ("train", "slow_operator", "data-operator-slow", ["gives the pipeline no CPUs"]),
    ("starved", "starved_pipeline", "demand-starved", ["`ReadRange`", "ActorPoolStrategy(size=1)"]),
    (
        "train",
        "stuck_in_report",
        "train-rank-stuck",
        ["Rank 2 has not reached `ray.train.report`", "load_shard"],
    ),
    ("train", "stuck_in_barrier", "train-rank-stuck", ["Rank 0 has not reached `barrier`", "load_shard"]),
    ("train", "restarting_workers", "train-workers-restarting", ["7 times", "FileNotFoundError"]),
    ("train", "unplaceable_workers", "placement-group-pending", ["Ray Train", "4 x {8 CPU}", "num_workers"]),
    ("serve", "oversized_trials", "placement-group-pending", ["Tune", "{64 CPU}", "with_resources"]),
    (
        "nested",
        "nested_tasks",
        "demand-starved",
        ["trials hold every CPU", "`evaluate`", "max_concurrent_trials"],
    ),
    ("serve", "overloaded_deployments", "serve-event-loop-blocked", ["Lookup.__call__ (serve_jobs.py:20)"]),
]


@pytest.mark.parametrize(("name", "job", "rule", "phrases"), SLOW, ids=[f"{row[0]}-{row[1]}" for row in SLOW])
def test_the_verdict_of_a_slow_job_names_its_cause(name, job, rule, phrases):
    report = diagnose_bundle(recorded(name), scope=Scope(jobs=[job]))
    first = report.findings[0]
    assert (first.rule, first.run) == (rule, job)
    assert first.severity != "info"
    assert first.title in report.verdict
    assert [phrase for phrase in phrases if phrase not in words(first)] == []


@pytest.mark.parametrize("name", ["healthy-core", "healthy-data", "healthy-train-serve", "healthy-tune"])
def test_healthy_twins_get_nothing_above_a_note(name):
    assert alarms(report_of(name)) == set()


@pytest.mark.parametrize("name", ["core", "data", "tiny", "throttled"])
def test_a_job_that_makes_progress_has_no_error(name):
    assert "error" not in {finding.severity for finding in report_of(name).findings}


def test_on_ray_2_9_the_core_rules_work_and_ray_data_is_a_gap():
    report = report_of("ray-2.9")
    assert alarms(report) >= {"task-straggler", "tasks-run-serially", "actor-bottleneck"}
    assert "data-operator-slow" in {entry.rule for entry in report.not_checked}


def test_on_ray_2_39_actor_pools_and_queues_are_judged_and_event_loops_are_a_gap():
    report = report_of("ray-2.39")
    assert "MapBatches(Embed)" in only(report, "data-operator-slow").title
    assert only(report, "serve-replica-stuck").caused_by == only(report, "serve-requests-queued").id
    assert only(report, "serve-event-loop-blocked").severity == "info"
    assert "serve-event-loop-blocked" in {entry.rule for entry in report.not_checked}


def test_full_deployments_name_the_limit_that_they_have_reached():
    titles = [finding.title for finding in found(report_of("serve"), "serve-requests-queued")]
    assert sorted(title.split("`")[1::2] for title in titles) == [
        ["Model", "max_ongoing_requests=2"],
        ["Scaled", "max_replicas=2"],
    ]


def test_a_starved_pipeline_is_not_told_to_kill_its_actors():
    assert "ray.kill" not in words(only(report_of("starved"), "demand-starved"))


def test_workers_between_tiny_tasks_are_not_called_the_warm_pool():
    assert any(process.is_idle_worker for process in processes(facts_of(recorded("tiny"))))
    assert not found(report_of("tiny"), "idle-worker-pool")


def test_rays_garbage_collection_thread_is_not_taken_for_the_users():
    assert not alarms(report_of("data")) & {"idle-worker-busy", "idle-thread-mislabel"}


def test_stacks_are_shown_by_rank_and_nothing_is_said_to_time_out():
    report = report_of("train")
    (odd,) = {
        name.partition(" (")[0] for g in report.stack_groups if "report" in g.odd_one_out for name in g.who
    }
    assert odd == "rank 2"
    assert not [finding.title for finding in report.findings if "timed out" in finding.title]


def test_without_stacks_the_tables_still_name_the_rank():
    findings = found(without("train", "stacks"), "train-rank-stuck")
    assert sorted(finding.details["missing_ranks"] for finding in findings) == [[0], [2]]
    assert all("no stacks" in finding.summary for finding in findings)


def test_without_stacks_or_objects_the_missing_ranks_are_counted():
    findings = found(without("train", "stacks", "objects.json"), "train-rank-stuck")
    assert [finding.title.startswith("1 rank has not reached") for finding in findings] == [True, True]


@pytest.mark.parametrize("name", ["core", "serve"])
def test_without_stacks_the_same_rules_warn(name):
    assert alarms(without(name, "stacks")) == alarms(report_of(name))


def test_without_metrics_a_blocked_event_loop_is_only_partly_checked():
    report = without("serve", "metrics.txt")
    assert "serve-event-loop-blocked" in {entry.rule for entry in report.not_checked}
    assert len(found(report, "serve-requests-queued")) == 2


@pytest.mark.parametrize(
    ("name", "rule", "phrase"),
    [
        ("starved", "data-stalled", "The actors of `MapBatches(Embed)` hold every CPU"),
        ("core", "train-waiting-for-data", "`MapBatches(augment)`"),
        ("serve", "serve-requests-queued", "`fixed_Model`"),
        ("serve", "data-consumer-slow", "The loop"),
        ("train", "train-workers-restarting", "FileNotFoundError"),
    ],
)
def test_the_logs_of_a_dead_job_are_enough(name, rule, phrase):
    assert any(phrase in finding.title for finding in found(logs_only(name), rule))


@pytest.mark.parametrize("paste", [str, lambda text: "\ufeffMy job hangs:\r\n" + text.replace("\n", "\r\n")])
def test_a_drivers_pasted_output_shows_a_starved_pipeline(paste):
    report = diagnose_text(paste(text_of("starved", "job-driver-starved_pipeline.log")))
    assert "`ReadRange` cannot run" in only(report, "data-stalled").title


def test_the_page_marks_the_limiting_operator_and_the_missing_rank():
    def marked(name):
        jobs = time_spent(facts_of(recorded(name)), report_of(name)).jobs.values()
        return {step.name for job in jobs for flow in job.flows for step in flow.steps if step.findings}

    assert marked("core") == {"MapBatches(augment)"}
    assert marked("train") == {"MapBatches(Embed)", "Rank 0", "Rank 2"}


def test_names_on_the_page_stay_text():
    bundle = recorded("core")
    files = {
        m.path: m.read().replace(b"convert", b"<b>x").replace(b"augment", b"<i>y") for m in bundle.members
    }
    facts = facts_of(replace(bundle_of(files), manifest=bundle.manifest))
    page = render_html(diagnose_bundle(facts.bundle), facts).partition('<section id="time"')[2]
    assert "&lt;b&gt;x" in page
    assert "MapBatches(&lt;i&gt;y)" in page
    assert "<b>x" not in page
