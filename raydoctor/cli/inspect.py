"""The `raydoctor inspect` command."""

from pathlib import Path

import click

from raydoctor.cli.options import flag
from raydoctor.errors import RaydoctorError

EXAMPLES = """
  raydoctor inspect bundle.zip
  raydoctor inspect bundle.zip --all
"""


@click.argument("path", metavar="BUNDLE", type=Path)
@flag("--all", "everything", help="Print long lists in full.")
def inspect(path: Path, everything: bool) -> None:
    """Show what a bundle holds, and what was cut, masked or missed."""
    from raydoctor.bundle.integrity import check_integrity
    from raydoctor.bundle.reader import read_bundle
    from raydoctor.cli.output import open_output
    from raydoctor.report.bundle_contents import Contents

    if path.exists() and not path.is_file():
        raise RaydoctorError(f"{path} is not a bundle. `raydoctor redact` makes one from logs.")
    bundle = read_bundle(path)
    integrity = check_integrity(bundle)
    with open_output(None, document=False) as output:
        Contents(output, everything).print(path.name, path.stat().st_size, bundle, integrity)
    if integrity.damaged:
        raise RaydoctorError(f"{path} is damaged. `raydoctor analyze` uses what can still be read.")
