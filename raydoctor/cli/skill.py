"""raydoctor skill"""

from pathlib import Path

from raydoctor.cli.output import open_output

EXAMPLES = """
  raydoctor skill > .agents/skills/raydoctor/SKILL.md
"""


def skill() -> None:
    """Print a SKILL.md that teaches a coding agent these commands."""
    with open_output(None) as file:
        file.write(Path(__file__).with_name("SKILL.md").read_text("utf-8"))
