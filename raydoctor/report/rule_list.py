"""Print the rule catalogue, or one rule, for `raydoctor rules` and `explain`."""

from typing import TextIO

from raydoctor.report.terminal_page import Page
from raydoctor.rules.catalogue import Catalogue, Nature, Rule

NATURES: dict[Nature, str] = {
    "expected": "Normal behaviour",
    "setup": "The set-up of the cluster or its machines",
    "workload": "The job's code or settings",
    "ray": "Possibly a bug in Ray",
}
_MAX_EXAMPLES = 3


def print_rules(catalogue: Catalogue, file: TextIO) -> None:
    page = Page(file)
    width = max(map(len, catalogue.rules)) + 2
    for family, rules in catalogue.families.items():
        page.prose(family_heading(family), style="bold")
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
    sections = {"What to do": rule.remedy, "Usual origin": NATURES[rule.nature]}
    sections |= {heading: ", ".join(ids) for heading, ids in relations(catalogue, rule).items()}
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


def relations(catalogue: Catalogue, rule: Rule) -> dict[str, list[str]]:
    related = {"Can be caused by": list(rule.caused_by), "Can lead to": catalogue.effects(rule.id)}
    return {heading: ids for heading, ids in related.items() if ids}


def family_heading(family: str) -> str:
    return "GPUs" if family == "gpus" else family.capitalize()
