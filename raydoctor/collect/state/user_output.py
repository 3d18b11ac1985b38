"""For --no-user-logs: remove the user's output and exception messages from tables and from Ray's own logs.

A traceback keeps its tasks, its frames and its exception types:

    ray::normalize() (pid=7, ip=10.0.0.1)           ray::normalize() (pid=7, ip=10.0.0.1)
      File "etl.py", line 88, in normalize    ->      File "etl.py", line 88, in normalize
        return row["user_id"]                       KeyError: [left out by --no-user-logs]
    KeyError: 'user_id'
"""

import json
import re
from collections.abc import Iterable, Iterator

from raydoctor.bundle.masking import parsed_json
from raydoctor.bundle.model import Member
from raydoctor.bundle.review import staged_files, whole_lines
from raydoctor.bundle.writer import BundleWriter
from raydoctor.collect.state.program_output import (
    LEFT_OUT,
    content_of,
    is_program_output,
    keep_only_traces,
    names_task,
    outline,
)
from raydoctor.logs.lines.escapes import without_colour
from raydoctor.logs.lines.prefixes import RAY_HEADER
from raydoctor.parsers.traceback import syntax
from raydoctor.probe.protocol import Json
from raydoctor.text.multisearch import Scanner

# Ray writes these before a task's error, which may have lost its start, and before a failed job's output.
_BEFORE_USER_OUTPUT = ("User exception:", "last available logs")
_OPENINGS = (*_BEFORE_USER_OUTPUT, syntax.HEADER, "(pid=")
_NEXT_RECORD = re.compile(rf'{RAY_HEADER.pattern}|[A-Z]{{4,8}} \d{{4}}-\d\d-\d\d |\{{"')
_QUOTED = re.compile(r'"[^"\\]*(?:\\.[^"\\]*)*"')


def drop_exception_messages(writer: BundleWriter) -> None:
    """Clean every staged table and log."""
    openings = Scanner([opening.encode() for opening in _OPENINGS], literal=True)
    for file in staged_files(writer):
        member = file.member
        # A trial's losses are the program's output, and the stacks that Ray Train saves can quote its source.
        if member.area == "trials" or (member.area == "ranks" and member.name.endswith(".log")):
            writer.remove(member.path)
            continue
        if is_program_output(member):
            keep_only_traces(writer, file.entry, member.chunks())
            continue
        if not any(openings.scan(data, 1) for data in whole_lines(member.chunks())):
            continue
        if (table := parsed_json(member)) is None:
            file.replace(line.encode("latin-1") for line in _clean_log(_lines_of(member)))
        else:
            # Serve's statuses quote only the application's errors, even when no frame is in the user's code.
            drop_quoted_output(table, all_tracebacks=member.name == "serve.json")
            file.replace(table=table)


def drop_quoted_output(table: object, all_tracebacks: bool = False) -> None:
    """Clean the strings of a JSON value in place."""
    for record in _records(table):
        # A task's profiling event has the exception's message in a field of its own.
        if {"type", "value", "traceback"} <= record.keys():
            record.update(value=LEFT_OUT, traceback=tracebacks_only(str(record["traceback"])))
        for key, value in record.items():
            if isinstance(value, str) and _has_opening(value):
                record[key] = _clean_message(value, all_tracebacks)


def drop_termination_messages(pods: object) -> None:
    """Kubernetes may fill a container's termination message with the end of its log."""
    for record in _records(pods):
        if isinstance(record.get("terminated"), dict):
            record["terminated"].pop("message", None)


def tracebacks_only(output: str) -> str:
    """Return the tracebacks in a program's output, without their messages and source lines."""
    return "\n".join(filter(None, outline(output.split("\n"))))


def _clean_message(message: str, all_tracebacks: bool = False) -> str:
    lines = message.split("\n")
    first = next((index for index, line in enumerate(lines) if _opens_traceback(line)), None)
    if first is None or not (all_tracebacks or _is_users(lines[first:])):
        return message
    return "\n".join([*lines[: first + 1], tracebacks_only("\n".join(lines[first + 1 :])) or LEFT_OUT])


def _clean_log(lines: Iterable[str]) -> Iterator[str]:
    """Removed lines become blank, so that the others keep their numbers."""
    record: list[str] = []
    for line in lines:
        if record and _NEXT_RECORD.match(content_of(line)):
            yield from _clean_record(record)
            record = []
        if "\\n" in line and _has_opening(line):
            line = _QUOTED.sub(_clean_quoted, line)
        if record or (_opens_traceback(line) and "\\n" not in line):
            record.append(line)
        else:
            yield line
    yield from _clean_record(record)


def _clean_record(lines: list[str]) -> list[str]:
    return [*lines[:1], *(f"{line}\n" for line in outline(lines[1:]))] if _is_users(lines) else lines


def _clean_quoted(string: re.Match[str]) -> str:
    """Clean a traceback that is escaped into one line, as in a JSON record or a printed protobuf message."""
    if not _has_opening(string[0]):
        return string[0]
    try:
        message = json.loads(string[0])
    except ValueError:
        return json.dumps(LEFT_OUT)
    cleaned = _clean_message(message)
    return string[0] if cleaned == message else json.dumps(cleaned, ensure_ascii=False)


def _is_users(lines: list[str]) -> bool:
    """Ray's own tracebacks, such as the autoscaler's, name no task and have no frame in the user's code."""
    if lines and any(words in lines[0] for words in _BEFORE_USER_OUTPUT):
        return True
    texts = [content_of(line).strip() for line in lines]
    frames = filter(None, map(syntax.frame, texts))
    return any(map(names_task, texts)) or any(frame.package is None for frame in frames)


def _has_opening(text: str) -> bool:
    return any(opening in text for opening in _OPENINGS)


def _opens_traceback(line: str) -> bool:
    return _has_opening(line.replace("(pid=", "")) or names_task(without_colour(line))


def _lines_of(member: Member) -> Iterator[str]:
    """Latin-1 passes any bytes through unchanged."""
    for data in whole_lines(member.chunks()):
        yield from re.findall(r"[^\n]*\n|[^\n]+", data.decode("latin-1"))


def _records(value: object) -> Iterator[Json]:
    pending = [value]
    while pending:
        value = pending.pop()
        if isinstance(value, dict):
            yield value
            pending += value.values()
        elif isinstance(value, list):
            pending += value
