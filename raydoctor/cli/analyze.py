"""raydoctor analyze"""

from typing import Annotated

import typer

EXAMPLES = """
  raydoctor analyze bundle.zip
"""


def analyze(
    inputs: Annotated[list[str], typer.Argument(metavar="INPUT...")],
    format: Annotated[str, typer.Option("--format")] = "json",
) -> None:
    """Say what went wrong, from a bundle, logs or pasted output."""
    from raydoctor.bundle.importers.inputs import open_inputs
    from raydoctor.diagnosis.engine import diagnose
    from raydoctor.facts.base import Facts
    from raydoctor.report.json import render_json
    from raydoctor.rules.catalogue import Catalogue

    catalogue = Catalogue()
    with open_inputs(inputs) as bundle:
        print(render_json(diagnose(Facts(bundle, catalogue.patterns), catalogue)), end="")
