"""Render the rule catalogue for a terminal, and as docs/rules.md."""

from typing import TextIO

from raydoctor.report.terminal_page import Page
from raydoctor.rules.catalogue import Catalogue, Nature, Rule

_NATURES: dict[Nature, str] = {
    "expected": "Normal behaviour",
    "setup": "The set-up of the cluster or its machines",
    "workload": "The job's code or settings",
    "ray": "Possibly a bug in Ray",
}
_INTRODUCTION = """\
<!-- Generated from raydoctor/rules/ by `python -m scripts.rules_doc`. -->
# Rules

Each finding names the rule that raised it. `raydoctor rules` lists them and `raydoctor explain ID` shows one;
`analyze --rule ID` and `--ignore ID` choose among them. The advice here is general: a finding's own is more
specific. To add rules, see [Custom rules](custom-rules.md)."""
_MAX_EXAMPLES = 3


def print_rules(catalogue: Catalogue, file: TextIO) -> None:
    page = Page(file)
    width = max(map(len, catalogue.rules)) + 2
    for family, rules in catalogue.families.items():
        page.prose(_heading(family), style="bold")
        for rule in rules:
            page.prose(rule.detects, 2, label=(rule.id.ljust(width), "cyan"))
        page.blank()
    page.prose("`raydoctor explain ID` says more about one.", style="dim")
    page.print()


def print_explanation(catalogue: Catalogue, rule: Rule, file: TextIO) -> None:
    page = Page(file)
    page.prose(rule.detects, label=(f"{rule.id}: ", "bold"))
    page.blank()
    page.prose(rule.explanation)
    sections = {"What to do": rule.remedy, "Usual origin": _NATURES[rule.nature]}
    sections |= {heading: ", ".join(ids) for heading, ids in _relations(catalogue, rule).items()}
    for heading, text in sections.items():
        page.blank()
        page.prose(heading, style="bold")
        page.prose(text, 2)
    if rule.signatures:
        page.blank()
        page.prose("What it looks like", style="bold")
    for signature in rule.signatures[:_MAX_EXAMPLES]:
        page.quote(signature.examples[0].strip(), 2, max_lines=4)
        page.blank()
    page.print()


def render_rules(catalogue: Catalogue) -> str:
    index = ["| Family | Rules |", "|---|---|"]
    sections = []
    for family, rules in catalogue.families.items():
        index.append(f"| {_heading(family)} | {_links([rule.id for rule in rules])} |")
        sections.append(f"## {_heading(family)}")
        for rule in rules:
            notes = [f"- **What to do:** {rule.remedy}", f"- **Usual origin:** {_NATURES[rule.nature]}"]
            notes += [
                f"- **{heading}:** {_links(ids)}" for heading, ids in _relations(catalogue, rule).items()
            ]
            sections += [f"### {rule.id}", rule.detects, rule.explanation, "\n".join(notes)]
    return "\n\n".join([_INTRODUCTION, "\n".join(index), *sections]) + "\n"


def _relations(catalogue: Catalogue, rule: Rule) -> dict[str, list[str]]:
    relations = {"Can be caused by": list(rule.caused_by), "Can lead to": catalogue.effects(rule.id)}
    return {heading: ids for heading, ids in relations.items() if ids}


def _links(ids: list[str]) -> str:
    return ", ".join(f"[{rule_id}](#{rule_id})" for rule_id in ids)


def _heading(family: str) -> str:
    return "GPUs" if family == "gpus" else family.capitalize()
