import pytest

from raydoctor.diagnosis.model import ClusterSummary, Gap, NotChecked, Report, RunSummary, Unexplained
from raydoctor.report import outline
from tests.support.reports import finding, small_report

LIVE = ClusterSummary(live=True)
NO_TABLE = [NotChecked("a", "the input has no task table", "task table")]


@pytest.mark.parametrize(
    ("fields", "caveat", "tone"),
    [
        ({"cluster": LIVE}, "", "clear"),
        ({"runs": [RunSummary(name="a", outcome="succeeded")], "not_checked": NO_TABLE}, "", "clear"),
        ({"runs": [RunSummary(name="a", outcome="unknown")]}, "", "unknown"),
        ({"cluster": LIVE, "unexplained": [Unexplained("x", 3)]}, "", "unknown"),
        ({"cluster": LIVE, "not_checked": NO_TABLE}, "1 rule could not be checked", "unknown"),
        (
            {"stack_groups": small_report().stack_groups},
            "If the job hangs, start with the odd one out",
            "unknown",
        ),
        ({"gaps": [Gap("a", "b")]}, "1 source could not be read in full", "unknown"),
        ({"findings": [finding(severity="warning")]}, "", "warning"),
        (
            {"findings": [finding(severity="info"), *(finding(n, caused_by="F1") for n in ("F2", "F3"))]},
            "Found 2 errors, traced to 1 cause.",
            "error",
        ),
    ],
)
def test_the_opening_claims_no_more_than_is_known(fields, caveat, tone):
    verdict = outline.verdict(Report(**fields))
    assert verdict.caveat.startswith(caveat) if caveat else not verdict.caveat
    assert verdict.tone == tone


def test_a_paste_is_not_told_that_it_lacks_a_live_clusters_tables():
    assert outline.not_checked(Report(not_checked=NO_TABLE)) == []


def test_the_table_of_runs_keeps_those_that_went_wrong():
    runs = [RunSummary(name=f"job-{n}", outcome="succeeded") for n in range(30)]
    runs[0].outcome, runs[0].cause = "failed", "F1"
    table = outline.run_table(Report(runs=runs))
    assert table[:3] == [("Run", "Outcome", "Cause"), ("job-0", "failed", "F1"), ("job-21", "succeeded", "")]
    assert table[-1][0] == "and 20 more"


def test_a_chain_is_one_tree_and_a_missing_cause_hides_nothing():
    links = {"F1": None, "F2": "F1", "F3": "F2", "F4": "F9"}
    report = Report(findings=[finding(id, caused_by=cause) for id, cause in links.items()])
    assert [[f.id for f in tree.findings] for tree in outline.cause_trees(report)] == [
        ["F1", "F2", "F3"],
        ["F4"],
    ]


def test_one_rule_does_not_crowd_out_another():
    findings = [*(finding(f"F{n}") for n in range(1, 50)), finding("F50", rule="disk-full")]
    featured = outline.featured(outline.cause_trees(Report(findings=findings)), 4)
    assert [tree.cause.id for tree in featured] == ["F1", "F2", "F3", "F50"]


def test_what_was_not_checked_stays_short():
    absent = [NotChecked(f"rule-{n}", "absent", f"table {n % 9}") for n in range(40)]
    assert len(outline.not_checked(Report(cluster=LIVE, not_checked=absent))) == 1
    lines = outline.gaps(Report(gaps=[Gap(f"host-{n}", f"reason {n % 20}") for n in range(200)]))
    assert lines[0] == "host-0, host-20, host-40 and 7 more: reason 0"
    assert lines[6:] == ["14 more reasons, which `--format json` lists"]


def test_a_period_names_the_day_once():
    assert outline.period("2026-03-01T23:00:00", "2026-03-01T23:05:00") == "2026-03-01 23:00:00 to 23:05:00"
    assert outline.period("2026-03-01T23:00:00Z", "2026-03-02T01:00:00Z").endswith(
        "to 2026-03-02 01:00:00 UTC"
    )
