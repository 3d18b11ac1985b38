"""A comparison for a terminal, for GitHub, and as JSON."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import TextIO

from raydoctor import phrases
from raydoctor.diagnosis.model import ClusterSummary, Finding
from raydoctor.diff.model import Change, Diff, FindingChange, Value
from raydoctor.report import github_markdown as gfm
from raydoctor.report import outline
from raydoctor.report.safe_text import one_line
from raydoctor.report.terminal_page import Page

_STYLES = {"new": "bold red", "grown": "bold yellow", "shrunk": "bold green", "gone": "bold green"}
_MAX_ROWS, _MAX_TEXT = 100, 200
# Seven lists of this many bytes fit in a GitHub comment.
_LIST_BYTES = gfm.MAX_BODY // 8


def print_diff(diff: Diff, file: TextIO) -> None:
    page = Page(file)
    page.prose(_headline(diff), style="bold")
    for name, side in (("A", diff.before), ("B", diff.after)):
        page.prose(_about(side), style="dim", label=(f"{name}  ", "bold"))

    def heading(text: str) -> None:
        page.blank()
        page.prose(text, style="bold")

    if changed := _changed_findings(diff):
        heading("Findings")
    for entry in changed[:_MAX_ROWS]:
        finding = _finding(entry)
        page.prose(_short(finding.title), 2, label=(f"{entry.change:<7}", _STYLES[entry.change]))
        page.prose(one_line(", ".join([finding.rule, *_remarks(entry)])), 9, "dim")
    page.prose(_more(len(changed) - _MAX_ROWS), 2)
    for title, changes in _sections(diff):
        heading(title)
        for change in changes[:_MAX_ROWS]:
            before, after, delta = _values(change)
            page.prose(f"{_short(_name(change))}: {before} -> {after} {delta}", 2, label=("- ", "dim"))
        page.prose(_more(len(changes) - _MAX_ROWS), 2)
    if diff.not_compared:
        heading("Not compared")
    for line in _not_compared(diff):
        page.prose(line, 2, "dim", ("- ", "dim"))
    page.print()


def render_markdown(diff: Diff) -> str:
    sides = (("A", diff.before), ("B", diff.after))
    blocks = [f"## {_headline(diff)}", "\n".join(f"- **{n}:** {gfm.prose(_about(s), 500)}" for n, s in sides)]
    if changed := _changed_findings(diff):
        blocks += ["### Findings", _bullets([_finding_in_markdown(entry) for entry in changed])]
    for title, changes in _sections(diff):
        blocks += [f"### {title}", _bullets([_change_in_markdown(change) for change in changes])]
    if diff.not_compared:
        blocks += ["### Not compared", "\n".join(f"- {gfm.prose(line)}" for line in _not_compared(diff))]
    return "\n\n".join(blocks) + "\n"


def _finding_in_markdown(entry: FindingChange) -> str:
    finding = _finding(entry)
    remarks = ", ".join([gfm.code(finding.rule), *map(gfm.prose, _remarks(entry))])
    return f"**{entry.change}:** {gfm.prose(finding.title, _MAX_TEXT)} ({remarks})"


def _change_in_markdown(change: Change) -> str:
    before, after, delta = _values(change)
    return f"{gfm.prose(_short(_name(change)))}: {gfm.code(before)} → {gfm.code(after)} {delta}".rstrip()


def _bullets(lines: list[str]) -> str:
    kept, room = [], _LIST_BYTES
    for line in lines[:_MAX_ROWS]:
        if (room := room - gfm.size(line) - 3) < 0:
            break
        kept.append(line)
    return "\n".join(f"- {line}" for line in (*kept, _more(len(lines) - len(kept))) if line)


def _headline(diff: Diff) -> str:
    counts = Counter(entry.change for entry in diff.findings)
    tally = ", ".join(f"{count:,} {'unchanged' if c == 'same' else c}" for c, count in counts.items())
    others = sum(len(changes) for _, changes in _sections(diff))
    if not others and not _changed_findings(diff):
        return "No differences" + (" in what could be compared" if diff.not_compared else "")
    return f"Findings: {tally or 'none in either'}; {phrases.plural(others, 'other difference')}"


def _about(side: ClusterSummary) -> str:
    if not side.recognized:
        return "nothing in it looks like Ray's output"
    return (
        phrases.shorten(one_line(", ".join(outline.environment(side))), 500) or "nothing known of the cluster"
    )


def _changed_findings(diff: Diff) -> list[FindingChange]:
    return [entry for entry in diff.findings if entry.change != "same"]


def _finding(entry: FindingChange) -> Finding:
    finding = entry.after or entry.before
    assert finding
    return finding


def _remarks(entry: FindingChange) -> Iterator[str]:
    before, after, finding = entry.before, entry.after, _finding(entry)
    both = [side for side in (before, after) if side]
    yield " -> ".join(dict.fromkeys(side.severity for side in both))
    if len(both) == 2 and both[0].count != both[1].count:
        yield "count " + " -> ".join(f"{side.count:,}{'+' * side.count_is_lower_bound}" for side in both)
    if finding.nodes:
        yield "on " + _short(phrases.listing(finding.nodes, 3))
    if not entry.checked_in_both:
        yield f"but {'A' if after else 'B'} lacks what the rule needs"


def _sections(diff: Diff) -> list[tuple[str, list[Change]]]:
    sections = {
        "Job": diff.job,
        "Nodes": diff.nodes,
        "Versions": diff.versions,
        "Packages": diff.packages,
        "Configuration": diff.configuration,
        "Counts": diff.counts,
    }
    return [(title, changes) for title, changes in sections.items() if changes]


def _name(change: Change) -> str:
    return f"{change.name} on {change.host}" if change.host else change.name


def _values(change: Change) -> tuple[str, str, str]:
    def shown(value: Value) -> str:
        if value is None or isinstance(value, str):
            return "(none)" if value is None else _short(value) or "(empty)"
        return phrases.size(value) if change.unit else f"{value:,}"

    before, after, delta = change.before, change.after, ""
    if isinstance(before, int | float) and isinstance(after, int | float):
        delta = f"({'+' if after > before else '-'}{shown(abs(after - before))})"
    return shown(before), shown(after), delta


def _not_compared(diff: Diff) -> list[str]:
    by_side = defaultdict(list)
    for entry in diff.not_compared:
        by_side[entry.missing_from].append(entry.what)
    return [
        f"{'Neither has' if side == 'both' else side + ' lacks'} {phrases.listing(whats, 20)}."
        for side, whats in by_side.items()
    ]


def _short(text: str) -> str:
    return one_line(phrases.shorten(text, _MAX_TEXT))


def _more(count: int) -> str:
    return f"and {count:,} more, which `--format json` lists" if count > 0 else ""
