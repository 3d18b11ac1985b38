"""Walk a JSON value, using its structure to tell which strings are secrets."""

import json
from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Protocol

from raydoctor.redact import names, value_checks
from raydoctor.redact.finders.commands import ARGUMENT_LIST
from raydoctor.redact.finders.environments import is_variable_name
from raydoctor.redact.names import Secrecy
from raydoctor.redact.spans import ENVIRONMENT, NAMED, compiled

_ENVIRONMENTS = ("environment", "environ", "env_vars", "envVars", "env")


class _OnText(Protocol):
    def __call__(self, text: str, is_id: bool = False) -> str: ...


@dataclass
class Walk:
    """Makes a copy, with `on_secret(kind, name, value)` for secrets and `on_text` for other strings."""

    on_secret: Callable[[str, str, str], str]
    on_text: _OnText
    # A quick look at a row or a table. Most hold nothing, and are then not walked or copied.
    is_clean: Callable[[object], bool] = lambda value: False
    # Tables repeat their keys, and most of their strings, in every row.
    _done: dict[str, str] = field(default_factory=dict)

    def value(self, value: object, name: str = "") -> object:
        if isinstance(value, str):
            return self._string(name, value)
        if isinstance(value, dict):
            return self._mapping(name, value)
        if isinstance(value, list) and _is_table(name, value):
            if len(value) > 1 and self.is_clean(value):
                return value
            return [row if self.is_clean(row) else self._mapping(name, row) for row in value]
        if isinstance(value, list | tuple):
            return self._list(name, list(value))
        is_pin = type(value) is int and value > 999 and names.is_secret(name, str(value))
        return self._hide(NAMED, name, value) if is_pin else value

    def _string(self, name: str, value: str) -> str:
        if names.is_secret(name, value):
            return self.on_secret(NAMED, name, value)
        if names.is_id(name) and " " not in value:
            return self.on_text(value, is_id=True)
        if value not in self._done:
            self._done[value] = self._embedded_json(value) or self.on_text(value)
        return self._done[value]

    def _embedded_json(self, text: str) -> str | None:
        """Mask JSON inside a string, such as a serialized runtime environment. Return None for other text."""
        if not text.startswith(('{"', "{\n", '[{"')):
            return None
        try:
            parsed = json.loads(text)
        except ValueError:
            return None
        walked = self.value(parsed)
        return self.on_text(text if walked == parsed else json.dumps(walked))

    def _mapping(self, name: str, mapping: dict[object, object]) -> dict[object, object]:
        copy: dict[object, object] = {}
        for key, item in mapping.items():
            new_key = self._string("", key) if isinstance(key, str) else key
            while new_key in copy:
                new_key = f"{new_key}'"
            copy[new_key] = self._entry(name, mapping, str(key), item)
        return copy

    def _entry(self, name: str, mapping: dict[object, object], key: str, item: object) -> object:
        if name in _ENVIRONMENTS and not _is_name_and_value(mapping):
            return self._variable(key, item)
        if key == "value" and isinstance(label := mapping.get("name"), str):
            is_variable = name in _ENVIRONMENTS or is_variable_name(label)
            return self._variable(label, item) if is_variable else self.value(item, label)
        if key in ("data", "stringData") and mapping.get("kind") == "Secret":
            return self.value(item, "secret")
        if names.secrecy(name) is Secrecy.CERTAIN and isinstance(item, str) and not names.is_descriptive(key):
            return self.value(item, name)
        return self.value(item, key)

    def _variable(self, name: str, value: object) -> object:
        if isinstance(value, dict | list) or value is None or not names.hides_variable(name, str(value)):
            return self.value(value, name)
        return self._hide(ENVIRONMENT, name, value)

    def _list(self, name: str, items: list[object]) -> list[object]:
        copy, flag, items = [], "", self._as_command(items)
        for item, following in pairwise([*items, None]):
            text = item if isinstance(item, str) else None
            copy.append(self.value(item, name) if text is None else self._argument(name, flag, text))
            if text and text.startswith("-"):
                flag = text
            elif flag and not (isinstance(following, str) and value_checks.is_further_secret(following)):
                flag = ""
        return copy

    def _as_command(self, items: list[object]) -> list[object]:
        """Search the words of a command together, since `-p` says nothing without `docker login`."""
        words = [item for item in items if isinstance(item, str) and " " not in item]
        if len(words) < len(items) or not compiled(ARGUMENT_LIST).search(repr(words)):
            return items
        masked = self.on_text(" ".join(words)).split(" ")
        return [*masked] if len(masked) == len(items) else items

    def _argument(self, name: str, flag: str, argument: str) -> object:
        """Mask one argument of a command. Its value runs to its end, with any spaces and quotes."""
        key, equals, value = argument.partition("=")
        if flag and not argument.startswith("--") and names.is_secret(flag, argument):
            return self.on_secret(NAMED, flag, argument)
        if equals and (name in _ENVIRONMENTS or flag in ("-e", "--env")):
            return f"{self.on_text(key)}={self._variable(key, value)}"
        if equals and key.startswith("-") and names.is_secret(key, value):
            return f"{self.on_text(key)}={self.on_secret(NAMED, key, value)}"
        return self._string(flag if names.is_id(flag) else name, argument)

    def _hide(self, kind: str, name: str, value: object) -> object:
        """Mask a value. A number becomes 0, so that its type stays the same."""
        if isinstance(value, str):
            return self.on_secret(kind, name, value)
        if isinstance(value, int | float) and not isinstance(value, bool) and value:
            self.on_secret(kind, name, str(value))
            return type(value)(0)
        return value


def _is_table(name: str, items: list[object]) -> bool:
    """Return True for a list of rows that can be masked without knowing the name of the list."""
    is_plain = name not in _ENVIRONMENTS and names.secrecy(name) is Secrecy.NONE
    return is_plain and all(isinstance(item, dict) for item in items)


def _is_name_and_value(mapping: dict[object, object]) -> bool:
    return "name" in mapping and mapping.keys() <= {"name", "value", "valueFrom"}
