import re
from itertools import pairwise

import pytest

from raydoctor.diagnosis.model import Report
from raydoctor.logs.evidence import Evidence
from raydoctor.logs.lines.clock import Clock
from raydoctor.report.html.axes import TimeAxis
from raydoctor.report.html.document import render_html
from raydoctor.report.html.excerpts import Excerpts
from raydoctor.report.html.flames import flames
from raydoctor.report.html.history import idle_plot
from raydoctor.report.html.plots import Scale, plot
from raydoctor.report.html.processes import trees
from raydoctor.report.html.timeline import timeline
from tests.support.analysis import bundle_of, diagnose_bundle, facts_of
from tests.support.made_up_cluster import cluster_facts, cluster_files
from tests.support.reports import finding

CLOCK = Clock(bundle_of({}).manifest)


def sections(page):
    return re.findall(r'<section id="(\w+)"', page)


def facts(files):
    return facts_of(bundle_of(files))


def test_sections_without_data_are_left_out():
    assert sections(render_html(Report(), facts({"text/stdin": "hello"}))) == []
    assert sections(render_html(Report(findings=[finding()]), facts({"cluster/nodes.json": []}))) == [
        "findings"
    ]


@pytest.mark.parametrize("odd", [0, -1, 10**30, 1e300, "nan", "inf", "-inf", "", [], None])
@pytest.mark.parametrize("kept", [(), ("pid", "ppid", "tid", "time")])
def test_absurd_figures_do_not_stop_the_report(odd, kept):
    def spoiled(value):
        if isinstance(value, dict):
            return {key: item if key in kept else spoiled(item) for key, item in value.items()}
        if isinstance(value, list):
            return [spoiled(item) for item in value]
        return odd if type(value) in (int, float) else value

    bundle = bundle_of(spoiled(cluster_files()))
    report = diagnose_bundle(bundle, only=["socket-path-too-long"])
    assert "profiles" in sections(render_html(report, facts_of(bundle)))


def test_overlapping_neighbourhoods_run_together():
    log = "hosts/a/logs/raylet.out"
    evidence = [Evidence(log, number, f"line {number}") for number in (4, 2, 20)]
    text = "\n".join(f"line {number}" for number in range(1, 22))
    (excerpt,) = Excerpts(facts({log: text}), Report(findings=[finding(evidence=evidence)])).of(evidence)
    assert [line.text for line in excerpt.lines] == [f"line {n}" for n in (*range(1, 8), *range(17, 22))]
    assert [line.number for line in excerpt.lines if line.cited] == [2, 4, 20]
    assert [line.number for line in excerpt.lines if line.after_gap] == [17]


def test_the_tree_folds_zombies_and_puts_a_mislabelled_thread_under_its_owner():
    assert [(row.depth, row.title, row.kind) for row in trees(cluster_facts())[0].rows] == [
        (0, "python ray start", ""),
        (1, "40 zombies", "warning"),
        (1, "raylet", ""),
        (2, "4 × ray::IDLE", ""),
        (2, "ray::Trainer.step", ""),
        (3, "thread ray::IDLE", "warning"),
    ]


def test_a_very_deep_tree_is_cut_and_a_cycle_of_parents_ends():
    chain = [{"pid": pid, "ppid": pid - 1, "name": "sh", "role": "descendant"} for pid in range(1, 3000)]
    cycle = [{"pid": 5000, "ppid": 5001, "role": "worker"}, {"pid": 5001, "ppid": 5000}]
    (tree,) = trees(facts({"hosts/a/processes.json": chain + cycle}))
    assert tree.rows[-1].title == "and 2,699 more rows"


def test_idle_samples_go_back_to_their_actor_but_not_an_idle_workers_own():
    table = [{"pid": 7, "command": "ray::Model.run"}, {"pid": 8, "command": "ray::IDLE"}]
    folded = "ray::IDLE 7/9;f 60\nray::IDLE 8/8;g 30\nray::IDLE 99/99;h 10\nnot a sample\n"
    (flame,) = flames(facts({"hosts/a/processes.json": table, "hosts/a/profiles/perf-record.folded": folded}))
    owners = [child[:2] for child in flame.root[2]]
    assert owners == [("ray::Model.run (pid 7)", 60), ("ray::IDLE (pid 8)", 30), ("ray::IDLE (pid 99)", 10)]
    assert flame.note.startswith("perf put 60% of these samples down to `ray::IDLE`")


def test_nodes_that_only_joined_share_a_lane():
    lanes = [lane.name for lane in timeline(cluster_facts(100), Report()).lanes]
    assert lanes == ["Cluster", "Autoscaler", "Jobs", "98 quiet nodes", "10.0.0.2", "10.0.0.100"]


def test_one_scaling_message_in_two_logs_is_one_event():
    line = "2026-03-01 13:0{},000\tINFO monitor.py:1 -- Removing 1 nodes of type gpu (idle).\n".format
    logs = {"hosts/a/logs/monitor.log": line("0:00") + line("5:00"), "hosts/a/logs/driver.log": line("0:01")}
    assert [(mark.when[11:], mark.text) for mark in timeline(facts(logs), Report()).marks] == [
        ("13:00:00", "Removing 1 nodes of type gpu (idle)"),
        ("13:05:00", "Removing 1 nodes of type gpu (idle)"),
    ]


def test_idle_seconds_are_plotted_against_the_timeout():
    chart = idle_plot(cluster_facts())
    assert [level.label for level in chart.levels] == ["0 s", "200 s", "400 s"]
    assert (chart.limit.at, chart.limit.label) == (55, "idle timeout, 180 s")
    assert (chart.curves[0].label, chart.curves[0].path) == ("Max", "M0,100 27.27,62.5 36.36,100 100,0h0")


def test_thinning_keeps_a_spike_and_an_outage_breaks_the_line():
    points = [(time, 100 if time == 1234 else 0) for time in range(5000)] + [(9, float("nan"))]
    (curve,) = plot("t", {"a": points}, CLOCK, Scale(str), outages=[2500]).curves
    assert "24.68,0 " in curve.path
    assert curve.path.count("M") == 2
    assert curve.path.count(",") < 700


@pytest.mark.parametrize("span", [0, 7, 3600, 3 * 86400, 4000 * 86400])
def test_a_time_axis_has_a_few_distinct_ticks(span):
    labels = [tick.label for tick in TimeAxis(CLOCK, 1772370001, 1772370001 + span).ticks]
    assert 2 <= len(labels) <= 7
    assert all(a != b for a, b in pairwise(labels))
