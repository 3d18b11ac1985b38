"""Write a bundle when a block of Python code raises."""

import asyncio
import inspect
import os
import sys
import time
import traceback
from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import Any, TypeVar, cast

from raydoctor.api.bundles import to_a_file
from raydoctor.api.options import CollectOptions, with_arguments_of
from raydoctor.bundle.masked_log import get_logger
from raydoctor.facts.runs.command_record import CommandRecord

_log = get_logger(__name__)
_Function = TypeVar("_Function", bound=Callable[..., Any])


class FailureCollector:
    """What `collect_on_failure` returns. After a failure, `path` is the bundle and `verdict` its verdict."""

    def __init__(self, options: CollectOptions) -> None:
        self.path: Path | None = None
        self.verdict: str | None = None
        self._options = options
        self._started = time.time()

    def __enter__(self) -> "FailureCollector":
        self._started = time.time()
        return self

    def __exit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        if _is_failure(error):
            self._collect(error, self._started)

    async def __aenter__(self) -> "FailureCollector":
        return self.__enter__()

    async def __aexit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        if _is_failure(error):
            await asyncio.to_thread(self._collect, error, self._started)

    def __call__(self, function: _Function) -> _Function:
        @wraps(function)
        def call(*args: Any, **kwargs: Any) -> Any:
            with self:
                return function(*args, **kwargs)

        @wraps(function)
        async def call_async(*args: Any, **kwargs: Any) -> Any:
            async with self:
                return await function(*args, **kwargs)

        return cast(_Function, call_async if inspect.iscoroutinefunction(function) else call)

    def _collect(self, error: BaseException | None, started: float) -> None:
        try:
            import psutil

            from raydoctor.run.commands import collect_command
            from raydoctor.run.sessions import ProcessTree

            record = CommandRecord(
                argv=_command_line(), started=started, ended=time.time(), exception=type(error).__name__
            )
            # `ray.init()` may have been called long before the block.
            processes = ProcessTree(os.getpid(), psutil.Process().create_time())
            processes.update()
            text = "".join(traceback.format_exception(error)).encode(errors="replace")
            written = collect_command(self._options, record, text, processes)
            self.path, self.verdict = written.path, written.report.verdict if written.report else None
            _log.warning("%s The bundle is %s.", self.verdict or "The program failed.", self.path)
        except Exception:
            _log.exception("Could not write a bundle.")


def _command_line() -> list[str]:
    """In Jupyter, the kernel's own command line says nothing, so return the notebook's name."""
    if "ipykernel_launcher" in sys.orig_argv:
        return [os.environ.get("JPY_SESSION_NAME") or "notebook"]
    return sys.orig_argv


def _is_failure(error: BaseException | None) -> bool:
    return isinstance(error, Exception) or (isinstance(error, SystemExit) and bool(error.code))


@with_arguments_of(CollectOptions)
def collect_on_failure(options: CollectOptions) -> FailureCollector:
    """Write a bundle if a `with` block, an `async with` block or a decorated function raises.

    The bundle holds the traceback and the Ray session that this process uses. The original exception is
    always re-raised; a failure to collect is only logged. Ctrl-C, cancellation and `sys.exit(0)` write
    nothing. The arguments are those of `collect_bundle`.
    """
    return FailureCollector(to_a_file(options))
