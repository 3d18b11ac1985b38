"""The ways in which output is changed between a terminal and an issue. Each takes clean text."""

import csv
import html
import io
import json
import re
import textwrap


def each_line(change):
    return lambda text: "".join(change(line, n) + "\n" for n, line in enumerate(text.splitlines(), 1))


def prefixed(prefix):
    return each_line(lambda line, n: prefix.format(n=n) + line)


def coloured(escape):
    def change(line, _):
        line = re.sub(r"^\(\S+ pid=[^)]+\)|^\(raylet\)", lambda m: f"\0[2m\0[36m{m[0]}\0[0m", line)
        return re.sub(r"\b\w*Error\b|ERROR", lambda m: f"\0[1;31m{m[0]}\0[39m", line).replace("\0", escape)

    return each_line(change)


def cut_at(width):
    return each_line(lambda line, _: "\n".join(line[i : i + width] for i in range(0, len(line), width)))


def wrapped_at(width):
    options = {"break_on_hyphens": False, "expand_tabs": False, "replace_whitespace": False}
    return each_line(lambda line, _: "\n".join(textwrap.wrap(line, width, **options)))


def smart_quotes(text):
    text = re.sub(r'"([^"\n]*)"', r"“\1”", re.sub(r"'([^'\n]*)'", r"‘\1’", text))
    return text.replace(" -- ", " – ").replace("...", "…")


def numbered_without_newlines(text):
    return "".join(f"{n if n > 1 else ''}{line}" for n, line in enumerate(text.splitlines(), 1))


def as_csv(text):
    """Each record starts at a line that is not indented."""
    output = io.StringIO()
    records = [("2024-05-01T10:00:00Z", record, "head") for record in re.split(r"\n(?=\S)", text.rstrip())]
    csv.writer(output, lineterminator="\n").writerows([("Date", "Message", "Pod"), *records])
    return output.getvalue()


def in_a_thread(text):
    return (
        f"### What happened\n\nOur job fails every night, see below.\n\n```text\n{text}```\n\nAny idea?"
        " Thanks!\n"
    )


BAR = "Map:  25%|██▍       | 51/201 [00:01<00:01, 85.57it/s]"

DAMAGE = {
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "cr": lambda text: text.replace("\n", "\r"),
    "bom": lambda text: text.encode("utf-8-sig"),
    "utf-16": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "utf-16-be-unmarked": lambda text: text.encode("utf-16-be"),
    "utf-32": lambda text: text.encode("utf-32"),
    "invalid-bytes": lambda text: b"caf\xe9 \xff\xfe\n" + text.encode(),
    "windows-1252": lambda text: f"Échec – “voilà”\r\n{text}".encode("cp1252", "replace"),
    "colour": coloured("\x1b"),
    "colour-replaced": coloured("\ufffd"),
    "colour-stripped": coloured(""),
    "colour-caret": coloured("^["),
    "colour-spelled": coloured("\\x1b"),
    "cri": prefixed("2024-05-01T10:00:00.123456789Z stderr F "),
    "kubectl": prefixed("[pod/ray-head-x7k2p/ray-head] 2024-05-01T10:00:00.123456789Z "),
    "compose": prefixed("ray-head-1  | "),
    "stern": prefixed("ray-head-x7k2p ray-head "),
    "slurm": prefixed(" 3: "),
    "pdsh": prefixed("gpu-node07: "),
    "torchrun": prefixed("[rank1]: "),
    "journald": prefixed("May 01 10:00:00 gpu07 ray[812]: "),
    "github-actions": prefixed("test\tRun tests\t2024-05-01T10:00:00.1234567Z "),
    "cloudwatch": prefixed("2024-05-01T10:00:00.123+02:00\t"),
    "airflow": prefixed("[2024-05-01, 10:00:00 UTC] {{pod_manager.py:418}} INFO - "),
    "grep": prefixed("logs/driver.log:{n}:"),
    "cat-n": prefixed("{n:6}\t"),
    "quote": prefixed("> "),
    "nested-quote": prefixed("> > "),
    "indented": prefixed("    "),
    "table": each_line(lambda line, _: f"| {line} |"),
    "viewer-table": each_line(lambda line, _: f"| 2024-05-01T10:00:00.123Z | {line} |"),
    "csv": as_csv,
    "thread": in_a_thread,
    "html": html.escape,
    "auto-links": lambda text: re.sub(r"\b\d+\.\d+\.\d+\.\d+\b", lambda m: f"[{m[0]}](http://{m[0]}/)", text),
    "no-break-spaces": lambda text: text.replace("  ", "\xa0 "),
    "smart-quotes": smart_quotes,
    "docker-json": each_line(lambda line, _: json.dumps({"log": line + "\n", "stream": "stderr"})),
    "one-json-record": lambda text: json.dumps({"severity": "ERROR", "textPayload": text}),
    "pretty-json": lambda text: json.dumps({"status": "FAILED", "logs": "\n" + text}, indent=2),
    "repr": lambda text: repr("\n" + text),
    "cut-at-80": cut_at(80),
    "cut-at-137": cut_at(137),
    "wrapped-at-78": wrapped_at(78),
    "wrapped-at-120": wrapped_at(120),
    "numbered-without-newlines": numbered_without_newlines,
    "glued-bar": prefixed(BAR),
    "overwritten-bar": prefixed(f"\r{BAR}\r"),
}
