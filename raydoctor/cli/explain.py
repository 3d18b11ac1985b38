"""raydoctor explain"""

from typing import Annotated

import typer

from raydoctor.cli.options import RulesDir
from raydoctor.cli.output import open_output

EXAMPLES = """
  raydoctor explain node-dead
  raydoctor explain license-expired --rules-dir team-rules
"""


def _complete(incomplete: str) -> list[str]:
    from raydoctor.rules.catalogue import Catalogue

    return [rule_id for rule_id in Catalogue().rules if rule_id.startswith(incomplete)]


def explain(
    rule_id: Annotated[
        str,
        typer.Argument(
            metavar="ID",
            help="A rule's id, as findings and `raydoctor rules` show it.",
            autocompletion=_complete,
        ),
    ],
    rules_dir: RulesDir = None,
) -> None:
    """Say what a rule detects, why that happens and what to do."""
    from raydoctor.report.rule_list import print_explanation
    from raydoctor.rules.catalogue import Catalogue

    catalogue = Catalogue(rules_dir)
    rule = catalogue.get(rule_id)
    with open_output(None, document=False) as file:
        print_explanation(catalogue, rule, file)
