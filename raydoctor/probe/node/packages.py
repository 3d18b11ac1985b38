"""Sources: the packages in the cluster's Python, what they require, and the names that they import."""

from __future__ import annotations

import json
from typing import Any

from ..context import Context
from ..sources import NotApplicable
from ..state.gcs import script_source


def ask_interpreter(context: Context, query: str) -> Any:
    """Return the result of a function of `environment_script`."""
    arguments = ["-c", script_source("node.environment_script"), query]
    return json.loads(context.interpreter.run(arguments, context.seconds_left(60)).splitlines()[-1])


def read(context: Context) -> bool:
    if not context.interpreter.path:
        raise NotApplicable
    context.output.text("packages.txt", ask_interpreter(context, "packages"))
    return True


def read_requirements(context: Context) -> None:
    context.output.json("requirements.json", ask_interpreter(context, "requirements"))


def read_imports(context: Context) -> None:
    context.output.json("imports.json", ask_interpreter(context, "imports"))
