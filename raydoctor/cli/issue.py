"""raydoctor issue"""

import os
from collections.abc import Sequence

import click

from raydoctor.cli import options
from raydoctor.cli.output import open_output
from raydoctor.phrases import size
from raydoctor.report.command_line import command_line

EXAMPLES = """
  raydoctor issue bundle.zip
  raydoctor issue bundle.zip --repo kuberay
  raydoctor issue error.txt > issue.txt
"""

_MAX_ATTACHMENT = 25_000_000


@options.inputs
@click.option(
    "--repo",
    type=click.Choice(["ray", "kuberay"]),
    default="ray",
    show_default=True,
    help="Whose bug form to fill in.",
)
@options.masking
def issue(inputs: Sequence[str], repo: str, redact: Sequence[str], keep: Sequence[str]) -> None:
    """Write the text for a GitHub issue, ready to paste.

    First points to known issues, and says if the problem is unlikely to be a Ray bug. Posts nothing.
    """
    from raydoctor.api.analysis import analyzed
    from raydoctor.report.issue.forms import kuberay_form, lead_finding, ray_form
    from raydoctor.report.issue.text import render_issue
    from raydoctor.report.issue.versions import versions_in

    with analyzed(inputs, redact=redact, keep=keep) as analysis:
        versions = versions_in(analysis.facts)
    natures = {rule.id: rule.nature for rule in analysis.catalogue.rules.values()}
    fill = kuberay_form if repo == "kuberay" else ray_form
    form = fill(analysis.report, lead_finding(analysis.report, natures), versions)
    is_safe = bool(analysis.facts.bundle.manifest.tool_version) and not redact
    attachment = _attachment(inputs, is_safe, " with the same --redact" * bool(redact))
    with open_output(None) as file:
        file.write(render_issue(analysis.report, form, natures, attachment))


def _attachment(inputs: Sequence[str], is_safe: bool, how: str) -> list[str]:
    public = "GitHub makes a file public as soon as it is dropped in, so look inside it first:"
    if is_safe and len(inputs) == 1 and os.path.isfile(inputs[0]):
        byte_count = os.path.getsize(inputs[0])
        if byte_count <= _MAX_ATTACHMENT:
            return [f"Attach {inputs[0]} ({size(byte_count)}). {public}", _command("inspect", *inputs)]
        why = f"{inputs[0]} ({size(byte_count)}) is over GitHub's limit of 25 MB. Make a smaller bundle:"
        make = _command("redact", *inputs, "-o", "for-github.zip")
    elif "-" in inputs:
        why = f"If the cluster or its logs are still there, make a bundle on one of its nodes{how}:"
        make = _command("collect", "-o", "for-github.zip")
    else:
        why = f"Do not attach the input itself, which may hold secrets. Make a bundle of it{how}:"
        make = _command("redact", *inputs, "-o", "for-github.zip")
    return [why, make, f"Attach for-github.zip. {public}", _command("inspect", "for-github.zip")]


def _command(*arguments: str) -> str:
    return f" raydoctor {command_line(arguments)}"
