import io

import pytest
from rich.cells import cell_len

from raydoctor.diagnosis.model import Report
from raydoctor.logs.evidence import Evidence
from raydoctor.report.terminal import print_report
from tests.support.reports import finding, large_report, small_report, terminal


class Screen(io.StringIO):
    def isatty(self):
        return True


@pytest.mark.parametrize("text", ["word " * 200, "x" * 900, "漢字" * 300, "`a long command` " * 40])
def test_it_fits_80_columns(text):
    evidence = [Evidence("raylet.out", 1, text)]
    findings = [finding(f"F{n}", title=text, summary=text, remedy=text, evidence=evidence) for n in range(12)]
    assert max(map(cell_len, terminal(Report(findings=findings)).splitlines())) <= 80


def test_it_follows_a_narrow_terminal_and_no_color(monkeypatch):
    monkeypatch.setenv("COLUMNS", "64")
    monkeypatch.setenv("NO_COLOR", "1")
    print_report(small_report(), screen := Screen())
    assert "\x1b" not in screen.getvalue()
    assert max(map(len, screen.getvalue().splitlines())) == 64


def test_a_console_that_is_not_utf_8():
    file = io.TextIOWrapper(io.BytesIO(), encoding="ascii")
    print_report(Report(findings=[finding(title="Actor Café died")]), file)
    assert rb"Actor Caf\xe9 died" in file.buffer.getvalue()
    assert terminal(small_report()).isascii()


def test_five_hundred_findings_stay_short_and_are_all_counted():
    output = terminal(large_report())
    assert len(output.splitlines()) < 250
    assert output.count("Found 300 errors and 150 warnings, traced to 250 causes.") == 1
    assert "(led to 200 more)" in output
    assert "292 more findings" in output
