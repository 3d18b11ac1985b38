"""Run kubectl, each call with a deadline."""

import re
import textwrap
import threading
from typing import Any

import msgspec

from raydoctor.collect.settings import Deadline
from raydoctor.collect.subprocesses import CommandError, Runner
from raydoctor.collect.transports.base import Transport, TransportError
from raydoctor.collect.transports.shell import ShellTransport
from raydoctor.parsers.kubernetes.containers import main_first
from raydoctor.probe.protocol import Json

_CALL_SECONDS = 20
_AT_ONCE = 16
# kubectl logs each retry before it prints the error. A log entry can continue on indented lines.
_LOG_ENTRY = re.compile(r"(?m)^(?:[IWE]\d{4} \d\d:\S+ .*(?:\n[\t ].*)*|Warning: .*)")


class Kubectl:
    def __init__(self, context: str | None, namespace: str | None) -> None:
        self._command = ["kubectl", *([f"--context={context}"] if context else [])]
        self._namespace = namespace
        self._runner = Runner()
        self._slots = threading.BoundedSemaphore(_AT_ONCE)

    def run(self, arguments: list[str], deadline: Deadline, namespace: str | None = None) -> bytes:
        """Return kubectl's output, or raise `TransportError` with its error."""
        with self._slots:
            seconds = min(deadline.share(), _CALL_SECONDS)
            try:
                return self._runner.run([*self._prefix(namespace), *arguments], seconds)
            except CommandError as error:
                raise TransportError(cause_of_failure(error.stderr) or str(error)) from error

    def get(self, kind: str, deadline: Deadline, *options: str) -> list[Json]:
        if "items" not in (listing := self._json(["get", kind, *options], deadline)):
            raise TransportError(f"kubectl printed no list of {kind}")
        return [_without_copies(item) for item in listing["items"] or []]

    def get_one(self, kind: str, name: str, deadline: Deadline) -> Json | None:
        found = self._json(["get", f"{kind}/{name}", "--ignore-not-found"], deadline)
        return _without_copies(found) if found else None

    def transport(self, pod: Json) -> Transport:
        """Return a transport into the pod's Ray container."""
        container = f"--container={ray_container(pod)['name']}"
        command = [*self._prefix(None), "exec", "--stdin", container, pod["metadata"]["name"], "--"]
        return ShellTransport("kubernetes", command)

    def close(self) -> None:
        self._runner.close()

    def _prefix(self, namespace: str | None) -> list[str]:
        namespace = namespace or self._namespace
        return [*self._command, *([f"--namespace={namespace}"] if namespace else [])]

    def _json(self, arguments: list[str], deadline: Deadline) -> Any:
        try:
            return msgspec.json.decode(self.run([*arguments, "--output=json"], deadline).strip() or b"{}")
        except msgspec.DecodeError as error:
            raise TransportError(f"kubectl printed something other than JSON: {error}") from error


def ray_container(pod: Json) -> Json:
    return main_first(pod["spec"]["containers"])[0]


def cause_of_failure(stderr: bytes) -> str:
    """Return the start of kubectl's error. A login helper prints the cause first, and advice comes last."""
    lines = _LOG_ENTRY.sub("", stderr.decode(errors="replace")).splitlines()
    return textwrap.shorten(" ".join(dict.fromkeys(map(str.strip, lines))), 500, placeholder=" ...")


def _without_copies(item: Json) -> Json:
    """Remove the field managers, and the copy of the object that `kubectl apply` keeps."""
    metadata = item.get("metadata", {})
    metadata.pop("managedFields", None)
    metadata.get("annotations", {}).pop("kubectl.kubernetes.io/last-applied-configuration", None)
    return item
