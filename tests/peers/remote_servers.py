"""Servers on loopback: MinIO, and one whose every answer a test decides."""

import contextlib
import hashlib
import http.client
import http.server
import os
import re
import shutil
import socket
import ssl
import struct
import subprocess
import threading
import time
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import unquote

MINIO = shutil.which("minio", path=f"{Path(__file__).resolve().parents[2]}/build/minio/bin:{os.environ['PATH']}")
KEY_ID, SECRET = "tensorctl-test", "not-a-real-secret"


def aws_variables(endpoint):
    return {
        "AWS_ENDPOINT_URL": endpoint,
        "AWS_ACCESS_KEY_ID": KEY_ID,
        "AWS_SECRET_ACCESS_KEY": SECRET,
        "AWS_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
    }


@dataclass
class Request:
    method: str
    target: str
    headers: dict[str, str]
    body: bytes
    # Counts the server's requests from 0.
    number: int = 0

    @property
    def path(self):
        return unquote(self.target.partition("?")[0])

    @property
    def query(self):
        return self.target.partition("?")[2]


@dataclass
class Reply:
    status: int = 200
    body: bytes = b""
    headers: dict[str, str] = field(default_factory=dict)
    # After this many bytes of the body, the connection is reset, or falls silent. -1 is before the headers.
    ends_after: int | None = None
    stalls: bool = False


class _Handler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def respond(self):
        body = self.rfile.read(int(self.headers.get("content-length", 0)))
        request = Request(self.command, self.path, {name.lower(): value for name, value in self.headers.items()}, body)
        with self.server.lock:
            request.number = len(self.server.requests)
            self.server.requests.append(request)
        reply = self.server.answer(request)
        if reply.ends_after != -1:
            self.send_response_only(reply.status)
            for name, value in ({"content-length": len(reply.body)} | reply.headers).items():
                self.send_header(name, value)
            self.end_headers()
            sent = b"" if self.command == "HEAD" else reply.body[: reply.ends_after]
            with self.server.lock:
                self.server.bytes_sent += len(sent)
            self.wfile.write(sent)
        if reply.ends_after is not None:
            self.close_connection = True
            if reply.stalls:
                self.server.is_stopping.wait(30)
            elif reply.ends_after == -1:
                self.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = respond


class Server(http.server.ThreadingHTTPServer):
    request_queue_size = 256

    def __init__(self, answer, certificate=None):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.answer = answer
        self.requests = []
        self.bytes_sent = 0
        self.lock = threading.Lock()
        self.is_stopping = threading.Event()
        if certificate:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(*certificate)
            self.socket = context.wrap_socket(self.socket, server_side=True, do_handshake_on_connect=False)
        self.url = f"{'https' if certificate else 'http'}://127.0.0.1:{self.server_port}"
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def handle_error(self, request, client_address):
        with contextlib.suppress(OSError):  # The client hung up.
            raise

    def stop(self):
        self.is_stopping.set()
        self.shutdown()
        self.server_close()


def ranged(request, content, etag):
    """Answers as a web server with ranges does."""
    headers = {"etag": etag} if etag else {}
    if request.headers.get("if-match", etag) != etag:
        return Reply(412)
    match = re.fullmatch(r"bytes=(\d+)-(\d+)", request.headers.get("range", ""))
    if not match:
        return Reply(200, content, headers)
    first, last = int(match[1]), min(int(match[2]), len(content) - 1)
    if first > last:
        return Reply(416)
    headers["content-range"] = f"bytes {first}-{last}/{len(content)}"
    return Reply(206, memoryview(content)[first : last + 1], headers)


def files_in(folder="."):
    root, contents = Path(folder).resolve(), {}

    def answer(request):
        path = root / request.path.lstrip("/")
        if not path.is_file():
            return Reply(404, b"no such file here")
        version = f'"{path.stat().st_mtime_ns}-{path.stat().st_ino}"'
        if (path, version) not in contents:
            contents[path, version] = path.read_bytes()
        return ranged(request, contents[path, version], version)

    return answer


def hub_digest(content, is_large):
    if is_large:
        return hashlib.sha256(content).hexdigest()
    return hashlib.sha1(b"blob %d\0" % len(content) + content).hexdigest()


def s3_error(status, code, message="as the test wished"):
    return Reply(status, f"<Error><Code>{code}</Code><Message>{message}</Message></Error>".encode())


def for_an_hour(refusal):
    """The client gives up at once, and needs no short time limit, which a busy machine would trip."""
    refusal.headers["retry-after"] = "3600"
    return refusal


class Bucket:
    def __init__(self, client, name):
        self.client, self.name, self.url = client, name, f"s3://{name}"
        client.create_bucket(Bucket=name)

    def put(self, path, key=None):
        """A file, or all files below a folder. Returns its URL."""
        path, key = Path(path), key or str(path)
        for file in [path] if path.is_file() else filter(Path.is_file, path.rglob("*")):
            self.client.upload_file(str(file), self.name, str(key / file.relative_to(path)))
        return f"{self.url}/{key}"

    def get(self, key):
        return self.client.get_object(Bucket=self.name, Key=key, ChecksumMode="ENABLED")["Body"].read()

    def names(self):
        pages = self.client.get_paginator("list_objects_v2").paginate(Bucket=self.name)
        return [entry["Key"] for page in pages for entry in page.get("Contents", [])]

    def unfinished(self):
        return self.client.list_multipart_uploads(Bucket=self.name).get("Uploads", [])

    def empty(self):
        keys = [{"Key": key} for key in self.names()]
        for start in range(0, len(keys), 1000):
            self.client.delete_objects(Bucket=self.name, Delete={"Objects": keys[start : start + 1000]})
        for upload in self.unfinished():
            self.client.abort_multipart_upload(Bucket=self.name, Key=upload["Key"], UploadId=upload["UploadId"])


class Minio:
    def __init__(self, folder):
        with socket.create_server(("127.0.0.1", 0)) as unused:
            self.port = unused.getsockname()[1]
        self.url = f"http://127.0.0.1:{self.port}"
        settings = {"ROOT_USER": KEY_ID, "ROOT_PASSWORD": SECRET, "UPDATE": "off", "BROWSER": "off", "CI_CD": "on"}
        self.process = subprocess.Popen(
            [MINIO, "server", "--quiet", "--address", f"127.0.0.1:{self.port}", Path(folder) / "data"],
            env={"HOME": str(folder), "PATH": os.environ["PATH"]} | {f"MINIO_{k}": v for k, v in settings.items()},
            stdout=subprocess.DEVNULL,
        )

    def __enter__(self):
        for _ in range(600):
            with contextlib.suppress(OSError):
                if self.forward(Request("GET", "/minio/health/cluster", {}, b"")).status == 200:
                    return self
            time.sleep(0.1)
        self.process.kill()
        raise RuntimeError("MinIO did not start")

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()

    def bucket(self, name):
        import boto3

        session = boto3.Session(KEY_ID, SECRET, region_name="us-east-1")
        return Bucket(session.client("s3", endpoint_url=self.url), name)

    def forward(self, request):
        """The Host header goes along, so the signature holds."""
        with contextlib.closing(http.client.HTTPConnection("127.0.0.1", self.port)) as connection:
            connection.request(request.method, request.target, request.body or None, request.headers)
            reply = connection.getresponse()
            headers = {name.lower(): value for name, value in reply.getheaders()}
            headers.pop("transfer-encoding", None)
            return Reply(reply.status, reply.read(), headers)
