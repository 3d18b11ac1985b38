"""Write merged log lines as text or JSON."""

from typing import TextIO

from msgspec.structs import asdict

from raydoctor.facts.base import Facts
from raydoctor.phrases import plural, shorten
from raydoctor.report.json import render_json
from raydoctor.report.terminal_page import Page
from raydoctor.report.views.copies import MergedLine
from raydoctor.report.views.merged_logs import MergedLogs
from raydoctor.text.user_regex import UserRegex

_MAX_TEXT, _MAX_JSON_TEXT, _LEAD, _MAX_GAPS = 400, 4000, 100, 5


def logs_as_json(facts: Facts, logs: MergedLogs, grep: str | None) -> str:
    focus = UserRegex(grep, "--grep") if grep else None
    lines = [
        {
            "file": each.member.cited_as,
            "line": each.line.number,
            "time": _time(facts, each),
            "time_is_estimate": not each.is_dated,
            "writer": each.writer and asdict(each.writer),
            "text": _cut(each.text, _MAX_JSON_TEXT, focus),
            "count": each.count,
        }
        for each in (*logs.first, *logs.last)
    ]
    left_out = {"count": logs.left_out, "includes_copies": logs.is_estimate, "after": len(logs.first)}
    return render_json({"lines": lines, "left_out": left_out, "not_read": _not_read(facts)})


def print_logs(
    file: TextIO, facts: Facts, logs: MergedLogs, grep: str | None, cited: tuple[str, int] | None
) -> None:
    """In a pipe, each line starts with FILE:LINE. On a terminal the file is a heading, to leave room."""
    page, focus, lines = Page(file), UserRegex(grep, "--grep") if grep else None, (*logs.first, *logs.last)
    is_spread = len({each.writer.node for each in lines if each.writer}) > 1
    heading = None
    for index, each in enumerate(lines, 1):
        name, number = each.member.cited_as, each.line.number
        if page.is_terminal and name != heading:
            page.line((heading := name, "bold"))
        place = f"{number or '?':>6}" if page.is_terminal else f"{name}:{number or '?'}"
        time = _time(facts, each)
        time = time and (time if each.is_dated else f"~{time[:19]}").removesuffix("Z")
        node = f"on {each.writer.node}" if is_spread and each.writer and each.writer.node else ""
        is_cited = bool(cited and number == cited[1])
        text = _cut(each.text, _MAX_JSON_TEXT if is_cited else _MAX_TEXT, focus)
        page.line(
            (" ".join(filter(None, (place, time))), "dim"),
            ("".join(f" {label}" for label in (str(each.writer), node) if label), "cyan"),
            (" > " if is_cited else " | ", "dim"),
            (text, "bold" * is_cited),
            (f" [{each.count:,} times]" * (each.count > 1), "dim"),
        )
        if index == len(logs.first) and logs.left_out:
            count = "Up to " * logs.is_estimate + plural(logs.left_out, "line")
            more = "Narrow by --job, --actor, --rank, --errors, --grep or --since, or raise --limit."
            page.line((f"... {count} left out. {more}", "bold"))
            heading = None
    for gap in (gaps := _not_read(facts))[:_MAX_GAPS]:
        page.line((shorten(f"Not read: {gap}", _MAX_TEXT), "dim"))
    if lines or gaps:
        page.print()


def _not_read(facts: Facts) -> list[str]:
    """Say which lines may be missing. Of a collection's sources, only the logs matter here."""
    manifest = facts.bundle.manifest
    cut = sum(bool(entry.cuts) for entry in manifest.files if "logs/" in entry.path)
    failed = [s for s in manifest.sources if s.status != "ok" and ("log" in s.source or "." in s.source)]
    return [
        *([f"parts of {plural(cut, 'log')}, which were cut to fit the bundle"] if cut else []),
        *(f"{s.source}{f' on {s.host}' if s.host else ''}: {s.reason or s.status}" for s in failed),
        *(f"{name}: {problem}" for name, problem in facts.problems.items()),
    ]


def _time(facts: Facts, line: MergedLine) -> str | None:
    iso = facts.clock.iso(line.time)
    return iso and f"{iso[:19]}.{min(round((line.time or 0) % 1 * 1000), 999):03}{iso[19:]}"


def _cut(text: str, limit: int, focus: UserRegex | None) -> str:
    """Shorten a long line to its start, or to the part that matches."""
    if len(text) <= limit:
        return text
    match = focus and focus.search(text)
    start = max(match.start() - _LEAD, 0) if match and match.end() > limit else 0
    return "[...] " * (start > 0) + text[start : start + limit] + " [...]" * (start + limit < len(text))
