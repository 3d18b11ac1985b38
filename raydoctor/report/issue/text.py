"""Format the output of `raydoctor issue`: advice, a block for each field, and where to file it."""

import textwrap
from collections.abc import Iterator, Mapping
from urllib.parse import quote, urlencode

from raydoctor.diagnosis.model import Report
from raydoctor.phrases import shorten
from raydoctor.report import outline
from raydoctor.report.issue.forms import YOURS, Form
from raydoctor.report.safe_text import one_line
from raydoctor.rules.catalogue import Nature
from raydoctor.text.lazy_regex import lazy_regex

_WIDTH = 80
_ADVISED = 5
_NOT_A_BUG: dict[Nature, str] = {
    "setup": "Usually a set-up problem, not a Ray bug. First try what the report says to do:",
    "workload": "Usually in the code that runs on Ray, not a Ray bug. First try what the report says to do:",
    "expected": "Expected behaviour, not a Ray bug:",
}
# No punctuation, which GitHub's search would read as qualifiers, and no `<placeholder>` of a template.
_SEARCH_WORD = lazy_regex(r"(?<![\w<])[A-Za-z_]\w{2,80}")
_SEARCH_WORDS = 8


def render_issue(report: Report, form: Form, natures: Mapping[str, Nature], attachment: list[str]) -> str:
    """Return the text. `attachment` is advice on the bundle, in which a command starts with a space."""
    new_issue = urlencode({"template": "bug-report.yml", "title": form.title}, quote_via=quote)
    closing = [
        f"Open the form, paste each block into its field, and replace every [{YOURS}: ...]. "
        "raydoctor has posted nothing.",
        f" https://github.com/{form.repository}/issues/new?{new_issue}",
        *attachment,
    ]
    opening = [
        shorten(report.verdict, 1000),
        *_known(report),
        *_search(report, form),
        *_whose(report, natures),
        _subject(form),
    ]
    sections = {
        "Before you file": _advice(opening),
        "Title": form.title,
        **{f"Field: {label}": text for label, text in form.fields.items()},
        "File it": _advice(closing),
    }
    return "\n".join(f"{f'==== {name} ':=<{_WIDTH}}\n\n{text}\n" for name, text in sections.items())


def _known(report: Report) -> Iterator[str]:
    matches: dict[str, str] = {}
    for finding in report.findings:
        for issue in finding.known_issues:
            matches.setdefault(
                issue.url, f"{finding.id} matches a known issue. {outline.issue_remark(issue)}"
            )
    for url, remark in list(matches.items())[:_ADVISED]:
        yield shorten(remark, 400)
        yield f" {shorten(url, 200)}"


def _search(report: Report, form: Form) -> Iterator[str]:
    if form.lead:
        # A title is in raydoctor's words and names the user's things, so it would match no other report.
        text = str(form.lead.details.get("signature") or form.lead.rule)
    else:
        text = report.unexplained[0].template if report.unexplained else ""
    words = list(dict.fromkeys(_SEARCH_WORD.findall(text[:1000])))[:_SEARCH_WORDS]
    yield "Search for earlier reports, and add to one that matches rather than opening another:"
    yield f" https://github.com/{form.repository}/issues?{urlencode({'q': ' '.join(['is:issue', *words])})}"


def _whose(report: Report, natures: Mapping[str, Nature]) -> Iterator[str]:
    # An exception that Ray itself raised may be Ray's fault, whatever is usual for its rule.
    causes = [
        tree.cause for tree in outline.cause_trees(report) if tree.cause.details.get("raised_by") != "ray"
    ]
    for nature, advice in _NOT_A_BUG.items():
        theirs = [f for f in causes if nature == ("expected" if f.severity == "info" else natures[f.rule])]
        if theirs:
            yield advice
        for finding in theirs[:_ADVISED]:
            yield f" {shorten(f'{finding.id} {finding.title}', _WIDTH - 4)}"
        if rest := theirs[_ADVISED:]:
            yield f" and {len(rest):,} more"


def _subject(form: Form) -> str:
    if form.lead:
        return f"The title below is about {form.lead.id}. Change it if your problem is another."
    return "No fault was found, so a maintainer will have only your description and the bundle to go on."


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
