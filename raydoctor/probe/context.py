"""What a source is given to work with, and how the rows of `source_table` are started."""

from __future__ import annotations

import importlib
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, Callable, Iterable

from .interpreter import Interpreter
from .memory import MemoryBudget
from .protocol import Json, Output
from .sources import NotApplicable, Skipped, Source, SourceError, Sources
from .state.dashboard import MAX_ROWS, Dashboard, Fetch

if TYPE_CHECKING:
    from .state.gcs import Gcs

# What a table's row takes while it is converted, sent and decoded.
_ROW_MEGABYTES, _MIN_ROWS = 0.03, 500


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
        self.why_no_gcs = SourceError("the GCS was not reached")
        self.memory = MemoryBudget() if fetch else MemoryBudget.measure(self.cluster.get("pid"))
        affordable_rows = max(self.memory.megabytes_left / _ROW_MEGABYTES, _MIN_ROWS)
        self.max_rows = int(min(request.get("max_rows", MAX_ROWS), affordable_rows))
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
            raise self.why_no_gcs
        return self.gcs.get(query, **arguments)

    def send_token(self) -> None:
        """Tell the collector the cluster's token, so that it is masked."""
        if self.interpreter.token:
            self.output.secret(self.interpreter.token)

    def start_all(self, sources: Iterable[Source]) -> None:
        """Start the sources that were requested, and skip those for which there is not enough memory."""
        readers: dict[str, Callable[[], object]] = {}
        for source in (source for source in sources if source.is_requested(self.request)):
            try:
                self.memory.reserve(source.megabytes)
            except Skipped as error:
                self.output.outcome(source.name, error.status, str(error))
            else:
                readers[source.name] = partial(self._call, source)
        self.start_together(readers)

    def _call(self, source: Source) -> object:
        module, _, function = source.reader.rpartition(".")
        return getattr(importlib.import_module(f"{__package__}.{module}"), function)(self)
