"""Small files that ask for too much, under caps of one second of CPU and 256 MiB."""

import json
import pickle
import struct
import subprocess
import zipfile
from pathlib import Path

import numpy as np
import pytest
import torch
import xxhash
from helpers import BIN, report, tensorctl


def capped(*arguments):
    caps = ["prlimit", "--cpu=1", f"--data={256 << 20}"]
    command = [*caps, BIN / "tensorctl", *arguments, "--threads", "1"]
    return subprocess.run(command, capture_output=True, text=True, check=False)


def assert_refused(limit, *arguments):
    done = capped(*arguments)
    assert done.returncode == 2, done.stderr
    assert limit in done.stderr


def write_safetensors(name, shape):
    header = json.dumps({name: {"dtype": "U8", "shape": shape, "data_offsets": [0, 1]}}).encode()
    Path("in").write_bytes(struct.pack("<Q", len(header)) + header + b"x")


def write_with_hole(start, size):
    with open("in", "wb") as file:
        file.write(start)
        file.truncate(size)


def write_deflated_pickle(content):
    with zipfile.ZipFile("in", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("m/data.pkl", content)
        archive.writestr("m/version", "3")


def write_doubling_pickle():
    value = ["text" * 100]
    for _ in range(60):
        value = [value, value]
    write_deflated_pickle(pickle.dumps(value, 2))


def write_circle_of_bases():
    np.savez("w.npz", w=np.random.default_rng(0).random(1000))
    tensorctl("convert", "w.npz", "in", "--to", "tckpt")
    tensorctl("convert", "w.npz", "child.tckpt", "--base", "in")
    Path("child.tckpt").replace("in")


GGUF_ARRAY = b"GGUF" + struct.pack("<IQQQ1sIIQ", 3, 0, 1, 1, b"k", 9, 0, 30_000_000)
PAST_A_LIMIT = {
    "max_index_bytes": lambda: write_with_hole(struct.pack("<Q", 2 << 30) + b"{", 3 << 30),
    "max_tensors": lambda: write_with_hole(b"GGUF" + struct.pack("<IQQ", 3, 21_000_000, 0), 1 << 30),
    "max_values": lambda: write_with_hole(GGUF_ARRAY, 40_000_000),
    "max_rank": lambda: write_safetensors("w", [1] * 65),
    "max_name_bytes": lambda: write_safetensors("w" * 70_000, [1]),
    "max_nesting": lambda: write_deflated_pickle(b"\x80\x02N" + b"\x85" * 100_000 + b"."),
    "max_repeated_bytes": write_doubling_pickle,
    "max_bases": write_circle_of_bases,
    "max_expansion": lambda: write_deflated_pickle(b"\x80\x02(" + b"]" * 19_000_000 + b"l."),
}


@pytest.mark.parametrize("limit", PAST_A_LIMIT)
def test_a_file_past_a_limit_is_refused_cheaply(limit):
    PAST_A_LIMIT[limit]()
    assert_refused(limit, "inspect", "in")


def field(number, payload):
    length, head = len(payload), bytearray([number << 3 | 2])
    while length > 127:
        head.append(length & 127 | 128)
        length >>= 7
    return bytes(head) + bytes([length]) + payload


def tckpt_of(manifest):
    start = b"\x0a\x06\x89TCKPT\x15\x01\0\0\0" + field(5, manifest)
    place = struct.pack("<QQQ", len(start) - len(manifest), len(manifest), xxhash.xxh3_64_intdigest(manifest, 1))
    return start + field(6, place + b"\x89TCKPT")


def squared(outer, inner, head=b""):
    """21 million values, in parts that are each far below the limit."""
    return field(outer, head + field(inner, b"") * 3000) * 7000


NODE = field(1, b"n") + field(2, b"NoOp")
MODULE = field(7, b"a.Identity") + field(9, b"2.4.0")
LONG_INDEXES = {
    "pickle": lambda: b"\x80\x02(" + b"]" * 21_000_000 + b"l.",
    "tckpt tensors": lambda: tckpt_of(field(4, b"") * 21_000_000),
    "tckpt graph": lambda: tckpt_of(field(6, squared(4, 6))),
    "onnx": lambda: b"\x08\x08" + field(7, squared(1, 5)) + field(8, b"\x10\x11"),
    "tensorflow": lambda: squared(1, 3, NODE),
    "bigdl": lambda: MODULE + squared(2, 5, MODULE),
}


@pytest.mark.parametrize("kind", LONG_INDEXES)
def test_a_long_index_is_counted_before_it_is_built(kind):
    Path("in").write_bytes(LONG_INDEXES[kind]())
    assert_refused("max_tensors" if "tensors" in kind else "max_values", "inspect", "in")


def test_a_long_pickle_within_the_limit_is_read():
    torch.save({"w": torch.ones(1), "log": [(step, f"{step}", step / 2, b"x") for step in range(100_000)]}, "in.pt")
    assert report("inspect", "in.pt")["metadata"]["log"][-1][:3] == [99_999, "99999", 49_999.5]


def test_limits_can_be_raised_and_lowered():
    write_safetensors("w", [1] * 65)
    assert len(report("inspect", "in", "--limit", "max_rank=65")["tensors"][0]["shape"]) == 65
    np.savez("w.npz", w=np.ones(10))
    tensorctl("convert", "w.npz", "w.tckpt")
    assert_refused("max_chunk_bytes", "inspect", "w.tckpt", "--limit", "max_chunk_bytes=1KiB")
    assert_refused("max_expansion", "inspect", "w.tckpt", "--hash", "--limit", "max_expansion=0")
    assert_refused("one of max_index_bytes", "inspect", "w.tckpt", "--limit", "max_luck=1")


@pytest.mark.parametrize("kind", ["strides", "sparse"])
def test_a_huge_shape_is_refused_only_where_its_values_would_be_read(kind):
    shape = (1 << 20, 1 << 20)
    sparse = torch.sparse_coo_tensor([[5], [7]], [1.0], shape, check_invariants=True)
    torch.save({"w": torch.ones(1).expand(shape) if kind == "strides" else sparse}, "in.pt")
    for command in ("inspect in.pt", "verify in.pt", "convert in.pt a.tckpt", "convert a.tckpt b.pt"):
        assert capped(*command.split()).returncode == 0, command
    for command in (
        "inspect in.pt --hash",
        "verify in.pt --finite",
        "diff in.pt a.tckpt",
        "convert in.pt c.safetensors",
        "convert in.pt c.tckpt --check",
        "average in.pt a.tckpt --output c.tckpt",
    ):
        assert_refused("max_expansion", *command.split())


def test_many_names_for_one_buffer_count_as_expansion():
    weight = torch.zeros(1 << 20)
    torch.save({str(index): weight for index in range(5000)}, "in.pt")
    assert_refused("max_expansion", "convert", "in.pt", "out.safetensors")
    assert capped("convert", "in.pt", "out.tckpt").returncode == 0


@pytest.mark.parametrize("shard", ["../outside.safetensors", "sub/../../outside.safetensors", "absolute"])
def test_an_index_cannot_name_a_file_outside_its_folder_but_may_link_to_one(shard):
    write_safetensors("w", [1])
    outside = Path("in").rename("outside.safetensors").resolve()
    Path("model/sub").mkdir(parents=True)
    index = Path("model/model.safetensors.index.json")
    index.write_text(json.dumps({"weight_map": {"w": str(outside) if shard == "absolute" else shard}}))
    assert_refused("outside the model's folder", "inspect", "model")
    assert_refused("outside the model's folder", "convert", "model", "out.tckpt", "--salvage")
    Path("model/linked.safetensors").symlink_to(outside)
    index.write_text(json.dumps({"weight_map": {"w": "linked.safetensors"}}))
    assert len(report("inspect", "model")["tensors"]) == 1
