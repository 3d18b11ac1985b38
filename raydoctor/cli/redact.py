"""raydoctor redact"""

from collections.abc import Sequence
from typing import Any

from raydoctor.api import bundles
from raydoctor.api.options import CollectOptions
from raydoctor.bundle.own_files import is_bundle
from raydoctor.cli import bundling, options
from raydoctor.cli.options import option
from raydoctor.cli.output import check_destination

EXAMPLES = """
  raydoctor redact /tmp/ray/session_latest -o bundle.zip
  raydoctor redact cluster-dump.tar.gz --anonymize -o bundle.zip
  raydoctor redact big.zip --max-size 10MB --redact 'acct-[0-9]+' -o small.zip
"""


@options.inputs
@option("--output", "-o", value="FILE", required=True, help="The bundle; - is standard output.")
@options.safety
@options.rules_dir
def redact(inputs: Sequence[str], output: str, **values: Any) -> None:
    """Make a safe bundle from anything that `analyze` reads."""
    check_destination(bundling.parse_destination(output), inputs, is_bundle)
    with bundling.progress_line() as progress:
        written = bundles.redact(inputs, CollectOptions(output, **values), progress)
    bundling.say("\n".join(written.notes))
