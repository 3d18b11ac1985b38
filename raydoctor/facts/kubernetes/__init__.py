"""Pods, events and KubeRay's custom resources."""
