"""Decide what a report says and in what order. The renderers of all formats only lay it out."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from itertools import groupby
from math import inf

from msgspec import Struct

from raydoctor.diagnosis.model import SEVERITY_RANK, ClusterSummary, Finding, KnownIssue, NotChecked, Report
from raydoctor.errors import RaydoctorError
from raydoctor.facts.gpus.rank_dumps import RANK_DUMPS
from raydoctor.facts.hosts.setup import CHECK_RESULTS
from raydoctor.facts.processes.stack_groups import StackGroup
from raydoctor.logs.evidence import Evidence
from raydoctor.phrases import listing, plural, shorten
from raydoctor.rules.base import Severity

_NOUNS: dict[Severity, str] = {"error": "error", "warning": "warning", "info": "note"}
_FEATURED_PER_RULE = 2
_MAX_REASONS = 6
_MAX_RUNS = 10


class Verdict(Struct, frozen=True):
    headline: str
    # A severity, else "clear" if all is known to be well, else "unknown".
    tone: str
    caveat: str = ""


class CauseTree(Struct):
    """A root cause and its consequences, with each cause before the findings that it led to."""

    cause: Finding
    consequences: list[Finding] = []

    @property
    def findings(self) -> list[Finding]:
        return [self.cause, *self.consequences]


def cause_trees(report: Report) -> list[CauseTree]:
    found: list[CauseTree] = []
    tree_of: dict[str | None, CauseTree] = {}
    for finding in report.findings:
        if tree := tree_of.get(finding.caused_by):
            tree.consequences.append(finding)
        else:
            found.append(tree := CauseTree(finding))
        tree_of[finding.id] = tree
    return found


def main_trees(report: Report) -> list[CauseTree]:
    """Leave out lone notes, unless they are the answer: there is no run, or `--rule` asked for them."""
    keeps_notes = not report.runs or report.only_rules
    return [
        tree
        for tree in cause_trees(report)
        if keeps_notes or any(f.severity != "info" for f in tree.findings)
    ]


def featured(every: list[CauseTree], limit: int) -> list[CauseTree]:
    """Choose the causes to show in full. Each rule's first two are chosen before any rule's third."""
    seen: Counter[str] = Counter()
    repeats = []
    for tree in every:
        seen[tree.cause.rule] += 1
        repeats.append(seen[tree.cause.rule] > _FEATURED_PER_RULE)
    chosen = sorted(range(len(every)), key=repeats.__getitem__)[:limit]
    return [every[index] for index in sorted(chosen)]


def finding_by_id(report: Report, wanted: str) -> Finding:
    for finding in report.findings:
        if finding.id == wanted.upper():
            return finding
    known = f"The last is {report.findings[-1].id}" if report.findings else "It has none"
    raise RaydoctorError(f"The report has no finding {wanted}. {known}. Give the flags that `analyze` had.")


def others(report: Report, shown: Iterable[Finding]) -> list[Finding]:
    ids = {finding.id for finding in shown}
    return [finding for finding in report.findings if finding.id not in ids]


def tally(findings: Iterable[Finding]) -> str:
    """Return a phrase such as "2 errors and 1 warning"."""
    counts = Counter(finding.severity for finding in findings)
    return listing(plural(counts[severity], noun) for severity, noun in _NOUNS.items() if counts[severity])


def verdict(report: Report) -> Verdict:
    """Return the report's verdict, with a colour for it and a line on how much else there is."""
    outcomes = {run.outcome for run in report.runs}
    if alarms := [finding for finding in report.findings if finding.severity != "info"]:
        worst = min((finding.severity for finding in alarms), key=SEVERITY_RANK.__getitem__)
        causes = sum(any(f.severity != "info" for f in tree.findings) for tree in cause_trees(report))
        traced = f", traced to {plural(causes, 'cause')}" if causes < len(alarms) else ""
        return Verdict(report.verdict, worst, f"Found {tally(alarms)}{traced}." if len(alarms) > 1 else "")
    if report.narrowed_by.keys() - {"--job"} or "failed" in outcomes:
        return Verdict(report.verdict, "error" if "failed" in outcomes else "unknown")
    if may_hang(report):
        return Verdict(
            report.verdict, "unknown", "If the job hangs, start with the odd one out, under Stacks."
        )
    limits = []
    if unchecked := {entry.rule for entry in _relevant_not_checked(report)}:
        limits.append(f"{plural(len(unchecked), 'rule')} could not be checked")
    if report.gaps:
        limits.append(f"{plural(len(report.gaps), 'source')} could not be read in full")
    if outcomes == {"succeeded"}:
        return Verdict(report.verdict, "clear")
    if limits:
        return Verdict(report.verdict, "unknown", f"{listing(limits)}, so a fault may have gone unseen.")
    is_well = report.cluster.live and not report.unexplained and outcomes <= {"succeeded", "running"}
    return Verdict(report.verdict, "clear" if is_well else "unknown")


def may_hang(report: Report) -> bool:
    """Return whether a process stands out from its peers. If every run has ended, it is another job's."""
    is_over = report.runs and all(run.outcome not in ("running", "unknown") for run in report.runs)
    return not is_over and any(group.odd_one_out for group in report.stack_groups)


def narrowing(report: Report) -> str:
    flags = (f"`{flag} {shorten(v, 80)}`" for flag, values in report.narrowed_by.items() for v in values)
    return f"Narrowed by {listing(flags, 8)}, so other faults may be left out."


def nothing_found(report: Report) -> str:
    if not report.cluster.recognized:
        return "No line was recognised as Ray's output, so the lack of findings says nothing."
    return (
        "No rule found a fault"
        + ", but the input has errors that none explains" * bool(report.unexplained)
        + "."
    )


def run_table(report: Report) -> list[tuple[str, ...]]:
    """Return a header and a row for each run, if there are several. Runs with a cause are kept first."""
    if len(report.runs) < 2:
        return []
    kept = sorted(report.runs, key=lambda run: bool(run.cause))[-_MAX_RUNS:]
    rows = [
        (
            shorten(run.name, 40),
            run.outcome,
            run.cause or "",
            moment(run.ended or "")[:16],
            run.progress or "",
        )
        for run in report.runs
        if any(run is other for other in kept)
    ]
    rest = (
        [(f"and {len(report.runs) - len(rows):,} more", "", "", "", "")]
        if len(report.runs) > len(rows)
        else []
    )
    table = [("Run", "Outcome", "Cause", "Ended", "Progress"), *rows, *rest]
    return list(zip(*(column for column in zip(*table, strict=True) if any(column[1:])), strict=True))


def environment(cluster: ClusterSummary) -> list[str]:
    """Return short phrases for the cluster's versions, nodes and resources."""
    nodes = None
    if cluster.nodes_alive is not None:
        dead = f" and {cluster.nodes_dead:,} dead" if cluster.nodes_dead else ""
        nodes = f"{plural(cluster.nodes_alive, 'node')} alive{dead}"
    # Log folders may be several sessions of one machine.
    elif cluster.hosts and cluster.collected_at:
        nodes = plural(len(cluster.hosts), "host")
    phrases = [
        cluster.ray_version and f"Ray {cluster.ray_version}",
        cluster.python_version and f"Python {cluster.python_version}",
        cluster.system,
        nodes,
        *(
            plural(round(n), name)
            for name in ("CPU", "GPU")
            if 1 <= (n := cluster.resources.get(name, 0)) < inf
        ),
        cluster.collected_at and f"collected {moment(cluster.collected_at)}",
    ]
    return [shorten(phrase, 100) for phrase in phrases if phrase]


def circumstances(report: Report, finding: Finding) -> list[str]:
    """Return phrases for the run, the nodes, the count and the time of a finding."""
    phrases = [
        finding.run and len(report.runs) > 1 and f"in run {shorten(finding.run, 80)}",
        finding.nodes and f"on {listing((shorten(node, 80) for node in finding.nodes), 3)}",
        finding.count > 1 and f"{'at least ' * finding.count_is_lower_bound}{finding.count:,} occurrences",
        # Of occurrences that were counted together, only the first may be dated.
        "from " * bool(finding.count > 1 and finding.first_seen and finding.first_seen == finding.last_seen)
        + period(finding.first_seen, finding.last_seen),
        finding.ongoing and "ongoing",
        finding.previous_session and "in the previous Ray session",
    ]
    return [phrase for phrase in phrases if isinstance(phrase, str) and phrase]


def moment(iso: str) -> str:
    return iso.replace("T", " ", 1).replace("Z", " UTC").replace("+00:00", " UTC")


def period(first: str | None, last: str | None) -> str:
    if not first or not last or first == last:
        return moment(first or last or "")
    end = moment(last)[11:] if first[:10] == last[:10] else moment(last)
    return f"{moment(first).removesuffix(' UTC')} to {end}"


def place(evidence: Evidence) -> str:
    return evidence.file if evidence.line is None else f"{evidence.file}:{evidence.line}"


def passages(evidence: Iterable[Evidence]) -> list[tuple[str, list[Evidence]]]:
    """Group neighbouring evidence from one file under a name such as "raylet.out:12,40"."""
    found = []
    for file, group in groupby(evidence, lambda item: item.file):
        items = sorted(group, key=lambda item: item.line or 0)
        lines = ",".join(dict.fromkeys(str(item.line) for item in items if item.line is not None))
        found.append((f"{file}:{lines}" if lines else file, items))
    return found


def issue_remark(issue: KnownIssue) -> str:
    fixed = f"Fixed in {issue.fixed_in}." if issue.fixed_in and issue.fixed_in not in issue.note else ""
    return f"{issue.note} {fixed}".strip()


def position(group: StackGroup) -> str:
    """Return a phrase such as "at `train (train.py:40)`, in `ray.get`"."""
    at, inside = (shorten(text, 200).replace("`", "'") for text in ("".join(group.frames[:1]), group.inside))
    return f"at `{at}`" + (f", in `{inside}`" if inside else "")


def members(group: StackGroup, limit: int) -> str:
    named = [shorten(name, 120) for name in group.who[:limit]]
    more = [f"{group.count - len(named):,} more"] if group.count > len(named) else []
    return listing([*named, *more], limit + 1) + "."


def by_rule(findings: Iterable[Finding]) -> str:
    """Return a phrase such as "worker-died (12) and oom-kernel (3)"."""
    counts = Counter(finding.rule for finding in findings)
    return listing((f"{rule} ({count:,})" for rule, count in counts.most_common()), 8)


def not_checked(report: Report) -> list[str]:
    """Return one line for each reason, and one for all the rules whose source is absent."""
    entries = _relevant_not_checked(report)
    absent = [entry for entry in entries if entry.lacking]
    rules_by_reason = defaultdict(list)
    for entry in entries:
        if not entry.lacking:
            rules_by_reason[shorten(entry.reason, 300)].append(entry.rule)
    lines = [f"{listing(rules)}: {reason}" for reason, rules in rules_by_reason.items()]
    if absent:
        sources = Counter(shorten(entry.lacking or "", 100) for entry in absent)
        lacking = listing((source for source, _ in sources.most_common()), 3)
        lines.insert(0, f"{listing((entry.rule for entry in absent), 3)}, for lack of: {lacking}.")
    return _capped(lines)


def _relevant_not_checked(report: Report) -> list[NotChecked]:
    """Logs and pastes never hold live state, so its absence is listed only for a live cluster."""
    # A collection is whole without what only `check` reads, and ranks leave dumps only at a hang.
    has_hung = any(finding.rule.startswith(("collective-", "train-rank-")) for finding in report.findings)
    needless = (CHECK_RESULTS,) if has_hung else (CHECK_RESULTS, RANK_DUMPS)
    expected = (entry for entry in report.not_checked if entry.lacking not in needless)
    return [entry for entry in expected if report.cluster.live or entry.attempted]


def gaps(report: Report) -> list[str]:
    sources_by_reason = defaultdict(list)
    for gap in report.gaps:
        sources_by_reason[shorten(gap.reason, 300)].append(shorten(gap.source, 120))
    return _capped([f"{listing(sources, 3)}: {reason}" for reason, sources in sources_by_reason.items()])


def _capped(lines: list[str]) -> list[str]:
    if len(lines) <= _MAX_REASONS + 1:
        return lines
    return [*lines[:_MAX_REASONS], f"{len(lines) - _MAX_REASONS:,} more reasons, which `--format json` lists"]
