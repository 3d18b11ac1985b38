"""Read tracebacks from lines, in which several processes may write at once.

Traceback (most recent call last):
  File "/app/main.py", line 9, in <module>
    ray.get(refs)
ray.exceptions.RayTaskError(KeyError): ray::normalize() (pid=7, ip=10.0.0.1)
  File "/app/clean.py", line 88, in normalize
    return row["user_id"]
KeyError: 'user_id'
"""

import re
from collections.abc import Iterable
from dataclasses import replace

from raydoctor.logs.lines.cleaning import clean
from raydoctor.logs.model import Line, Origin
from raydoctor.parsers.traceback import syntax
from raydoctor.parsers.traceback.model import ExceptionChain, Frame, NamedTask, PrintedException, Relation
from raydoctor.parsers.traceback.root import WRAPPERS, choose_root
from raydoctor.text.lazy_regex import lazy_regex

_MAX_MESSAGE_LINES = 20
# Lines of other output that may come between the parts of one traceback.
_MAX_STRAY_LINES = 12
_MAX_EXCEPTIONS = 60
_OF_INTERPRETER = ("AttributeError", "IndexError", "NameError", "TypeError", "ZeroDivisionError")
_MAY_START = lazy_regex(
    r"Traceback \(|Error|Exception|Interrupt|File |Cell In|\.py:| in |ray::|^(?:ray|pyarrow)\."
)
# Ray's logger appends these to the last line of a record.
_LOG_FIELDS = lazy_regex(r" job_id=[0-9a-f]{8}(?: \w+_id=[0-9a-f]+){0,6}$")
_PROGRESS_BAR = lazy_regex(r"\d%\|")
# The line before, between and after the members of an exception group.
_GROUP_BORDER = lazy_regex(r"(?:\+-)?\+-{16}(?: \S+ -{16}|-{20})")
_LOG_RECORD = lazy_regex(
    r"\W?(?:\d{4}-\d\d-\d\d|[IWEF]\d{4} |(?:INFO|WARN(?:ING)?|ERROR|DEBUG|CRITICAL)\b)|\*\*\* SIG|```"
    r"|s(?:run|lurmstepd): |Set the environment variable HYDRA|Exception (?:ignored|in thread)|\S*\$ "
    r"|\S+:\d+: \w*Warning: |-{75}$"
)


def parse_text(text: str) -> list[ExceptionChain]:
    """Parse one message, such as a task's error in the state API."""
    lines = (
        Line(number, raw, piece.text, piece.writer or Origin(), repeats=piece.repeats, part=part)
        for number, raw in enumerate(text.split("\n"), 1)
        for part, piece in enumerate(clean(raw))
    )
    return parse_lines(lines)


def parse_lines(lines: Iterable[Line]) -> list[ExceptionChain]:
    """Return the tracebacks in the order in which they begin."""
    chains: list[ExceptionChain] = []
    readers: dict[object, _ChainReader] = {}
    for line in lines:
        writer = line.origin.pid, line.origin.ip, line.origin.name, line.origin.rank
        if writer not in readers:
            readers[writer] = _ChainReader(chains)
        readers[writer].read(line)
    # Frames alone may be a printed stack, and a header alone says nothing.
    found = [chain for chain in chains if any(e.type for e in chain.exceptions) or _is_cut_off(chain)]
    for chain in found:
        choose_root(chain)
    return found


def _is_cut_off(chain: ExceptionChain) -> bool:
    first = chain.exceptions[0]
    return bool(first.frames and (first.task or syntax.HEADER in chain.first_line.text))


class _ChainReader:
    """Follows one process's output, and appends each traceback that begins in it to `chains`."""

    def __init__(self, chains: list[ExceptionChain]) -> None:
        self._chains = chains
        self._chain: ExceptionChain | None = None
        # The relation that a separator announced for the next exception.
        self._announced: Relation | None = None
        self._previous = ""
        self._strays = 0
        self._frame_indent = 0
        self._in_message = self._in_box = False

    def read(self, line: Line) -> None:
        text = line.text.strip()
        if not text:
            # A message goes on after a blank line only if it has not said anything yet.
            self._in_message = self._in_message and self._previous.endswith(":")
            return
        if "%|" in text and _PROGRESS_BAR.search(text, 0, 300):
            return
        if (self._chain or _MAY_START.search(text)) and self._read_part(line, text):
            assert self._chain
            self._chain.last_line, self._strays = line, 0
        else:
            self._strays += 1
            self._in_message = False
            if self._strays > _MAX_STRAY_LINES:
                self._chain, self._announced, self._in_box = None, None, False
        self._previous = text

    @property
    def _unfinished(self) -> PrintedException | None:
        """The exception whose frames are being read."""
        last = self._chain.exceptions[-1] if self._chain else None
        return last if last and not last.type and not self._announced else None

    def _read_part(self, line: Line, text: str) -> bool:
        if frame := syntax.frame(self._previous + text if self._is_wrapped_path() else text):
            self._add_frame(line, frame)
        elif self._chain and (relation := syntax.relation(text)):
            self._announced, self._in_message = relation, False
        elif self._is_source(line, text):
            self._add_source(line, text)
        elif not self._read_exception(line, text) and not self._read_header(line, text):
            return self._read_pytest_ending(line, text) or self._read_message(line, text)
        return True

    def _is_wrapped_path(self) -> bool:
        return self._in_box and "/" in self._previous and " " not in self._previous

    def _add_frame(self, line: Line, frame: Frame) -> None:
        current = self._unfinished or self._begin(line)
        current.frames.append(replace(frame, printed=line))
        self._frame_indent = _indent(line)

    def _is_source(self, line: Line, text: str) -> bool:
        current = self._unfinished
        if current is None:
            return False
        if self._in_box:
            self._in_box = not text.startswith(("╰", "└", "+--")) or line.raw.count("│") > 1
            return True
        is_quoted = syntax.numbered_source(text)[0] and not _LOG_RECORD.match(text)
        return bool(current.frames) and (is_quoted or text == "..." or _indent(line) > self._frame_indent)

    def _add_source(self, line: Line, text: str) -> None:
        assert self._chain
        self._chain.source_lines.append(line)
        frames = self._parts[-1].frames
        is_numbered, number = syntax.numbered_source(text)
        if frames and (number or not (is_numbered or frames[-1].source or self._in_box or text == "...")):
            frames[-1] = replace(frames[-1], line=frames[-1].line or number, source=line)

    def _read_exception(self, line: Line, text: str) -> bool:
        unfinished = self._unfinished
        found = syntax.exception(
            text, after_frames=bool(unfinished and unfinished.frames and not self._strays)
        )
        if found is None:
            return False
        name, carried, message = found
        is_inside = self._in_message and self._chain and self._chain.exceptions[-1].type not in WRAPPERS
        if is_inside and _indent(line):
            return False
        current = unfinished or self._begin(line)
        current.type, current.message, current.lines = name, _LOG_FIELDS.sub("", message), [line]
        # A KeyError's message is one `repr`, and the interpreter's own messages are one clause.
        is_one_line = name in _OF_INTERPRETER and message and not message.endswith((".", ":", ","))
        self._in_message = name != "KeyError" and not is_one_line
        if (task := syntax.task(message)) or syntax.HEADER in message:
            self._begin(line, task, Relation.WRAPPED)
        if carried and not task:
            current.type = carried
        elif carried:
            # If the rest is cut off, this is all that is known of the exception.
            current.type, current.message, current.task = carried, "", task
        return True

    def _read_header(self, line: Line, text: str) -> bool:
        task = syntax.task(text)
        if not (syntax.HEADER in text or (task and (task.pid or text.startswith("ray::")))):
            return False
        lead = text.partition("ray::" if task else syntax.HEADER)[0].strip()
        is_ipython = not task and not text.endswith(":") and re.fullmatch(r"[\w.()]+", lead)
        unfinished = self._unfinished
        if unfinished and not unfinished.frames and (unfinished.task or task or len(self._parts) > 1):
            unfinished.task = task or unfinished.task
        else:
            # Other programs quote a traceback in their message, as in "Original Traceback (most...".
            is_quoted = self._in_message and not _LOG_RECORD.match(text) and not is_ipython
            is_quoted = is_quoted and bool(re.search(r"(?i)original|traceback:|creation task", lead))
            self._begin(line, task, Relation.WRAPPED if is_quoted else None, lead, closes=True)
        assert self._chain
        self._chain.from_notebook |= bool(is_ipython)
        self._in_box = text.startswith(("╭", "┌", "+--"))
        return True

    def _read_pytest_ending(self, line: Line, text: str) -> bool:
        found = syntax.pytest_ending(text)
        if found is None:
            return False
        frame, name = found
        same = [e for e in self._parts if e.type == name or name.startswith("RayTaskError")]
        current = same[0] if same else self._unfinished or self._begin(line)
        current.frames.append(frame)
        current.type, current.lines = current.type or name, current.lines or [line]
        self._in_message = False
        return True

    def _read_message(self, line: Line, text: str) -> bool:
        if self._unfinished and text.startswith(syntax.FAILED_ARGUMENT):
            return True
        if self._chain and _GROUP_BORDER.fullmatch(text):
            self._in_message = False
            return True
        if not self._in_message or _LOG_RECORD.match(text[:200]):
            return False
        current = self._parts[-1]
        if len(current.lines) >= _MAX_MESSAGE_LINES:
            return False
        current.lines.append(line)
        current.message += "\n" + line.text
        return True

    @property
    def _parts(self) -> list[PrintedException]:
        return self._chain.exceptions if self._chain else []

    def _begin(
        self,
        line: Line,
        task: NamedTask | None = None,
        relation: Relation | None = None,
        lead: str = "",
        closes: bool = False,
    ) -> PrintedException:
        """Begin an exception: in the present chain if something ties it to that, else in a new one."""
        last = self._parts[-1] if self._parts else None
        relation = relation or self._announced
        if last and not relation and self._expects_inner(last) and not _LOG_RECORD.match(line.text):
            relation = Relation.WRAPPED
        self._announced, self._in_message = None, False
        if self._chain and last and relation and len(self._parts) < _MAX_EXCEPTIONS:
            # Ray replaces each header of a task's traceback with the task, so a plain header is the caller's.
            in_caller = closes and relation is not Relation.WRAPPED
            current = PrintedException(relation, task=task or (None if in_caller else last.task))
            current.rank = syntax.rank(self._previous) if relation is Relation.WRAPPED else last.rank
            self._chain.exceptions.append(current)
            return current
        current = PrintedException(task=task)
        introduction = f"{self._previous[:500]}\n{lead[:250]} {lead[250:][-250:]}".strip()
        self._chain = ExceptionChain(line, line, introduction, exceptions=[current])
        self._chains.append(self._chain)
        return current

    def _expects_inner(self, last: PrintedException) -> bool:
        """Whether the message so far announces a traceback, as "[Rank 1 Error Snippet]:" does."""
        announces = last.message.rstrip().endswith(":") or last.type == "RaySystemError"
        return bool(last.type) and not self._strays and announces


def _indent(line: Line) -> int:
    return len(line.text) - len(line.text.lstrip())
