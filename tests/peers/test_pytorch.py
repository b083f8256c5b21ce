import argparse
import collections
import copy
import io
import os
import pickle
import random
import shutil
import zipfile
from pathlib import Path

import numpy as np
import pytest
import torch
from helpers import TORCH_DTYPES, hash_of, hashes, random_tensor, raw_bytes, report, tensorctl
from torch import nn

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning", "ignore::DeprecationWarning")


def random_view(rng, bases):
    if not bases or rng.random() < 0.5:
        shape = [rng.choice([0, 1, 2, 3, 4, 5, 6, 7]) for _ in range(rng.randrange(4))]
        bases.append(random_tensor(rng.choice(list(TORCH_DTYPES.values())), shape, rng.getrandbits(31)))
    view = rng.choice(bases)
    for _ in range(rng.randrange(3)):
        step = rng.choice(["permute", "slice", "expand", "conj"])
        if step == "permute":
            view = view.permute(rng.sample(range(view.dim()), view.dim()))
        elif step == "slice" and view.dim():
            view = view[rng.randrange(2) :: rng.randint(1, 3)]
        elif step == "expand":
            view = view.expand(2, *view.shape)
        elif view.is_complex():
            view = view.conj()
    return view


LEAVES = [
    None, True, -1, 255, 70_000, -(2**40), 2**63, -(2**100), 0.1, float("inf"), "", "größe 🤗", bytes(range(256)), b"x",
    bytearray(b"\xff"), 1 - 2j, {1, 2}, torch.Size([3, 4]), torch.bfloat16, torch.device("cuda", 1),
    collections.Counter({30: 1, 60: 2}), (), [], {},
]  # fmt: skip


def random_tree(rng, bases, depth=0):
    kind = rng.choice([dict, collections.OrderedDict, list, tuple] + ["tensor", "tensor", "leaf"] * depth)
    if kind == "tensor":
        return random_view(rng, bases)
    if kind == "leaf":
        return rng.choice(LEAVES)
    children = [random_tree(rng, bases, depth + 1) for _ in range(rng.randint(1, 4))]
    if kind in (list, tuple):
        return kind(children)
    return kind(zip(rng.sample(["a", "b c", "é", 0, 1, -5], len(children)), children, strict=True))


def named_tensors(tree, path=()):
    if isinstance(tree, torch.Tensor):
        yield ".".join(map(str, path)), tree
    elif isinstance(tree, dict | list | tuple):
        for key, child in tree.items() if isinstance(tree, dict) else enumerate(tree):
            yield from named_tensors(child, (*path, key))


def sharing(tree):
    groups = collections.defaultdict(list)
    for name, tensor in named_tensors(tree):
        if tensor.layout == torch.strided and tensor.numel():
            groups[tensor.untyped_storage().data_ptr()].append(name)
    return sorted(groups.values())


def assert_same_tree(found, expected):
    assert type(found) is type(expected)
    if isinstance(expected, torch.Tensor):
        for field in ("dtype", "shape", "layout", "requires_grad", "__dict__"):
            assert getattr(found, field) == getattr(expected, field)
        assert raw_bytes(found) == raw_bytes(expected)
    elif isinstance(expected, dict):
        assert list(found) == list(expected)
        assert getattr(found, "_metadata", None) == getattr(expected, "_metadata", None)
        assert_same_tree(list(found.values()), list(expected.values()))
    elif isinstance(expected, list | tuple):
        for pair in zip(found, expected, strict=True):
            assert_same_tree(*pair)
    else:
        assert found == expected


def there_and_back(*flags):
    tensorctl("convert", "a.pt", "a.tckpt", "--compress", "fast", "--force", "--no-sync")
    tensorctl("convert", "a.tckpt", "b.pt", "--force", "--no-sync", *flags)
    assert zipfile.ZipFile("b.pt").testzip() is None
    return torch.load("b.pt", weights_only=True, mmap=True)


def expected_hashes(tree):
    return {name: hash_of(tensor) for name, tensor in named_tensors(tree)}


@pytest.mark.parametrize("seed", range(40))
def test_random_checkpoints_go_there_and_back(seed):
    tree = random_tree(random.Random(seed), [])
    torch.save(tree, "a.pt", pickle_protocol=2 + seed % 4, _use_new_zipfile_serialization=seed % 5 != 0)
    assert hashes("a.pt") == expected_hashes(tree)
    back = there_and_back("--strict")
    assert_same_tree(back, tree)
    assert sharing(back) == sharing(tree)


def test_special_tensors_go_there_and_back():
    dense = torch.randn(4, 6).relu()
    marked = nn.Parameter(torch.ones(2))
    marked.role = "scale"
    channels = torch.tensor([0.1, 0.2, 0.3, 0.4], dtype=torch.float64)
    tree = {
        "parameter": nn.Parameter(dense), "frozen": nn.Parameter(dense, requires_grad=False), "marked": marked,
        "buffer": nn.Buffer(torch.ones(2)), "gradient": torch.ones(2, requires_grad=True),
        "negated": torch.tensor([1 + 2j]).conj().imag,
        "coo": torch.sparse_coo_tensor([[0, 2, 0]], torch.randn(3, 2), (4, 2)), "csr": dense.to_sparse_csr(),
        "csc": dense.to_sparse_csc(), "bsr": dense.to_sparse_bsr((2, 3)), "bsc": dense.to_sparse_bsc((2, 2)),
        "no_values": torch.zeros(3, 3).to_sparse(),
        "per_tensor": torch.quantize_per_tensor(dense, 0.1, 3, torch.quint8),
        "per_channel": torch.quantize_per_channel(dense, channels, torch.arange(4), 0, torch.qint8),
        "float_zeros": torch.quantize_per_channel(dense, channels.float(), channels.float(), 0, torch.quint8),
    }  # fmt: skip
    four_bits = {
        "float4": torch.arange(6, dtype=torch.uint8).reshape(2, 3).view(torch.float4_e2m1fn_x2),
        "quint4": torch.quantize_per_tensor(dense, 0.2, 1, torch.quint4x2),
    }
    torch.save({"tree": tree, **four_bits, "meta": torch.empty(3, device="meta")}, "a.pt")
    assert expected_hashes({"tree": tree}).items() <= hashes("a.pt").items()
    back = there_and_back("--strict")
    assert_same_tree(back["tree"], tree)
    for name in ("per_tensor", "per_channel", "float_zeros"):
        assert back["tree"][name].dequantize().equal(tree[name].dequantize())
    assert back["float4"].view(torch.uint8).equal(four_bits["float4"].view(torch.uint8))
    assert back["quint4"].dequantize().equal(four_bits["quint4"].dequantize())
    assert back["meta"].is_meta


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed = nn.Embedding(11, 8)
        self.body = nn.Sequential(nn.Linear(8, 8), nn.BatchNorm1d(8), nn.Dropout(0.2))
        self.head = nn.Linear(8, 11)
        self.head.weight = self.embed.weight

    def forward(self, ids):
        return self.head(self.body(self.embed(ids)))


def test_training_resumes_with_the_same_losses():
    def start():
        model = Net()
        optimizer = torch.optim.AdamW(model.parameters(), lr=0.01)
        return model, optimizer, torch.optim.lr_scheduler.MultiStepLR(optimizer, [2, 4])

    def step(model, optimizer, scheduler):
        ids = torch.randint(11, (16,))
        loss = nn.functional.cross_entropy(model(ids), ids.flip(0))
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        scheduler.step()
        return loss.item()

    parts = start()
    for _ in range(3):
        step(*parts)
    state = copy.deepcopy({"parts": [part.state_dict() for part in parts], "rng": torch.get_rng_state()})
    torch.save(state, "a.pt")
    expected = [step(*parts) for _ in range(3)]

    back, parts = there_and_back("--strict"), start()
    assert_same_tree(back, state)
    for part, saved in zip(parts, back["parts"], strict=True):
        part.load_state_dict(saved)
    torch.set_rng_state(back["rng"])
    assert [step(*parts) for _ in range(3)] == expected


@pytest.mark.parametrize("how", ["zip", "legacy", "script", "pickle"])
def test_a_whole_module_reads_as_its_state_dict(how):
    model = Net()
    if how == "script":
        torch.jit.script(model).save("a.pt")
    elif how == "pickle":
        Path("a.pt").write_bytes(pickle.dumps(model))
    else:
        model.body.owner = [model]
        torch.save(model, "a.pt", _use_new_zipfile_serialization=how == "zip")
    assert hashes("a.pt") == expected_hashes(model.state_dict())
    Net().load_state_dict(there_and_back())
    assert "modules become their state dicts" in tensorctl("convert", "a.pt", "c.pt", "--strict", status=2).stderr


def test_a_frozen_script_has_its_weights_among_the_constants():
    model = nn.Linear(3, 4).eval()
    torch.jit.freeze(torch.jit.script(model)).save("a.pt")
    assert sorted(hashes("a.pt").values()) == sorted(map(hash_of, model.parameters()))


class MakesFolder:
    def __reduce__(self):
        return os.mkdir, ("ran",), {"inside": torch.ones(2)}


class Slotted:
    __slots__ = ("weight",)


@pytest.mark.parametrize("protocol", [2, 3, 4, 5])
def test_unknown_objects_stay_data_and_are_reported(protocol):
    slotted = Slotted()
    slotted.weight = torch.zeros(3)
    arrays = {"c": np.arange(6).reshape(2, 3), "f": np.arange(6.0).reshape(2, 3).T, "big": np.arange(3, dtype=">i4")}
    arrays["permuted"] = np.arange(24, dtype=np.int16).reshape(2, 3, 4).transpose(1, 2, 0)
    tree = {
        "call": MakesFolder(), "slots": slotted, "args": argparse.Namespace(lr=0.1, out=Path("/runs/a")),
        "best": np.float32(0.25), "count": np.int16(-3), "queue": collections.deque([torch.ones(1)]), **arrays,
    }  # fmt: skip
    torch.save(tree, "a.pt", pickle_protocol=protocol)
    found = report("inspect", "a.pt")
    assert f"{os.mkdir.__module__}.mkdir" in found["globals"]
    assert (found["metadata"]["args"], found["metadata"]["best"]) == ({"lr": 0.1, "out": "/runs/a"}, 0.25)
    assert list(hashes("a.pt")) == ["call.inside", "slots.weight", "queue.0", *arrays]

    back = there_and_back()
    assert (back["args"]["lr"], back["count"]) == (0.1, -3)
    assert all(back[name].tolist() == array.tolist() for name, array in arrays.items())
    losses = " ".join(loss["detail"] for loss in report("convert", "a.pt", "c.pt")["losses"])
    assert "argparse.Namespace" in losses and "NumPy arrays become tensors" in losses
    assert not os.path.exists("ran")


@pytest.mark.parametrize("root", [".", "unpacked", "unpacked/a"])
def test_a_checkpoint_that_was_zipped_again(root, tmp_path_factory):
    flat = torch.randn(700_000)
    tree = {"late": flat[600_000:], "early": flat[:10], "column": flat.view(700, 1000)[:, 3]}
    buffer = io.BytesIO()
    torch.save(tree, buffer)
    zipfile.ZipFile(buffer).extractall("unpacked")
    os.rename("unpacked/archive", "unpacked/a")
    assert hashes(shutil.make_archive(tmp_path_factory.mktemp("zip") / "again", "zip", root)) == expected_hashes(tree)


def test_safetensors_becomes_a_plain_state_dict_and_keys_follow_a_rename():
    model = nn.DataParallel(Net())
    torch.save({"state_dict": model.state_dict(), "epoch": 3}, "a.pt")
    tensorctl("convert", "a.pt", "a.safetensors")
    tensorctl("convert", "a.safetensors", "b.pt", "--rename", r"^state_dict\.module\.=")
    tensorctl("convert", "a.pt", "c.pt", "--select", "state_dict", "--rename", r"^module\.=")
    for path in ("b.pt", "c.pt"):
        Net().load_state_dict(torch.load(path, weights_only=True))


def test_sharded_safetensors_give_the_same_logits_in_transformers():
    from transformers import GPT2Config, GPT2LMHeadModel

    model = GPT2LMHeadModel(GPT2Config(n_layer=2, n_embd=32, n_head=2, vocab_size=300, n_positions=16)).eval()
    model.config.save_pretrained("source")
    torch.save(model.state_dict(), "source/pytorch_model.bin")
    tensorctl("convert", "source", "served/", "--shard-size", "50kB")
    assert len(list(Path("served").glob("model-*.safetensors"))) > 1
    ids = torch.arange(10)[None]
    assert GPT2LMHeadModel.from_pretrained("served").eval()(ids).logits.equal(model(ids).logits)
