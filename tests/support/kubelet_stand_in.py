"""Serves a kubelet's `exec` and `containerLogs` routes to a real kube-apiserver; a pod is a test host.

Usage: kubelet_stand_in.py FOLDER. It holds tls.crt, tls.key, logs/<pod>/<container>[.previous].log and
pods.json, which gives each pod's command prefix and environment.
"""

import asyncio
import json
import ssl
import sys
from contextlib import suppress
from pathlib import Path

from aiohttp import web

PORT = 10250
STDIN, STDOUT, STDERR, STATUS, CLOSE = 0, 1, 2, 3, 255


async def container_logs(request):
    suffix = ".previous.log" if request.query.get("previous") == "true" else ".log"
    path = FOLDER / "logs" / request.match_info["pod"] / (request.match_info["container"] + suffix)
    lines = path.read_bytes().splitlines(keepends=True) if path.exists() else []
    return web.Response(body=b"".join(lines[-int(request.query["tailLines"]) :]))


async def execute(request):
    pod = json.loads((FOLDER / "pods.json").read_text()).get(request.match_info["pod"])
    if not pod:
        raise web.HTTPInternalServerError(text="container not found")
    socket = web.WebSocketResponse(protocols=["v5.channel.k8s.io"], max_msg_size=0)
    await socket.prepare(request)
    pipe = asyncio.subprocess.PIPE
    command = [*pod["enter"], *request.query.getall("command")]
    process = await asyncio.create_subprocess_exec(
        *command, stdin=pipe, stdout=pipe, stderr=pipe, env=pod["env"]
    )

    async def send(channel, stream):
        while data := await stream.read(1 << 15):
            with suppress(ConnectionError):
                await socket.send_bytes(bytes([channel]) + data)

    async def receive():
        async for message in socket:
            if message.data[0] == CLOSE:
                break
            process.stdin.write(message.data[1:])
        process.stdin.close()

    receiver = asyncio.create_task(receive())
    await asyncio.gather(send(STDOUT, process.stdout), send(STDERR, process.stderr))
    status = (
        {"status": "Failure", "message": "command failed"} if await process.wait() else {"status": "Success"}
    )
    with suppress(ConnectionError):
        await socket.send_bytes(bytes([STATUS]) + json.dumps(status).encode())
    await socket.close()
    receiver.cancel()
    return socket


if __name__ == "__main__":
    FOLDER = Path(sys.argv[1])
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(FOLDER / "tls.crt", FOLDER / "tls.key")
    app = web.Application()
    app.router.add_get("/containerLogs/{namespace}/{pod}/{container}", container_logs)
    app.router.add_route("*", "/exec/{namespace}/{pod}/{container}", execute)
    web.run_app(app, port=PORT, ssl_context=tls, print=lambda *_: print("listening", flush=True))
