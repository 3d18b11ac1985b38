"""Collect a safe-to-post bundle from a Ray cluster and say what went wrong."""

# Importing `typing` for this would take longer than importing this package.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from raydoctor.api.analysis import analyze, analyze_text
    from raydoctor.api.bundles import collect_bundle
    from raydoctor.api.report import Report
    from raydoctor.errors import RaydoctorError
    from raydoctor.run.collect_on_failure import collect_on_failure

__version__ = "0.3.0"
__all__ = [
    "RaydoctorError",
    "Report",
    "__version__",
    "analyze",
    "analyze_text",
    "collect_bundle",
    "collect_on_failure",
]

_MODULES = {
    "RaydoctorError": "errors",
    "Report": "api.report",
    "analyze": "api.analysis",
    "analyze_text": "api.analysis",
    "collect_bundle": "api.bundles",
    "collect_on_failure": "run.collect_on_failure",
}

# Hidden from type checkers, which would otherwise accept any misspelt name.
if not TYPE_CHECKING:

    def __getattr__(name):
        """Import each public name on first use."""
        if name not in _MODULES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        from importlib import import_module

        return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)

    def __dir__():
        return __all__
