"""Fill in the fields of Ray's and KubeRay's bug forms."""

from collections.abc import Mapping

from msgspec import Struct

from raydoctor.diagnosis.model import SEVERITY_RANK, Finding, Report
from raydoctor.phrases import shorten
from raydoctor.report import github_markdown as gfm
from raydoctor.report import outline
from raydoctor.report.issue.versions import IssueVersions
from raydoctor.report.markdown import render_markdown
from raydoctor.report.safe_text import one_line
from raydoctor.rules.catalogue import Nature

YOURS = "YOURS TO WRITE"

# The other fields, and the user's own words, share GitHub's one limit with the diagnosis.
_DIAGNOSIS_LIMIT = gfm.MAX_BODY * 2 // 3
_MAX_TITLE = 120
# By how a rule's id starts.
_COMPONENTS = {
    "serve-": "Serve",
    "data-": "Data",
    "train-": "Train",
    "tune-": "Tune",
    "dashboard-": "Dashboard",
    "job-": "Jobs",
    "client-": "Client",
    "autoscaler-": "Autoscaler",
    "node-idle-": "Autoscaler",
    "node-launch-": "Autoscaler",
    "node-setup-": "Autoscaler",
}


class Form(Struct, frozen=True):
    repository: str
    # What the issue is about.
    lead: Finding | None
    title: str
    # Markdown, by the field's label.
    fields: dict[str, str]


def lead_finding(report: Report, natures: Mapping[str, Nature]) -> Finding | None:
    """Choose the finding to file: among the causes of the worst findings, the first that may be a Ray bug."""

    def rank(tree: outline.CauseTree) -> int:
        return min(SEVERITY_RANK[finding.severity] for finding in tree.findings)

    alarming = [tree for tree in outline.cause_trees(report) if rank(tree) < SEVERITY_RANK["info"]]
    alarming.sort(key=lambda tree: (rank(tree), natures[tree.cause.rule] != "ray"))
    return alarming[0].cause if alarming else None


def ray_form(report: Report, lead: Finding | None, versions: IssueVersions) -> Form:
    rule = lead.rule if lead else ""
    component = next((name for start, name in _COMPONENTS.items() if rule.startswith(start)), "Core")
    cluster = report.cluster
    known = {"Ray": cluster.ray_version, "Python": cluster.python_version, "OS": cluster.system}
    fields = {
        "What happened + What you expected to happen": _what_happened(report),
        "Versions / Dependencies": _bullets({**known, **versions.optional}),
        "Reproduction script": _reproduction("the shortest script that shows the problem"),
        "Issue Severity": _yours("choose Low, Medium or High from the list"),
    }
    return Form("ray-project/ray", lead, _title(component, lead), fields)


def kuberay_form(report: Report, lead: Finding | None, versions: IssueVersions) -> Form:
    cluster = report.cluster
    others = {name: version for name, version in versions.optional.items() if name != "KubeRay"}
    known = {"Kubernetes version and provider": None, "Python": cluster.python_version, "OS": cluster.system}
    fields = {
        "Search before asking": _yours("tick the box once you have tried the search above"),
        "KubeRay Component": _yours("choose from the list; ray-operator manages clusters, jobs and services"),
        "KubeRay Version": _plain(versions.kuberay) or _yours("the tag of the operator's image"),
        "Ray Version": _plain(cluster.ray_version) or _yours("what `ray --version` prints"),
        "Environment": _bullets({**known, **others}),
        "What happened + What you expected to happen": _what_happened(report),
        "Reproduction script": _reproduction("the RayCluster, RayJob or RayService YAML, without secrets"),
        "Anything else": _yours("how often it happens, and what you have tried"),
    }
    return Form("ray-project/kuberay", lead, _title("Bug", lead), fields)


def _title(prefix: str, lead: Finding | None) -> str:
    subject = one_line(lead.title).replace("`", "") if lead else f"{YOURS}: the problem in one line"
    return shorten(f"[{prefix}] {subject}", _MAX_TITLE)


def _what_happened(report: Report) -> str:
    diagnosis = render_markdown(report, _DIAGNOSIS_LIMIT).rstrip()
    return f"{_yours('what you were doing, and what you expected to happen')}\n\n{diagnosis}"


def _reproduction(what: str) -> str:
    return _yours(f"{what}, and the commands that run it")


def _bullets(values: dict[str, str | None]) -> str:
    return "\n".join(
        f"- {name}: {gfm.code(shorten(value, 200)) if value else _yours('not in the input')}"
        for name, value in values.items()
    )


def _plain(value: str | None) -> str:
    return gfm.prose(value or "", 100)


def _yours(what: str) -> str:
    return f"[{YOURS}: {what}]"
