"""Render the report as a GitHub comment that always fits GitHub's size limit."""

from collections.abc import Iterable, Iterator

from raydoctor import __version__
from raydoctor.diagnosis.model import Finding, Report
from raydoctor.logs.evidence import Evidence
from raydoctor.phrases import plural, shorten
from raydoctor.report import github_markdown as gfm
from raydoctor.report import outline
from raydoctor.report.next_commands import commands_for_a_reader

_CAUSES_IN_FULL = 15
_CONSEQUENCES_IN_FULL = 5
_IN_THE_VERDICT = 8
_TABLE_ROWS = 20
_UNEXPLAINED = 10
_STACK_GROUPS = 8
_EVIDENCE_BYTES = 5000


def render_markdown(report: Report, limit: int = gfm.MAX_BODY) -> str:
    """Return at most `limit` bytes. Each section has a fixed share, and the findings get the rest."""
    opening = _fitting(_verdict(report), limit // 8)
    closing = [
        *_fitting(_unexplained(report), limit // 8),
        *_fitting(_stacks(report), limit // 8),
        *_fitting(_limits(report), limit // 8),
        *_fitting(_commands(report), limit // 16),
        f"<sub>Made by raydoctor {__version__}</sub>",
    ]
    room = limit - _size([*opening, *closing]) - 1
    return "\n\n".join([*opening, *_findings(report, room), *closing]) + "\n"


def _verdict(report: Report) -> Iterator[str]:
    verdict = outline.verdict(report)
    yield f"**{gfm.prose(verdict.headline, 1000)}**"
    if verdict.caveat:
        yield gfm.prose(verdict.caveat)
    if report.narrowed_by:
        yield gfm.prose(outline.narrowing(report))
    if environment := outline.environment(report.cluster):
        yield gfm.prose(" · ".join(environment))
    if runs := outline.run_table(report):
        yield gfm.table(runs)
    if len(trees := outline.main_trees(report)) > 1:
        yield "\n".join(_row(tree.cause) for tree in outline.featured(trees, _IN_THE_VERDICT))


def _findings(report: Report, room: int) -> list[str]:
    trees = outline.featured(outline.main_trees(report), _CAUSES_IN_FULL)
    wanted = [finding for tree in trees for finding in tree.findings[: 1 + _CONSEQUENCES_IN_FULL]]
    blocks = _fitting((_finding(report, finding) for finding in wanted), room * 4 // 5)
    if rest := outline.others(report, wanted[: len(blocks)]):
        overview = f"{outline.tally(rest)}: {gfm.prose(outline.by_rule(rest), 500)}"
        rows = _fitting(map(_row, rest), room - _size([*blocks, overview]) - 200)
        unlisted = [f"- and {len(rest) - len(rows):,} more"] if len(rows) < len(rest) else []
        listed = gfm.folded("Titles", "\n".join([*rows, *unlisted]))
        blocks += [f"### {plural(len(rest), 'more finding')}" if trees else "### Notes", overview, listed]
    return blocks


def _finding(report: Report, finding: Finding) -> str:
    cause = [f"caused by {finding.caused_by}"] if finding.caused_by else []
    blocks = [
        f"{'####' if cause else '###'} {finding.id} {finding.severity}: {gfm.prose(finding.title, 300)}",
        " · ".join(
            [gfm.code(finding.rule), *map(gfm.prose, [*cause, *outline.circumstances(report, finding)])]
        ),
        gfm.paragraphs(finding.summary),
        gfm.table(finding.table[:_TABLE_ROWS]),
        finding.remedy and gfm.paragraphs(finding.remedy, lead="**What to do:**"),
        *(
            f"**Known issue:** {gfm.link(issue.url)} {gfm.prose(outline.issue_remark(issue))}".rstrip()
            for issue in finding.known_issues
        ),
        finding.evidence and gfm.folded("Evidence", _evidence(finding.evidence)),
    ]
    return "\n\n".join(block for block in blocks if block and isinstance(block, str))


def _evidence(evidence: list[Evidence]) -> str:
    lines = []
    for places, items in outline.passages(evidence[:8]):
        lines += [shorten(places, 300), *("    " + shorten(item.text, 600) for item in items)]
    return gfm.fenced("\n".join(_fitting(lines, _EVIDENCE_BYTES)))


def _row(finding: Finding) -> str:
    cause = f" (caused by {finding.caused_by})" if finding.caused_by else ""
    return f"- **{finding.id} {finding.severity}:** {gfm.prose(finding.title, 200)}{cause}"


def _unexplained(report: Report) -> Iterator[str]:
    if report.unexplained:
        yield f"### {plural(len(report.unexplained), 'kind')} of error that no rule explains"
    for error in report.unexplained[:_UNEXPLAINED]:
        where = f" in {gfm.code(shorten(outline.place(error.evidence[0]), 300))}" if error.evidence else ""
        text = error.evidence[0].text if error.evidence else error.template
        yield f"Seen {plural(error.count, 'time')}{where}:\n\n{gfm.fenced(shorten(text, 600))}"


def _stacks(report: Report) -> Iterator[str]:
    if report.stack_groups:
        yield "### Stacks: where the processes were"
    for group in report.stack_groups[:_STACK_GROUPS]:
        where = f"**{plural(group.count, 'process', 'processes')}** {gfm.prose(outline.position(group))}"
        odd = f" **The odd one out:** {gfm.prose(group.odd_one_out, 400)}." if group.odd_one_out else ""
        frames = gfm.fenced("\n".join(shorten(frame, 150) for frame in group.frames))
        yield f"{where}: {gfm.prose(outline.members(group, 3))}{odd}\n\n{gfm.folded('Frames', frames)}"
    if rest := report.stack_groups[_STACK_GROUPS:]:
        yield f"And {plural(len(rest), 'more group')}."


def _limits(report: Report) -> Iterator[str]:
    for heading, lines in (("Not read", outline.gaps(report)), ("Not checked", outline.not_checked(report))):
        if lines:
            yield f"### {heading}\n\n" + "\n".join(f"- {gfm.prose(line, 500)}" for line in lines)


def _commands(report: Report) -> Iterator[str]:
    if commands := commands_for_a_reader(report):
        yield "To see more:\n\n" + gfm.fenced("\n".join(commands))


def _fitting(blocks: Iterable[str], room: int) -> list[str]:
    """Return the first blocks that fit into `room` bytes."""
    kept = []
    for block in blocks:
        room -= _size([block])
        if room < 0:
            break
        kept.append(block)
    return kept


def _size(blocks: list[str]) -> int:
    return sum(gfm.size(block) + 2 for block in blocks)
