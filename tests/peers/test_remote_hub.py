"""hf:// against a stand-in that keeps to the hub's protocol, and against the hub itself."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from helpers import hashes, report, tensorctl
from remote_models import MIB, failure, write_model, write_shards
from remote_servers import Reply, hub_digest, ranged

FIRST, SECOND = "1" * 40, "2" * 40
TOKEN = "hf_token-secret"


class Hub:
    """The repository me/model. Large files are served by another host, through signed URLs."""

    def __init__(self, serve):
        self.commits = {}
        self.branches = {"main": FIRST}
        self.refusal = None
        self.served = {}
        self.signature = 0
        self.front = serve(self.answer)
        self.storage = serve(self.answer_from_storage)

    def publish(self, folder, commit=FIRST):
        paths = filter(Path.is_file, Path(folder).rglob("*"))
        contents = {str(path.relative_to(folder)): path.read_bytes() for path in paths}
        self.commits[commit] = {
            name: (content, hub_digest(content, not name.endswith(".json"))) for name, content in contents.items()
        }
        self.served |= {digest: content for content, digest in self.commits[commit].values()}

    def answer(self, request):
        if self.refusal and request.headers.get("authorization") != f"Bearer {TOKEN}":
            return Reply(401, headers={"x-error-code": self.refusal, "x-error-message": "Access is restricted."})
        match = re.fullmatch(r"(?:/api/models)?/me/model/(\w+)/(refs/pr/\d|[^/]+)/?(.*)", request.path)
        if not match:
            return Reply(404)
        action, revision, name = match.groups()
        commit = self.branches.get(revision, revision)
        if commit not in self.commits:
            return Reply(404, headers={"x-error-code": "RevisionNotFound"})
        if action == "revision":
            return Reply(body=json.dumps({"sha": commit}).encode())
        if action == "tree":
            return self.page(request, commit, name)
        if name not in self.commits[commit]:
            return Reply(404, headers={"x-error-code": "EntryNotFound", "x-repo-commit": commit})
        content, digest = self.commits[commit][name]
        if len(digest) == 40:
            reply = ranged(request, content, f'"{digest}"')
            reply.headers["x-repo-commit"] = commit
            return reply
        assert "range" not in request.headers, "the signed URL would serve only that range"
        location = f"{self.storage.url}/{digest}?signature=url-secret-{self.signature}"
        headers = {"x-linked-size": len(content), "x-linked-etag": f'"{digest}"', "x-repo-commit": commit}
        return Reply(302, b"Found", headers | {"location": location})

    def page(self, request, commit, folder):
        entries = [
            {"type": "file", "path": name, "size": len(content)}
            | ({"oid": digest} if len(digest) == 40 else {"oid": "0" * 40, "lfs": {"oid": digest}})
            for name, (content, digest) in self.commits[commit].items()
            if not folder or name.startswith(folder + "/")
        ]
        start = int(request.query.partition("cursor=")[2] or 0)
        link = {"link": f'<{self.front.url}{request.path}?cursor={start + 2}>; rel="next"'}
        return Reply(200, json.dumps(entries[start : start + 2]).encode(), link if entries[start + 2 :] else {})

    def answer_from_storage(self, request):
        if request.query != f"signature=url-secret-{self.signature}":
            return Reply(403, f"{request.query} has expired".encode())
        return ranged(request, self.served[request.path[1:]], '"other"')


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    for name in ("HF_TOKEN", "HUGGING_FACE_HUB_TOKEN", "HF_HUB_OFFLINE", "HF_HUB_CACHE", "HF_TOKEN_PATH"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("HF_HOME", str(tmp_path / "home"))


@pytest.fixture
def hub(serve, monkeypatch):
    stand_in = Hub(serve)
    monkeypatch.setenv("HF_ENDPOINT", stand_in.front.url)
    return stand_in


def download(name):
    """In a process of its own, since huggingface_hub keeps the settings that it was imported with."""
    code = f"import huggingface_hub; print(huggingface_hub.hf_hub_download({name!r}, 'model.safetensors'))"
    return subprocess.check_output([sys.executable, "-c", code], text=True).strip()


def statuses(*arguments, status=0):
    return {file["status"] for file in report("verify", *arguments, status=status)["files"]}


def test_a_repository_stays_at_one_commit_while_its_branch_moves(hub):
    write_shards("old")
    write_shards("new", seed=1)
    hub.publish("old")
    hub.publish("new", SECOND)

    def moving(request):
        reply = hub.answer(request)
        hub.branches["main"] = SECOND
        return reply

    hub.front.answer = moving
    for path in ("", "/model.safetensors.index.json"):
        hub.branches = {"main": FIRST, "refs/pr/7": FIRST}
        assert hashes(f"hf://me/model{path}") == hashes("old")
    assert hashes("hf://me/model") == hashes("new")
    assert hashes(f"hf://models/me/model@{FIRST}") == hashes("hf://me/model@refs/pr/7/") == hashes("old")
    assert 'no revision \\"v9\\"' in failure("inspect", "hf://me/model@v9")
    assert "not_found" in failure("inspect", "hf://me/model/absent.pt")
    assert "hf://owner/name" in failure("inspect", "hf://gpt2")
    assert "cannot write to the hub" in failure("convert", "old", "hf://me/model/x.tckpt")


def test_verify_holds_files_to_their_digests_and_downloads_them_once(hub):
    write_model("repo/model.safetensors", mib=5)
    hub.publish("repo")
    assert statuses("hf://me/model") == {"ok"}
    assert hub.storage.bytes_sent < 5.1 * MIB
    ((digest, content),) = hub.served.items()
    hub.served[digest] = content[:-9] + bytes([content[-9] ^ 1]) + content[-8:]
    assert statuses("hf://me/model", status=1) == {"damaged"}


@pytest.mark.large
@pytest.mark.parametrize("order", [1, -1])
def test_verify_downloads_a_file_larger_than_the_cache_once_in_any_order(hub, order):
    os.mkdir("repo")
    whole = torch.arange(100 * MIB, dtype=torch.int32)
    torch.save({str(n): part.clone() for n, part in enumerate(whole.chunk(20))}, "whole.pt")
    tensorctl("convert", "whole.pt", "repo/model.safetensors")
    with open("repo/model.safetensors", "r+b") as file:
        size = int.from_bytes(file.read(8), "little")
        header = json.dumps(dict(list(json.loads(file.read(size)).items())[::order]), separators=(",", ":"))
        file.seek(8)
        file.write(header.encode().ljust(size))
    hub.publish("repo")
    assert statuses("hf://me/model") == {"ok"}
    assert hub.storage.bytes_sent < 402 * MIB


def test_a_download_is_checked_without_fetching_the_weights(hub):
    write_shards("repo")
    hub.publish("repo")
    assert statuses("repo", "--against", "hf://me/model") == {"ok"}
    shard = next(Path("repo").glob("model-00002*"))
    assert statuses(shard, "--against", f"hf://me/model/{shard.name}") == {"ok"}
    shard.write_bytes(shard.read_bytes()[:-1] + b"\1")
    assert "damaged" in statuses("repo", "--against", "hf://me/model", status=1)
    assert not hub.storage.requests


def test_an_expired_url_is_renewed_and_never_shown(hub):
    write_model("repo/model.safetensors", mib=6)
    hub.publish("repo")

    def expiring(request):
        hub.signature += request.number == 1
        return hub.answer_from_storage(request)

    hub.storage.answer = expiring
    assert hashes("hf://me/model") == hashes("repo")
    assert hub.signature == 1
    hub.storage.answer = lambda request: Reply(403, f"{request.query} is no good".encode())
    said = failure("inspect", "hf://me/model")
    assert "is no good" in said
    assert "secret" not in said


@pytest.mark.parametrize(("refusal", "said"), [("GatedRepo", "accept its terms"), ("RepoNotFound", "it is private")])
def test_a_closed_repository_says_how_to_log_in(hub, monkeypatch, refusal, said):
    write_model("repo/model.safetensors")
    hub.publish("repo")
    hub.refusal = refusal
    for url in ("hf://me/model", "hf://me/model/model.safetensors"):
        assert said in failure("inspect", url)
        assert "hf auth login" in failure("inspect", url)
    os.mkdir("home")
    Path("home/token").write_text(TOKEN + "\n")
    assert hashes("hf://me/model") == hashes("repo")
    assert not any("authorization" in request.headers for request in hub.storage.requests)
    monkeypatch.setenv("HF_TOKEN", "hf_wrong-secret")
    assert "secret" not in failure("inspect", "hf://me/model")


def test_the_cache_of_huggingface_hub_is_used_online_and_offline(hub, monkeypatch):
    write_model("repo/model.safetensors")
    hub.publish("repo")
    cached = download("me/model")
    hub.storage.requests.clear()
    assert hashes("hf://me/model") == hashes("repo")
    assert not hub.storage.requests
    hub.front.requests.clear()
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    assert hashes("hf://me/model") == hashes("repo")
    assert statuses("hf://me/model") == {"ok"}
    assert "HF_HUB_OFFLINE" in failure("inspect", "hf://me/other")
    write_model("other.safetensors", seed=1)
    shutil.copyfile("other.safetensors", cached)
    assert "local hub cache" in tensorctl("verify", "hf://me/model", status=1).stdout
    assert not hub.front.requests


def test_the_real_hub_lists_a_model_without_downloading_it():
    found = report("inspect", "hf://openai-community/gpt2/model.safetensors")
    assert {"name": "wte.weight", "shape": [50257, 768]}.items() <= next(
        tensor for tensor in found["tensors"] if tensor["name"] == "wte.weight"
    ).items()
    assert not Path("home").exists()


@pytest.mark.large
@pytest.mark.parametrize("name", ["timm/resnet18.a1_in1k", "sentence-transformers/all-MiniLM-L6-v2"])
def test_the_real_hub_gives_what_its_own_client_downloads(name):
    local = shutil.move(Path(download(name)).resolve(), "model.safetensors")
    url = f"hf://{name}/model.safetensors"
    assert hashes(f"hf://{name}") == hashes(local)
    assert statuses(url) == statuses(local, "--against", url) == {"ok"}
