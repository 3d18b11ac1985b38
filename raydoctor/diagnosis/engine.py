"""Run the rules on the facts, and build the report."""

from collections import defaultdict
from collections.abc import Collection
from dataclasses import replace

from raydoctor.diagnosis.causes import link_causes
from raydoctor.diagnosis.findings import finding_of
from raydoctor.diagnosis.groups import Group, group_occurrences, in_order
from raydoctor.diagnosis.model import Finding, NotChecked, Report
from raydoctor.diagnosis.occurrences import Locator, Occurrence
from raydoctor.diagnosis.overview import gaps, summarize, summarize_run
from raydoctor.diagnosis.run_causes import choose_causes
from raydoctor.diagnosis.scope import Scope
from raydoctor.diagnosis.scope_filter import ScopeFilter
from raydoctor.diagnosis.severity import mark_harmless
from raydoctor.diagnosis.unexplained import unexplained
from raydoctor.diagnosis.verdict import main_run, verdict_without_run, write_verdict
from raydoctor.facts.base import Absent, Facts, Missing
from raydoctor.facts.processes.job_stacks import stacks_of_jobs
from raydoctor.facts.processes.stack_groups import stack_groups
from raydoctor.facts.runs.apart import runs_apart
from raydoctor.facts.runs.merged import runs
from raydoctor.facts.runs.model import Ending, Run
from raydoctor.phrases import listing
from raydoctor.rules.base import Observation
from raydoctor.rules.catalogue import Catalogue, Rule

# Where this many runs besides the main one had the same fault, it is one finding.
_RUNS_TO_MERGE = 3


def diagnose(
    facts: Facts,
    catalogue: Catalogue,
    scope: Scope | None = None,
    only: Collection[str] = (),
    ignore: Collection[str] = (),
) -> Report:
    """Return the report on `facts`, which must have been made with `catalogue.patterns`.

    Every rule runs, however the report is narrowed: what is left out may still be the cause of what is shown.
    """
    shown = {
        rule_id for rule_id in catalogue.rules if rule_id not in ignore and (not only or rule_id in only)
    }
    locator, not_checked = Locator(facts), list[NotChecked]()
    observed = [(rule, o) for rule in catalogue.rules.values() for o in _run(rule, facts, not_checked)]
    occurrences = _without_fallbacks(_without_weak(locator.locate(observed)))
    mark_harmless(facts, occurrences)
    link_causes(occurrences)
    groups = group_occurrences(occurrences)
    causes = choose_causes(runs(facts).all, groups)
    direct = {cause.group for cause in causes.values()}
    groups = [group for group in groups if not group.lead.rule.is_generic or group in direct]
    # A warning is worth showing beside a log that merely stops, but did not stop it.
    causes = {
        r: c for r, c in causes.items() if r.ending is not Ending.UNKNOWN or c.group.severity == "error"
    }

    scope_filter = ScopeFilter(facts, locator, scope or Scope(), occurrences)
    visible = {g: [o for o in g.occurrences if o.rule.id in shown and scope_filter.holds(o)] for g in groups}
    shown_runs = [run for run in runs(facts).all if scope_filter.holds_run(run)]
    main = main_run([run for run in shown_runs if scope_filter.names(run)] or shown_runs, causes)
    cause = causes[main].group if main in causes else None
    findings = _findings(facts, visible, main, cause and cause.root)
    job_ids = {name for run in shown_runs if scope_filter.names(run) for name in run.ids}
    report = Report(
        runs=[
            summarize_run(facts, run, findings.get(causes[run].fault) if run in causes else None)
            for run in shown_runs
        ],
        cluster=summarize(facts, has_findings=any(not group.lead.rule.is_generic for group in groups)),
        findings=sorted({id(f): f for f in findings.values()}.values(), key=lambda f: int(f.id[1:])),
        unexplained=[] if only else unexplained(facts, observed, groups, scope_filter),
        checked=sorted(shown - {entry.rule for entry in not_checked}),
        not_checked=[entry for entry in not_checked if entry.rule in shown],
        stack_groups=stacks_of_jobs(facts, job_ids) if scope and scope.jobs else stack_groups(facts),
        gaps=gaps(facts),
        only_rules=sorted(only),
        narrowed_by=(scope or Scope()).as_flags(only, ignore),
    )
    report.verdict = (
        write_verdict(facts, report, shown_runs, main, causes)
        if main
        else verdict_without_run(facts, report, findings, runs(facts).all)
    )
    return report


def _run(rule: Rule, facts: Facts, not_checked: list[NotChecked], is_whole: bool = True) -> list[Observation]:
    observations: list[Observation] = []
    checks, reasons = rule.checks, list[Missing]()
    facts.partial.clear()
    for check in checks:
        try:
            observations += check(facts)
        except Missing as missing:
            reasons.append(missing)
        except Exception as error:
            not_checked.append(NotChecked(rule.id, f"the rule crashed: {error!r}", attempted=True))
    if is_whole and any(_spans_runs(facts, o) for o in observations) and runs_apart(facts):
        observations = [o for own in runs_apart(facts).values() for o in _run(rule, own, [], False)]
    if reasons and len(reasons) == len(checks):
        lacking = reasons[0].source if isinstance(reasons[0], Absent) else None
        not_checked.append(NotChecked(rule.id, str(reasons[0]), lacking))
    elif facts.partial:
        not_checked.append(
            NotChecked(rule.id, f"checked only in part: {listing(sorted(facts.partial))}", attempted=True)
        )
    return observations


def _spans_runs(facts: Facts, observation: Observation) -> bool:
    cited = () if observation.run else (*observation.evidence, *observation.repeats)
    return len({runs(facts).of(each.file, each.position) for each in cited} - {None}) > 1


def _without_fallbacks(occurrences: list[Occurrence]) -> list[Occurrence]:
    cited = {
        evidence.source
        for occurrence in occurrences
        if not occurrence.observation.fallback and not occurrence.rule.is_generic
        for evidence in (*occurrence.observation.evidence, *occurrence.observation.repeats)
    }

    def is_covered(observation: Observation) -> bool:
        return any(e.source in cited for e in (*observation.evidence[:1], *observation.repeats))

    return [o for o in occurrences if not (o.observation.fallback and is_covered(o.observation))]


def _without_weak(occurrences: list[Occurrence]) -> list[Occurrence]:
    strong = [o for o in occurrences if not o.observation.weak and not o.rule.is_generic]
    explained = {(o.file, o.run) for o in strong if o.observation.severity == "error"}
    return [o for o in occurrences if not (o.observation.weak and (o.file, o.run) in explained)]


def _findings(
    facts: Facts, visible: dict[Group, list[Occurrence]], main: Run | None, first: Group | None
) -> dict[Group, Finding]:
    """Return the finding of each group, in the report's order. Only its visible occurrences are described."""
    alike = defaultdict(list)
    for group in filter(visible.get, visible):
        chain = tuple(each.key for each in (group, *group.ancestors()))
        alike[group if group.run in (None, main) else (chain, group.severity)].append(group)
    # Several groups may be shown as one, which takes its place in the graph from the latest of them.
    narrowed: dict[Group, Group] = {}
    for same in alike.values():
        for merged in [same[::-1]] if len(same) >= _RUNS_TO_MERGE else [[group] for group in same]:
            members = [occurrence for group in merged for occurrence in visible[group]]
            narrowed |= dict.fromkeys(merged, replace(merged[0], occurrences=members))
    whole = {shown: group for group, shown in reversed(narrowed.items())}
    for shown, group in whole.items():
        shown.cause = next((narrowed[cause] for cause in group.ancestors() if cause in narrowed), None)
    findings: dict[Group, Finding] = {}
    for number, shown in enumerate(in_order(list(whole)[::-1], first and narrowed.get(first)), 1):
        finding = findings[shown] = finding_of(facts, shown, whole[shown])
        finding.id, finding.caused_by = f"F{number}", findings[shown.cause].id if shown.cause else None
    return {group: findings[shown] for group, shown in narrowed.items()}
