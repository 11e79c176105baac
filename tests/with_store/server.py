"""A real S3 server on loopback, behind a proxy that records requests and can spoil them."""

import http.client
import json
import shutil
import socket
import subprocess
import threading
import time
from contextlib import ExitStack, contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import NamedTuple

from pyarrow.fs import S3FileSystem

HOST = "127.0.0.1"
REGION = "us-east-1"
ACCESS_KEY, SECRET_KEY = "tester", "hush-hush-hush"

_PORTS = [
    f"-{service}.port{protocol}"
    for service in ("master", "volume", "filer", "s3")
    for protocol in ("", ".grpc")
]
_START_SECONDS = 90


@contextmanager
def seaweedfs(folder):
    """Run SeaweedFS with its data in `folder`, and yield the port that speaks S3."""
    weed = shutil.which("weed")
    assert weed, "SeaweedFS's `weed` is not on PATH; `make test-store` installs it"
    credentials = [{"accessKey": ACCESS_KEY, "secretKey": SECRET_KEY}]
    identity = {"name": "tester", "credentials": credentials, "actions": ["Admin"]}
    (folder / "s3.json").write_text(json.dumps({"identities": [identity]}))
    ports = dict(zip(_PORTS, _free_ports(len(_PORTS)), strict=True))
    command = [
        *(weed, "server", "-s3", "-s3.config=s3.json", "-dir=.", "-volume.max=100"),
        *(f"-ip={HOST}", f"-ip.bind={HOST}", f"-s3.ip.bind={HOST}", "-s3.port.iceberg=0"),
        *("-master.telemetry=false", "-master.volumeSizeLimitMB=256", "-master.peers=none"),
        *("-filer.localSocket=filer.sock", "-s3.localSocket=s3.sock"),
        *(f"{flag}={port}" for flag, port in ports.items()),
    ]
    log = folder / "log"
    with log.open("wb") as output:
        # An empty environment keeps the developer's own keys and settings out of it.
        server = subprocess.Popen(
            command, cwd=folder, env={"HOME": str(folder)}, stdout=output, stderr=output
        )
    try:
        deadline = time.monotonic() + _START_SECONDS
        while not _is_listening(ports["-s3.port"]):
            assert server.poll() is None and time.monotonic() < deadline, log.read_text()
            time.sleep(0.1)
        yield ports["-s3.port"]
    finally:
        server.kill()
        server.wait()
        for port in ports.values():  # no flag moves these
            for leftover in Path("/tmp").glob(f"seaweedfs-*-grpc-{port}.sock"):
                leftover.unlink()


def connect(port, **options):
    return S3FileSystem(
        endpoint_override=f"{HOST}:{port}",
        scheme="http",
        region=REGION,
        access_key=ACCESS_KEY,
        secret_key=SECRET_KEY,
        request_timeout=60,
        **options,
    )


def _free_ports(count):
    with ExitStack() as held:
        sockets = [held.enter_context(socket.create_server((HOST, 0))) for _ in range(count)]
        return [bound.getsockname()[1] for bound in sockets]


def _is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex((HOST, port)) == 0


class Request(NamedTuple):
    method: str
    target: str
    client_port: int


class Proxy(ThreadingHTTPServer):
    """`spoil(request)` may return a status to answer with, or one of two words.

    "cut" sends half of the reply, and "lose" sends none of it.
    """

    request_queue_size = 128

    def __init__(self, upstream_port):
        super().__init__((HOST, 0), _Relay)
        self.upstream_port = upstream_port
        self.reset()
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def reset(self):
        self.requests = []
        self.spoil = lambda request: None

    def methods(self):
        """Those of the requests since the last call."""
        requests, self.requests = self.requests, []
        return [request.method for request in requests]


class _Relay(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        self.upstream = http.client.HTTPConnection(HOST, self.server.upstream_port)
        with suppress(ConnectionError):
            super().handle()
        self.upstream.close()

    def relay(self):
        request = Request(self.command, self.path, self.client_address[1])
        self.server.requests.append(request)
        body = self.read_body()
        fault = self.server.spoil(request)
        if isinstance(fault, int):
            self.reply(fault, [("Content-Length", "0")], b"")
            return
        self.upstream.request(self.command, self.path, body, dict(self.headers))
        response = self.upstream.getresponse()
        data, headers = response.read(), response.getheaders()
        if response.chunked:
            headers = [header for header in headers if header[0] != "Transfer-Encoding"]
            headers.append(("Content-Length", str(len(data))))
        if fault == "lose":
            self.close_connection = True
            return
        if fault == "cut":
            data, self.close_connection = data[: len(data) // 2], True
        self.reply(response.status, headers, data)

    def read_body(self):
        """As it was sent, in chunks or not."""
        if self.headers["Transfer-Encoding"] != "chunked":
            return self.rfile.read(int(self.headers.get("Content-Length", 0)))
        body, size = bytearray(), None
        while size != 0:
            line = self.rfile.readline()
            size = int(line, 16)
            body += line + self.rfile.read(size + 2)
        return body

    def reply(self, status, headers, data):
        self.send_response_only(status)
        for header in headers:
            self.send_header(*header)
        self.end_headers()
        self.wfile.write(data)

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = relay
