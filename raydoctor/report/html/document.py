"""Put the sections into one page whose policy lets it run its own script and load nothing."""

import base64
import hashlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import jinja2
from markupsafe import Markup
from msgspec import Struct

from raydoctor import __version__
from raydoctor.diagnosis.model import Report
from raydoctor.facts.base import Facts, Missing
from raydoctor.facts.state.object_holders import holdings
from raydoctor.phrases import plural, shorten, size
from raydoctor.report import outline
from raydoctor.report.html import flames, history, nodes, placement_groups, processes, time_spent, timeline
from raydoctor.report.html.excerpts import Excerpts
from raydoctor.report.html.names import natural_order, node_choices
from raydoctor.report.next_commands import commands_for_a_reader
from raydoctor.report.safe_text import blocks, is_web_address, printable, spans
from raydoctor.report.tracebacks import whole_tracebacks

_HERE = Path(__file__).parent


class Section(Struct, frozen=True):
    # Its id on the page, and its template.
    name: str
    heading: str
    data: object


def render_html(report: Report, facts: Facts) -> str:
    style, script = _assets("*.css"), _assets("*.js")
    nodes_of = {finding.id: node_choices(facts, finding) for finding in report.findings}
    members = facts.bundle.members
    page = _environment().get_template("page.html")
    return page.render(
        policy=Markup(_policy(style, script)),
        style=Markup(style),
        script=Markup(script),
        version=__version__,
        report=report,
        verdict=outline.verdict(report),
        sections=_sections(report, facts),
        evidence=Excerpts(facts, report),
        nodes_of=nodes_of,
        node_choices=sorted({node for named in nodes_of.values() for node in named or ()}, key=natural_order),
        tracebacks=whole_tracebacks(facts, report.findings),
        commands=commands_for_a_reader(report),
        files=f"{plural(len(members), 'file')}, {size(sum(member.size for member in members))} in all",
    )


def _sections(report: Report, facts: Facts) -> list[Section]:
    """Return the sections that have data."""
    planned: list[tuple[str, str, Callable[[], object]]] = [
        ("runs", "Runs", lambda: report.runs[1:] and report.runs),
        ("findings", "Findings", lambda: outline.cause_trees(report)),
        ("unexplained", "Unexplained", lambda: report.unexplained),
        ("time", "Where the time goes", lambda: time_spent.time_spent(facts, report)),
        ("timeline", "Timeline", lambda: timeline.timeline(facts, report)),
        ("stacks", "Stacks", lambda: report.stack_groups),
        ("nodes", "Nodes", lambda: nodes.node_rows(facts, report)),
        ("idle", "Idle time", lambda: history.idle_plot(facts)),
        ("history", "History", lambda: history.history_plots(facts)),
        ("processes", "Processes", lambda: processes.trees(facts)),
        ("profiles", "Profiles", lambda: flames.flames(facts)),
        ("groups", "Placement groups", lambda: placement_groups.groups(facts)),
        ("objects", "Object memory", lambda: holdings(facts)[:15]),
        ("checked", "Checked", lambda: report.checked),
        ("limits", "Not checked", lambda: report.gaps or outline.not_checked(report)),
    ]
    sections = []
    for name, heading, prepare in planned:
        with suppress(Missing):
            if data := prepare():
                sections.append(Section(name, heading, data))
    return sections


def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(_HERE / "templates"),
        autoescape=True,
        finalize=lambda value: printable(value) if type(value) is str else value,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
        undefined=jinja2.StrictUndefined,
    )
    environment.globals.update(outline=outline, blocks=blocks, plural=plural, shorten=shorten, size=size)
    environment.filters["prose"] = _prose
    environment.tests["web_address"] = is_web_address
    return environment


def _prose(text: str) -> Markup:
    return Markup().join(
        Markup("<code>{}</code>").format(piece) if is_code else piece
        for piece, is_code in spans(printable(text))
    )


def _assets(pattern: str) -> str:
    return "\n" + "\n".join(path.read_text("utf-8") for path in sorted((_HERE / "assets").glob(pattern)))


def _policy(style: str, script: str) -> str:
    def digest(source: str) -> str:
        return f"'sha256-{base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()}'"

    return (
        f"default-src 'none'; style-src {digest(style)}; script-src {digest(script)}; "
        "base-uri 'none'; form-action 'none'"
    )
