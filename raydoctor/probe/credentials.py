"""Find the cluster's auth token in the places where Ray looks for it."""

from __future__ import annotations

import os
from typing import Mapping

from .operating_system import procfs

_KUBERNETES_TOKEN = "/var/run/secrets/ray.io/serviceaccount/token"


def find_token(environment: Mapping[str, str]) -> str | None:
    paths = [environment.get("RAY_AUTH_TOKEN_PATH")]
    if environment.get("RAY_ENABLE_K8S_TOKEN_AUTH", "").lower() in ("1", "true"):
        paths.append(_KUBERNETES_TOKEN)
    paths.append(os.path.join(environment.get("HOME") or os.path.expanduser("~"), ".ray", "auth_token"))
    candidates = [environment.get("RAY_AUTH_TOKEN", ""), *(procfs.read(path) for path in paths if path)]
    return next((token.strip() for token in candidates if token.strip()), None)
