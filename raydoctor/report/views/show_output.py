"""Write a finding, or a topic's tables, as text or JSON."""

from typing import TextIO

import msgspec

from raydoctor.diagnosis.model import Finding, Report
from raydoctor.facts.base import Facts
from raydoctor.phrases import plural, shorten, size
from raydoctor.report.json import render_json
from raydoctor.report.terminal import add_finding
from raydoctor.report.terminal_page import Page
from raydoctor.report.tracebacks import whole_tracebacks
from raydoctor.report.views.topics import Row, Table

_MAX_CELL, _ID_LENGTH = 200, 8


def finding_as_json(facts: Facts, finding: Finding) -> str:
    tracebacks = [
        {
            "file": whole.file,
            "line": whole.line,
            "before": [text for _, text in whole.before],
            "text": "\n".join(line for passage in whole.passages for line in passage.lines),
        }
        for whole in whole_tracebacks(facts, [finding])[finding.id]
    ]
    return render_json(msgspec.to_builtins(finding) | {"tracebacks": tracebacks})


def print_finding(file: TextIO, facts: Facts, report: Report, finding: Finding) -> None:
    page = Page(file)
    add_finding(page, report, finding, 0, evidence=None)
    for whole in whole_tracebacks(facts, [finding])[finding.id]:
        page.blank()
        page.prose("The whole traceback" + ", after the lines before it" * bool(whole.before), 2, "bold")
        page.path(f"{whole.file}:{whole.line}" if whole.line else whole.file, 2)
        lines = [(text, "dim") for _, text in whole.before]
        lines += [(line, "bold" * each.stands_out) for each in whole.passages for line in each.lines]
        for line in lines:
            page.line(("| ", "dim"), line, indent=2)
    page.blank()
    for other in report.findings:
        if finding.caused_by == other.id or other.caused_by == finding.id:
            link = "Caused by" if finding.caused_by == other.id else "Led to"
            page.prose(f"{link} {other.id}: {shorten(other.title, 200)}", 2)
    page.print()


def tables_as_json(tables: list[Table], limit: int) -> str:
    left_out = {table.name: len(table.rows[limit:]) if limit else 0 for table in tables}
    return render_json(
        {**{table.name: table.rows[: limit or None] for table in tables}, "left_out": left_out}
    )


def print_tables(file: TextIO, tables: list[Table], limit: int) -> None:
    page = Page(file)
    for table in (table for table in tables if table.rows):
        page.blank()
        page.prose(table.title, style="bold")
        rows = table.rows[: limit or None]
        if "frames" in rows[0]:
            _records(page, rows)
        else:
            columns = [key for key in rows[0] if any(_cell(key, row[key]) for row in rows)]
            cells = [[shorten(_cell(key, row[key]), _MAX_CELL) for key in columns] for row in rows]
            page.table([list(map(_heading, columns)), *cells], 2, whole=True)
        if left_out := len(table.rows) - len(rows):
            page.prose(f"{plural(left_out, 'more row')}. Narrow by --job or --node, or give `--limit 0`.", 2)
    page.print()


def _records(page: Page, rows: list[Row]) -> None:
    """Rows with frames are too wide for a table, so each value gets a line."""
    for row in rows:
        page.blank()
        for key, value in row.items():
            for index, item in enumerate(value if isinstance(value, list) else [value] * bool(value)):
                page.line((f"{'' if index else _heading(key):<13}", "dim"), (_cell(key, item), ""), indent=2)


def _heading(key: str) -> str:
    return key.removesuffix("_bytes").replace("_", " ").capitalize()


def _cell(key: str, value: object) -> str:
    if isinstance(value, list):
        return ", ".join(map(str, value))
    if value is None or isinstance(value, bool):
        return "yes" if value else ""
    if isinstance(value, int | float) and key.endswith(("_bytes", "share")):
        return f"{value:.0%}" if key.endswith("share") else size(value)
    return str(value)[: _ID_LENGTH if key.endswith("_id") else None]
