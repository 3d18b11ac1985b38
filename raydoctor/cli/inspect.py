"""The `raydoctor inspect` command."""

from pathlib import Path
from typing import Annotated

import typer

from raydoctor.errors import RaydoctorError

EXAMPLES = """
  raydoctor inspect bundle.zip
  raydoctor inspect bundle.zip --all
"""


def inspect(
    path: Annotated[
        Path, typer.Argument(metavar="BUNDLE", help="A zip that raydoctor made.", show_default=False)
    ],
    everything: Annotated[bool, typer.Option("--all", help="Print long lists in full.")] = False,
) -> None:
    """Show what a bundle holds, and what was cut, masked or missed."""
    from raydoctor.bundle.integrity import check_integrity
    from raydoctor.bundle.reader import read_bundle
    from raydoctor.bundle.review import review_notes
    from raydoctor.cli.output import open_output
    from raydoctor.report.bundle_contents import Contents

    if path.exists() and not path.is_file():
        raise RaydoctorError(f"{path} is not a bundle. `raydoctor redact` makes one from logs.")
    bundle = read_bundle(path)
    integrity = check_integrity(bundle)
    with open_output(None, document=False) as output:
        Contents(output, everything).print(path.name, path.stat().st_size, bundle, integrity)
        notes = review_notes(bundle, quick=False, everything=everything)
        print(*notes or ["No unmasked value looks generated, apart from ids and hashes."], file=output)
    if integrity.damaged:
        raise RaydoctorError(f"{path} is damaged. `raydoctor analyze` uses what can still be read.")
