"""Rewrite advice, which names Linux's paths and commands, for Ray on Windows. Commands are PowerShell's."""

import re

from raydoctor.text.lazy_regex import lazy_regex

# Each path or command, and what replaces it. Ray's `session_latest` is a symbolic link,
# which most Windows accounts may not create.
_EQUIVALENTS = {
    r"/tmp/ray/session_latest(.*)": r"%TEMP%/ray/session_*\1",
    r"/tmp/ray(.*)": r"%TEMP%/ray\1",
    r"~/(\.ray.*)": r"%USERPROFILE%/\1",
    r"du .*/tmp/ray.*": r"dir $env:TEMP/ray -Recurse | sort Length | select -Last 20",
    r"df -h": "Get-PSDrive",
    r"dmesg\b.*": "Get-WinEvent System -MaxEvents 50",
    r"kill(?: -9)?( [\w ]+)?": r"Stop-Process\1",
    r"ps aux --sort=-rss.*": "Get-Process | sort WS | select -Last 10",
    r"ss -ltnp.*": "netstat -ano",
    r"which (\w+)": r"where.exe \1",
}
_LINUX_ONLY = lazy_regex(r"`(?:ulimit|sysctl)\b|/dev/shm|/proc/")


def for_windows(sentences: list[str]) -> list[str]:
    """Leave out a sentence about something that Windows lacks, unless nothing would be left."""
    rewritten = [re.sub(r"`([^`]+)`", _equivalent, sentence) for sentence in sentences]
    return [sentence for sentence in rewritten if not _LINUX_ONLY.search(sentence)] or rewritten


def _equivalent(code: re.Match[str]) -> str:
    for linux, windows in _EQUIVALENTS.items():
        if match := re.fullmatch(linux, code[1]):
            text = re.sub(r"(?<=\d) (?=\d)", ",", match.expand(windows))
            return "`{}`".format(text.replace("/", "\\"))
    return code[0]
