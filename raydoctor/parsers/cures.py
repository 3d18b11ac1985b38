"""Pick the cure out of an error message.

ImportError: Using the `Trainer` requires `accelerate`. Please run `pip install accelerate -U`.
ConfigAttributeError: Key 'lr' is not in struct
    full_key: trainer.lr
"""

import re

from raydoctor.phrases import shorten
from raydoctor.text.lazy_regex import lazy_regex

_INSTALL = lazy_regex(r"(?:uv )?(?:pip|conda) install(?: +(?:-\S+|[\"'][^\"']+[\"']|[\w\[\]=<>.,+:/@-]+))+")
_SENTENCES = lazy_regex(
    r"(?<=[.!?])(?<!e\.g\.)(?<!i\.e\.)\s+(?=[A-Z`(])|\n(?=\s*(?:[A-Z][a-z]+ |[-*] |\d[.)]))"
)
_PROPOSES = lazy_regex(
    r"(?:^[-*\d.) ]*|[,;:] |\b(?:[Pp]lease|[Yy]ou (?:should|must|can|could|(?:may )?need to)|either) )"
    r"(?:also |first )?(?i:try|consider|set|pass|use|run|call|add|install|upgrade|downgrade|update|specify"
    r"|increase|decrease|reduce|lower|remove|enable|disable|provide|make sure|ensure|switch|replace|change"
    r"|export|unset|register|implement) |pip3? install "
)
# A name, a setting, a flag, a variable or a version.
_IS_CONCRETE = lazy_regex(r"`|\w=|\w\(|\s--\w|[A-Za-z]_[A-Za-z]|\w\.[a-z]{2}|\d\.\d|pip3? install|'\w+'")
# These ask for more output or for a report, or hide the error.
_IS_NO_CURE = lazy_regex(
    r"(?i)CUDA_LAUNCH_BLOCKING|TORCH_USE_CUDA_DSA|_DEBUG|_VERBOSE|TORCH_LOGS|FULL_ERROR|suppress|anomaly"
    r"|want to see"
    r"|\b(?:for debugging|report|stack ?trace|traceback|more (?:details|information)|logs?|warnings?)\b"
)
_LEVEL = lazy_regex(r"\b(?:ERROR|CRITICAL)\b\W*(?P<error>.*)|\b(?:WARN|INFO|DEBUG)|Warning|\[notice]")
_FULL_KEY = lazy_regex(r"full_key: (\S+)")


def in_message(message: str) -> str:
    if key := _FULL_KEY.search(message):
        if "Missing mandatory value" in message:
            return f"Give `{key[1]}` a value, as in `{key[1]}=VALUE` on the command line."
        if re.search("is not in struct|Missing key|not in '", message):
            return (
                f"The configuration has no `{key[1]}`. Add it to the YAML file or with `+{key[1]}=VALUE`, or "
                "correct its name. A configuration that was written for another release has this effect."
            )
    sentences = [" ".join(sentence.split()) for sentence in _SENTENCES.split(message)]
    found = [
        s for s in sentences if _PROPOSES.search(s) and _IS_CONCRETE.search(s) and not _IS_NO_CURE.search(s)
    ]
    return f"The message gives the fix: {shorten(' '.join(found[:3]), 500).rstrip('.:')}." if found else ""


def in_logged_error(lines: list[str]) -> tuple[str, str] | None:
    """If an error's log record has an install command on the last line, return its first line and that."""
    level = next(filter(None, map(_LEVEL.search, reversed(lines))), None)
    found = _INSTALL.search(lines[-1])
    if not (found and level and level["error"] is not None):
        return None
    return shorten(level["error"], 200), re.split(r" (?:to|and|or|for|if|in)\b", found[0])[0].rstrip(".,")
