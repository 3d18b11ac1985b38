"""Choose the one or two commands that would show most beyond a report."""

from collections.abc import Iterator, Sequence

from raydoctor.diagnosis.model import Finding, Report
from raydoctor.report import outline
from raydoctor.report.command_line import command_line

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
    flags = {
        flag: [w for value in values for w in (flag, value)] for flag, values in report.narrowed_by.items()
    }
    scope = [*flags.get("--job", ()), *flags.get("--node", ())]
    # A finding's id depends on all the flags, and `logs` takes neither `--rule` nor `--ignore`.
    numbering = None if flags.keys() & {"--rule", "--ignore"} else [*scope, *flags.get("--since", ())]

    def commands() -> Iterator[list[str]]:
        if trees := outline.main_trees(report):
            yield from _for_finding(trees[0].cause, inputs, scope, numbering)
        if outline.may_hang(report):
            yield ["show", "stacks", *inputs, *scope]
        if any("/profiles/" in cited.file for finding in report.findings for cited in finding.evidence):
            yield ["show", "profile", *inputs, *scope]
        if report.cluster.recognized:
            yield ["logs", *inputs, "--errors", *scope]
        if "--job" in flags:
            yield ["logs", *inputs, *scope]

    return list(dict.fromkeys(command_line(["raydoctor", *words]) for words in commands()))[:2]


def commands_for_a_reader(report: Report) -> list[str]:
    """For a report that is passed on: the input's path is of no use there, and may hold a user's name."""
    return next_commands(report, ["BUNDLE.zip"] if report.cluster.collected_at else [])


def _for_finding(
    finding: Finding, inputs: Sequence[str], scope: list[str], numbering: list[str] | None
) -> Iterator[list[str]]:
    if finding.exception and numbering is not None:
        yield ["show", finding.id, *inputs, *numbering]
    if finding.rule == "oom-ray-monitor":
        yield ["show", "memory", *inputs, *scope]
    for cited in finding.evidence:
        if topic := next((topic for part, topic in _TOPICS.items() if part in cited.file), None):
            yield ["show", topic, *inputs, *scope]
        elif cited.line and not cited.file.endswith((".json", "metrics.txt")):
            around = [outline.place(cited)] if numbering is None else [finding.id, *numbering]
            yield ["logs", *inputs, "--around", *around]
