"""Run commands in the cluster's Python. Ray's clients work only with the cluster's own versions."""

from __future__ import annotations

import os
from typing import IO, Any, ContextManager

from . import commands
from .credentials import find_token
from .operating_system.system import own_uid, system
from .protocol import Json
from .sources import Skipped, SourceError
from .state.gcs_health import check_alive


class Interpreter:
    def __init__(self, cluster: Json) -> None:
        self.path: str | None = cluster.get("python")
        self._owner = cluster.get("owner")
        # The raylet's environment has the cluster's TLS and token settings; ours may not.
        self.environment = system.environment(cluster["pid"]) if cluster.get("pid") else {}
        self.token = self._find_token()
        self.environment = self.environment or dict(os.environ)
        for name in ("RAY_ADDRESS", "RAY_API_SERVER_ADDRESS", "RAY_JOB_CONFIG_JSON_ENV_VAR"):
            self.environment.pop(name, None)
        self.environment.update(RAY_USAGE_STATS_ENABLED="0", COLUMNS="200")

    def check_gcs(self, address: str, seconds: float) -> None:
        """Raise `SourceError` if the GCS cannot be used. Otherwise set its auth mode for Ray's clients."""
        # Kubernetes replaces a service account's token while the cluster runs.
        self.token = self._find_token()
        mode = check_alive(address, seconds, self.token)
        if mode and self.environment.get("RAY_AUTH_MODE") != "k8s":
            self.environment["RAY_AUTH_MODE"] = mode

    def run(self, arguments: list[str], seconds: float) -> str:
        output = commands.run(self.argv(arguments), seconds, self.environment, **self.user())
        if not output.strip():
            raise SourceError(f"{self.path} printed nothing")
        return output

    def stream(self, arguments: list[str], seconds: float, **options: Any) -> ContextManager[IO[bytes]]:
        return commands.stream(self.argv(arguments), seconds, self.environment, **self.user(), **options)

    def user(self) -> dict[str, Any]:
        return commands.as_user(*self._owner) if self._owner else {}

    def argv(self, arguments: list[str]) -> list[str]:
        if not self.path:
            raise Skipped("no Python with Ray was found on this host")
        return [self.path, *arguments]

    def _find_token(self) -> str | None:
        trusted = not self._owner or self._owner[0] in (0, own_uid())
        if not trusted and "RAY_AUTH_TOKEN" not in self.environment:
            # Another user's process names the file, so it is read with that user's rights.
            default = os.path.join(self.environment.get("HOME", "/"), ".ray", "auth_token")
            path = self.environment.get("RAY_AUTH_TOKEN_PATH", default)
            if own_uid() == 0 and os.path.isfile(path):
                return commands.run(["cat", "--", path], 5, **self.user()).strip()
        return (find_token(self.environment) if self.environment else None) or find_token(os.environ)
