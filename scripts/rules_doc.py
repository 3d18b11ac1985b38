"""Write docs/rules.md from the catalogue."""

from pathlib import Path

from raydoctor.report.rule_list import render_rules
from raydoctor.rules.catalogue import Catalogue

PATH = Path(__file__).parents[1] / "docs" / "rules.md"

if __name__ == "__main__":
    PATH.write_text(render_rules(Catalogue()), "utf-8")
