"""A stranger's text, put wherever a report can hold it, never becomes structure."""

import io
import re
from html.parser import HTMLParser

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from raydoctor.report import github_markdown as gfm
from raydoctor.report.html.document import render_html
from raydoctor.report.json import render_json
from raydoctor.report.markdown import render_markdown
from raydoctor.report.safe_text import printable
from raydoctor.report.terminal import print_report
from tests.support.made_up_cluster import cluster_facts
from tests.support.reports import issue_text, report_saying, terminal

HOSTILE = [
    "<script>alert(1)</script><img src=x onerror=alert(1)>",
    "</script></style></title></details><!-- x",
    "\" onmouseover=\"alert(1)' onfocus='alert(1)",
    "javascript:alert(1)",
    "x\n# Heading\n- item\n> quote\n---\n| a | b |\n|---|---|",
    "x\n```\n<b>out of the fence</b>\n````\n~~~",
    "[link](https://example.com) ![image](https://example.com/x.png) www.example.com",
    "**bold** _em_ ~~struck~~ &lt;b&gt; \\<b>",
    "@someone @some/team #123 GH-45 some/repo#6 :tada: $x$",
    "`@a`` <b>`` @b `c",
    "1. item",
    "[bold red]markup[/] [/oops] [link=https://example.com]x[/link]",
    "\x1b[2J\x1b]0;title\x07\x1b]8;;https://example.com\x1b\\x\x9b31m\rover\x08\x00\u202e",
    "{{ 7 * 7 }} {% raw %}",
]
STEERING = re.compile("[\x00-\x09\x0b-\x1f\x7f-\x9f\u202e]")
LIVE_ON_GITHUB = re.compile(r"@|#\d|GH-\d|://|www\.|:tada:|\$")
MARKDOWN = MarkdownIt("commonmark").enable(["table", "strikethrough"])


def structure(markdown):
    """Every token but text and code, and the text outside code."""
    tokens = [child for token in MARKDOWN.parse(markdown) for child in token.children or [token]]
    kinds = [(t.type, t.content) for t in tokens if t.type not in ("text", "code_inline", "fence")]
    return [kind for kind in kinds if "paragraph" not in kind[0]], [
        t.content for t in tokens if t.type == "text"
    ]


class Elements(HTMLParser):
    def __init__(self, page):
        super().__init__()
        self.found, self.links, self.text = [], [], ""
        self.feed(page)

    def handle_starttag(self, tag, attributes):
        if tag != "code":
            self.found.append((tag, [name for name, _ in attributes]))
        self.links += [value for name, value in attributes if name in ("href", "src")]

    def handle_data(self, data):
        self.text += data


@pytest.mark.parametrize("text", HOSTILE)
def test_markdown(text):
    markdown = render_markdown(report_saying(text))
    kinds, prose = structure(markdown)
    assert kinds == structure(render_markdown(report_saying("harmless")))[0]
    assert not [piece for piece in prose if LIVE_ON_GITHUB.search(piece)]
    assert not STEERING.search(markdown)


@settings(max_examples=500, derandomize=True, deadline=None)
@given(
    st.lists(st.sampled_from([*"`\\*_[]()<>!#@&~|-+=.$ \n\t\ra1é", "<b>", "@x", "```", "://"])).map("".join)
)
def test_any_text_is_only_prose_or_code(text):
    for markdown in (gfm.prose(text), gfm.paragraphs(text), gfm.code(text), gfm.fenced(text)):
        kinds, prose = structure(markdown + "\n\n# end")
        assert [kind for kind, _ in kinds] == ["heading_open", "heading_close"]
        assert not [piece for piece in prose if LIVE_ON_GITHUB.search(piece)]


def test_markdown_still_reads_as_it_was_written():
    text = "a_b *c* <d> [e](f) 2026-03-01 \\n & g"
    assert structure(gfm.prose(text))[1] == [text]


@pytest.mark.parametrize("repo", ["ray", "kuberay"])
@pytest.mark.parametrize("text", HOSTILE)
def test_issue(text, repo):
    def fields(said):
        sections = re.split(r"(?m)^==== ", issue_text(report_saying(said), repo))
        return [structure(section.partition("\n")[2]) for section in sections if section.startswith("Field")]

    assert [kinds for kinds, _ in fields(text)] == [kinds for kinds, _ in fields("harmless")]
    assert not [piece for _, prose in fields(text) for piece in prose if LIVE_ON_GITHUB.search(piece)]
    assert not STEERING.search(issue_text(report_saying(text), repo))


@pytest.mark.parametrize("text", HOSTILE)
def test_terminal(text):
    output = terminal(report_saying(text))
    assert not STEERING.search(output)
    assert "\n# Heading" not in output


def test_a_colour_terminal_gets_only_our_own_styles(monkeypatch):
    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.delenv("NO_COLOR", raising=False)
    print_report(report_saying(" ".join(HOSTILE[-3:])), file := io.StringIO())
    plain, styles = re.subn(r"\x1b\[[\d;]+m", "", file.getvalue())
    assert styles
    assert not STEERING.search(plain)
    assert "[bold red]markup[/]" in plain
    assert r"\x1b[2J" in plain


def test_a_progress_bars_cursor_codes_are_dropped():
    assert printable("\x1b[?25l\x1b[2K\x1b[?25h\x1b[31mERROR: no wheel\x1b[K") == "ERROR: no wheel"


def test_html():
    text = " ".join(HOSTILE).replace(";", ",").replace("\n", " ")
    page = render_html(report_saying(text), cluster_facts(actor=text))
    parsed = Elements(page)
    assert parsed.found == Elements(render_html(report_saying("x"), cluster_facts(actor="x"))).found
    assert all(link.startswith("#") for link in parsed.links)
    assert HOSTILE[0] in parsed.text
    assert HOSTILE[-1] in parsed.text
    assert not STEERING.search(page)


def test_json_shown_on_a_terminal():
    assert not STEERING.search(render_json(report_saying(" ".join(HOSTILE))))
