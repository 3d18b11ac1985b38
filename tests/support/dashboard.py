"""A small HTTP server that answers as Ray's dashboard does, and can be made to misbehave."""

import json
import ssl
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

NODE_ID = "ab" * 28
NODE = {"node_id": NODE_ID, "node_ip": "127.0.0.1", "state": "ALIVE", "is_head_node": True}
BLOCK = 1 << 16


def enveloped(data):
    return 200, {"result": True, "msg": "", "data": data}


def table(rows, **extra):
    counts = dict.fromkeys(("total", "num_filtered", "num_after_truncation"), len(rows))
    return enveloped({"result": {"result": rows, **counts, **extra}})


class FakeDashboard:
    """`routes` maps a path to (status, body[, headers]), or to a function of the request that gives one.

    `guard` sees every request first, and may answer it.
    """

    def __init__(self, framed=False, tls=None):
        self.framed, self.requests, self.guard = framed, [], lambda request: None
        self.closing = threading.Event()
        self.logs = {"raylet.out": b"[2026-01-01 00:00:00,000 I 1 1] (raylet) main.cc:1: started\n"}
        detail = {"now": 1.0, "hostname": "node", "raylet": {"nodeManagerAddress": "127.0.0.1"}}
        detail["raylet"]["storeStats"] = {"objectStoreBytesAvail": "1000"}
        detail["workers"] = [{"pid": 7, "cmdline": ["ray::IDLE", ""], "memoryInfo": {"rss": 1000}}]
        tables = ("actors", "tasks", "workers", "objects", "placement_groups", "cluster_events")
        self.routes = {
            "/api/version": (200, {"ray_version": "2.60.0", "session_name": "session_1"}),
            "/api/gcs_healthz": (200, b"success"),
            "/api/cluster_status": enveloped({"clusterStatus": "======== Autoscaler status ========"}),
            "/api/jobs/": (200, []),
            "/api/v0/nodes": table([NODE]),
            **{f"/api/v0/{name}": table([]) for name in tables},
            "/nodes": enveloped(
                {"summary": [{"raylet": {"nodeId": NODE_ID, "state": "ALIVE", **detail["raylet"]}}]}
            ),
            f"/nodes/{NODE_ID}": enveloped({"detail": detail}),
            "/api/v0/logs": lambda request: enveloped({"result": {"internal": [*self.logs, "events/"]}}),
            "/api/v0/logs/file": self.log_file,
        }
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.dashboard = self
        if tls:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(*tls)
            self._server.socket = context.wrap_socket(self._server.socket, server_side=True)
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self._server.server_port}"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *exception):
        self.closing.set()
        self._server.shutdown()
        self._server.server_close()

    def hang(self, request):
        self.closing.wait()
        return 500, b""

    def log_file(self, request):
        content, lines = self.logs.get(request.query["filename"]), int(request.query["lines"])
        if content is None:
            error = b"Closing HTTP stream due to internal server error.\nno such file"
            return (200, b"0" + error) if self.framed else (500, b"no such file")
        if lines > 0:
            content = b"".join(content.splitlines(keepends=True)[-lines:])
        blocks = (content[start : start + BLOCK] for start in range(0, len(content), BLOCK))
        return 200, b"".join(b"1" + block for block in blocks) if self.framed else content


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        dashboard, url = self.server.dashboard, urlsplit(self.path)
        self.route, self.query = url.path, dict(parse_qsl(url.query))
        dashboard.requests.append(self)
        answer = dashboard.guard(self) or dashboard.routes.get(self.route, (404, b"404: Not Found"))
        status, body, *headers = answer(self) if callable(answer) else answer
        body = body if isinstance(body, bytes) else json.dumps(body).encode()
        with suppress(OSError):
            self.send_response(status)
            for name, value in {"Content-Length": len(body), **dict(*headers)}.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(body)

    def log_message(self, *arguments):
        pass
