from urllib.parse import parse_qs, urlsplit

from raydoctor.diagnosis.model import Report, Unexplained
from raydoctor.report.issue.versions import versions_in
from tests.support.analysis import bundle_of, facts_of
from tests.support.reports import finding, issue_text


def queries(text):
    return [parse_qs(urlsplit(word).query) for word in text.split() if word.startswith("https://")]


def test_the_search_is_for_the_signature_else_the_rule():
    crash = finding(title="A & B", details={"signature": "SIGSEGV ray::Store::Get2"})
    search, new_issue = queries(issue_text(Report(findings=[crash])))
    assert search == {"q": ["is:issue SIGSEGV ray Store Get2"]}
    assert new_issue == {"template": ["bug-report.yml"], "title": ["[Core] A & B"]}
    assert queries(issue_text(Report(findings=[finding()])))[0] == {"q": ["is:issue worker died"]}


def test_of_equally_bad_findings_the_title_takes_the_one_that_may_be_a_bug():
    setup = finding(rule="zombie-processes", title="Set-up")
    assert "[Core] Bug" in issue_text(Report(findings=[setup, finding("F2", title="Bug")]))
    assert "[Core] Set-up" in issue_text(Report(findings=[setup, finding("F2", severity="warning")]))


def test_the_title_names_the_cause_and_its_component():
    findings = [finding(rule="serve-replica-stuck", title="Stuck"), finding("F2", caused_by="F1")]
    assert "\n[Serve] Stuck\n" in issue_text(Report(findings=findings))


def test_without_findings_the_title_is_the_users_and_the_search_is_for_the_error():
    text = issue_text(Report(unexplained=[Unexplained("Lease request was rejected", 2)]))
    assert "[Core] YOURS TO WRITE" in text
    assert queries(text)[0] == {"q": ["is:issue Lease request was rejected"]}


def test_versions_come_from_every_host_and_the_head_pod():
    files = {
        "hosts/a/packages.txt": "Torch==2.4.0\nleftpad==1\n",
        "hosts/b/packages.txt": "torch==2.5.1\n",
        "kubernetes/pods.json": [{"metadata": {"annotations": {"ray.io/kuberay-version": "v1.6.0"}}}, {}],
    }
    versions = versions_in(facts_of(bundle_of(files)))
    assert versions.optional == {"KubeRay": "v1.6.0", "torch": "2.4.0 and 2.5.1"}
