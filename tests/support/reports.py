"""Made-up reports for the renderers' tests, which no rule's wording can break."""

import io
from collections import defaultdict

from raydoctor.diagnosis.model import (
    ClusterSummary,
    Finding,
    Gap,
    KnownIssue,
    NotChecked,
    Report,
    RunSummary,
    Unexplained,
)
from raydoctor.facts.processes.stack_groups import StackGroup
from raydoctor.logs.evidence import Evidence
from raydoctor.report.issue.forms import kuberay_form, lead_finding, ray_form
from raydoctor.report.issue.text import render_issue
from raydoctor.report.issue.versions import IssueVersions
from raydoctor.report.terminal import print_report
from tests.support.made_up_cluster import WORKER_LINES, WORKER_LOG, address


def terminal(report):
    print_report(report, text := io.StringIO())
    return text.getvalue()


def issue_text(report, repo="ray"):
    versions = IssueVersions("v1.6.0", {"torch": "2.4.0"})
    natures = defaultdict(lambda: "ray", {"zombie-processes": "setup"})
    form = {"ray": ray_form, "kuberay": kuberay_form}[repo](report, lead_finding(report, natures), versions)
    return render_issue(report, form, natures, ["Attach bundle.zip."])


def finding(id="F1", **fields):
    usual = {"rule": "worker-died", "severity": "error", "title": "T", "summary": "S.", "remedy": "R."}
    return Finding(id=id, **usual | {"located_on": fields.get("nodes", [])} | fields)


def small_report():
    crash = finding(
        rule="native-crash",
        title="Actor Trainer crashed with SIGSEGV in `decode_batch`",
        summary="Its worker (pid 412) died in native code while Python was in `step` (train.py:31). "
        "Ray lists three possible causes for such a death; this trace settles it.",
        remedy="Run the same call outside Ray. If it crashes there too, the fault is in the library.",
        run="train-7",
        nodes=["10.0.0.2"],
        count=2,
        first_seen="2026-03-01T13:40:00Z",
        last_seen="2026-03-01T13:41:30Z",
        evidence=[Evidence(WORKER_LOG, number, WORKER_LINES[number - 1]) for number in (4, 5)],
        known_issues=[KnownIssue("https://github.com/ray-project/ray/issues/1", "2.4.0", "A similar trace.")],
        details={"signature": "SIGSEGV decode_batch"},
    )
    failed_job = finding(
        "F2",
        title="Job train-7 failed when Trainer died",
        summary="The job's driver raised ActorDiedError.",
        remedy="Set `max_restarts` if the actor can resume.",
        caused_by="F1",
        nodes=["10.0.0.1"],
        first_seen="2026-03-01T13:41:31Z",
        evidence=[Evidence("cluster/jobs.json", 2, "job train-7 is FAILED")],
    )
    zombies = finding(
        "F3",
        rule="zombie-processes",
        severity="warning",
        title="40 zombie processes on 10.0.0.1",
        summary="PID 1 (`ray start --block`) does not reap them.",
        remedy="Run an init as PID 1:\n  docker run --init IMAGE",
        nodes=["10.0.0.1"],
        count=40,
        ongoing=True,
        evidence=[Evidence("hosts/host-0/processes.json", 7, "pid 900 (sh) is a zombie of pid 1")],
    )
    pool = finding(
        "F4",
        rule="idle-worker-pool",
        severity="info",
        title="4 ray::IDLE workers are Ray's warm pool",
        summary="This is expected.",
        remedy="Nothing.",
    )
    error = Evidence("hosts/host-0/logs/dashboard.log", 88, "ERROR head.py:12 -- Failed to reach port 4317")
    zombies.table = [("Parent", "Zombies"), ("ray start --block", "40")]
    return Report(
        verdict=f"Job train-7 failed after 41 min: {crash.title}. The other run, prepare, succeeded.",
        runs=[
            RunSummary(name="prepare", outcome="succeeded", ended="2026-03-01T12:58:00Z"),
            RunSummary(
                name="train-7",
                outcome="failed",
                cause="F1",
                ended="2026-03-01T13:41:31Z",
                progress="step 212",
            ),
        ],
        cluster=ClusterSummary(
            live=True,
            collected_at="2026-03-01T14:00:00Z",
            ray_version="2.60.0",
            python_version="3.11.7",
            system="Debian 12",
            nodes_alive=2,
            nodes_dead=1,
            resources={"CPU": 16, "GPU": 1},
        ),
        findings=[crash, failed_job, zombies, pool],
        unexplained=[Unexplained("Failed to reach port <n>", 7, [error])],
        stack_groups=[
            StackGroup(
                count=1,
                who=["Trainer (pid 415 on 10.0.0.2)"],
                frames=["load (data.py:8)", "step (train.py:29)"],
                odd_one_out="7 peers wait in all_reduce (c10d.py:2050)",
            ),
            StackGroup(
                count=7,
                who=[f"Trainer (pid {pid} on 10.0.0.1)" for pid in range(420, 427)],
                frames=["step (train.py:40)"],
                inside="all_reduce (c10d.py:2050)",
            ),
        ],
        not_checked=[
            NotChecked("actor-deadlock", "the input has no cluster/tasks.json", "cluster/tasks.json"),
            NotChecked("oom-kernel", "the input has no kernel log", "kernel log"),
            NotChecked("clock-skew", "only one host was reached"),
        ],
        gaps=[
            Gap("kernel log on host-0", "permission denied"),
            Gap("kernel log on host-1", "permission denied"),
        ],
    )


def large_report(count=500, nodes=100):
    """One cause with 200 consequences, then findings that stand alone."""
    report = small_report()
    rules = ("worker-died", "object-lost", "oom-kernel", "gpu-oom")
    report.findings = [
        finding(
            f"F{n}",
            rule=rules[n % 4],
            severity="error" if n <= 300 else "warning" if n <= 450 else "info",
            title=f"Actor Shard{n} died on {address(n % nodes)}",
            summary="Its worker exited without a trace, a moment after the node ran short of memory. " * 2,
            remedy="Give the actor more memory with `memory=`, or run fewer on each node.",
            nodes=[address(n % nodes)],
            caused_by="F1" if 1 < n <= 201 else None,
            first_seen=f"2026-03-01T13:{20 + n * 7 % 37}:{n % 60:02}Z",
            evidence=report.findings[0].evidence,
        )
        for n in range(1, count + 1)
    ]
    report.cluster.nodes_alive = nodes - 1
    return report


def report_saying(text):
    """A report with `text` wherever the input could have put it."""
    evidence = [Evidence(text, 1, text)]
    words = {"title": text, "summary": text, "remedy": text, "nodes": [text], "evidence": evidence}
    words |= {"known_issues": [KnownIssue(text, text, text)], "details": {"signature": text}}
    words |= {"run": text, "table": [(text, text), (text, text)]}
    return Report(
        verdict=text,
        runs=[RunSummary(name=text, outcome="failed", cause="F1", progress=text)] * 2,
        cluster=ClusterSummary(ray_version=text, python_version=text, system=text),
        findings=[finding(**words), finding("F2", caused_by="F1", **words), finding("F3", **words)],
        unexplained=[Unexplained(text, 2, evidence), Unexplained(text, 1)],
        not_checked=[NotChecked("clock-skew", text)],
        gaps=[Gap(text, text)],
        stack_groups=[StackGroup(count=2, who=[text], frames=[text, text], inside=text, odd_one_out=text)],
    )
