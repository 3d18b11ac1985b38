"""What containers, schedulers, log viewers and Markdown put before each line."""

import re
from dataclasses import replace

from raydoctor.logs import origins
from raydoctor.logs.model import Origin

_DATE = r"\d{4}-\d\d-\d\d"
_CLOCK = r"\d\d:\d\d:\d\d"
_ZONE = r"(?:Z|[+-]\d\d:?\d\d| UTC)"
CPP_HEADER = rf"\[{_DATE} {_CLOCK},\d{{3}} [A-Z] \d+ \d+\]"
PYTHON_HEADER = rf"{_DATE} {_CLOCK},\d{{3}}\s+[A-Z]{{4,9}} +[\w.-]{{1,80}}:\d+ --"
RAY_HEADER = re.compile(f"{CPP_HEADER}|{PYTHON_HEADER}")
EXCEPTION = r"(?:[a-z_]\w{0,40}\.){0,8}\w{0,60}(?:Error|Exception|Interrupt)\b"
_TRACEBACK_PART = rf"(?= *$|  |Traceback \(|The above exception|During handling|{EXCEPTION}[:(])"

_FOREIGN = re.compile(
    "|".join(
        (
            r" {0,3}(?!>>> )>(?: ?>)*(?: |$)",
            # A Markdown cell, an exception group, or rich's box.
            r" {0,8}[|│](?: |$)",
            # A container runtime, `kubectl logs --timestamps`, CI and log viewers.
            rf"\[?{_DATE}T{_CLOCK}(?:\.\d+)?{_ZONE}?\]?(?: std(?:out|err) [FP]| +[-|])?(?:[ \t]|$)",
            rf"{_DATE} {_CLOCK}(?:\.\d+)?{_ZONE}?(?:\t| +\| | )(?=\(|\[?{_DATE}|{_TRACEBACK_PART})",
            rf"[^\t]{{1,100}}\t[^\t]{{1,100}}\t\ufeff?{_DATE}T{_CLOCK}\.\d+Z ?",
            # CloudWatch's exports, and `cat -n`.
            r"\d{13}[\t,]| {1,5}\d{1,5}\t",
            r"\[pod/[^\]\s]+\] ?",
            # Docker Compose.
            r"[a-z][\w.-]{0,60}[-_]\w{1,20} +\|(?: |$)(?![^|]*\|)",
            # journald and syslog, but the kernel's lines are read with theirs.
            rf"[A-Z][a-z]{{2}} [ \d]\d {_CLOCK} \S+ [\w.@-]+\[\d+\]: ?",
            # srun --label and mpirun.
            r" {0,3}\d{1,4}:(?: |$)",
            r"\[\d+,\d+\]<std(?:out|err)>: ?",
            # Airflow.
            rf"\[{_DATE}[^\]]{{8,30}}\] \{{[\w.]+:\d+\}} [A-Z]+ - ",
            # vLLM repeats its header on each line of a traceback, as pytest does its `E`.
            rf"[A-Z]{{4,8}} \d\d-\d\d {_CLOCK}(?:\.\d+)? \[?[\w./]+:\d+\](?: |$){_TRACEBACK_PART}",
            r"E {3}(?: {4})*(?=\S)",
            rf"\s*# ?(?={EXCEPTION}:)",
        )
    )
)
# PyTorch puts the global rank before a traceback's lines, and `torchrun --tee` the local rank before all.
_RANK = re.compile(r"\[(?:rank|default)(\d{1,9})\]: ?")
_GREP = re.compile(r"([\w./-]{1,300}\.(?:out|err|log))(?::\d+:|-\d+-|:(?!\d+\b))")
_ROW = re.compile(r" {0,8}[|│] (.*) [|│]$")
_MAX_DEPTH = 8


def without_foreign_prefixes(text: str) -> str:
    """Unlike `strip_prefixes`, this leaves those that name a writer."""
    if text.endswith(("|", "│")) and (row := _ROW.match(text)):
        text = row[1].replace(" | ", " ").rstrip()
    for _ in range(_MAX_DEPTH):
        prefix = None if RAY_HEADER.match(text) else _FOREIGN.match(text)
        if prefix is None:
            break
        text = text[prefix.end() :]
    return text


def strip_prefixes(text: str) -> tuple[str, Origin | None]:
    """The text after all prefixes, and the writer that they name, if any."""
    writer = rank = None
    for _ in range(_MAX_DEPTH):
        if RAY_HEADER.match(text):
            break
        text = without_foreign_prefixes(text)
        if relayed := origins.strip_driver_prefix(text, writer):
            text, writer = relayed
        elif ranked := _RANK.match(text):
            text, rank = text[ranked.end() :], int(ranked[1])
        elif grepped := _GREP.match(text):
            text, writer = text[grepped.end() :], origins.of_file(grepped[1])
        else:
            break
    return text, writer if rank is None else replace(writer or Origin(), rank=rank)
