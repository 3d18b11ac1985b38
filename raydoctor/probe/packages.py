"""Source: the packages that are installed in the cluster's Python."""

from __future__ import annotations

from .context import Context
from .sources import NotApplicable

_LIST_PACKAGES = """
import importlib.metadata as m, platform
print("# Python", platform.python_version())
print(*sorted({f"{d.metadata['Name']}=={d.version}" for d in m.distributions()}, key=str.lower), sep="\\n")
"""


def read(context: Context) -> None:
    if not context.interpreter.path:
        raise NotApplicable
    listing = context.interpreter.run(["-c", _LIST_PACKAGES], context.seconds_left(20))
    context.output.text("packages.txt", listing)
