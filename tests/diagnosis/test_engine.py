"""The engine, on rules that report exactly what a test gives them."""

from datetime import datetime, timezone
from types import SimpleNamespace

import pytest
from msgspec.structs import replace

from raydoctor.bundle.manifest import Cut, FileEntry, HostEntry, Manifest, Outcome
from raydoctor.diagnosis import causes
from raydoctor.diagnosis.engine import diagnose
from raydoctor.diagnosis.scope import Scope
from raydoctor.facts.base import Missing
from raydoctor.logs.evidence import Evidence
from raydoctor.rules.base import Observation, subjects
from raydoctor.rules.catalogue import Links
from tests.support.analysis import bundle_of, facts_of

NOW = 1_700_000_000
LOG, OLD_LOG, PASTE = "hosts/a/logs/raylet.out", "hosts/a/previous-logs/raylet.out", "text/stdin"
NODE_A, NODE_B = "aaaa1111" * 7, "bbbb2222" * 7
FILES = {
    LOG: "\n",
    OLD_LOG: "\n",
    PASTE: "\n",
    "cluster/nodes.json": [
        {
            "node_id": NODE_A,
            "node_ip": "10.0.0.1",
            "state": "ALIVE",
            "resources_total": {"CPU": 4, "node:x": 1},
        },
        {"node_id": NODE_B, "node_ip": "10.0.0.2", "state": "DEAD", "resources_total": {"CPU": 4}},
    ],
    "cluster/jobs.json": [{"job_id": "03000000", "submission_id": "raysubmit_Ab12Cd34"}],
    "cluster/tasks.json": [
        {"task_id": "t", "name": "raydoctor_probe", "job_id": "09000000", "worker_id": "w9"}
    ],
}
MANIFEST = {
    "started_at": datetime.fromtimestamp(NOW, timezone.utc),
    "hosts": [HostEntry(name="a", addresses=["10.0.0.1"], node_ids=[NODE_A])],
}


def seen(title="it", ago=None, file=LOG, line=1, severity="error", about=(), **fields):
    time = None if ago is None else NOW - ago
    evidence = [Evidence(file, line, "10:00:00" if time else "text")]
    base = Observation(severity=severity, title=title, summary=f"{title}.", evidence=evidence)
    return replace(base, subjects=subjects(*dict(about).items()), times=[time], **fields)


def rule(rule_id, *observations, caused_by=(), checks=None):
    checks = checks or [lambda facts: observations]
    usual = {
        "family": "cluster",
        "remedy": "Do.",
        "links": Links(),
        "run_effect": "ends",
        "is_generic": False,
    }
    return SimpleNamespace(id=rule_id, caused_by=caused_by, checks=checks, signatures=(), **usual)


def run(*rules, manifest=None, **options):
    bundle = bundle_of(FILES)
    bundle.manifest = Manifest(**MANIFEST | (manifest or {}))
    facts = facts_of(bundle)
    return diagnose(facts, SimpleNamespace(rules={each.id: each for each in rules}), **options)


def links(report):
    titles = {finding.id: finding.title for finding in report.findings}
    return [(finding.title, titles.get(finding.caused_by)) for finding in report.findings]


def is_linked(cause, effect):
    report = run(rule("effect", effect, caused_by=("cause",)), rule("cause", cause))
    return any(finding.caused_by for finding in report.findings)


@pytest.mark.parametrize(
    ("cause", "effect"),
    [
        (
            seen(ago=90_000, line=2, about={"worker": "w"}, struck="worker"),
            seen(ago=1, about={"worker": "w"}),
        ),
        (seen(ago=60, about={"host": "a"}), seen(ago=1, about={"node": NODE_A})),
        (seen(ago=10, about={"address": "10.0.0.1"}), seen(ago=20, about={"host": "a"})),
        (seen(ago=60, about={"node": NODE_A}, struck="gcs"), seen(ago=1, about={"node": NODE_B})),
        (seen(file=PASTE, line=9000), seen(file=PASTE, line=2)),
        (seen(file=PASTE, ago=1800, line=9), seen(file=PASTE, ago=1)),
        (seen(ago=90_000, ongoing=True), seen(ago=5)),
    ],
    ids=["identity", "place", "logged-late", "gcs", "no-times", "next-try", "ongoing"],
)
def test_links(cause, effect):
    assert is_linked(cause, effect)


@pytest.mark.parametrize(
    ("cause", "effect"),
    [
        (seen(ago=5, about={"node": NODE_B}), seen(ago=1, about={"host": "a"})),
        (seen(file=PASTE, about={"address": "10.0.0.8"}), seen(file=PASTE, about={"address": "10.0.0.9"})),
        (seen(ago=7200), seen(ago=1)),
        (seen(ago=1), seen(ago=600)),
        (seen(file=PASTE, ago=7200), seen(file=PASTE, ago=1)),
        (
            seen(ago=5, line=2, about={"pid": 1}, struck="worker"),
            seen(ago=1, about={"pid": 2}, struck="worker"),
        ),
        (seen(ago=5, about={"pid": 7, "node": NODE_A}), seen(ago=1, about={"pid": 7, "node": NODE_B})),
        (seen(ago=5, file=OLD_LOG), seen(ago=1)),
        (seen(ago=5, severity="info"), seen(ago=1)),
        (seen(ago=5, about={"request": "GPU"}), seen(ago=1, about={"request": "CPU"})),
        (seen(ago=90_000, about={"worker": "w"}), seen(ago=1, about={"worker": "w"})),
        (
            seen(ago=90_000, line=2, about={"actor": "a", "worker": "v"}, struck="worker"),
            seen(ago=1, about={"actor": "a", "worker": "w"}, struck="worker"),
        ),
    ],
    ids=[
        *["other-node", "other-node-pasted", "long-before", "after", "other-time-pasted", "other-worker"],
        *["same-pid-elsewhere", "other-session", "expected", "other-request"],
        *["survived-long-ago", "restarted-actor"],
    ],
)
def test_does_not_link(cause, effect):
    assert not is_linked(cause, effect)


def test_a_chain_is_reported_from_its_root_and_ahead_of_what_is_less_severe():
    report = run(
        rule("other", seen("other", ago=1, severity="warning", ongoing=True)),
        rule("death", seen("death", ago=8), caused_by=("abort", "limit")),
        rule("abort", seen("abort", ago=9), caused_by=("limit",)),
        rule("limit", seen("limit", ago=10, severity="warning")),
    )
    assert links(report) == [("limit", None), ("abort", "limit"), ("death", "abort"), ("other", None)]


def test_ongoing_comes_before_past():
    report = run(rule("a", seen("past", ago=1)), rule("b", seen("now", ago=500, ongoing=True)))
    assert [finding.title for finding in report.findings] == ["now", "past"]


def test_of_two_that_could_cause_each_other_the_earlier_is_the_cause():
    report = run(
        rule("a", seen("late", ago=1), caused_by=("b",)), rule("b", seen("early", ago=9), caused_by=("a",))
    )
    assert links(report) == [("early", None), ("late", "early")]


def test_workers_that_died_of_different_causes_are_different_findings():
    deaths = [seen("death", ago=1, about={"worker": name}, struck="worker") for name in "xyz"]
    crash = seen("crash", ago=2, line=2, about={"worker": "x"}, struck="worker")
    report = run(rule("death", *deaths, caused_by=("crash",)), rule("crash", crash))
    assert [(f.title, f.count, f.caused_by) for f in report.findings[1:]] == [
        ("death", 1, "F1"),
        ("death", 2, None),
    ]


def test_one_coincidence_among_many_occurrences_is_no_cause():
    effects = [seen(ago=hour * 3600 + 1) for hour in range(10)]
    report = run(rule("effect", *effects, caused_by=("cause",)), rule("cause", seen(ago=5)))
    assert not any(finding.caused_by for finding in report.findings)


def test_a_merged_finding_does_not_pass_one_occurrence_off_as_all():
    (finding,) = run(rule("a", seen("A died", nodes=["n1"]), seen("B died", line=2, nodes=["n2"]))).findings
    assert finding.title == "A died (and 1 more like it)"
    assert finding.summary == "A died. That is one of 2 occurrences on 2 nodes."


def test_a_message_copied_to_another_file_counts_once():
    (finding,) = run(rule("a", seen(ago=5), seen(ago=5, file="raylet.err"), seen(ago=3))).findings
    assert finding.count == 2


def test_a_count_from_a_cut_log_is_a_lower_bound():
    files = [FileEntry(path=LOG, size=1, cuts=[Cut(unit="lines", count=500)])]
    (finding,) = run(rule("a", seen(count=3)), manifest={"files": files}).findings
    assert finding.count_is_lower_bound
    assert "lower bound" in finding.summary


def test_the_previous_session_is_kept_apart_and_marked():
    present, previous = run(rule("a", seen(file=OLD_LOG, ongoing=True), seen())).findings
    assert not present.previous_session
    assert (previous.previous_session, previous.ongoing) == (True, False)
    assert previous.title.endswith("(in the previous session)")


@pytest.mark.parametrize(
    ("scope", "titles"),
    [
        (Scope(last_seconds=600), {"on a", "on b", "anywhere"}),
        (Scope(nodes=("aaaa",)), {"on a", "old", "anywhere"}),
        (Scope(nodes=("10.0.0.2",)), {"on b", "old", "anywhere"}),
        (Scope(jobs=("raysubmit_Ab12",)), {"on a", "old", "anywhere"}),
        (Scope(jobs=("04000000",)), {"on b", "old", "anywhere"}),
    ],
)
def test_scope(scope, titles):
    observations = [
        seen("on a", ago=5, key="1", about={"host": "a", "job": "03000000"}),
        seen("on b", ago=5, key="2", about={"node": NODE_B, "job": "04000000"}),
        seen("old", ago=5000, key="3"),
        seen("anywhere", key="4"),
    ]
    assert {finding.title for finding in run(rule("a", *observations), scope=scope).findings} == titles


@pytest.mark.parametrize("options", [{"only": ["effect"]}, {"ignore": ["cause"]}])
def test_a_cause_that_is_left_out_is_still_named(options):
    effect = seen(ago=1, if_uncaused="No cause was found.")
    rules = rule("effect", effect, caused_by=("cause",)), rule("cause", seen("The disk filled", ago=2))
    (finding,) = run(*rules, **options).findings
    assert finding.caused_by is None
    assert finding.summary == "it. Its cause is left out of this report: The disk filled."


@pytest.mark.parametrize("about", [{"job": "09000000"}, {"worker": "w9"}, {"job": "raydoctor"}])
def test_raydoctors_own_work_is_never_a_finding(about):
    assert not run(rule("a", seen(about=about))).findings


def test_a_rule_that_crashes_or_lacks_input_is_not_checked_and_the_others_go_on():
    def lacks(facts):
        raise Missing("the input has no stacks")

    report = run(rule("a", checks=[lambda facts: 1 / 0]), rule("b", checks=[lacks]), rule("c", seen()))
    assert [(entry.rule, entry.reason[:16]) for entry in report.not_checked] == [
        ("a", "the rule crashed"),
        ("b", "the input has no"),
    ]
    assert len(report.findings) == 1


def test_a_source_that_failed_alike_on_many_hosts_is_one_gap():
    sources = [Outcome(source="stacks", status="failed", host=host, reason="no ptrace") for host in "aab"]
    report = run(manifest={"sources": [*sources, Outcome(source="logs", status="ok")]})
    assert [(gap.source, gap.reason) for gap in report.gaps] == [("stacks on a and b", "no ptrace")]


def test_the_summary_counts_live_nodes_resources():
    cluster = run().cluster
    assert (cluster.nodes_alive, cluster.nodes_dead, cluster.resources) == (1, 1, {"CPU": 4})


def test_linking_compares_each_effect_with_few_causes(monkeypatch):
    compared = []
    link_rank = causes._link_rank
    monkeypatch.setattr(causes, "_link_rank", lambda *pair: compared.append(pair) or link_rank(*pair))

    def many(title):
        return [
            seen(title, ago=n, line=n, about={"worker": n, "host": "a"}, struck="worker")
            for n in range(1, 1001)
        ]

    report = run(rule("death", *many("death"), caused_by=("crash",)), rule("crash", *many("crash")))
    assert [(finding.count, finding.caused_by) for finding in report.findings] == [(1000, None), (1000, "F1")]
    assert len(compared) < 40 * 1000


def test_lines_that_a_cut_left_without_numbers_are_not_one_line():
    def unnumbered(text, **fields):
        return replace(seen(text, **fields), evidence=[Evidence(LOG, None, text)])

    general = rule("general", unnumbered("a", fallback=True, key="a"), unnumbered("b", fallback=True))
    report = run(general, rule("exact", unnumbered("a")))
    assert {(f.rule, f.title) for f in report.findings} == {("general", "b"), ("exact", "a")}
