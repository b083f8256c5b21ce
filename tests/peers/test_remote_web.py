"""Reading from a web server, and what each of its faults leads to."""

import base64
import json
import os
import subprocess
from pathlib import Path

import numpy
import onnx
import pytest
import torch
from helpers import BIN, hashes, peak_mib, report, tensorctl
from remote_models import MIB, failure, write_model, write_shards
from remote_servers import Reply, files_in, for_an_hour, ranged

MODEL = "model.safetensors"


@pytest.fixture
def impatient(monkeypatch):
    """Only for tests that wait the time out: a third of it counts as a stall, which a busy machine can cause."""
    monkeypatch.setenv("TENSORCTL_RETRY_SECONDS", "6")


@pytest.mark.parametrize("ending", ["safetensors", "tckpt", "pt", "npz", "gguf"])
def test_each_format_reads_as_it_does_from_the_disk(serve, ending):
    write_model("source.safetensors", mib=6)
    tensorctl("convert", "source.safetensors", f"a b+ü.{ending}")
    server = serve(files_in())
    assert hashes(f"{server.url}/a%20b+ü.{ending}") == hashes("source.safetensors")
    assert server.bytes_sent < 6.5 * MIB


def test_shards_side_files_and_bases_are_found_beside_the_file(serve):
    write_shards("shards")
    weight = onnx.numpy_helper.from_array(numpy.arange(9000, dtype=numpy.float32), "w")
    graph = onnx.helper.make_graph([], "g", [], [], [weight])
    onnx.save(onnx.helper.make_model(graph), "m.onnx", save_as_external_data=True, location="m.data")
    os.mkdir("next")
    tensorctl("convert", "shards.safetensors", "base.tckpt")
    assert report("convert", "shards.safetensors", "next/step.tckpt", "--base", "base.tckpt")["base"]
    server = serve(files_in())
    for name in ("shards/model.safetensors.index.json", "m.onnx", "next/step.tckpt"):
        assert hashes(f"{server.url}/{name}") == hashes(name)
    assert "cannot list" in failure("inspect", f"{server.url}/shards/")
    assert "404 no such file here" in failure("inspect", f"{server.url}/absent.pt")
    assert "cannot write to a web server" in failure("convert", "base.tckpt", f"{server.url}/out.tckpt")


@pytest.mark.parametrize(
    ("ending", "count"), [("safetensors", 8), ("safetensors", 8000), ("tckpt", 8), ("tckpt", 8000)]
)
def test_inspect_and_show_fetch_little(serve, ending, count):
    write_model("source.safetensors", mib=16, count=count)
    tensorctl("convert", "source.safetensors", f"m.{ending}")
    index_bytes = 100 * count
    server = serve(files_in())
    tensorctl("inspect", f"{server.url}/m.{ending}")
    assert len(server.requests) <= 3
    assert server.bytes_sent <= index_bytes + MIB
    server.bytes_sent = 0
    shown = report("show", f"{server.url}/m.{ending}", "layer.5.weight", "--slice", "1")
    assert shown["values"] == report("show", f"m.{ending}", "layer.5.weight", "--slice", "1")["values"]
    assert server.bytes_sent <= index_bytes + 2 * MIB


def test_a_file_larger_than_the_cache_is_fetched_once_in_bounded_memory(serve, monkeypatch):
    write_model(MODEL, mib=320, count=10)
    server = serve(files_in())
    url = f"{server.url}/{MODEL}"
    for flags in (["--cast", "bf16"], ["--store-as", "bf16"]):
        server.bytes_sent = 0
        assert peak_mib("convert", url, "out.tckpt", "--force", "--no-sync", *flags) < 260
        assert server.bytes_sent < 1.02 * 320 * MIB
    spooled = hashes("out.tckpt")
    monkeypatch.setenv("TENSORCTL_SPOOL_MIB", "0")
    server.bytes_sent = 0
    tensorctl("convert", url, "out.tckpt", "--force", "--no-sync", "--store-as", "bf16")
    assert server.bytes_sent > 1.3 * 320 * MIB
    assert hashes("out.tckpt") == spooled
    os.remove(MODEL)
    os.remove("out.tckpt")


def test_views_in_any_order_come_out_right(serve):
    base = torch.arange(3 * MIB, dtype=torch.float32).reshape(1024, -1)
    torch.save({"late": base[700:], "turned": base.T, "early": base[:9, ::7], "all": base}, "views.pt")
    assert hashes(f"{serve(files_in()).url}/views.pt") == hashes("views.pt")


@pytest.mark.parametrize("lack", ["ranges", "versions"])
def test_a_server_that_lacks_something_gives_the_file_whole(serve, lack):
    write_model(MODEL, mib=3)
    content = Path(MODEL).read_bytes()
    server = serve(lambda request: Reply(200, content) if lack == "ranges" else ranged(request, content, ""))
    assert hashes(f"{server.url}/{MODEL}") == hashes(MODEL)
    assert len(server.requests) == (1 if lack == "ranges" else 2)


def cut(reply, stalls=False):
    reply.ends_after, reply.stalls = len(reply.body) // 2, stalls
    return reply


FAULTS = {
    "500": lambda reply: Reply(500),
    "503": lambda reply: Reply(503, b"busy"),
    "429": lambda reply: Reply(429, headers={"retry-after": "0"}),
    "reset": lambda reply: Reply(ends_after=-1),
    "cut": cut,
    "stall": lambda reply: cut(reply, stalls=True),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_passing_fault_is_retried(serve, fault, request):
    if fault == "stall":
        request.getfixturevalue("impatient")
    write_model(MODEL, mib=6)
    files = files_in()
    server = serve(lambda asked: FAULTS[fault](files(asked)) if asked.number in (0, 2, 3) else files(asked))
    assert hashes(f"{server.url}/{MODEL}") == hashes(MODEL)
    if fault in ("cut", "stall"):
        first, last = map(int, server.requests[2].headers["range"].removeprefix("bytes=").split("-"))
        rest = f"bytes={first + (last + 1 - first) // 2}-{last}"
        assert rest in [request.headers["range"] for request in server.requests]


def test_giving_up_gives_the_servers_reason_and_is_not_damage(serve, impatient):
    write_model(MODEL, mib=8, count=200)
    tensorctl("convert", MODEL, "m.tckpt")
    files = files_in()
    server = serve(lambda request: files(request) if request.number < 2 else Reply(503, b"the disk is \x1b[1mtired"))
    (verdict,) = report("verify", f"{server.url}/m.tckpt", status=2)["files"]
    assert verdict["status"] == "unreadable"
    assert "503 the disk is" in json.dumps(verdict)
    assert "gave up after" in json.dumps(verdict)
    assert len(server.requests) < 200, "not each tensor waits in its turn"
    server.requests.clear()
    server.answer = lambda request: files(request) if request.number < 2 else for_an_hour(Reply(503))
    assert "gave up" in failure("convert", f"{server.url}/m.tckpt", "out.tckpt", "--salvage")
    assert not Path("out.tckpt").exists()
    busy = serve(lambda request: Reply(429, headers={"ratelimit": '"resolvers";r=0;t=240'}))
    assert "asks to wait 240 s" in failure("inspect", f"{busy.url}/{MODEL}")


@pytest.mark.parametrize("sign", ["refused", "etag", "time", "size"])
def test_a_file_that_changes_is_an_error_and_never_a_mix(serve, sign):
    write_model("old", mib=2)
    write_model("new", mib=3 if sign == "size" else 2, seed=1)

    def answer(request):
        name = "new" if request.number else "old"
        if sign != "refused":
            request.headers.pop("if-match", None)
        reply = ranged(request, Path(name).read_bytes(), {"time": "", "size": '"same"'}.get(sign, f'"{name}"'))
        reply.headers["last-modified"] = f"Sat, 31 Jan 2026 12:00:0{int(name == 'new')} GMT"
        return reply

    assert "changed on the server" in failure("convert", f"{serve(answer).url}/{MODEL}", "out.tckpt")
    assert not Path("out.tckpt").exists()


@pytest.mark.parametrize(
    ("headers", "said"),
    [({"content-range": "bytes 7-9/0"}, "did not send the range"), ({"content-encoding": "gzip"}, "encoded as")],
)
def test_other_bytes_than_were_asked_for_are_refused(serve, headers, said):
    write_model(MODEL)
    files, size = files_in(), Path(MODEL).stat().st_size

    def answer(request):
        reply = files(request)
        reply.headers |= {name: value.replace("/0", f"/{size}") for name, value in headers.items() if request.number}
        return reply

    assert said in failure("inspect", f"{serve(answer).url}/{MODEL}", "--hash")


def test_secrets_stay_with_their_host_and_out_of_all_output(serve):
    write_model(MODEL)
    elsewhere = serve(files_in())
    front = serve(lambda request: Reply(302, headers={"location": f"{elsewhere.url}/{MODEL}?sig=second-secret"}))
    url = front.url.replace("//", "//me:pass-secret@") + f"/{MODEL}?token=first-secret"
    said = ""
    for words in (
        ["inspect", url, "--hash"],
        ["verify", url],
        ["diff", url, MODEL],
        ["show", url, "layer.0.weight"],
        ["convert", url, "out.tckpt", "--force"],
        ["inspect", url, "--html", "-"],
        ["diff", url, url, "--html", "-"],
        ["show", url, "absent"],
        ["inspect", url, url, "--limit", url],
        ["convert", MODEL, url],
        [url],
    ):
        for extra in ([], ["--json"]):
            done = subprocess.run([BIN / "tensorctl", *words, *extra], capture_output=True, text=True, check=False)
            said += done.stdout + done.stderr
    assert hashes("out.tckpt") == hashes(MODEL)
    assert [line for line in said.splitlines() if "-secret" in line] == []
    assert b"-secret" not in Path("out.tckpt").read_bytes()
    assert front.requests[0].headers["authorization"] == "Basic " + base64.b64encode(b"me:pass-secret").decode()
    assert all("authorization" not in each.headers and "first" not in each.target for each in elsewhere.requests)

    front.answer = lambda request: Reply(403, f"no {request.target} for {request.headers['authorization']}".encode())
    said = failure("inspect", url)
    assert "403 no /model" in said
    assert "-secret" not in said
    assert front.requests[0].headers["authorization"][6:] not in said


def test_an_expired_redirect_is_asked_for_again(serve):
    write_model(MODEL, mib=3)
    files = files_in()
    elsewhere = serve(lambda request: Reply(403) if request.number and request.query == "0" else files(request))
    front = serve(lambda request: Reply(307, headers={"location": f"{elsewhere.url}/{MODEL}?{request.number}"}))
    assert hashes(f"{front.url}/{MODEL}") == hashes(MODEL)
    assert len(front.requests) > 1


def test_neither_a_file_nor_a_redirect_leads_to_the_disk_or_another_host(serve):
    write_model(MODEL)
    local = Path(MODEL).resolve()
    other = serve(files_in())
    os.mkdir("site")
    server = serve(files_in("site"))
    for target in (str(local), f"../{MODEL}", f"{other.url}/{MODEL}", f"file://{local}", f"%2e%2e/{MODEL}"):
        Path("site/m.index.json").unlink(missing_ok=True)
        Path("site/m.index.json").write_text(json.dumps({"weight_map": {"layer.0.weight": target}}))
        said = failure("inspect", f"{server.url}/m.index.json")
        assert "leads outside" in said or "is missing" in said
    assert not other.requests
    server.answer = lambda request: Reply(302, headers={"location": f"file://{local}"})
    assert "not followed" in failure("inspect", f"{server.url}/{MODEL}")
    server.answer = lambda request: Reply(302, headers={"location": "again"})
    assert "more than 10 times" in failure("inspect", f"{server.url}/{MODEL}")


def test_certificates_are_checked(serve, monkeypatch):
    write_model(MODEL)
    servers = {}
    for name, address in (("right", "127.0.0.1"), ("wrong", "127.0.0.2")):
        words = f"req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN={name} -out {name}.pem"
        words += f" -keyout {name}.key -addext subjectAltName=IP:{address}"
        subprocess.run(["openssl", *words.split()], check=True, capture_output=True)
        servers[name] = serve(files_in(), certificate=(f"{name}.pem", f"{name}.key"))
    assert "certificate" in failure("inspect", f"{servers['right'].url}/{MODEL}")
    monkeypatch.setenv("SSL_CERT_FILE", "wrong.pem")
    assert "certificate" in failure("inspect", f"{servers['wrong'].url}/{MODEL}")
    monkeypatch.setenv("SSL_CERT_FILE", "right.pem")
    assert hashes(f"{servers['right'].url}/{MODEL}") == hashes(MODEL)
    plain = serve(files_in())
    servers["right"].answer = lambda request: Reply(302, headers={"location": f"{plain.url}/{MODEL}"})
    assert "plain http" in failure("inspect", f"{servers['right'].url}/{MODEL}")


def test_libcurl_is_loaded_only_for_a_url(serve):
    write_model(MODEL)

    def loaded(path):
        words = [BIN / "tensorctl", "inspect", path]
        return subprocess.run(words, env={"LD_DEBUG": "files"}, capture_output=True, text=True, check=True).stderr

    assert "libcurl" in loaded(f"{serve(files_in()).url}/{MODEL}")
    assert not any(name in loaded(MODEL) for name in ("libcurl", "libcrypto"))
