"""raydoctor show"""

import re
import sys
from collections.abc import Sequence
from pathlib import Path

import click

from raydoctor.api.arguments import parse_scope
from raydoctor.cli import options
from raydoctor.cli.options import option
from raydoctor.cli.output import open_output
from raydoctor.errors import RaydoctorError

EXAMPLES = """
  raydoctor show F1 bundle.zip
  raydoctor show stacks bundle.zip --job nightly
  raydoctor show tasks bundle.zip --format json
"""
_WHAT = "a finding's id such as F1, stacks, profile, memory, packages, jobs, actors, tasks or nodes"


@click.argument("what")
@options.inputs
@options.scope
@option(
    "--limit",
    value="N",
    type=click.IntRange(0),
    help="Rows of each table: 50 by default, or all in JSON. 0 is all.",
)
@options.text_or_json
@options.rule
@options.ignore
@options.rules_dir
@options.masking
def show(
    what: str,
    inputs: Sequence[str],
    nodes: Sequence[str],
    jobs: Sequence[str],
    since: str | None,
    limit: int | None,
    format: str,
    rule: Sequence[str],
    ignore: Sequence[str],
    rules_dir: Path | None,
    redact: Sequence[str],
    keep: Sequence[str],
) -> None:
    """Print one finding whole, or one part of the input.

    WHAT is a finding's id such as F1, stacks, profile, memory, packages, jobs, actors, tasks or nodes.
    Findings are numbered as by `analyze` with the same options.
    """
    from raydoctor.api.views import masked_facts
    from raydoctor.report.outline import finding_by_id
    from raydoctor.report.safe_text import one_line
    from raydoctor.report.views import show_output
    from raydoctor.report.views.selection import Selection, Wanted
    from raydoctor.report.views.topics import TOPICS

    scope, as_json = parse_scope(nodes, jobs, since), format == "json"
    if re.fullmatch(r"[Ff]\d+", what):
        from raydoctor.api.analysis import analyzed

        with (
            analyzed(inputs, scope, rule, ignore, rules_dir, redact, keep) as analysis,
            open_output(None, document=as_json) as file,
        ):
            finding = finding_by_id(analysis.report, what)
            if as_json:
                file.write(show_output.finding_as_json(analysis.facts, finding))
            else:
                show_output.print_finding(file, analysis.facts, analysis.report, finding)
        return
    if what not in TOPICS:
        raise RaydoctorError(f"Cannot show {what!r}. Give {_WHAT}, and then the input.")
    if since:
        raise RaydoctorError(f"--since applies to findings and to `raydoctor logs`, not to {what}.")
    tables_of, source = TOPICS[what]
    with masked_facts(inputs, redact, keep) as facts, open_output(None, document=as_json) as file:
        tables = list(tables_of(facts, Selection(facts, Wanted(scope))))
        if as_json:
            file.write(show_output.tables_as_json(tables, limit or 0))
        elif any(table.rows for table in tables):
            show_output.print_tables(file, tables, 50 if limit is None else limit)
        else:
            print(
                f"The input has no data on {what}{' for that job or node' * bool(jobs or nodes)}. {source}",
                file=sys.stderr,
            )
        for gap in [*sorted(facts.partial), *(f"{name} {why}" for name, why in facts.problems.items())]:
            print(f"Incomplete: {one_line(gap)}", file=sys.stderr)
