import os
import pickle
import random
from pathlib import Path

import pytest
import torch
import torch.distributed.checkpoint as dcp
from helpers import hash_of, hashes, report, tensorctl
from torch.distributed.checkpoint._extension import ZStandard
from torch.distributed.checkpoint.metadata import ChunkStorageMetadata, MetadataIndex

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def cut(rng, start, shape, depth):
    """Random boxes that tile a shape, as sharding on several axes leaves them."""
    axis = rng.randrange(len(shape))
    if depth == 0:
        return [(start, shape)]
    at = rng.randint(0, shape[axis])
    first, second, later = list(shape), list(shape), list(start)
    first[axis], second[axis], later[axis] = at, shape[axis] - at, start[axis] + at
    return cut(rng, start, first, depth - 1) + cut(rng, later, second, depth - 1)


def save_in_boxes(whole, boxes):
    """torch writes each box as a tensor of its own, and the index then makes them the chunks of one."""
    pieces = {
        str(number): whole[tuple(slice(at, at + size) for at, size in zip(*box, strict=True))]
        for number, box in enumerate(boxes)
    }
    dcp.save(pieces, storage_writer=dcp.FileSystemWriter("set", thread_count=2, sync_files=False), no_dist=True)
    index = dcp.FileSystemReader("set").read_metadata()
    entry = index.state_dict_metadata["0"]
    entry.size = whole.shape
    entry.chunks = [ChunkStorageMetadata(torch.Size(start), torch.Size(shape)) for start, shape in boxes]
    index.state_dict_metadata, index.planner_data = {"w": entry}, {"w": ("w",)}
    index.storage_data = {
        MetadataIndex("w", boxes[int(key.fqn)][0]): place for key, place in index.storage_data.items()
    }
    Path("set/.metadata").write_bytes(pickle.dumps(index))


@pytest.mark.parametrize("seed", range(6))
def test_pieces_are_assembled_as_torch_does(seed):
    rng = random.Random(seed)
    whole = torch.randn([(37, 11, 5), (900, 700), (50,)][seed % 3])
    save_in_boxes(whole, [box for box in cut(rng, [0] * whole.dim(), list(whole.shape), 3) if all(box[1])])
    loaded = {"w": torch.empty_like(whole)}
    dcp.load(loaded, checkpoint_id="set", no_dist=True)
    assert loaded["w"].equal(whole)
    assert hashes("set") == {"w": hash_of(whole)}


def test_a_gap_is_an_error():
    save_in_boxes(torch.randn(6, 4), [([0, 0], [2, 4]), ([3, 0], [3, 4])])
    assert 'tensor "w": there is a gap' in tensorctl("inspect", "set", status=2).stderr


@pytest.mark.parametrize("extensions", [[], [ZStandard]])
def test_the_nesting_comes_back(extensions):
    state = {"model": {"a.weight": torch.randn(3, 2).t()}, "groups": [{"lr": 0.1, "w": torch.ones(())}], "step": 7}
    dcp.save(state, storage_writer=dcp.FileSystemWriter("set", _extensions=[e() for e in extensions]), no_dist=True)
    tensorctl("convert", "set", "a.pt", "--strict")
    torch.testing.assert_close(torch.load("a.pt", weights_only=True), state, rtol=0, atol=0)


def test_damage_and_missing_files_are_named():
    weights = torch.randn(1000)
    dcp.save({"w": weights}, checkpoint_id="set", no_dist=True)
    assert report("verify", "set")["files"][0]["status"] == "ok"
    rank = next(Path("set").glob("*.distcp"))
    rank.write_bytes(rank.read_bytes().replace(weights[500:502].numpy().tobytes(), bytes(8)))
    assert "CRC" in tensorctl("verify", "set", status=1).stdout
    os.rename(rank, "elsewhere")
    assert rank.name in tensorctl("inspect", "set", status=2).stderr
    os.rename("elsewhere", rank)
    os.remove("set/.metadata")
    assert "incomplete" in tensorctl("inspect", "set", status=2).stderr
