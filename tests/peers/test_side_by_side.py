"""Work that is spread over files or tensors gives what one thread gives."""

from pathlib import Path

import pytest
import tensorctl as tc
import torch
from helpers import hash_of, random_tensor, report, tensorctl


@pytest.fixture
def tensors():
    made = {f"layer.{number}": random_tensor(torch.int32, (1000 + number, 500), number) for number in range(40)}
    tc.save(made, "m.tckpt", sync=False)
    return made


@pytest.mark.parametrize("ending", ["safetensors", "gguf"])
def test_shards_have_the_same_bytes(tensors, ending):
    for threads in (1, 5):
        Path(str(threads)).mkdir()
        tensorctl("convert", "m.tckpt", f"{threads}/m.{ending}", "--shard-size", "2500000", "--threads", threads)
    names = sorted(path.name for path in Path("1").iterdir())
    assert len(names) >= len(tensors) and names == sorted(path.name for path in Path("5").iterdir())
    assert all(Path("1", name).read_bytes() == Path("5", name).read_bytes() for name in names)


def test_hashes_are_right_and_the_first_damage_is_the_one_reported(tensors):
    found = report("inspect", "m.tckpt", "--hash", "--threads", 5)["tensors"]
    assert {each["name"]: each["xxh128"] for each in found} == {name: hash_of(each) for name, each in tensors.items()}
    with open("m.tckpt", "r+b") as file:
        for position in (15_500_000, 23_700_000):
            file.seek(position)
            file.write(b"damage")
    for work in (("inspect", "m.tckpt", "--hash"), ("convert", "m.tckpt", "out/", "--shard-size", "9000000")):
        assert '"layer.7"' in tensorctl(*work, "--threads", 5, status=2).stderr
    assert not Path("out").exists()
