"""What `raydoctor issue` prints: advice first, then a block for each field, then where to file it."""

import re
import textwrap
from collections.abc import Iterator, Mapping
from urllib.parse import quote, urlencode

from raydoctor.diagnosis.model import Finding, Report
from raydoctor.phrases import listing, shorten
from raydoctor.report import outline
from raydoctor.report.issue.forms import YOURS, Form, lead_finding
from raydoctor.report.text import one_line
from raydoctor.rules.catalogue import Nature

_WIDTH = 80
_ADVISED = 5
_NOT_A_BUG: dict[Nature, str] = {
    "expected": "is expected behaviour, not a Ray bug",
    "setup": "is usually a problem with the set-up, not a Ray bug",
    "workload": "usually comes from the code that runs on Ray, not from a Ray bug",
}
# Words without digits: ids, addresses and counts would match nobody else's report.
_SEARCH_WORD = re.compile(r"(?<![\w./-])[A-Za-z_]{3,60}(?![\w/-]|\.\w)")
_SEARCH_WORDS = 8


def render_issue(report: Report, form: Form, natures: Mapping[str, Nature], attachment: list[str]) -> str:
    """`attachment` is advice on the bundle: sentences, and commands, which start with a space."""
    new_issue = urlencode({"template": "bug-report.yml", "title": form.title}, quote_via=quote)
    closing = [
        f"Open the form, paste each block into its field, and replace every [{YOURS}: ...]. "
        "raydoctor has posted nothing.",
        f" https://github.com/{form.repository}/issues/new?{new_issue}",
        *attachment,
    ]
    sections = {
        "Before you file": _advice([*_known(report), *_search(report, form), *_whose(report, natures)]),
        "Title": form.title,
        **{f"Field: {label}": text for label, text in form.fields.items()},
        "File it": _advice(closing),
    }
    return "\n".join(f"{f'==== {name} ':=<{_WIDTH}}\n\n{text}\n" for name, text in sections.items())


def _known(report: Report) -> Iterator[str]:
    matches = {issue.url: (f, issue) for f in reversed(report.findings) for issue in f.known_issues}
    for finding, issue in list(reversed(matches.values()))[:_ADVISED]:
        yield (
            f"{_named(finding)} matches a known issue. {outline.issue_remark(issue)} "
            "If it is the same, add to it rather than opening another:"
        )
        yield f" {issue.url}"


def _search(report: Report, form: Form) -> Iterator[str]:
    query = urlencode({"q": f"is:issue {_search_terms(report)}".strip()})
    yield "Search for earlier reports:"
    yield f" https://github.com/{form.repository}/issues?{query}"


def _search_terms(report: Report) -> str:
    lead = lead_finding(report)
    signature = lead.details.get("signature") if lead else None
    if isinstance(signature, str) and signature:
        text = signature
    elif lead:
        text = lead.title
    else:
        text = report.unexplained[0].template if report.unexplained else ""
    return " ".join(list(dict.fromkeys(_SEARCH_WORD.findall(text[:1000])))[:_SEARCH_WORDS])


def _whose(report: Report, natures: Mapping[str, Nature]) -> Iterator[str]:
    if lead_finding(report) is None:
        verdict = outline.verdict(report)
        yield f"{verdict.headline} A maintainer will have only your description and the bundle to go on."
    causes_by_rule: dict[tuple[str, Nature], list[Finding]] = {}
    for story in outline.stories(report):
        cause = story.cause
        nature = "expected" if cause.severity == "info" else natures[cause.rule]
        if nature in _NOT_A_BUG:
            causes_by_rule.setdefault((cause.rule, nature), []).append(cause)
    for (_, nature), (first, *others) in list(causes_by_rule.items())[:_ADVISED]:
        alike = f" The same goes for {listing(finding.id for finding in others)}." if others else ""
        remedy = "" if nature == "expected" else f" Try this first: {shorten(first.remedy, 600)}"
        yield f"{_named(first)} {_NOT_A_BUG[nature]}.{alike}{remedy}"


def _named(finding: Finding) -> str:
    return f"{finding.id} ({shorten(finding.title, 150)})"


def _advice(items: list[str]) -> str:
    lines: list[str] = []
    for item in items:
        if item.startswith(" "):
            lines.append(f"    {one_line(item)}")
        else:
            lines += textwrap.wrap(
                one_line(item), _WIDTH, initial_indent="- ", subsequent_indent="  ", break_on_hyphens=False
            )
    return "\n".join(lines)
