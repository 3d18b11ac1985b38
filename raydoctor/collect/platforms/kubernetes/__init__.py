"""Read a KubeRay cluster with the user's own `kubectl`: get, list, logs and exec. Secrets are never read."""
