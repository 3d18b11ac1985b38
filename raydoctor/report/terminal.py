"""Render the report for a terminal or a pipe."""

import sys
from collections.abc import Sequence
from typing import TextIO

from raydoctor.diagnosis.model import Finding, Report
from raydoctor.facts.processes.stack_groups import StackGroup
from raydoctor.phrases import plural, shorten
from raydoctor.report import outline
from raydoctor.report.next_commands import next_commands
from raydoctor.report.outline import CauseTree
from raydoctor.report.safe_text import one_line
from raydoctor.report.terminal_page import Page

_STYLES = {
    "error": "bold red",
    "warning": "bold yellow",
    "info": "bold blue",
    "clear": "bold green",
    "unknown": "bold",
}
_CAUSES_IN_FULL = 8
_CONSEQUENCES_IN_FULL = 3
_LISTED = 12
_TABLE_ROWS = 13
_UNEXPLAINED = 5
_STACK_GROUPS = 5
_MAX_PROSE = 3000


def print_report(
    report: Report, file: TextIO | None = None, inputs: Sequence[str] = (), *, plain: bool = False
) -> None:
    """With the names of its `inputs`, the report ends with the commands that would show more of them."""
    page = Page(file, plain=plain)
    trees = outline.featured(outline.main_trees(report), _CAUSES_IN_FULL)
    rest = outline.others(report, (finding for tree in trees for finding in tree.findings))
    _verdict(page, report, trees, len(rest))
    for tree in trees:
        _tree(page, report, tree)
    if rest:
        _heading(page, f"{plural(len(rest), 'more finding')}: {outline.tally(rest)}" if trees else "Notes")
        _list(page, rest, 2, _LISTED)
        page.prose("`--rule ID` shows one rule's findings, and `-o report.html` all of them.", 2, "dim")
    _unexplained(page, report)
    _stacks(page, report.stack_groups)
    _limits(page, report)
    if commands := next_commands(report, inputs):
        _heading(page, "To see more")
        for command in commands:
            page.line((command, "cyan"), indent=2)
    page.print()


def _verdict(page: Page, report: Report, trees: list[CauseTree], unfeatured: int) -> None:
    verdict = outline.verdict(report)
    page.prose(verdict.headline, style=_STYLES[verdict.tone])
    page.prose(verdict.caveat)
    if runs := outline.run_table(report):
        page.blank()
        page.table(runs, 2)
        page.blank()
    if len(trees) > 1:
        width = _label_width([tree.cause for tree in trees])
        for tree in trees:
            led_to = f" (led to {len(tree.consequences):,} more)" if tree.consequences else ""
            page.prose(_title(tree.cause) + led_to, 2, label=_label(tree.cause, width))
        if unfeatured:
            page.prose(f"and {unfeatured:,} more", 2)
        page.blank()
    page.phrases(outline.environment(report.cluster))


def _tree(page: Page, report: Report, tree: CauseTree) -> None:
    page.blank()
    page.prose("-" * page.width, style="dim")
    add_finding(page, report, tree.cause, 0, evidence=1 if tree.cause.severity == "info" else 4)
    for finding in tree.consequences[:_CONSEQUENCES_IN_FULL]:
        page.blank()
        page.prose(f"{finding.caused_by} led to:", 2, "bold")
        add_finding(page, report, finding, 4, evidence=1)
    if rest := tree.consequences[_CONSEQUENCES_IN_FULL:]:
        page.blank()
        page.prose(f"{tree.cause.id} also led to:", 2, "bold")
        _list(page, rest, 4, 5)


def add_finding(page: Page, report: Report, finding: Finding, indent: int, evidence: int | None) -> None:
    """Add a finding with this many lines of evidence. With None, nothing of it is left out."""
    is_whole = evidence is None
    limit = sys.maxsize if is_whole else _MAX_PROSE
    page.prose(_title(finding), indent, "bold", _label(finding))
    indent += 2
    page.phrases([finding.rule, *outline.circumstances(report, finding)], indent)
    page.blank()
    page.prose(shorten(finding.summary, limit), indent)
    page.blank()
    page.table(finding.table[: None if is_whole else _TABLE_ROWS], indent, whole=is_whole)
    page.blank()
    for places, items in outline.passages(finding.evidence[:evidence]):
        page.path(places, indent)
        for item in items:
            page.quote(item.text, indent, max_lines=limit if is_whole else 6 if len(items) == 1 else 4)
    page.blank()
    if finding.remedy:
        page.prose("What to do", indent, "bold green")
        page.prose(shorten(finding.remedy, limit), indent)
    for issue in finding.known_issues:
        page.blank()
        page.prose(one_line(f"Known issue: {issue.url} {outline.issue_remark(issue)}"), indent)


def _list(page: Page, findings: list[Finding], indent: int, limit: int) -> None:
    width = _label_width(findings[:limit])
    for finding in findings[:limit]:
        page.row(finding.title, indent, _label(finding, width))
    if rest := findings[limit:]:
        page.prose(f"and {len(rest):,} more: {outline.by_rule(rest)}", indent)


def _unexplained(page: Page, report: Report) -> None:
    if not report.unexplained:
        return
    _heading(page, "Errors that no rule explains")
    for error in report.unexplained[:_UNEXPLAINED]:
        times = f" ({error.count:,} times)" if error.count > 1 else ""
        page.path((outline.place(error.evidence[0]) if error.evidence else "") + times, 2)
        page.quote(error.evidence[0].text if error.evidence else error.template, 2, max_lines=4)
    if rest := report.unexplained[_UNEXPLAINED:]:
        page.prose(f"and {len(rest):,} more, which `--format json` lists", 2)


def _stacks(page: Page, groups: list[StackGroup]) -> None:
    if not groups:
        return
    _heading(page, "Stacks: where the processes were")
    for group in groups[:_STACK_GROUPS]:
        page.prose(f"{plural(group.count, 'process', 'processes')} {one_line(outline.position(group))}", 2)
        page.prose(one_line(outline.members(group, 2)), 4, "dim")
        if group.odd_one_out:
            page.prose(one_line(f"The odd one out: {shorten(group.odd_one_out, 400)}."), 4, "bold yellow")
    if rest := groups[_STACK_GROUPS:]:
        page.prose(f"and {len(rest):,} more, which `-o report.html` shows", 2)


def _limits(page: Page, report: Report) -> None:
    for heading, lines in (("Not read", outline.gaps(report)), ("Not checked", outline.not_checked(report))):
        if lines:
            _heading(page, heading)
        for line in lines:
            page.prose(one_line(line), 2, "dim", ("- ", "dim"))


def _heading(page: Page, text: str) -> None:
    page.blank()
    page.prose(text, style="bold")


def _label(finding: Finding, width: int = 0) -> tuple[str, str]:
    return f"{finding.id} {finding.severity.upper()}  ".ljust(width), _STYLES[finding.severity]


def _label_width(findings: list[Finding]) -> int:
    return max(len(_label(finding)[0]) for finding in findings)


def _title(finding: Finding) -> str:
    return one_line(shorten(finding.title, 300))
