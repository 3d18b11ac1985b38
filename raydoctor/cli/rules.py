"""raydoctor rules"""

from pathlib import Path

from raydoctor.cli import options
from raydoctor.cli.output import open_output

EXAMPLES = """
  raydoctor rules
  raydoctor rules --rules-dir team-rules
"""


@options.rules_dir
def rules(rules_dir: Path | None) -> None:
    """List the failures that raydoctor recognises."""
    from raydoctor.report.rule_list import print_rules
    from raydoctor.rules.catalogue import Catalogue

    catalogue = Catalogue(rules_dir)
    with open_output(None, document=False) as file:
        print_rules(catalogue, file)
