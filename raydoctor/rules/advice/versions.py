"""Advise a change of version, from the table of breaks or the history of names."""

from raydoctor.facts.base import Facts
from raydoctor.facts.exceptions.cures import printed_cure
from raydoctor.facts.exceptions.model import LoggedException
from raydoctor.facts.hosts.packages import common_environment, environments
from raydoctor.parsers.traceback.model import Frame
from raydoctor.rules.base import Observation
from raydoctor.text.lazy_regex import lazy_regex
from raydoctor.versions.breaks import breaks_shown_by
from raydoctor.versions.model import Answer, Environment

_ABOUT_A_NAME = lazy_regex(
    r"No module named|cannot import name|has no attribute|Can't get attribute|unexpected keyword"
    r"|(?i:deprecat|removed|no longer|moved|renamed)"
)
_NO_WHEEL = lazy_regex(r"No matching distribution found for ray(?:\[[\w, -]+\])?==(\d[\w.]*\w)")
_PYTHON_IN_PATH = lazy_regex(r"[/\\][Pp]ython3\.?(\d{1,2})[/\\]")
_OWN_ENVIRONMENT = lazy_regex(r"runtime_resources/(?:pip|uv|conda)/|/runtime_resources/.*/\.venv/")


def version_advice(
    facts: Facts, logged: LoggedException | None, lead: Observation, has_known_cause: bool
) -> Answer | None:
    if lead.knows_fix:
        return None
    if logged:
        chain = logged.chain
        message, frames = chain.root.message, chain.root.frames
        printed = [line.text for line in chain.source_lines[-60:]] + [str(each) for each in chain.exceptions]
        printed = [
            f"{frame.file} {frame.function}" for each in chain.exceptions for frame in each.frames
        ] + printed
    else:
        printed, frames = [cited.text for cited in lead.evidence[:8]], []
        message = next(iter(printed), "")
    for entry in breaks_shown_by("\n".join(line[:1000] for line in printed[-200:])):
        # The error itself shows that this Python is affected.
        if False not in entry.fits(Environment(_environment(facts, logged, frames).packages)):
            return entry.answer()
    if wanted := _NO_WHEEL.search(message):
        from raydoctor.versions.pins import explain_missing_wheel

        return explain_missing_wheel(wanted[1], _environment(facts, logged, frames).python)
    if has_known_cause or not _ABOUT_A_NAME.search(message):
        return None
    # Imported late, like the data: most failures are not about a name.
    from raydoctor.versions.names import explain_exception
    from raydoctor.versions.overrides import explain_override

    installed = _environment(facts, logged, frames)
    answer = explain_exception(message, frames, installed) or explain_override(message, frames, installed)
    # A stub's own message knows the replacement best.
    if answer and logged and " instead" in message and (cure := printed_cure(facts, logged)[1]):
        answer.remedy = f"{cure} {answer.remedy.replace('Run `', 'Or run `', 1)}"
    return answer


def _environment(facts: Facts, logged: LoggedException | None, frames: list[Frame]) -> Environment:
    """Return what the failed process had installed, as far as the input shows."""
    host = logged and logged.member and logged.member.host
    is_local = host and logged and not (logged.line.origin.ip or logged.chain.task)
    found = (environments(facts).get(host or "") if is_local else None) or common_environment(facts)
    paths = " ".join(frame.file for frame in frames)
    python = f"3.{in_path[1]}" if (in_path := _PYTHON_IN_PATH.search(paths)) else found.python
    # A runtime environment installs its own packages over the host's, except for Ray.
    is_overlaid = _OWN_ENVIRONMENT.search(paths)
    return Environment({k: v for k, v in found.packages.items() if k == "ray" or not is_overlaid}, python)
