"""raydoctor explain"""

from pathlib import Path

import click

from raydoctor.cli import options
from raydoctor.cli.output import open_output

EXAMPLES = """
  raydoctor explain node-dead
  raydoctor explain license-expired --rules-dir team-rules
"""


def _complete(context: object, parameter: object, incomplete: str) -> list[str]:
    from raydoctor.rules.catalogue import Catalogue

    return [rule_id for rule_id in Catalogue().rules if rule_id.startswith(incomplete)]


@click.argument("rule_id", metavar="ID", shell_complete=_complete)
@options.rules_dir
def explain(rule_id: str, rules_dir: Path | None) -> None:
    """Say what a rule detects, why that happens and what to do."""
    from raydoctor.report.rule_list import print_explanation
    from raydoctor.rules.catalogue import Catalogue

    catalogue = Catalogue(rules_dir)
    rule = catalogue.get(rule_id)
    with open_output(None, document=False) as file:
        print_explanation(catalogue, rule, file)
