"""From facts to a report."""

from collections import defaultdict
from collections.abc import Collection

from raydoctor.diagnosis.model import SEVERITY_RANK, ClusterSummary, Finding, Gap, NotChecked, Report
from raydoctor.diagnosis.scope import Scope
from raydoctor.facts.base import Facts, Missing
from raydoctor.rules.base import Observation
from raydoctor.rules.catalogue import Catalogue, Rule


def diagnose(
    facts: Facts,
    catalogue: Catalogue,
    scope: Scope | None = None,
    only: Collection[str] = (),
    ignore: Collection[str] = (),
) -> Report:
    """`facts` must have been made with `catalogue.patterns`."""
    manifest = facts.bundle.manifest
    report = Report(cluster=ClusterSummary(live=manifest.live, ray_version=manifest.ray_version))
    for rule in catalogue.rules.values():
        if rule.id in ignore or (only and rule.id not in only):
            continue
        by_key = defaultdict(list)
        for observation in _run(rule, facts, report):
            if (scope or Scope()).admits(observation, facts.clock.now):
                by_key[observation.key].append(observation)
        report.findings += [_merge(rule, group, facts) for group in by_key.values()]
    report.findings.sort(key=lambda finding: (SEVERITY_RANK[finding.severity], not finding.ongoing))
    for number, finding in enumerate(report.findings, 1):
        finding.id = f"F{number}"
    report.gaps += [Gap(o.source, o.reason) for o in manifest.sources if o.status != "ok"]
    report.gaps += [Gap(*problem) for problem in facts.problems.items()]
    return report


def _run(rule: Rule, facts: Facts, report: Report) -> list[Observation]:
    observations: list[Observation] = []
    reasons = []
    for check in rule.checks:
        try:
            observations += check(facts)
        except Missing as missing:
            reasons.append(str(missing))
        except Exception as error:
            report.not_checked.append(NotChecked(rule.id, f"the rule crashed: {error!r}"))
    if reasons and len(reasons) == len(rule.checks):
        report.not_checked.append(NotChecked(rule.id, reasons[0]))
    return observations


def _merge(rule: Rule, group: list[Observation], facts: Facts) -> Finding:
    lead = min(group, key=lambda observation: SEVERITY_RANK[observation.severity])
    times = [time for o in group for time in (o.first_seen, o.last_seen) if time]
    return Finding(
        id="",
        rule=rule.id,
        severity=lead.severity,
        title=lead.title,
        summary=lead.summary,
        remedy=lead.remedy or rule.remedy,
        nodes=sorted({node for o in group for node in o.nodes}),
        count=sum(o.count for o in group),
        first_seen=facts.clock.iso(min(times, default=None)),
        last_seen=facts.clock.iso(max(times, default=None)),
        ongoing=any(o.ongoing for o in group),
        evidence=list(dict.fromkeys(evidence for o in group for evidence in o.evidence))[:8],
        details=lead.details,
    )
