import filecmp
import os
import shutil
import zipfile

import pytest
import torch
from helpers import assert_same_tensors, download_model, hash_of, hashes, peak_mib, report, tensorctl
from safetensors.torch import load_file, save_file

pytestmark = pytest.mark.large


@pytest.fixture(autouse=True)
def remove_large_files(tmp_path):
    yield
    shutil.rmtree(tmp_path)


@pytest.mark.parametrize("compress", ["none", "fast"])
def test_gpt2_goes_there_and_back(compress):
    source = download_model("openai-community/gpt2") / "model.safetensors"
    tensorctl("convert", source, "a.tckpt", "--compress", compress)
    tensorctl("convert", source, "one_thread.tckpt", "--compress", compress, "--threads", 1)
    assert filecmp.cmp("a.tckpt", "one_thread.tckpt", shallow=False)
    tensorctl("convert", "a.tckpt", "back.safetensors")
    tensorctl("diff", source, "back.safetensors", "--metadata")
    assert_same_tensors(load_file("back.safetensors"), load_file(source))


def test_gpt2_stored_as_f16_is_half_the_size():
    source = download_model("openai-community/gpt2") / "model.safetensors"
    tensorctl("convert", source, "half.tckpt", "--store-as", "f16")
    assert os.path.getsize("half.tckpt") < 0.5 * os.path.getsize(source)
    errors = {name: float((tensor - tensor.half().float()).abs().max()) for name, tensor in load_file(source).items()}
    found = {tensor["name"]: tensor["max_abs"] for tensor in report("diff", source, "half.tckpt", status=1)["tensors"]}
    assert found == {name: error for name, error in errors.items() if error}


def five_gib():
    return {"huge": torch.arange(2**29 + 2**26), "rest": -torch.arange(2**26), "last": torch.ones(3)}


@pytest.mark.parametrize("compress", ["none", "fast"])
def test_five_gib_with_one_tensor_over_four(compress):
    tensors = five_gib()
    expected = {name: hash_of(tensor) for name, tensor in tensors.items()}
    save_file(tensors, "in.safetensors")
    del tensors
    assert peak_mib("convert", "in.safetensors", "a.tckpt", "--compress", compress, "--no-sync") < 256
    assert peak_mib("verify", "a.tckpt") < 256
    assert peak_mib("diff", "in.safetensors", "a.tckpt", "--threads", 64) < 256
    os.remove("in.safetensors")
    assert peak_mib("convert", "a.tckpt", "out.safetensors", "--no-sync") < 256
    assert hashes("a.tckpt") == expected
    assert {name: hash_of(tensor) for name, tensor in load_file("out.safetensors").items()} == expected


def test_gpt2_from_torch_save_gives_the_same_logits_as_sharded_safetensors():
    from transformers import AutoTokenizer, GPT2LMHeadModel

    original = download_model("openai-community/gpt2")
    shutil.copytree(original, "source", ignore=shutil.ignore_patterns("*.safetensors"))
    model = GPT2LMHeadModel.from_pretrained(original).eval()
    torch.save(model.state_dict(), "source/pytorch_model.bin")
    head = next(tensor for tensor in report("inspect", "source")["tensors"] if tensor["name"] == "lm_head.weight")
    assert head["tied_to"] == "transformer.wte.weight"
    tensorctl("convert", "source", "served/", "--shard-size", "200MB", "--no-sync")
    assert os.path.exists("served/model.safetensors.index.json")
    ids = AutoTokenizer.from_pretrained("served")("A checkpoint is", return_tensors="pt").input_ids
    assert GPT2LMHeadModel.from_pretrained("served").eval()(ids).logits.equal(model(ids).logits)


def test_a_pt_over_four_gib_in_both_directions():
    tensors = five_gib()
    torch.save(tensors, "in.pt")
    assert peak_mib("convert", "in.pt", "a.tckpt", "--compress", "fast", "--no-sync") < 256
    os.remove("in.pt")
    assert peak_mib("convert", "a.tckpt", "out.pt", "--no-sync") < 256
    tensorctl("verify", "out.pt")
    assert zipfile.ZipFile("out.pt").testzip() is None
    back = torch.load("out.pt", weights_only=True, mmap=True)
    assert all(back[name].equal(tensor) for name, tensor in tensors.items())
