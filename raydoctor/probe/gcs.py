"""What the GCS says, through Ray's own client."""

from __future__ import annotations

import importlib.util
import json
import threading
from typing import Any, Protocol

from .interpreter import Interpreter
from .protocol import Json
from .sources import SourceError, TimedOut

_ANSWER = b"raydoctor-answer "


class Gcs(Protocol):
    def get(self, name: str) -> Any:
        """The answer to one of `gcs_script`'s questions. Raises `SourceError`."""


class GcsAnswers:
    """The answers of `gcs_script`, each available as soon as it arrives."""

    def __init__(self, interpreter: Interpreter, address: str, seconds: float) -> None:
        self._answers: dict[str, Json] = {}
        self._failure: SourceError | None = None
        self._changed = threading.Condition()
        threading.Thread(target=self._listen, args=(interpreter, address, seconds), daemon=True).start()

    def get(self, name: str) -> Any:
        with self._changed:
            self._changed.wait_for(lambda: name in self._answers or self._failure)
        if name not in self._answers:
            assert self._failure
            raise self._failure
        if "error" in self._answers[name]:
            raise SourceError(self._answers[name]["error"])
        return self._answers[name]["value"]

    def _listen(self, interpreter: Interpreter, address: str, seconds: float) -> None:
        failure: SourceError = TimedOut(f"Ray's own client got no answer from the GCS in {seconds:.0f} s")
        try:
            with interpreter.stream(["-c", script_source("gcs_script"), address], seconds) as lines:
                for line in lines:
                    if line.startswith(_ANSWER) and line.endswith(b"\n"):
                        answer = json.loads(line[len(_ANSWER) :])
                        with self._changed:
                            self._answers[answer["name"]] = answer
                            self._changed.notify_all()
        except SourceError as error:
            failure = error
        finally:
            with self._changed:
                self._failure = failure
                self._changed.notify_all()


def script_source(name: str) -> str:
    spec: Any = importlib.util.find_spec(f"{__package__}.{name}")
    return str(spec.loader.get_source(spec.name))
