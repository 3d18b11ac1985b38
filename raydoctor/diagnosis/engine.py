"""From facts to a report."""

from collections.abc import Collection

from raydoctor.diagnosis.causes import link_causes
from raydoctor.diagnosis.findings import finding_of
from raydoctor.diagnosis.groups import Group, group_occurrences, in_order
from raydoctor.diagnosis.model import Finding, NotChecked, Report
from raydoctor.diagnosis.occurrences import Occurrence, Placer
from raydoctor.diagnosis.scope import Scope
from raydoctor.diagnosis.summary import gaps, summarize
from raydoctor.diagnosis.unexplained import unexplained
from raydoctor.diagnosis.window import Window
from raydoctor.facts.base import Facts, Missing
from raydoctor.facts.processes.stack_groups import stack_groups
from raydoctor.rules.base import Observation
from raydoctor.rules.catalogue import Catalogue, Rule


def diagnose(
    facts: Facts,
    catalogue: Catalogue,
    scope: Scope | None = None,
    only: Collection[str] = (),
    ignore: Collection[str] = (),
) -> Report:
    """`facts` must have been made with `catalogue.patterns`.

    Every rule runs, however the report is narrowed: what is left out may still be the cause of what is shown.
    """
    shown = {
        rule_id for rule_id in catalogue.rules if rule_id not in ignore and (not only or rule_id in only)
    }
    placer, not_checked = Placer(facts), list[NotChecked]()
    observed = [(rule, o) for rule in catalogue.rules.values() for o in _run(rule, facts, not_checked)]
    foreign = [placer.place(rule, o) for rule, o in observed if not placer.is_own(o.subjects)]
    occurrences = _without_fallbacks(_without_weak(foreign))
    link_causes(occurrences)

    window = Window(facts, placer, scope or Scope(), occurrences)
    groups = group_occurrences(occurrences)
    visible = {g: [o for o in g.occurrences if o.rule.id in shown and window.holds(o)] for g in groups}
    findings = _findings(facts, {group: members for group, members in visible.items() if members})
    errors = [] if only else unexplained(facts, observed, window)
    return Report(
        cluster=summarize(facts, has_findings=bool(occurrences)),
        findings=findings,
        unexplained=errors,
        not_checked=[entry for entry in not_checked if entry.rule in shown],
        stack_groups=stack_groups(facts),
        gaps=gaps(facts),
    )


def _run(rule: Rule, facts: Facts, not_checked: list[NotChecked]) -> list[Observation]:
    observations: list[Observation] = []
    checks, reasons = rule.checks, []
    for check in checks:
        try:
            observations += check(facts)
        except Missing as missing:
            reasons.append(str(missing))
        except Exception as error:
            not_checked.append(NotChecked(rule.id, f"the rule crashed: {error!r}"))
    if reasons and len(reasons) == len(checks):
        not_checked.append(NotChecked(rule.id, reasons[0]))
    return observations


def _without_fallbacks(occurrences: list[Occurrence]) -> list[Occurrence]:
    cited = {
        evidence.source
        for occurrence in occurrences
        if not occurrence.observation.fallback
        for evidence in (*occurrence.observation.evidence, *occurrence.observation.repeats)
    }

    def is_covered(observation: Observation) -> bool:
        return any(e.source in cited for e in (*observation.evidence[:1], *observation.repeats))

    return [o for o in occurrences if not (o.observation.fallback and is_covered(o.observation))]


def _without_weak(occurrences: list[Occurrence]) -> list[Occurrence]:
    explained = {o.file for o in occurrences if o.observation.severity == "error" and not o.observation.weak}
    return [o for o in occurrences if not (o.observation.weak and o.file in explained)]


def _findings(facts: Facts, visible: dict[Group, list[Occurrence]]) -> list[Finding]:
    narrowed = {group: Group(members) for group, members in visible.items()}
    hidden_causes = {}
    for group, shown in narrowed.items():
        shown.cause = next((narrowed[cause] for cause in group.ancestors() if cause in narrowed), None)
        hidden_causes[shown] = None if shown.cause else group.cause
    findings: dict[Group, Finding] = {}
    for number, group in enumerate(in_order(list(narrowed.values())), 1):
        finding = findings[group] = finding_of(facts, group, hidden_causes[group])
        finding.id = f"F{number}"
        finding.caused_by = findings[group.cause].id if group.cause else None
    return list(findings.values())
