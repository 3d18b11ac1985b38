"""Write docs/rules.md from the catalogue."""

from pathlib import Path

from raydoctor.report.rule_list import NATURES, family_heading, relations
from raydoctor.rules.catalogue import Catalogue

PATH = Path(__file__).parents[1] / "docs" / "rules.md"
_INTRODUCTION = """\
<!-- Generated from raydoctor/rules/ by `python -m scripts.rules_doc`. -->
# Rules

Each finding names the rule that raised it. `raydoctor rules` lists them and `raydoctor explain ID` shows one;
`analyze --rule ID` and `--ignore ID` choose among them. The advice here is general: a finding's own is more
specific. To add rules, see [Custom rules](custom-rules.md)."""


def render_rules(catalogue: Catalogue) -> str:
    index = ["| Family | Rules |", "|---|---|"]
    sections = []
    for family, rules in catalogue.families.items():
        index.append(f"| {family_heading(family)} | {_links([rule.id for rule in rules])} |")
        sections.append(f"## {family_heading(family)}")
        for rule in rules:
            notes = [f"- **What to do:** {rule.remedy}", f"- **Usual origin:** {NATURES[rule.nature]}"]
            notes += [
                f"- **{heading}:** {_links(ids)}" for heading, ids in relations(catalogue, rule).items()
            ]
            sections += [f"### {rule.id}", rule.detects, rule.explanation, "\n".join(notes)]
    return "\n\n".join([_INTRODUCTION, "\n".join(index), *sections]) + "\n"


def _links(ids: list[str]) -> str:
    return ", ".join(f"[{rule_id}](#{rule_id})" for rule_id in ids)


if __name__ == "__main__":
    PATH.write_text(render_rules(Catalogue()), "utf-8")
