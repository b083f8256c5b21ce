"""The layouts of torch.distributed.checkpoint, as three gloo processes write them."""

import json
import os
import shutil
from pathlib import Path

import pytest
import torch
import torch.distributed as dist
import torch.distributed.checkpoint as dcp
from helpers import assert_same_tensors, hash_of, hashes, random_tensor, tensorctl
from ranks import launch
from safetensors.torch import load_file, save_file
from tensorctl.distributed import Writer
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.tensor import Shard, distribute_tensor

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

# The last rank's piece of "few" is empty, and "buffer" is whole on every rank.
SHAPES_AND_AXES = {"rows": ((7, 4), 0), "columns": ((3, 3000), 1), "few": ((2, 5), 0), "buffer": ((2000,), None)}
WHOLE = {name: random_tensor(torch.float32, shape) for name, (shape, _) in SHAPES_AND_AXES.items()}


def save_in_every_layout():
    mesh = init_device_mesh("cpu", (dist.get_world_size(),))
    state = {
        name: WHOLE[name] if axis is None else distribute_tensor(WHOLE[name], mesh, [Shard(axis)], src_data_rank=None)
        for name, (_, axis) in SHAPES_AND_AXES.items()
    }
    files = {"rows": 1, "columns": 2, "few": 1, "buffer": 2}
    dcp.save(state, storage_writer=dcp.HuggingFaceStorageWriter("pieces", files, save_distributed=True))
    dcp.save(state | {"step": 5}, checkpoint_id="apart", use_collectives=False)
    dcp.save(state | {"seed": dist.get_rank()}, checkpoint_id="disagreeing", use_collectives=False)
    dcp.save(state, checkpoint_id="usual")
    dcp.save(state, storage_writer=Writer("ours"))


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    folder = tmp_path_factory.mktemp("layouts")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        assert launch(3, save_in_every_layout) == [0, 0, 0]
    return folder


@pytest.fixture(autouse=True)
def copies(saved, in_temporary_folder):
    shutil.copytree(saved, ".", dirs_exist_ok=True)


def refusal(path):
    return tensorctl("convert", path, "out.tckpt", "--strict", status=2).stderr


def remove(pattern):
    paths = list(Path().glob(pattern))
    assert paths
    for path in paths:
        path.unlink()


@pytest.mark.parametrize("layout", ["pieces", "apart", "usual", "ours"])
def test_the_pieces_make_the_whole_tensors_and_nothing_is_left(layout):
    assert hashes(layout) == {name: hash_of(tensor) for name, tensor in WHOLE.items()}
    tensorctl("convert", layout, "out.tckpt", "--strict", "--check")
    tensorctl("verify", layout)


@pytest.mark.parametrize("pattern", ["pieces/*", "apart/*", "usual/*.distcp", "ours/rank-*"])
def test_no_file_of_one_rank_opens_by_itself(pattern):
    paths = list(Path().glob(pattern))
    assert len(paths) >= 3
    for path in paths:
        assert "one rank's piece" in tensorctl("inspect", path, status=2).stderr


@pytest.mark.parametrize("pattern", ["pieces/shard-00002-model-00001-*", "ours/rank-00000-*"])
def test_a_piece_under_another_name_is_still_a_piece(pattern):
    shutil.copy(next(Path().glob(pattern)), "renamed")
    assert "piece" in refusal("renamed")


def test_salvage_takes_a_piece_as_it_is_and_says_so():
    piece = next(Path().glob("pieces/shard-00002-model-00001-*"))
    assert "only one rank's piece" in tensorctl("convert", piece, "out.pt", "--salvage").stderr
    assert_same_tensors(torch.load("out.pt"), load_file(piece))


@pytest.mark.parametrize(
    ("pattern", "words"),
    [
        ("pieces/shard-00001-*", "gap"),
        ("pieces/shard-00002-*", "gap"),
        ("pieces/shard-0000[23]-*", "only the first has files here"),
        ("pieces/*-00002-of-*", "file 2 of 2"),
        ("apart/__0*", "rank 0, is missing"),
        ("apart/__1*", "rank 1, is missing"),
        ("apart/__2*", "gap"),
        ("apart/__2.metadata", "rank 2, is missing"),
        ("apart/__2_0.distcp", "__2_0.distcp"),
    ],
)
def test_a_folder_that_lacks_a_rank_does_not_pass(pattern, words):
    remove(pattern)
    assert words in refusal(pattern.split("/")[0])


def test_a_value_on_which_the_ranks_disagree_is_unread():
    assert 'own "seed"' in refusal("disagreeing")


def test_damage_to_the_copy_of_a_later_rank_is_found():
    file = Path("apart/__2_0.distcp")
    start = WHOLE["buffer"][:4].numpy().tobytes()
    assert start in file.read_bytes()
    file.write_bytes(file.read_bytes().replace(start, bytes(16)))
    assert "__2_0.distcp" in tensorctl("verify", "apart", status=1).stdout


def test_bytes_and_files_that_the_index_does_not_refer_to_are_unread():
    shutil.copy("usual/__1_0.distcp", "usual/__3_0.distcp")
    assert "__3_0.distcp" in refusal("usual")
    os.remove("usual/__3_0.distcp")
    with Path("usual/__1_0.distcp").open("ab") as file:
        file.write(b"more")
    assert "4 bytes that no tensor refers to" in refusal("usual")


@pytest.mark.parametrize("options", [[], ["--shard-size", "10KB"], ["--rename", "rows=renamed"]])
def test_torch_reads_a_copy_of_shards_that_have_sharding_info(options):
    files = {"rows": 1, "columns": 2, "few": 1, "buffer": 3}
    dcp.save(WHOLE, storage_writer=dcp.HuggingFaceStorageWriter("shards", files), no_dist=True)
    tensorctl("convert", "shards", "copy/", "--strict", *options)
    expected = {"renamed" if name == "rows" and "--rename" in options else name: WHOLE[name] for name in WHOLE}
    found = {name: torch.zeros_like(tensor) for name, tensor in expected.items()}
    dcp.load(found, storage_reader=dcp.HuggingFaceStorageReader("copy"), no_dist=True)
    assert_same_tensors(found, expected)


def test_an_index_does_not_make_a_piece_whole():
    Path("indexed").mkdir()
    info = {"DCP_SHARDING_INFO": json.dumps({"w": {"saved_offsets": [3]}})}
    save_file({"w": torch.ones(3)}, "indexed/part.safetensors", info)
    Path("indexed/model.safetensors.index.json").write_text(json.dumps({"weight_map": {"w": "part.safetensors"}}))
    assert '"w" starts at [3]' in refusal("indexed")
