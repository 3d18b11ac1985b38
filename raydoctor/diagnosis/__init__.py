"""Run the rules, merge repeats, link causes and match known bugs."""
