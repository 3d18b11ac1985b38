"""Choose the error to quote where no rule explains an input, and the command that would show more."""

import re

from raydoctor.facts.base import Facts, view
from raydoctor.facts.pasted import pastes
from raydoctor.facts.runs.model import Run
from raydoctor.logs.model import Line
from raydoctor.parsers import complaints
from raydoctor.phrases import quoted

# Marks of a platform in pasted text, and where to look next there.
_PLATFORMS = {
    r": ray: (?:command )?not found|command not found: ray\b": (
        "Activate the environment that has Ray in that shell, or run `pip install 'ray[default]'`."
    ),
    r"(?i)slurm|\bsrun\b|\bsbatch\b": "`sacct -j JOB -o State,ExitCode,MaxRSS` shows what Slurm recorded.",
    r"(?i)kubectl|kuberay|(?<!docs\.)(?<!discuss\.)ray\.io\b"
    r"|\bhelm |Error from server|\bRay(?:Cluster|Service)\b|\.svc\b": (
        "`kubectl get events` shows more, and `kubectl raydoctor collect` gathers it."
    ),
    r"\.ipynb": "Ray's logs in `/tmp/ray/session_latest/logs` on the kernel's machine show more.",
}
_MARKED_LINES = 500
# A log that merely stops has often outlived its errors, so only one in its last lines is quoted.
_LAST_LINES = 20


def telling_error(facts: Facts, run: Run | None = None) -> str | None:
    """Quote the gravest error in pasted text; with `run`, one in its output that it did not survive."""
    graded: list[tuple[int, Line]] = []
    for paste in pastes(facts):
        output = run and run.output_in(paste.member.cited_as)
        for line in reversed(paste.lines if output or not run else ()):
            if output and output.end and line.position >= output.end:
                continue
            if output and (line.position < output.start or output.timeline.went_on_after(line.position)):
                break
            if output and not output.ending and len(graded) >= _LAST_LINES:
                break
            if not (output and output.ending and line.position >= output.ending.position):
                graded.append((complaints.grade(_whole(line)), line))
    # A whole log has many harmless lines with a word such as "cannot".
    least = complaints.ERROR if run else complaints.TROUBLE
    grade, chosen = max(graded, key=lambda pair: pair[0], default=(0, None))
    return quoted(complaints.message(_whole(chosen)), 170) if chosen and grade >= least else None


def _whole(line: Line) -> str:
    """A JSON record's level is not in its text."""
    return line.raw if line.raw.startswith('{"') and '"level"' in line.raw else line.text


def next_command(facts: Facts, job: str | None = None) -> str:
    if job:
        return f"`ray job status {job}` shows its state."
    return _for_platform(facts)


@view
def _for_platform(facts: Facts) -> str:
    text = "\n".join(
        part
        for paste in pastes(facts)[:_MARKED_LINES]
        for part in (paste.member.name, *(line.text[:300] for line in paste.lines[:_MARKED_LINES]))
    )
    found = (advice for marks, advice in _PLATFORMS.items() if re.search(marks, text))
    return next(found, "If the cluster is still up, `raydoctor collect` on its head node shows more.")
