import pytest

from raydoctor.diagnosis.model import Gap, NotChecked
from raydoctor.report import github_markdown as gfm
from raydoctor.report.markdown import render_markdown
from tests.support.reports import finding, issue_text, large_report, report_saying


def bloated(text):
    report = report_saying(text)
    first = report.findings[0]
    words = {"title": text, "summary": text, "remedy": text, "evidence": first.evidence * 8}
    report.findings = [finding(f"F{n}", rule=f"rule-{n}", **words) for n in range(1, 600)]
    report.unexplained *= 30
    report.gaps = [Gap(text, f"{n} {text}") for n in range(30)]
    report.not_checked = [NotChecked("clock-skew", f"{n} {text}") for n in range(30)]
    return report


@pytest.mark.parametrize("unit", ["word ", "<", "`", "😀", "\x00"])
def test_it_fits_github_whatever_the_input(unit):
    report = bloated(unit * 5000)
    markdown = render_markdown(report)
    assert len(markdown.encode()) < 65_536
    assert markdown.startswith("**")
    assert "Found 599 errors." in markdown
    assert "### F1 error" in markdown
    assert markdown.count("<details>") == markdown.count("</details>")
    assert len(issue_text(report)) < 65_536 - 10_000


def test_five_hundred_findings_are_each_told_or_listed():
    markdown = render_markdown(large_report())
    assert markdown.count("**What to do:**") == 20
    assert "### 480 more findings" in markdown
    assert "### Not checked" in markdown


def test_only_rays_own_docs_are_linked():
    assert (
        gfm.prose("See https://docs.ray.io/en/latest/a_b.html.")
        == "See https://docs.ray.io/en/latest/a_b.html."
    )
    assert gfm.prose("See https://docs.ray.io.example.com/.") == "See `https://docs.ray.io.example.com/`."
