"""raydoctor redact"""

from typing import Annotated

import typer

from raydoctor.api import bundles
from raydoctor.api.arguments import DEFAULT_MAX_SIZE
from raydoctor.bundle.own_files import is_bundle
from raydoctor.cli import bundling
from raydoctor.cli.bundling import Anonymize, MaxSize, NoUserLogs, RedactPatterns
from raydoctor.cli.options import Inputs, Keep
from raydoctor.cli.output import check_destination

EXAMPLES = """
  raydoctor redact /tmp/ray/session_latest -o bundle.zip
  raydoctor redact cluster-dump.tar.gz --anonymize -o bundle.zip
  raydoctor redact big.zip --max-size 10MB --redact 'acct-[0-9]+' -o small.zip
"""


def redact(
    inputs: Inputs,
    output: Annotated[
        str, typer.Option("--output", "-o", metavar="FILE", help="The bundle; - is standard output.")
    ],
    max_size: MaxSize = DEFAULT_MAX_SIZE,
    anonymize: Anonymize = False,
    redact: RedactPatterns = None,
    keep: Keep = None,
    no_user_logs: NoUserLogs = False,
) -> None:
    """Make a safe bundle from anything that `analyze` reads."""
    check_destination(bundling.parse_destination(output), inputs, is_bundle)
    with bundling.progress_line() as progress:
        written = bundles.redact(
            inputs, output, max_size, anonymize, redact or (), not no_user_logs, progress, keep or ()
        )
    bundling.say("\n".join(written.notes))
