"""The line that Serve's proxies and replicas log for each request.

INFO 2025-01-07 09:00:05,701 proxy 10.0.0.5 146c354d-568c-4317-add3-64031abf4a3f -- GET /rank 200 8494.4ms
"""

import re
from datetime import datetime
from typing import NamedTuple

from raydoctor.text.lazy_regex import lazy_regex

_REQUEST = lazy_regex(
    r"^INFO (\d{4}-\d\d-\d\d \d\d:\d\d:\d\d),\d{3} \S+ \S+ ([\w-]{8,64}) "
    r".{0,300}?(\S+ \S+) (\w+) (\d{1,12}\.\d)ms\r?$",
    re.MULTILINE,
)


class LoggedRequest(NamedTuple):
    # In the host's time zone.
    ended: datetime
    seconds: float
    text: str
    # "GET /rank", or "CALL method" from another deployment or a handle.
    route: str
    # An HTTP status, or a word such as OK, ERROR or CANCELLED.
    status: str

    @property
    def failed(self) -> bool:
        return self.status == "ERROR" or self.status.startswith("5")


def parse(text: str) -> dict[str, LoggedRequest]:
    """Return the requests by id."""
    found = {}
    for match in _REQUEST.finditer(text):
        try:
            found[match[2]] = LoggedRequest(
                datetime.fromisoformat(match[1]),
                float(match[5]) / 1000,
                match[0].rstrip(),
                match[3],
                match[4],
            )
        except ValueError:
            continue
    return found
