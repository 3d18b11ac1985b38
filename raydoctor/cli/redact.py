"""raydoctor redact"""

from typing import Annotated

import typer

from raydoctor.cli import bundling
from raydoctor.cli.bundling import Anonymize, MaxSize, NoUserLogs, RedactPatterns
from raydoctor.cli.options import Inputs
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
    max_size: MaxSize = bundling.DEFAULT_MAX_SIZE,
    anonymize: Anonymize = False,
    redact: RedactPatterns = None,
    no_user_logs: NoUserLogs = False,
) -> None:
    """Make a safe bundle from anything that `analyze` reads."""
    from raydoctor.bundle.importers.inputs import open_inputs
    from raydoctor.bundle.masked_view import redactor_for
    from raydoctor.bundle.writer import BundleWriter
    from raydoctor.collect.repack import repack
    from raydoctor.collect.settings import Settings
    from raydoctor.rules.catalogue import Catalogue

    destination, catalogue = bundling.parse_destination(output), Catalogue()
    check_destination(destination, inputs)
    settings = Settings(
        max_size=bundling.parse_size(max_size), user_logs=not no_user_logs, literals=catalogue.anchors
    )
    with open_inputs(inputs) as bundle, bundling.progress_line() as progress:
        progress("Masking secrets")
        with BundleWriter(destination, redactor_for(bundle, redact or (), anonymize)) as writer:
            writer.manifest.anonymized = anonymize
            repack(bundle, settings, writer)
            progress("Diagnosing")
            bundling.add_diagnosis(writer, catalogue)
            notes = bundling.commit(writer, settings.max_size, settings.user_logs)
    bundling.say("\n".join(notes))
