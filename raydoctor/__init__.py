"""Collect a safe-to-post bundle from a Ray cluster and say what went wrong."""

__version__ = "0.1.0"
__all__ = ["__version__"]
