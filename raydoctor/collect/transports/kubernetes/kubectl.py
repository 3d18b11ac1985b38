"""Runs kubectl, each call with a deadline."""

import subprocess
import tempfile
import threading
from typing import Any

import msgspec

from raydoctor.collect.settings import Deadline
from raydoctor.collect.transports.base import STOPPED, Transport, TransportError
from raydoctor.collect.transports.command import end, start
from raydoctor.collect.transports.shell import shell_transport
from raydoctor.probe.commands import last_words
from raydoctor.probe.protocol import Json

_CALL_SECONDS = 20
_AT_ONCE = 16


class Kubectl:
    def __init__(self, context: str | None, namespace: str | None) -> None:
        self._command = ["kubectl", *([f"--context={context}"] if context else [])]
        self._namespace = namespace
        self._running: set[subprocess.Popen[bytes]] = set()
        self._slots = threading.BoundedSemaphore(_AT_ONCE)
        self._closed = False

    def run(self, arguments: list[str], deadline: Deadline, namespace: str | None = None) -> bytes:
        """Raises `TransportError` with what kubectl said."""
        with self._slots, tempfile.TemporaryFile() as errors:
            seconds = min(deadline.share(), _CALL_SECONDS)
            if self._closed or not seconds:
                raise TransportError(STOPPED if self._closed else "no time left; a longer --timeout may help")
            argv = [*self._prefix(namespace), *arguments]
            child = start(argv, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=errors)
            self._running.add(child)
            try:
                output = child.communicate(timeout=seconds)[0]
            except subprocess.TimeoutExpired:
                raise TransportError(f"kubectl got no answer in {seconds:.0f} s") from None
            finally:
                end(child, 0)
                self._running.discard(child)
            if child.returncode:
                errors.seek(0)
                last_line = errors.read().strip().rpartition(b"\n")[2]
                raise TransportError(last_words(last_line) or f"kubectl ended with status {child.returncode}")
            return output

    def get(self, kind: str, deadline: Deadline, *options: str) -> list[Json]:
        return [_tidied(item) for item in self._json(["get", kind, *options], deadline).get("items") or []]

    def get_one(self, kind: str, name: str, deadline: Deadline) -> Json | None:
        found = self._json(["get", f"{kind}/{name}", "--ignore-not-found"], deadline)
        return _tidied(found) if found else None

    def transport(self, pod: Json) -> Transport:
        """Into the pod's Ray container, which is always its first."""
        container = f"--container={pod['spec']['containers'][0]['name']}"
        command = [*self._prefix(None), "exec", "--stdin", container, pod["metadata"]["name"], "--"]
        return shell_transport("kubernetes", command)

    def close(self) -> None:
        self._closed = True
        for child in list(self._running):
            end(child, 0)

    def _prefix(self, namespace: str | None) -> list[str]:
        namespace = namespace or self._namespace
        return [*self._command, *([f"--namespace={namespace}"] if namespace else [])]

    def _json(self, arguments: list[str], deadline: Deadline) -> Any:
        try:
            return msgspec.json.decode(self.run([*arguments, "--output=json"], deadline).strip() or b"{}")
        except msgspec.DecodeError as error:
            raise TransportError(f"kubectl printed something other than JSON: {error}") from error


def _tidied(item: Json) -> Json:
    """Without the second copy of itself that `kubectl apply` keeps."""
    metadata = item.get("metadata", {})
    metadata.pop("managedFields", None)
    metadata.get("annotations", {}).pop("kubectl.kubernetes.io/last-applied-configuration", None)
    return item
