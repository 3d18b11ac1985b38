"""The output of `kubectl get -o yaml` and `-o json`, among other text.

apiVersion: v1
items:
- apiVersion: ray.io/v1
  kind: RayJob
  status:
    jobDeploymentStatus: Failed
"""

import json
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

from raydoctor.parsers.kubernetes import ParsedObject

_YAML_START = re.compile(r" *(?:- )?(?=apiVersion: \S+$|kind: [A-Z]\w+$|(?:metadata|status):$)")
_YAML_KEYS = re.compile(r"[a-z][A-Za-z]{0,40}:(?: |$)|- |#")
_JSON_START = re.compile(r'\{\s*"(?:apiVersion|kind|items|metadata|status)"')
# The field that tells the kind of an object of which only the status was pasted.
_STATUS_FIELDS = {
    "Pod": ("containerStatuses", "initContainerStatuses", "qosClass"),
    "RayJob": ("jobDeploymentStatus",),
    "RayService": ("activeServiceStatus", "pendingServiceStatus"),
    "RayCluster": ("desiredWorkerReplicas", "desiredCPU"),
}


def parse_documents(lines: Sequence[str]) -> Iterator[ParsedObject]:
    """Yield the objects of every document. A document that is not valid is skipped."""
    for document, span in (*_json_documents(lines), *_yaml_documents(lines)):
        items = document.get("items", [document]) if isinstance(document, dict) else document
        objects = [item for item in items if isinstance(item, dict)] if isinstance(items, list) else []
        for item, item_span in zip(objects, _item_spans(lines, span, len(objects)), strict=True):
            yield ParsedObject({"kind": kind_of_status(item.get("status")), **item}, item_span)


def kind_of_status(status: object) -> str:
    fields = status if isinstance(status, dict) else {}
    return next((kind for kind, names in _STATUS_FIELDS.items() if fields.keys() & names), "")


def _item_spans(lines: Sequence[str], span: range, count: int) -> list[range]:
    """Divide a List's lines among its items. kubectl starts each with `apiVersion`, or `action` in events."""
    starts: dict[int, list[int]] = {}
    for index in span if count > 1 else ():
        if start := re.match(r" *(?:- (?=a(?:piVersion|ction):)|\{$)", lines[index]):
            starts.setdefault(start.end(), []).append(index)
    found = next((indexes for _, indexes in sorted(starts.items()) if len(indexes) == count), None)
    return list(map(range, found, [*found[1:], span.stop])) if found else [span] * count


def _json_documents(lines: Sequence[str]) -> Iterator[tuple[Any, range]]:
    text, decoder = "\n".join(lines), json.JSONDecoder()
    position = line = 0
    while start := _JSON_START.search(text, position):
        try:
            document, end = decoder.raw_decode(text, start.start())
        except (ValueError, RecursionError):
            return
        first = line + text.count("\n", position, start.start())
        position, line = end, first + text.count("\n", start.start(), end)
        yield document, range(first, line + 1)


def _yaml_documents(lines: Sequence[str]) -> Iterator[tuple[Any, range]]:
    index = 0
    while index < len(lines):
        if not _YAML_START.match(lines[index]):
            index += 1
            continue
        margin, end = len(lines[index]) - len(lines[index].lstrip()), index + 1
        while end < len(lines) and _continues(lines[end], margin):
            end += 1
        yield _load_yaml("\n".join(line[margin:] for line in lines[index:end])), range(index, end)
        index = end


def _continues(line: str, margin: int) -> bool:
    rest = line[margin:]
    if line[:margin].strip() or rest.startswith("apiVersion:"):
        return False
    return not rest or rest[0] == " " or _YAML_KEYS.match(rest) is not None


def _load_yaml(text: str) -> Any:
    import yaml

    with suppress(yaml.YAMLError, ValueError, RecursionError):
        # Nested aliases expand exponentially, and kubectl prints none.
        if "*" not in text or not any(isinstance(token, yaml.AliasToken) for token in yaml.scan(text)):
            return yaml.safe_load(text)
    return None
