"""Opens the transports that the user's options allow, and closes them all at the end."""

import os
import re
import threading
from typing import TYPE_CHECKING, TypeVar
from urllib.parse import unquote, urlsplit

from raydoctor.collect.settings import Access
from raydoctor.collect.transports.base import Closable, Transport
from raydoctor.collect.transports.kubernetes.kubectl import Kubectl
from raydoctor.collect.transports.local import LocalTransport
from raydoctor.collect.transports.shell import host_transport
from raydoctor.errors import RaydoctorError
from raydoctor.probe.credentials import find_token
from raydoctor.redact.redactor import Redactor

if TYPE_CHECKING:
    from raydoctor.collect.transports.dashboard.client import Client

DASHBOARD_PORT = 8265
_SCHEME_WORD = re.compile(r"^(?:Bearer|Basic) +", re.IGNORECASE)
_COOKIE_VALUE = re.compile(r"=([^;]+)")
# A header such as "X-Team: ml" is not worth hunting for.
_SHORTEST_SECRET = 8

C = TypeVar("C", bound=Closable)


class Ways:
    def __init__(self, access: Access, redactor: Redactor) -> None:
        self._access, self._redactor = access, redactor
        self._open: list[Closable] = []
        self._lock = threading.Lock()
        self.closed = False

    def keep(self, closable: C) -> C:
        with self._lock:
            self._open.append(closable)
        if self.closed:
            closable.close()
        return closable

    def close(self, but: Closable | None = None) -> None:
        """Safe from any thread. The last to be opened is the first to be closed."""
        with self._lock:
            self.closed = True
            closing, self._open = self._open, []
        for closable in reversed(closing):
            if closable is not but:
                closable.close()

    def local(self) -> Transport:
        return self.keep(LocalTransport())

    def host(self, name: str) -> Transport:
        return self.keep(host_transport(name, self._access.exec_template))

    def kubectl(self) -> Kubectl:
        return self.keep(Kubectl(self._access.context, self._access.namespace))

    def client(self, url: str, token: str | None = None, *, discovered: bool = False) -> "Client":
        """For a URL that the user gave, or one `discovered` from the cluster."""
        # Importing requests takes a tenth of a second, which a single host need not pay.
        from raydoctor.collect.transports.dashboard.client import Client

        url, token = _as_http(url), token or find_token(os.environ)
        values = [_SCHEME_WORD.sub("", value) for value in self._access.headers.values()]
        values += _COOKIE_VALUE.findall(self._access.headers.get("Cookie", ""))
        for secret in (token, unquote(urlsplit(url).password or ""), *values):
            if secret and len(secret) >= _SHORTEST_SECRET:
                self._redactor.learn_secret(secret)
        return Client(url, self._access.headers, token, self._access.ca_cert, direct=discovered)

    def dashboard(self, client: "Client", *node_ids: str) -> Transport:
        from raydoctor.collect.transports.dashboard.transport import DashboardTransport

        return self.keep(DashboardTransport(client, node_ids))


def _as_http(url: str) -> str:
    try:
        parts = urlsplit(url)
        is_usable = parts.hostname and parts.port != 0
    except ValueError:
        is_usable = False
    if not is_usable or parts.scheme not in ("http", "https", "ray"):
        raise RaydoctorError(
            "Cannot read the address. Give HOST:PORT, or a URL such as http://localhost:8265."
        )
    # Ray Client needs a matching Ray here; the dashboard beside it needs nothing.
    host = f"[{parts.hostname}]" if ":" in str(parts.hostname) else parts.hostname
    return f"http://{host}:{DASHBOARD_PORT}" if parts.scheme == "ray" else url
