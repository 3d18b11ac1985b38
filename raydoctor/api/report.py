"""The report that the Python functions return."""

import html
import io
from typing import Any

import msgspec

from raydoctor.diagnosis import model
from raydoctor.facts.base import Facts


class Report(model.Report, dict=True):
    """What happened, why, and what to do. The attributes are the keys of the JSON report.

    A report is plain data: it keeps no input open, and it can be pickled.
    """

    def to_text(self) -> str:
        """Return the report as `raydoctor analyze` prints it, without colours."""
        from raydoctor.report.terminal import print_report

        print_report(self, file := io.StringIO(), plain=True)
        return file.getvalue()

    def to_markdown(self) -> str:
        """Return the report as Markdown that fits in a GitHub comment."""
        from raydoctor.report.markdown import render_markdown

        return render_markdown(self)

    def to_json(self) -> str:
        """Return the report as JSON, schema 1."""
        from raydoctor.report.json import render_json

        return render_json(self)

    def to_html(self) -> str:
        """Return the report as one self-contained HTML page."""
        page: str = vars(self)["page"]
        return page

    def __str__(self) -> str:
        return self.to_text()

    def __repr__(self) -> str:
        return f"<raydoctor.Report: {self.verdict}>"

    def __reduce__(self) -> tuple[Any, ...]:
        return _with_page, (msgspec.structs.asdict(self), self.to_html())

    def __copy__(self) -> "Report":
        return _with_page(msgspec.structs.asdict(self), self.to_html())

    def _repr_html_(self) -> str:
        """Show the report in Jupyter. Inside <pre>, MathJax leaves the `$` signs of log lines alone."""
        return f'<pre style="white-space: pre-wrap">{html.escape(self.to_text())}</pre>'


def public_report(report: model.Report, facts: Facts) -> Report:
    from raydoctor.report.html.document import render_html

    # The page quotes lines around the evidence, so it must be made while the inputs are open.
    return _with_page(msgspec.structs.asdict(report), render_html(report, facts))


def _with_page(fields: dict[str, Any], page: str) -> Report:
    report = Report(**fields)
    vars(report)["page"] = page
    return report
