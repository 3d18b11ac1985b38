"""KubeRay, through the user's own `kubectl`. It only gets, lists, reads logs and execs; never a Secret."""
