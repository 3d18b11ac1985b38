"""A line of the KubeRay operator's log, as JSON (the default) or in the console format.

{"level":"error","ts":"2026-03-01T10:00:00.000Z","msg":"...","RayCluster":{"name":"demo","namespace":"ml"}}
2026-03-01T10:00:00.000Z	ERROR	controllers.RayCluster	...	{"cluster name": "demo", "error": "..."}
"""

import json
from typing import NamedTuple

from raydoctor.parsers.kubernetes.values import parse_time
from raydoctor.text.lazy_regex import lazy_regex

_KINDS = ("RayCluster", "RayJob", "RayService")
_QUALIFIED = lazy_regex(r"([a-z0-9-]{1,63})/[a-z0-9.-]{1,253}")
_CONSOLE = lazy_regex(
    r"(?P<ts>\d{4}-\S{10,30})\s+(?P<level>DEBUG|INFO|ERROR)\s+"
    r"(?:(?:controller|raycluster-|setup\b)\S*\s+|(?=Reconciler error))(?P<msg>[^{]*)"
)


class OperatorLine(NamedTuple):
    # The message, then its reason or error.
    text: str
    time: float | None
    is_error: bool = False
    # The resource that was being reconciled.
    kind: str = ""
    name: str = ""
    namespace: str = ""


def parse_operator_line(line: str) -> OperatorLine | None:
    try:
        record = json.JSONDecoder().raw_decode(line, line.index('{"'))[0]
    except (ValueError, RecursionError):
        record = {}
    if console := _CONSOLE.search(line):
        record |= console.groupdict()
    if "msg" not in record or "ts" not in record:
        return None
    text = ": ".join(str(record[key]).strip() for key in ("msg", "reason", "error") if record.get(key))
    time = parse_time(str(record["ts"]))
    is_error = str(record.get("level")).lower() == "error"
    for kind in _KINDS:
        if isinstance(named := record.get(kind), dict):
            name, namespace = (str(named.get(key, "")) for key in ("name", "namespace"))
            return OperatorLine(text, time, is_error, kind, name, namespace)
    # Early versions name the resource in no fixed field.
    qualified = (_QUALIFIED.fullmatch(str(value)) for key, value in record.items() if key != "caller")
    namespace = str(record.get("namespace") or next((found[1] for found in qualified if found), ""))
    return OperatorLine(text, time, is_error, namespace=namespace)
