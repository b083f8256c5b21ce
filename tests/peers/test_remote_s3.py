"""Reading and writing on MinIO, with boto3 as the peer, and through a proxy that makes faults."""

import itertools
import json
import os
import signal
import subprocess
import threading
from pathlib import Path

import pytest
import safetensors.numpy
import tensorctl as package
import torch
import torch.distributed.checkpoint as dcp
from helpers import BIN, assert_same_tensors, hashes, report, tensorctl
from remote_models import failure, write_model, write_shards
from remote_servers import Reply, for_an_hour, s3_error
from tensorctl.distributed import Reader, Writer

MODEL = "model.safetensors"


@pytest.fixture
def proxy(serve, minio, bucket, monkeypatch):
    server = serve(minio.forward)
    monkeypatch.setenv("AWS_ENDPOINT_URL_S3", server.url)
    return server


def is_completion(request):
    return request.method == "POST" and "uploadId" in request.query


@pytest.mark.parametrize("mib", [0.01, 20])
@pytest.mark.parametrize("key", ["plain.safetensors", "a b/+ü%41?=&#~'.safetensors"])
def test_boto3_reads_what_we_write_and_we_read_what_it_writes(bucket, mib, key):
    tensors = write_model(MODEL, mib=mib)
    tensorctl("convert", bucket.put(MODEL, f"in/{key}"), f"{bucket.url}/out/{key}")
    found = safetensors.numpy.load(bucket.get(f"out/{key}"))
    assert found.keys() == tensors.keys()
    assert all((found[name] == tensors[name]).all() for name in tensors)
    assert hashes(f"{bucket.url}/out/{os.path.dirname(key)}") == hashes(MODEL)
    assert "ChecksumCRC32" in bucket.client.head_object(Bucket=bucket.name, Key=f"out/{key}", ChecksumMode="ENABLED")


def test_a_dry_run_notices_that_the_bucket_is_missing(bucket):
    write_model(MODEL, mib=0.01)
    assert "NoSuchBucket" in tensorctl("convert", MODEL, f"{bucket.url}-x/m.tckpt", "--dry-run", status=2).stderr


@pytest.mark.parametrize("ending", ["tckpt", "pt", "npz", "gguf"])
def test_each_format_is_written_and_checked(bucket, ending):
    write_model(MODEL, mib=10)
    tensorctl("convert", MODEL, f"{bucket.url}/m.{ending}", "--check")
    Path(f"back.{ending}").write_bytes(bucket.get(f"m.{ending}"))
    assert hashes(f"back.{ending}") == hashes(MODEL)
    assert (bucket.names(), bucket.unfinished()) == ([f"m.{ending}"], [])


def test_a_folder_goes_from_bucket_to_bucket_without_a_disk(bucket, monkeypatch):
    write_model(f"run/{MODEL}", mib=150, count=3)
    Path("run/config.json").write_text("{}")
    Path("run/empty.txt").touch()
    source, target = bucket.put("run"), f"{bucket.url}/v2/"
    tensorctl("convert", "run", "local/", "--cast", "bf16", "--no-sync")
    monkeypatch.setenv("TMPDIR", "/nonexistent")
    tensorctl("convert", source, target, "--cast", "bf16", "--dry-run")
    assert len(bucket.names()) == 3
    tensorctl("convert", source, target, "--cast", "bf16", "--check")
    assert [key for key in bucket.names() if key.startswith("v2")] == ["v2/config.json", "v2/empty.txt", f"v2/{MODEL}"]
    tensorctl("diff", target, "local")
    assert not bucket.unfinished()


def test_gs_goes_through_the_same_interface_with_md5(bucket, proxy):
    write_model(MODEL, mib=10)
    tensorctl("convert", MODEL, f"gs://{bucket.name}/m.tckpt")
    assert all("content-md5" in request.headers for request in proxy.requests if request.method == "PUT")
    assert hashes(f"gs://{bucket.name}/m.tckpt") == hashes(MODEL)


def test_a_listing_goes_on_over_pages(bucket, proxy, minio):
    write_shards("set", count=5)
    url = bucket.put("set")
    pages = bucket.client.get_paginator("list_objects_v2").paginate(
        Bucket=bucket.name, PaginationConfig={"PageSize": 2}
    )
    pages = [page["Contents"] for page in pages]

    def paged(request):
        if "list-type" not in request.query:
            return minio.forward(request)
        number = int(request.query.split("&")[0].removeprefix("continuation-token=")) if "token" in request.query else 0
        xml = "".join(
            "<Contents><Key>{Key}</Key><Size>{Size}</Size></Contents>".format(**each) for each in pages[number]
        )
        if pages[number + 1 :]:
            xml += f"<IsTruncated>true</IsTruncated><NextContinuationToken>{number + 1}</NextContinuationToken>"
        return Reply(body=f"<ListBucketResult>{xml}</ListBucketResult>".encode())

    proxy.answer = paged
    assert hashes(url) == hashes("set")


def test_errors_have_the_servers_reason_and_no_secret(bucket, monkeypatch):
    write_model(MODEL)
    url = bucket.put(MODEL)
    assert "NoSuchKey" in failure("inspect", f"{bucket.url}/absent.pt")
    assert "NoSuchBucket" in failure("inspect", "s3://absent/folder/")
    assert "NoSuchBucket" in failure("convert", MODEL, "s3://absent/m.tckpt")
    assert "secret" not in failure("inspect", "s3://me:my-secret@bucket/key")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "wrong-secret")
    said = failure("inspect", url)
    assert "SignatureDoesNotMatch" in said
    assert "wrong-secret" not in said
    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    assert "no credentials were found" in failure("inspect", url)
    public = {
        "Effect": "Allow",
        "Principal": "*",
        "Action": "s3:GetObject",
        "Resource": f"arn:aws:s3:::{bucket.name}/*",
    }
    bucket.client.put_bucket_policy(
        Bucket=bucket.name, Policy=json.dumps({"Version": "2012-10-17", "Statement": [public]})
    )
    assert hashes(url) == hashes(MODEL)


def test_a_presigned_url_is_read_as_it_is(bucket):
    write_model(MODEL)
    bucket.put(MODEL, "a b+.safetensors")
    url = bucket.client.generate_presigned_url("get_object", {"Bucket": bucket.name, "Key": "a b+.safetensors"})
    assert hashes(url) == hashes(MODEL)
    assert "Signature" not in tensorctl("inspect", url, "--json").stdout


def test_the_region_is_learnt_from_the_server(bucket, proxy, minio):
    write_model(MODEL)
    moved = Reply(301, headers={"x-amz-bucket-region": "eu-west-1"})
    proxy.answer = lambda request: (
        minio.forward(request) if "/eu-west-1/" in request.headers["authorization"] else moved
    )
    assert hashes(bucket.put(MODEL)) == hashes(MODEL)


def test_a_name_in_a_file_cannot_reach_another_bucket(bucket, proxy, minio):
    write_model(MODEL)
    other = minio.bucket(f"{bucket.name}-other")
    for target in (other.put(MODEL), f"../{other.name}/{MODEL}", f"/{other.name}/{MODEL}"):
        Path("m.index.json").write_text(json.dumps({"weight_map": {"layer.0.weight": target}}))
        failure("inspect", bucket.put("m.index.json"))
    assert all(request.path.split("/")[1] == bucket.name and "/../" not in request.path for request in proxy.requests)


def test_an_object_that_is_replaced_during_a_read_is_an_error(bucket, proxy, minio):
    write_model(MODEL)
    write_model("new", seed=1)

    def replacing(request):
        reply = minio.forward(request)
        if request.number == 0:
            bucket.put("new", MODEL)
        return reply

    proxy.answer = replacing
    assert "changed on the server" in failure("inspect", bucket.put(MODEL), "--hash")


@pytest.mark.parametrize("mib", [1, 10])
def test_nothing_is_replaced_without_force_even_in_a_race(bucket, proxy, minio, mib):
    write_model(MODEL, mib=mib)
    Path("theirs").write_text("theirs")

    def racing(request):
        if "if-none-match" in request.headers:
            bucket.put("theirs", "m.tckpt")
        return minio.forward(request)

    proxy.answer = racing
    for _ in ("in a race", "from the start"):
        assert "already exists" in failure("convert", MODEL, f"{bucket.url}/m.tckpt")
        assert (bucket.get("m.tckpt"), bucket.unfinished()) == (b"theirs", [])
    tensorctl("convert", MODEL, f"{bucket.url}/m.tckpt", "--force")
    assert hashes(f"{bucket.url}/m.tckpt") == hashes(MODEL)


@pytest.mark.parametrize("fault", ["slow down", "reset", "lost reply", "error in a 200", "flipped bit"])
@pytest.mark.parametrize("mib", [1, 10])
def test_an_upload_outlasts_a_fault_in_each_of_its_requests(bucket, proxy, minio, fault, mib):
    write_model(MODEL, mib=mib)
    seen = set()

    def faulty(request):
        if request.method not in ("PUT", "POST") or request.target in seen:
            return minio.forward(request)
        seen.add(request.target)
        if fault == "flipped bit" and request.method == "PUT":
            request.body = request.body[:-1] + bytes([request.body[-1] ^ 1])
            return minio.forward(request)
        if fault == "error in a 200":
            return Reply(200, b"\n  " + s3_error(200, "InternalError").body)
        if fault == "lost reply" and request.query != "uploads=":
            minio.forward(request)
        return s3_error(503, "SlowDown") if fault == "slow down" else Reply(ends_after=-1)

    proxy.answer = faulty
    tensorctl("convert", MODEL, f"{bucket.url}/m.tckpt")
    assert hashes(f"{bucket.url}/m.tckpt") == hashes(MODEL)
    assert not bucket.unfinished()


@pytest.mark.parametrize("flags", [[], ["--check"]])
@pytest.mark.parametrize("step", ["partNumber=2", "completion"])
def test_a_failed_upload_is_aborted(bucket, proxy, minio, step, flags):
    write_model(MODEL, mib=20)

    def failing(request):
        if step == "completion" and is_completion(request) and "m.tckpt" in request.path:
            return Reply(200, s3_error(200, "InvalidPart", "the reason").body)
        if step in request.query:
            return for_an_hour(s3_error(500, "InternalError", "the reason"))
        return minio.forward(request)

    proxy.answer = failing
    assert "the reason" in failure("convert", MODEL, f"{bucket.url}/m.tckpt", *flags)
    assert (bucket.names(), bucket.unfinished()) == ([], [])


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_aborts_the_upload(bucket, proxy, minio, number):
    write_model(MODEL, mib=20)
    is_under_way = threading.Event()

    def stalling(request):
        if "partNumber=2" not in request.query:
            return minio.forward(request)
        is_under_way.set()
        return Reply(ends_after=-1, stalls=True)

    proxy.answer = stalling
    words = [BIN / "tensorctl", "convert", MODEL, f"{bucket.url}/m.tckpt"]
    with subprocess.Popen(words, preexec_fn=lambda: signal.signal(number, signal.SIG_DFL)) as process:
        assert is_under_way.wait(120)
        assert bucket.unfinished()
        process.send_signal(number)
        assert process.wait(10) == -number
    assert (bucket.names(), bucket.unfinished()) == ([], [])


@pytest.mark.parametrize(("old", "new"), [(3, 3), (3, 2), (1, 3), (3, 1), (0, 3)])
def test_a_writer_that_dies_at_any_request_leaves_no_mix(bucket, proxy, minio, old, new):
    """Here the server stops listening to it, which to the bucket is the same as its death."""
    write_shards("new", count=new, seed=1)
    states = {"new": hashes("new")}
    if old:
        write_shards("old", count=old)
        states["old"] = hashes("old")
    outcomes = []
    for allowed in itertools.count():
        bucket.empty()
        if old:
            bucket.put("old", "set")
        writes = itertools.count()

        def dying(request, writes=writes, allowed=allowed):
            is_refused = request.method not in ("GET", "HEAD") and next(writes) >= allowed
            return s3_error(403, "AccessDenied") if is_refused else minio.forward(request)

        proxy.answer = dying
        words = ["convert", "new.safetensors", f"{bucket.url}/set/", "--force", "--shard-size", "300KB"]
        status = subprocess.run([BIN / "tensorctl", *words], capture_output=True, check=False).returncode
        words = ["inspect", f"{bucket.url}/set", "--hash", "--json"]
        found = json.loads(subprocess.run([BIN / "tensorctl", *words], capture_output=True, check=False).stdout)
        found = {tensor["name"]: tensor["xxh128"] for tensor in found.get("tensors", [])}
        outcomes.append(next((name for name, state in states.items() if state == found), "mix" if found else "none"))
        if status == 0:
            break
    assert (outcomes[0], outcomes[-1]) == ("old" if old else "none", "new")
    assert set(outcomes) <= ({"old", "new", "none"} if old in (0, new) else {"old", "new"})
    assert {Path(key).name for key in bucket.names()} | {"config.json"} == set(os.listdir("new"))


def test_a_set_whose_entry_is_refused_takes_its_parts_back(bucket, proxy, minio):
    write_shards("set")
    refused = s3_error(403, "AccessDenied")
    proxy.answer = lambda each: refused if each.method == "PUT" and "index" in each.path else minio.forward(each)
    assert "AccessDenied" in failure("convert", "set", f"{bucket.url}/set/", "--shard-size", "300KB")
    assert bucket.names() == []


def test_a_file_that_needs_a_replaced_base_is_made_to_stand_alone(bucket):
    write_model("first.safetensors")
    write_model("other.safetensors", seed=1)
    base, step = f"{bucket.url}/run/1/m.tckpt", f"{bucket.url}/run/2.tckpt"
    tensorctl("convert", "first.safetensors", base)
    assert report("convert", "first.safetensors", step, "--base", base, "--check")["base"] == "1/m.tckpt"
    assert len(bucket.get("run/2.tckpt")) < 10_000
    assert report("convert", "other.safetensors", base, "--force")["made_standalone"] == [step]
    assert hashes(step) == hashes("first.safetensors")


def test_python_takes_the_same_urls(bucket):
    state = {"w": torch.arange(3e6), "b": torch.ones(3, dtype=torch.bfloat16)}
    for name in ("m.tckpt", "m.safetensors", "m.pt"):
        package.save(state, f"{bucket.url}/{name}")
        assert_same_tensors(package.load(f"{bucket.url}/{name}"), state)
    url = f"{bucket.url}/m.tckpt"
    with pytest.raises(FileExistsError):
        package.save(state, url, overwrite=False)
    with pytest.raises(FileNotFoundError):
        package.load(f"{bucket.url}/absent.tckpt")
    package.save_async({"w": state["w"] + 1}, url).result()
    package.convert(url, f"{bucket.url}/copy.npz")
    assert package.diff(url, f"{bucket.url}/copy.npz").equal
    with package.open(url) as opened:
        assert opened["w"][0] == 1


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_child_reads_a_file_that_its_parent_opened(bucket):
    import numpy

    state = {name: numpy.arange(1e6) + ord(name) for name in "ab"}
    package.save(state, f"{bucket.url}/m.tckpt")
    with package.open(f"{bucket.url}/m.tckpt", framework="numpy") as opened:
        assert (opened["a"] == state["a"]).all()
        if (child := os.fork()) == 0:
            signal.alarm(20)
            try:
                os._exit(0 if all((opened[name] == state[name]).all() for name in "ab") else 1)
            finally:
                os._exit(2)
        assert os.waitpid(child, 0)[1] == 0
        assert (opened["b"] == state["b"]).all()


@pytest.mark.filterwarnings("ignore:torch.distributed is disabled", "ignore:Detected an existing")
def test_the_distributed_plugin_saves_into_a_bucket(bucket):
    url = f"{bucket.url}/step"
    for scale in (1, 2):
        state = {"w": torch.arange(5.0) * scale}
        dcp.save(state, storage_writer=Writer(url, overwrite=scale == 2))
        found = {"w": torch.zeros(5)}
        dcp.load(found, storage_reader=Reader(url))
        assert_same_tensors(found, state)
        assert_same_tensors(package.load(url), state)
        assert len(bucket.names()) == 2
    with pytest.raises(dcp.CheckpointException, match="holds a checkpoint already"):
        dcp.save(state, storage_writer=Writer(url, overwrite=False))
