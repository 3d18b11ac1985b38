"""Each format's whole output for one fixed report. `UPDATE_EXPECTED=1 pytest` rewrites the files."""

import os
import re
from pathlib import Path

import pytest

from raydoctor import __version__
from raydoctor.report.html.document import render_html
from raydoctor.report.json import render_json
from raydoctor.report.markdown import render_markdown
from tests.support.made_up_cluster import cluster_facts
from tests.support.reports import issue_text, small_report, terminal


def html_without_assets(report):
    page = render_html(report, cluster_facts())
    return re.sub(r"(?s)(?<=<style>).*?(?=</style>)|(?<=<script>).*?(?=</script>)|sha256-[^']+", "...", page)


RENDERERS = {
    "terminal.txt": terminal,
    "report.md": render_markdown,
    "report.json": render_json,
    "report.html": html_without_assets,
    "issue-ray.txt": issue_text,
    "issue-kuberay.txt": lambda report: issue_text(report, "kuberay"),
}


@pytest.mark.parametrize("name", RENDERERS)
def test_whole_output(name):
    expected = Path(__file__).with_name("expected") / name
    output = RENDERERS[name](small_report()).replace(f"raydoctor {__version__}", "raydoctor VERSION")
    if os.environ.get("UPDATE_EXPECTED"):
        expected.write_text(output, "utf-8")
    assert output == expected.read_text("utf-8")
