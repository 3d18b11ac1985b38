"""Choose the one or two commands that would show most beyond a report."""

import shlex
from collections.abc import Iterator, Sequence

from raydoctor.diagnosis.model import Finding, Report
from raydoctor.report import outline

# A finding that cites such a file has more in that topic.
_TOPICS = {
    "/stacks/": "stacks",
    "/profiles/": "profile",
    "cluster/objects.json": "memory",
    "history/processes.json": "memory",
    "/packages.txt": "packages",
    "cluster/tasks.json": "tasks",
    "cluster/actors.json": "actors",
    "cluster/nodes.json": "nodes",
}


def next_commands(report: Report, inputs: Sequence[str]) -> list[str]:
    """`inputs` name the input. Standard input cannot be read again, so it gets no commands."""
    if not inputs or "-" in inputs:
        return []
    flags = report.narrowed_by
    scope = [word for flag in ("--job", "--node") for value in flags.get(flag, ()) for word in (flag, value)]
    since = [word for value in flags.get("--since", ()) for word in ("--since", value)]
    trees = outline.main_trees(report)
    # These flags renumber the findings, and the other commands do not take them.
    is_numbered = not flags.keys() & {"--rule", "--ignore"}
    commands = list(_for_finding(trees[0].cause, is_numbered)) if trees else []
    commands += [["show", "stacks"]] * any(group.odd_one_out for group in report.stack_groups)
    commands += [["show", "profile"]] * any(
        "/profiles/" in e.file for f in report.findings for e in f.evidence
    )
    commands += [["logs", "--errors"]] * bool(commands or report.cluster.recognized)
    lines = []
    for name, what, *rest in commands:
        words = [name, what, *inputs] if name == "show" else [name, *inputs, what, *rest]
        names_finding = (rest or [what])[0].startswith("F")
        narrowing = [] if rest and not names_finding else scope + since * names_finding
        lines.append(shlex.join(["raydoctor", *words, *narrowing]))
    return list(dict.fromkeys(lines))[:2]


def commands_for_a_reader(report: Report) -> list[str]:
    """For a report that is passed on: the input's path is of no use there, and may hold a user's name."""
    return next_commands(report, ["BUNDLE.zip"] if report.cluster.collected_at else [])


def _for_finding(finding: Finding, is_numbered: bool) -> Iterator[list[str]]:
    if finding.exception and is_numbered:
        yield ["show", finding.id]
    if finding.rule == "oom-ray-monitor":
        yield ["show", "memory"]
    for cited in finding.evidence:
        if topic := next((topic for part, topic in _TOPICS.items() if part in cited.file), None):
            yield ["show", topic]
        elif cited.line and not cited.file.endswith((".json", "metrics.txt")):
            yield ["logs", "--around", finding.id if is_numbered else outline.place(cited)]
