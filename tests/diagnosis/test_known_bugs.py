import re

from raydoctor.diagnosis.known_bugs import known_bugs, known_issues
from raydoctor.rules.base import Observation
from tests.support.analysis import catalogue, diagnose_text, only


def test_every_entry_names_real_rules_and_valid_patterns():
    for bug in known_bugs():
        assert set(bug.rules) <= catalogue().rules.keys(), bug.url
        assert re.fullmatch(r"https://github.com/ray-project/(ray|kuberay)/(issues|pull)/\d+", bug.url)
        assert not any(re.search(regex, "") for regex in bug.match), bug.url


def test_a_check_is_matched_by_its_condition():
    line = "[2024-03-01 10:00:00,123 C 9 9] (raylet) worker.cc:171:  Check failed: "
    (issue,) = only(diagnose_text(line + "assigned_job_id_ == job_id"), "check-failure").known_issues
    assert (issue.url.rpartition("/")[2], issue.fixed_in) == ("48602", None)
    assert not only(diagnose_text(line + "port_ > 0"), "check-failure").known_issues


def test_a_bug_is_not_offered_to_a_release_that_has_its_fix():
    held = [Observation(severity="warning", title="", summary="It holds secondary copies.", evidence=[])]
    for version in ("1.9.2", "2.0.0.dev0", None):
        assert [issue.fixed_in for issue in known_issues("node-idle-stuck", held, version)] == ["1.13.0"]
    for version in ("1.13.0", "2.9.3"):
        assert not known_issues("node-idle-stuck", held, version)


def test_an_older_release_is_told_to_upgrade():
    error = "AssertionError: Invalid status transition from QUEUED to RAY_STOP_REQUESTED"
    (issue,) = only(diagnose_text(f"Ray version: 2.52.1\n{error}"), "autoscaler-crashed").known_issues
    assert issue.note.endswith("This is Ray 2.52.1: upgrade to 2.54.0 or later.")
    (issue,) = only(diagnose_text(error), "autoscaler-crashed").known_issues
    assert issue.note.endswith("If your Ray is older than 2.54.0, upgrade.")


def test_a_check_that_mixed_releases_cause_says_to_compare_them():
    line = "[2025-12-09 15:28:58,653 C 9 9] (gcs_server) ray_syncer_bidi_reactor_base.h:250:  Check failed: "
    finding = only(diagnose_text(line + "!msg_batch->messages().empty()"), "check-failure")
    assert finding.remedy.startswith("Compare `ray --version` on every node")
    (issue,) = only(diagnose_text(line + "it != actor_handles_.end()"), "check-failure").known_issues
    assert "upgrade" in issue.note


def test_the_fixed_wait_for_an_agent_is_a_known_bug():
    line = "Check failed: statusor.has_value() Timed out waiting for file /tmp/ray/s/metrics_agent_port_f6"
    assert [issue.url[-5:] for issue in only(diagnose_text(line), "agent-died").known_issues] == ["65983"]
