"""As much of S3 as the clients here need, with the latency and the speed for each connection of a distant one.

It serves FOLDER/BUCKET/KEY on loopback, and prints its port. It checks no signature and no checksum, so that it takes
little of the CPU from the client.
"""

import http.server
import json
import os
import re
import shutil
import socket
import sys
import threading
import time
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl, unquote, urlsplit

LATENCY_SECONDS = 0.03
BYTES_PER_SECOND = 25e6
STEP_BYTES = 512 << 10

counts = {"requests": 0, "bytes": 0}
counting = threading.Lock()


def paced(size: int) -> Iterator[tuple[int, int]]:
    """The offset and the size of each step, no sooner than its last byte would have arrived."""
    start = time.perf_counter()
    for offset in range(0, size, STEP_BYTES):
        step = min(STEP_BYTES, size - offset)
        time.sleep(max(0, start + (offset + step) / BYTES_PER_SECOND - time.perf_counter()))
        yield offset, step


class Handler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_: object) -> None:
        pass

    def begin(self) -> tuple[Path, dict[str, str]]:
        with counting:
            counts["requests"] += 1
        time.sleep(LATENCY_SECONDS)
        _, _, path, query, _ = urlsplit(self.path)
        return Path(unquote(path).lstrip("/")), dict(parse_qsl(query, keep_blank_values=True))

    def answer(self, status: int, body: str = "", headers: dict[str, Any] | None = None) -> None:
        self.send_response_only(status)
        for name, value in ({"Content-Length": len(body), "ETag": '"1"'} | (headers or {})).items():
            self.send_header(name, str(value))
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body.encode())

    def listing(self, bucket: Path, prefix: str) -> None:
        folder = prefix[: prefix.rfind("/") + 1]
        found = "".join(
            f"<CommonPrefixes><Prefix>{folder}{path.name}/</Prefix></CommonPrefixes>"
            if path.is_dir()
            else f'<Contents><Key>{folder}{path.name}</Key><Size>{path.stat().st_size}</Size><ETag>"1"</ETag>'
            "<LastModified>2026-01-31T12:00:00.000Z</LastModified></Contents>"
            for path in sorted(bucket.glob(f"{prefix}*"))
        )
        self.answer(200, f"<ListBucketResult><IsTruncated>false</IsTruncated>{found}</ListBucketResult>")

    def do_GET(self) -> None:
        if self.path == "/counts":
            self.answer(200, json.dumps(counts))
            counts.update(requests=0, bytes=0)
            return
        path, query = self.begin()
        if len(path.parts) == 1:
            self.listing(path, query.get("prefix", ""))
            return
        if not path.is_file():
            self.answer(404, "<Error><Code>NoSuchKey</Code></Error>")
            return
        size = path.stat().st_size
        wanted = re.fullmatch(r"bytes=(\d+)-(\d+)", self.headers.get("Range", ""))
        first, end = (int(wanted[1]), min(size, int(wanted[2]) + 1)) if wanted else (0, size)
        headers = {"Content-Length": end - first, "Last-Modified": "Sat, 31 Jan 2026 12:00:00 GMT"}
        if wanted:
            headers["Content-Range"] = f"bytes {first}-{end - 1}/{size}"
        self.answer(206 if wanted else 200, "", headers)
        with path.open("rb") as file:
            for offset, step in paced(0 if self.command == "HEAD" else end - first):
                with counting:
                    counts["bytes"] += step
                os.sendfile(self.connection.fileno(), file.fileno(), first + offset, step)

    do_HEAD = do_GET

    def do_PUT(self) -> None:
        path, query = self.begin()
        if "uploadId" in query:
            path = Path("uploads", query["uploadId"], query["partNumber"].zfill(5))
        with path.open("wb") as file:
            for _, step in paced(int(self.headers["Content-Length"])):
                file.write(self.rfile.read(step))
        self.answer(200)

    def do_POST(self) -> None:
        path, query = self.begin()
        self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if "uploads" in query:
            name = uuid.uuid4().hex
            Path("uploads", name).mkdir(parents=True)
            self.answer(
                200, f"<InitiateMultipartUploadResult><UploadId>{name}</UploadId></InitiateMultipartUploadResult>"
            )
            return
        # Joining the parts would be timed, so that is left to whoever checks them.
        parts = path.with_name(path.name + ".parts")
        shutil.rmtree(parts, ignore_errors=True)
        Path("uploads", query["uploadId"]).rename(parts)
        self.answer(200, '<CompleteMultipartUploadResult><ETag>"1"</ETag></CompleteMultipartUploadResult>')


class Server(http.server.ThreadingHTTPServer):
    request_queue_size = 512

    def handle_error(
        self, request: socket.socket | tuple[bytes, socket.socket], client_address: tuple[str, int]
    ) -> None:
        if not isinstance(sys.exc_info()[1], ConnectionError):
            super().handle_error(request, client_address)


if __name__ == "__main__":
    os.chdir(sys.argv[1])
    server = Server(("127.0.0.1", 0), Handler)
    print(server.server_port, flush=True)
    server.serve_forever()
