"""Parse Python's messages about a name that is not there.

ImportError: cannot import name 'Checkpoint' from 'ray.air' (/env/site-packages/ray/air/__init__.py)
AttributeError: 'DataFrame' object has no attribute 'append'
TypeError: EngineArgs.__init__() got an unexpected keyword argument 'worker_use_ray'
"""

import re
from typing import Literal

from msgspec import Struct

Kind = Literal["module", "global", "member", "keyword", "model"]

_FORMS: list[tuple[Kind, str]] = [
    ("module", r"No module named '?(?:(?P<owner>[\w.]+)\.)?(?P<name>\w+)"),
    ("global", r"cannot import name '(?P<name>\w+)' from '(?P<owner>[\w.]+)'(?: \((?P<file>[^)]*))?"),
    ("global", r"(?<!initialized )\b[Mm]odule '?(?P<owner>[\w.]+)'? has no attribute '?(?P<name>\w+)"),
    ("global", r"Can't get attribute '(?P<name>\w+)' on <module '(?P<owner>[\w.]+)'"),
    ("member", r"(?:'(?P<owner>[\w.]+)' object) has no attribute '(?P<name>\w+)'"),
    ("member", r"(?:type object '|(?:^|: )(?=[A-Z]))(?P<owner>\w+)'? has no attribute '?(?P<name>\w+)"),
    ("keyword", r"(?<![\w.>])(?P<owner>[\w.]+)\(\) got an unexpected keyword argument '(?P<name>\w+)'"),
    ("keyword", r"(?P<owner>)Un(?:expected|known) keyword argument(?: '|\(s\): )(?P<name>\w+)"),
    ("model", r"has model type `(?P<owner>)(?P<name>[\w-]+)` but Transformers does not recognize"),
]


class MissingName(Struct, frozen=True):
    kind: Kind
    # The module, class or function that lacks it, as the message spells it.
    owner: str
    name: str
    # The owner's file, where the message gives it.
    file: str = ""


def missing_name(message: str) -> MissingName | None:
    for kind, form in _FORMS:
        if found := re.search(form, message[:1000]):
            return MissingName(kind, **found.groupdict(""))
    return None
