"""raydoctor logs"""

import re
import sys
from contextlib import ExitStack
from typing import TYPE_CHECKING

import click

from raydoctor.api.arguments import parse_scope
from raydoctor.cli.output import open_output
from raydoctor.errors import RaydoctorError

if TYPE_CHECKING:
    from raydoctor.api.analysis import Analysis

from collections.abc import Sequence

from raydoctor.cli import options
from raydoctor.cli.options import flag, option

EXAMPLES = """
  raydoctor logs bundle.zip --job nightly --errors
  raydoctor logs bundle.zip --rank 3 --grep 'loss|grad_norm'
  raydoctor logs bundle.zip --around F1
  raydoctor logs /tmp/ray/session_latest/logs --actor Trainer --since 10m
"""
_LIMIT, _LIMIT_AROUND, _MAX_LIMIT = 100, 60, 100_000


@options.inputs
@options.scope
@option("--actor", value="NAME", help="Only actors, tasks or daemons with this in their name.")
@option("--rank", value="N", type=click.IntRange(0), help="Only this rank.")
@option("--pid", value="PID", type=click.IntRange(1), help="Only this process.")
@flag("--errors", help="Only errors and exceptions, one line each.")
@option("--grep", value="REGEX", help="Only lines that match. (?i) at its start ignores case.")
@option("--around", value="F1|FILE:LINE", help="The lines around a finding's evidence, or around a line.")
@option(
    "--limit",
    value="N",
    type=click.IntRange(0, _MAX_LIMIT),
    help=f"At most this many lines, {_LIMIT} by default; 0 is the most.",
)
@options.text_or_json
@options.masking
def logs(
    inputs: Sequence[str],
    nodes: Sequence[str],
    jobs: Sequence[str],
    since: str | None,
    actor: str | None,
    rank: int | None,
    pid: int | None,
    errors: bool,
    grep: str | None,
    around: str | None,
    limit: int | None,
    format: str,
    redact: Sequence[str],
    keep: Sequence[str],
) -> None:
    """Print the log lines of all nodes and processes on one clock.

    Each line names its writer. Secrets are masked, and Ray's copies of a line appear once. A time after ~
    is that of an earlier line. Past the limit, the first and the last lines are shown.
    """
    from raydoctor.api.views import masked_facts
    from raydoctor.report.views.log_output import logs_as_json, print_logs
    from raydoctor.report.views.merged_logs import LogReader
    from raydoctor.report.views.selection import Wanted

    scope, cited = parse_scope(nodes, jobs, since), None
    with ExitStack() as stack:
        if around and re.fullmatch(r"[Ff]\d+", around):
            from raydoctor.api.analysis import analyzed

            analysis = stack.enter_context(analyzed(inputs, scope, redact=redact, keep=keep))
            facts, cited = analysis.facts, _place_of_finding(analysis, around)
            # The scope has chosen the finding, whose evidence may be in a daemon's log.
            scope = type(scope)()
        else:
            cited = _parse_place(around) if around else None
            facts = stack.enter_context(masked_facts(inputs, redact, keep))
        reader = LogReader(facts, Wanted(scope, actor, rank, pid, grep, errors))
        limit = (_LIMIT_AROUND if cited else _LIMIT) if limit is None else limit or _MAX_LIMIT
        found = reader.around(*cited, limit) if cited else reader.merged(limit)
        with open_output(None, document=format == "json") as file:
            if format == "json":
                file.write(logs_as_json(facts, found, grep))
            else:
                print_logs(file, facts, found, grep, cited)
    if not found.first:
        print("No line matches. `raydoctor show jobs`, `actors` and `nodes` list the names.", file=sys.stderr)


def _parse_place(place: str) -> tuple[str, int]:
    # A report cites several lines of one file as FILE:12,40.
    if not (named := re.fullmatch(r"(.+):(\d{1,15})(?:,\d+)*", place)):
        raise RaydoctorError(f"--around cannot read {place!r}. Give a finding's id such as F1, or FILE:LINE.")
    return named[1], int(named[2])


def _place_of_finding(analysis: "Analysis", finding_id: str) -> tuple[str, int]:
    from raydoctor.report.outline import finding_by_id

    finding = finding_by_id(analysis.report, finding_id)
    files = {member.cited_as for member in analysis.facts.bundle.members if member.is_log}
    for cited in finding.evidence:
        if cited.line and cited.file in files:
            return cited.file, cited.line
    raise RaydoctorError(
        f"{finding.id} cites no line of a log. `raydoctor show {finding.id}` has its evidence."
    )
