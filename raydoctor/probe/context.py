"""What a source is given to work with, and how the rows of `source_table` are started."""

from __future__ import annotations

import importlib
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, Iterable

from .interpreter import Interpreter
from .protocol import Json, Output
from .sources import NotApplicable, Source, SourceError, Sources

if TYPE_CHECKING:
    from .dashboard import Dashboard, Fetch
    from .gcs import Gcs


class Context(Sources):
    """A source writes its files with `output.json` and `output.text`, and raises `SourceError` if it fails.

    It limits each wait with `seconds_left`, and gets the value that another source returned from `result`.
    """

    def __init__(self, request: Json, output: Output, fetch: Fetch | None = None) -> None:
        super().__init__(output, request["seconds"])
        self.request = request
        # As `discover` describes it: session_dir, pid (of the raylet), gcs_address, is_head, python.
        self.cluster: Json = request.get("cluster", {})
        # Set if the sources run in raydoctor's own process, with only the dashboard's HTTP API.
        self.fetch = fetch
        self.gcs: Gcs | None = None
        # The rows of the state tables that have been read so far, by source name.
        self.rows: dict[str, list[Json]] = {}

    @cached_property
    def interpreter(self) -> Interpreter:
        return Interpreter(self.cluster)

    def dashboard(self) -> Dashboard:
        """Return the dashboard. Without one the calling source ends, and only "dashboard" is a gap."""
        dashboard: Dashboard | None = self.result("dashboard")
        if not dashboard:
            raise NotApplicable
        return dashboard

    def table(self, name: str) -> list[Json]:
        """Wait for a state table such as "nodes", and return the rows that were read."""
        self.result(name)
        return self.rows.get(name, [])

    def ask_gcs(self, query: str, **arguments: object) -> Any:
        """Call a function of `gcs_script` in the cluster's interpreter."""
        if not self.gcs:
            raise SourceError("the GCS was not reached")
        return self.gcs.get(query, **arguments)

    def send_token(self) -> None:
        """Tell the collector the cluster's token, so that it is masked."""
        if self.interpreter.token:
            self.output.secret(self.interpreter.token)

    def start_all(self, sources: Iterable[Source]) -> None:
        requested = [source for source in sources if source.is_requested(self.request)]
        self.start_together({source.name: partial(self._call, source) for source in requested})

    def _call(self, source: Source) -> object:
        module, _, function = source.reader.partition(".")
        return getattr(importlib.import_module(f"{__package__}.{module}"), function)(self)
