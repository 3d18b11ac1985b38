"""Rules for Kubernetes and KubeRay."""
