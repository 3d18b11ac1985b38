"""Summarize the cluster, each run, and the sources that could not be read."""

from collections import Counter, defaultdict

from raydoctor.diagnosis.model import ClusterSummary, Finding, Gap, RunSummary
from raydoctor.facts.base import Facts, optional
from raydoctor.facts.cluster_versions import NEWEST_TESTED_RAY, is_untested, versions
from raydoctor.facts.hosts.figures import hosts
from raydoctor.facts.ray_detection import looks_like_ray
from raydoctor.facts.runs.model import Run
from raydoctor.facts.state import tables
from raydoctor.phrases import listing


def summarize(facts: Facts, has_findings: bool) -> ClusterSummary:
    manifest, seen = facts.bundle.manifest, versions(facts)
    nodes = optional(tables.nodes, facts)
    alive = [node for node in nodes if node.alive]
    resources: Counter[str] = Counter()
    for node in alive:
        # Every node and placement group has resources of its own, which say nothing of size.
        resources.update(
            {k: v for k, v in node.resources_total.items() if ":" not in k and "_group_" not in k}
        )
    systems = [f"{host.system} {host.kernel}".strip() for host in optional(hosts, facts)]
    return ClusterSummary(
        recognized=has_findings or looks_like_ray(facts),
        live=manifest.live,
        collected_at=manifest.started_at.isoformat(timespec="seconds").replace("+00:00", "Z")
        if manifest.started_at
        else None,
        ray_version=seen.ray,
        python_version=seen.python,
        system=listing(filter(None, systems), 2) or None,
        session=manifest.session,
        nodes_alive=len(alive) if nodes else None,
        nodes_dead=len(nodes) - len(alive) if nodes else None,
        hosts=[host.name for host in manifest.hosts],
        resources={name: float(amount) for name, amount in sorted(resources.items())},
    )


def summarize_run(facts: Facts, run: Run, cause: Finding | None) -> RunSummary:
    return RunSummary(
        name=run.name,
        outcome=run.ending.outcome,
        cause=cause.id if cause else None,
        started=facts.clock.iso(run.started),
        ended=facts.clock.iso(run.ended),
        progress=str(run.counted_trials) if run.counted_trials else run.progress,
        evidence=[cited.as_reported() for cited in run.evidence],
    )


def gaps(facts: Facts) -> list[Gap]:
    """Return the sources that failed. One that failed in the same way on many hosts is listed once."""
    where: dict[tuple[str, str], list[str]] = defaultdict(list)
    for outcome in facts.bundle.manifest.sources:
        if outcome.status != "ok":
            where[outcome.source, outcome.reason or outcome.status] += [outcome.host] if outcome.host else []
    failed = [
        Gap(f"{source} on {listing(on)}" if on else source, reason) for (source, reason), on in where.items()
    ]
    if is_untested(ray := versions(facts).ray):
        reason = f"this raydoctor was tested only up to Ray {NEWEST_TESTED_RAY}, so it may miss faults"
        failed.append(Gap(f"Ray {ray}", f"{reason}; try `pip install --upgrade raydoctor`"))
    return failed + [Gap(source, reason) for source, reason in facts.problems.items()]
