"""Work on S3: on a stand-in with 30 ms of latency and 25 MB/s for each connection, and on MinIO at full speed."""

import contextlib
import importlib
import json
import os
import shutil
import statistics
import subprocess
import sys
import urllib.request
from collections.abc import Callable, Iterator
from types import ModuleType
from typing import Any
from unittest import mock

from harness import BIN, HERE, Bench, Command, print_row, print_times, spread
from rows import F32, check_equal
from rows_scaling import write_safetensors
from slow_s3 import BYTES_PER_SECOND

ROOT = HERE.parents[1]
BUCKET = "s3://bench"


def servers() -> ModuleType:
    sys.path.append(str(ROOT / "tests/peers"))
    return importlib.import_module("remote_servers")


@contextlib.contextmanager
def aimed_at(endpoint: str) -> Iterator[None]:
    """Every client goes to that loopback server, and to no metadata service."""
    variables = {name: value for name, value in os.environ.items() if not name.startswith("AWS_")}
    variables |= servers().aws_variables(endpoint)
    variables |= {
        "AWS_CONFIG_FILE": os.devnull,
        "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
        "S3_ENDPOINT_URL": endpoint,
        "RUNAI_STREAMER_S3_USE_VIRTUAL_ADDRESSING": "0",
        "PATH": f"{ROOT}/build/minio/bin:{os.environ['PATH']}",
        "PYTHONPATH": str(BIN.parent / "python"),
    }
    with mock.patch.dict(os.environ, variables, clear=True):
        yield


@contextlib.contextmanager
def slow_bucket(bench: Bench) -> Iterator[None]:
    bench.need(F32)
    folder = bench.folder / "slow/bench"
    folder.mkdir(parents=True)
    os.link(bench.folder / F32, folder / F32)
    with subprocess.Popen([sys.executable, HERE / "slow_s3.py", folder.parent], stdout=subprocess.PIPE) as server:
        try:
            assert server.stdout
            with aimed_at(f"http://127.0.0.1:{int(server.stdout.readline())}"):
                yield
        finally:
            server.kill()
    shutil.rmtree(folder.parent)


@contextlib.contextmanager
def minio_bucket(bench: Bench) -> Iterator[Any]:
    bench.need(F32)
    with servers().Minio(bench.folder / "minio") as minio, aimed_at(minio.url):
        bucket = minio.bucket("bench")
        bucket.put(bench.folder / F32, F32)
        yield bucket
    shutil.rmtree(bench.folder / "minio")


def traffic(bench: Bench, command: Command) -> tuple[int, int]:
    """The requests and the bytes of one run on the stand-in."""
    counts = os.environ["AWS_ENDPOINT_URL"] + "/counts"
    urllib.request.urlopen(counts).close()
    bench.clear_outputs()
    bench.run(command)
    with urllib.request.urlopen(counts) as reply:
        found = json.load(reply)
    return found["requests"], found["bytes"]


def remote_looks(bench: Bench) -> None:
    with slow_bucket(bench):
        bench.run(Command(f"tensorctl convert {F32} slow/bench/f32.tckpt"))
        write_safetensors(bench.folder / "many.safetensors", 2000, 99_000)
        bench.run(Command("tensorctl convert many.safetensors slow/bench/shards/ --shard-size 1000000"))
        shards = len(list(bench.folder.glob("slow/bench/shards/*.safetensors")))
        tensors = json.loads(bench.run(Command(f"tensorctl inspect {F32} --json")))["tensors"]
        matrix = max(tensors, key=lambda tensor: len(tensor["shape"]))["name"]
        works = {
            "`inspect`, safetensors": f"inspect {{}}/{F32} --all",
            "`inspect`, `.tckpt`": "inspect {}/f32.tckpt --all",
            f"`inspect`, {shards} shards": "inspect {}/shards --all",
            "`show` of one row, safetensors": f"show {{}}/{F32} {matrix} --slice 500",
            "`show` of one row, `.tckpt`": f"show {{}}/f32.tckpt {matrix} --slice 500",
        }
        for work, line in works.items():
            ours = Command("tensorctl " + line.format(BUCKET))
            (times,) = bench.in_turns(ours)
            requests, sent = traffic(bench, ours)
            result = f"{requests} request{'s' * (requests != 1)}, {sent / 1024:.0f} KiB"
            print_row(work, spread(times), bench.peak_memory(ours), "", "", "", result)
            local = bench.run(Command("tensorctl " + line.format("slow/bench")))
            if bench.run(ours).replace(BUCKET, "slow/bench") != local:
                raise SystemExit(f"{work} differs from the same on the disk")
    (bench.folder / "many.safetensors").unlink()


def remote_cast(bench: Bench) -> None:
    with slow_bucket(bench):
        ours = Command(f"tensorctl convert {BUCKET}/{F32} out.safetensors --cast bf16 --no-sync")
        (times,) = bench.in_turns(ours)
        size = (bench.folder / F32).stat().st_size
        speed = size / statistics.median(times) / BYTES_PER_SECOND
        result = f"{speed:.1f} times one connection; {traffic(bench, ours)[1] / size:.3f} of the file's bytes"
        print_row("`convert --cast bf16`", spread(times), bench.peak_memory(ours), "", "", "", result)
        bench.run(Command(f"tensorctl convert {F32} out.local.safetensors --cast bf16 --no-sync"))
        check_equal(bench, "out.safetensors", "out.local.safetensors")


def compare_download(bench: Bench, where: str) -> None:
    ours = Command(f"tensorctl convert {BUCKET}/{F32} out.tckpt --no-sync")
    bench.compare(f"Download to `.tckpt`{where}", ours, "`s5cmd cp`", Command(f"s5cmd cp {BUCKET}/{F32} out.copy"))
    check_equal(bench, F32, "out.tckpt")


def compare_upload(bench: Bench, where: str) -> None:
    ours = Command(f"tensorctl convert {F32} {BUCKET}/up.tckpt --force")
    bench.compare(f"Upload as `.tckpt`{where}", ours, "`s5cmd cp`", Command(f"s5cmd cp {F32} {BUCKET}/up.copy"))


def compare_load(bench: Bench, where: str) -> None:
    probe = f"{sys.executable} {HERE}/remote_probe.py {{}} {BUCKET}/{F32} {F32}"
    ours, peer = bench.in_turns(*(Command(probe.format(who), times_itself=True) for who in ("tensorctl", "runai")))
    print_times(f"Python `load`{where}", ours, "Run:ai model streamer", peer)


def remote_copies(bench: Bench) -> None:
    with slow_bucket(bench):
        compare_download(bench, "")
        compare_upload(bench, "")
        bench.run(Command("sh -c 'cat slow/bench/up.tckpt.parts/* > out.joined.tckpt'"))
        check_equal(bench, F32, "out.joined.tckpt")


def remote_load(bench: Bench) -> None:
    with slow_bucket(bench):
        compare_load(bench, "")


def minio_copies(bench: Bench) -> None:
    with minio_bucket(bench):
        compare_download(bench, ", MinIO")
        compare_upload(bench, ", MinIO")
        check_equal(bench, F32, f"{BUCKET}/up.tckpt")


def minio_load(bench: Bench) -> None:
    with minio_bucket(bench):
        compare_load(bench, ", MinIO")


ROWS: dict[str, Callable[[Bench], None]] = {
    row.__name__: row for row in (remote_looks, remote_cast, remote_copies, remote_load, minio_copies, minio_load)
}
