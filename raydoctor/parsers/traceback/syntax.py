"""Recognise the single lines of a traceback.

CPython, loguru   File "/app/train.py", line 8, in step
IPython           File ~/app/train.py:8, in step(batch)   |   Cell In[2], line 8   |   train.py in step(batch)
rich              /app/train.py:8 in step
pytest            train.py:8: in step   |   train.py:8: KeyError
Ray               ray::Trainer.step() (pid=7, ip=10.0.0.1, actor_id=ab12, repr=<Trainer>)
"""

import re

from raydoctor.parsers.traceback.model import Frame, NamedTask, Relation
from raydoctor.text.lazy_regex import lazy_regex

HEADER = "Traceback (most recent call last)"
FAILED_ARGUMENT = "At least one of the input arguments for this task could not be computed"
# Literals of which nearly every traceback has at least one, even if its start or its end is cut off.
ANCHORS = (HEADER, "Error: ", "Exception: ", "RayTaskError", "() (pid=", "KeyboardInterrupt")
ANCHORED_LINE = (
    r"Traceback \(most|\(\) \(pid=|^\s*(?:[\w.]{0,200}(?:Error|Exception)(?:\([\w.]+\))?:|KeyboardInterrupt)"
)

_FRAMES = [
    lazy_regex(pattern)
    for pattern in (
        r'File "(?P<file>[^"]{1,500})", line (?P<line>\d{1,9})(?:, in ?(?P<function>[\w.<>]*)|$)',
        r"File (?P<file>[^\"]{1,500}?):(?P<line>\d{1,9})(?:, in (?P<function>[\w.<>]+)|$)",
        r"(?P<file>(?:Cell|Input) In ?\[\d*\]), (?:line (?P<line>\d{1,9}),? ?)?(?:in (?P<function>[\w.]+))?",
        r"(?P<file>\S{1,500}\.py|<ipython-input[\w-]+>) in (?P<function>[\w.]+(?=\()|<[\w :]+>)",
        r"(?P<file>\S{1,500}\.pyx?):(?P<line>\d{1,9})(?::? in (?P<function>[\w.<>]+)| in|:)$",
    )
]
_PYTEST_END = lazy_regex(r"(\S{1,500}\.py):(\d{1,9}): ([A-Z]\w{2,80})$")
_TASK = lazy_regex(r"\bray::(?P<name>[^\s].{0,300}?)\(\)(?: \((?P<fields>pid=.*)|$)")
_TASK_FIELD = lazy_regex(r"\b(pid|ip|actor_id|repr)=([^,)]{1,200})")
_EXCEPTION = lazy_regex(
    r"(?P<module>(?:[\w<>]{1,80}\.){0,12})(?P<type>_?[A-Za-z]\w{1,80})(?:\((?P<carried>[\w.]{1,120})\))?"
    r"(?::(?: +|$)(?P<message>.*)|$)"
)
_EXCEPTION_NAME = lazy_regex(r"\w(?:Error|Exception|ExceptionGroup|Interrupt)$|^Exception(?:Group)?$")
_EXCEPTION_MODULE = lazy_regex(r"pyarrow\.lib\.Arrow|ray\.(?:\w+\.)*(?:exceptions|error)\.")
# Any class can be raised, but these are the labels of ordinary log lines.
_OTHER_NAME = lazy_regex(
    r"(?!(?:Note|Warning|Error|Info|Hint|Tip|None|True|False|Killed|Aborted|Terminated)$)_?[A-Z]\w*[a-z]"
)
_IPYTHON_SOURCE = lazy_regex(r"(?:(-*> *|❱ +)(\d{1,7})|\d{1,7})(?: |$)|\(\.\.\.\)")
_GROUP_MEMBER = lazy_regex(r"\+(?:-\+)?-{4,} (\d+) -{4,}")
_RELATIONS = {
    "During handling of the above exception": Relation.WHILE_HANDLING,
    "The above exception was the direct cause": Relation.RAISED_FROM,
}


def frame(text: str) -> Frame | None:
    for pattern in _FRAMES:
        if found := pattern.match(text):
            line = found.groupdict().get("line")
            return Frame(found["file"], int(line) if line else None, found["function"] or "")
    return None


def pytest_ending(text: str) -> tuple[Frame, str] | None:
    """Parse the last line of a pytest failure into the innermost frame and the exception's type."""
    found = _PYTEST_END.match(text)
    return (Frame(found[1], int(found[2])), found[3]) if found else None


def task(text: str) -> NamedTask | None:
    found = _TASK.search(text, 0, 2000) if "ray::" in text else None
    if found is None:
        return None
    fields = dict(_TASK_FIELD.findall(found["fields"] or ""))
    pid = fields.get("pid", "")
    label = fields.get("repr", "")
    return NamedTask(
        found["name"],
        int(pid) if pid.isdecimal() and len(pid) < 10 else None,
        fields.get("ip"),
        fields.get("actor_id"),
        "" if label.startswith("<") else label,
    )


def exception(text: str, *, after_frames: bool) -> tuple[str, str, str] | None:
    """Return the type, the type that a RayTaskError carries, and the message.

    Without frames above it, a line counts only if its name is clearly an exception's.
    """
    found = _EXCEPTION.match(text)
    if found is None:
        return None
    name, message = found["type"], found["message"]
    is_clear = _EXCEPTION_NAME.search(name) and (message or found["module"] or found["carried"])
    is_clear = is_clear or (message and _EXCEPTION_MODULE.match(text))
    is_lower_case = found["module"] and name.endswith(("error", "timeout", "Error"))
    is_possible = after_frames and (is_lower_case or (_OTHER_NAME.match(name) and not found["carried"]))
    if is_clear or is_possible or name == "KeyboardInterrupt":
        return name, (found["carried"] or "").rpartition(".")[2], message or ""
    return None


def rank(text: str) -> int | None:
    found = re.match(r"\[Rank (\d{1,9})\D|-- Process (\d{1,9}) terminated", text)
    return int(found[1] or found[2]) if found else None


def relation(text: str) -> Relation | None:
    if member := _GROUP_MEMBER.match(text):
        return Relation.WRAPPED if member[1] == "1" else Relation.SIBLING
    return next((kind for start, kind in _RELATIONS.items() if text.startswith(start)), None)


def numbered_source(text: str) -> tuple[bool, int | None]:
    """Whether IPython or rich quotes source here, and the line's number if it is the one that ran."""
    found = _IPYTHON_SOURCE.match(text)
    return found is not None, int(found[2]) if found and found[2] else None
