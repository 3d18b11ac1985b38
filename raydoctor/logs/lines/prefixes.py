"""Remove what Ray, containers, schedulers, log viewers and Markdown put before each line."""

from msgspec.structs import replace

from raydoctor.logs.lines import origins
from raydoctor.logs.model import Origin
from raydoctor.text import line_prefixes
from raydoctor.text.lazy_regex import lazy_regex
from raydoctor.text.line_prefixes import CLOCK, DATE, ZONE

CPP_HEADER = rf"\[{DATE} {CLOCK},\d{{3}} [A-Z] \d+ \d+\]"
PYTHON_HEADER = rf"{DATE} {CLOCK},\d{{3}}\s+[A-Z]{{4,9}} +[\w.-]{{1,80}}:\d+ --"
RAY_HEADER = lazy_regex(f"{CPP_HEADER}|{PYTHON_HEADER}")
EXCEPTION = r"(?:[a-z_]\w{0,40}\.){0,8}\w{0,60}(?:Error|Exception|Interrupt)\b"
_TRACEBACK_PART = rf"(?= *$|  |Traceback \(|The above exception|During handling|{EXCEPTION}[:(])"

_FOREIGN = lazy_regex(
    "|".join(
        (
            *line_prefixes.STAMPS,
            *line_prefixes.PROCESS_LABELS,
            rf"{line_prefixes.COMPOSE}(?![^|]*\|)",
            # A Markdown cell, an exception group, or rich's box.
            r" {0,8}[|│](?: |$)",
            # A plain time stamp is a prefix only before what usually starts a line.
            rf"{DATE} {CLOCK}(?:\.\d+)?{ZONE}?(?:\t| +\| | )(?=\(|\[?{DATE}|{_TRACEBACK_PART})",
            # vLLM repeats its header on each line of a traceback, as pytest does its `E`.
            rf"[A-Z]{{4,8}} \d\d-\d\d {CLOCK}(?:\.\d+)? \[?[\w./]+:\d+\](?: |$){_TRACEBACK_PART}",
            r"E {3}(?: {4})*(?=\S)",
            rf"\s*# ?(?={EXCEPTION}:)",
        )
    )
)
_RANK = lazy_regex(line_prefixes.RANK)
_GREP = lazy_regex(r"([\w./-]{1,300}\.(?:out|err|log))(?::\d+:|-\d+-|:(?!\d+\b))")
_ROW = lazy_regex(r" {0,8}[|│] (.*) [|│]$")
_MAX_DEPTH = 8


def without_foreign_prefixes(text: str) -> str:
    """Remove the prefixes that name no process of Ray and no rank."""
    if text.endswith(("|", "│")) and (row := _ROW.match(text)):
        text = row[1].replace(" | ", " ").rstrip()
    for _ in range(_MAX_DEPTH):
        prefix = None if RAY_HEADER.match(text) else _FOREIGN.match(text)
        if prefix is None:
            break
        text = text[prefix.end() :]
    return text


def strip_prefixes(text: str) -> tuple[str, Origin | None]:
    """Return the text after all prefixes, and the writer that they name, if any."""
    writer = rank = None
    for _ in range(_MAX_DEPTH):
        if RAY_HEADER.match(text):
            break
        text = without_foreign_prefixes(text)
        if relayed := origins.strip_driver_prefix(text, writer):
            text, writer = relayed
        elif ranked := _RANK.match(text):
            text, rank = text[ranked.end() :], int(ranked["rank"])
        elif grepped := _GREP.match(text):
            text, writer = text[grepped.end() :], origins.of_file(grepped[1])
        else:
            break
    return text, writer if rank is None else replace(writer or Origin(), rank=rank)
