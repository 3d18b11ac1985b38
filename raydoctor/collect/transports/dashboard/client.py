"""Send GET requests to one dashboard, which may be behind a proxy."""

import os
import threading
import time
from collections.abc import Mapping
from concurrent.futures import wait
from pathlib import Path
from urllib.parse import urljoin, urlsplit

import requests

from raydoctor.collect.transports.base import STOPPED
from raydoctor.collect.transports.threads import in_background
from raydoctor.probe.sources import SourceError, TimedOut
from raydoctor.probe.state.dashboard import USER_AGENT

# The dashboard serves 100 requests at a time, for all of its users.
_IN_FLIGHT = 16
_MAX_REDIRECTS = 5
# The dashboard logs an error for each aborted download, so up to this much more is read and dropped.
_DRAINED = 1 << 20
_LOOPBACK = ("localhost", "127.0.0.1", "::1")


class Client:
    """An HTTP client. With `direct` it ignores proxy variables, for an address inside the cluster."""

    def __init__(
        self, url: str, headers: Mapping[str, str], token: str | None, ca_cert: Path | None, direct: bool
    ) -> None:
        parts = urlsplit(url)
        self.url = f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path.rstrip('/')}"
        self.host = parts.hostname or ""
        self.closed = threading.Event()
        self._headers = {"User-Agent": USER_AGENT, **headers}
        self._login = requests.utils.get_auth_from_url(url) if parts.username else None
        self._token = token
        # ~/.ray/auth_token may be another cluster's, and a Ray without authentication refuses any token.
        self._sends_token = os.environ.get("RAY_AUTH_MODE") == "token"
        self._verify = str(ca_cert or os.environ.get("REQUESTS_CA_BUNDLE") or "") or True
        bypass = direct or parts.hostname in _LOOPBACK
        self._proxies = {} if bypass else requests.utils.get_environ_proxies(url)
        self._slots = threading.BoundedSemaphore(_IN_FLIGHT)
        self._session = requests.Session()
        # Otherwise ~/.netrc would replace the Authorization header.
        self._session.trust_env = False
        self._session.mount(self.url, requests.adapters.HTTPAdapter(pool_maxsize=_IN_FLIGHT))

    def get(self, path: str, seconds: float, limit: int | None = None) -> tuple[int, bytes]:
        """Return the status and at most `limit` bytes of the body, or raise `SourceError`."""
        deadline = time.monotonic() + seconds
        answer = in_background(lambda: self._get(path, deadline, limit))
        while not wait([answer], 0.1).done:
            if self.closed.is_set():
                raise SourceError(STOPPED)
            if time.monotonic() > deadline:
                raise TimedOut(f"the dashboard at {self.url} did not answer in {seconds:.0f} s")
        try:
            return answer.result()
        except (requests.RequestException, OSError) as error:
            if time.monotonic() > deadline:
                raise TimedOut(f"the dashboard at {self.url} did not answer in {seconds:.0f} s") from error
            hint = "; --ca-cert names its CA" if isinstance(error, requests.exceptions.SSLError) else ""
            raise SourceError(f"the dashboard at {self.url} cannot be read: {_root(error)}{hint}") from error

    def close(self) -> None:
        self.closed.set()
        self._session.close()

    def _get(self, path: str, deadline: float, limit: int | None) -> tuple[int, bytes]:
        url, with_token, may_switch = self.url + path, self._sends_token, bool(self._token)
        with self._slots:
            for _ in range(_MAX_REDIRECTS):
                with self._open(url, deadline, with_token) as response:
                    if response.status_code == 401 and may_switch:
                        with_token, may_switch = not with_token, False
                        self._sends_token = with_token
                    elif response.is_redirect:
                        url = self._redirected(urljoin(url, response.headers["Location"]))
                    else:
                        return response.status_code, self._read(response, deadline, limit)
        raise SourceError(f"the dashboard at {self.url} redirects without end")

    def _open(self, url: str, deadline: float, with_token: bool) -> requests.Response:
        headers = dict(self._headers)
        if self._token and with_token:
            # Ray has a second header for when a proxy needs the usual one.
            taken = self._login or "Authorization" in headers
            headers.setdefault("X-Ray-Authorization" if taken else "Authorization", f"Bearer {self._token}")
        return self._session.get(
            url,
            headers=headers,
            auth=self._login,
            verify=self._verify,
            proxies=self._proxies,
            timeout=self._seconds_left(deadline),
            allow_redirects=False,
            stream=True,
        )

    def _read(self, response: requests.Response, deadline: float, limit: int | None) -> bytes:
        body = bytearray()
        for chunk in response.iter_content(1 << 16):
            body += chunk
            if limit is not None and len(body) >= limit + _DRAINED:
                break
            self._seconds_left(deadline)
        return bytes(body[:limit])

    def _redirected(self, url: str) -> str:
        ours, theirs = urlsplit(self.url), urlsplit(url)
        if (theirs.scheme, theirs.netloc) != (ours.scheme, ours.netloc):
            raise SourceError(
                f"the dashboard at {self.url} redirects to {theirs.scheme}://{theirs.netloc}, where no"
                " credentials are sent; give that as --address, or if it is a login page, sign in with"
                " --header"
            )
        return url

    def _seconds_left(self, deadline: float) -> float:
        left = deadline - time.monotonic()
        if left <= 0 or self.closed.is_set():
            raise requests.Timeout
        return left


def _root(error: BaseException) -> str:
    """Return the message of the innermost exception. requests wraps it in three others."""
    while cause := error.__cause__ or error.__context__:
        error = cause
    return getattr(error, "strerror", None) or str(error) or type(error).__name__
