"""Edits that people make every day must leave a checkpoint that torch still loads, or say what they cost."""

from pathlib import Path

import pytest
import tensorctl
import torch
from helpers import assert_same_tensors, report
from helpers import tensorctl as command
from safetensors.torch import save_file


class WithExtraState(torch.nn.Linear):
    def get_extra_state(self):
        return {"calls": 3}

    def set_extra_state(self, state):
        self.calls = state["calls"]


def wrapped(model):
    """Named as under DistributedDataParallel."""
    return torch.nn.ModuleDict({"module": model})


def with_extra_state():
    return WithExtraState(2, 2)


def quantized():
    return torch.ao.quantization.quantize_dynamic(torch.nn.Sequential(torch.nn.Linear(4, 2), torch.nn.BatchNorm1d(2)))


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("make", [with_extra_state, quantized])
@pytest.mark.parametrize("flags", [["--rename", r"^module\.="], ["--select", "module"]], ids=["rename", "select"])
def test_a_state_dict_without_its_wrapper_loads(make, flags):
    model = make()
    torch.save(wrapped(model).state_dict(), "in.pt")
    command("convert", "in.pt", "out.pt", "--strict", *flags)
    found = torch.load("out.pt", weights_only=True)
    assert list(found) == list(model.state_dict())
    assert found._metadata == model.state_dict()._metadata
    make().load_state_dict(found)


def test_a_nested_state_dict_keeps_its_versions_and_the_attributes_of_its_tensors():
    model = torch.nn.BatchNorm1d(2)
    state = wrapped(model).state_dict()
    state["module.weight"].note = "kept"
    torch.save({"state_dict": state, "epoch": 1}, "in.pt")
    command("convert", "in.pt", "out.pt", "--select", "state_dict", "--rename", r"^module\.=net.")
    found = torch.load("out.pt", weights_only=True)
    assert found._metadata["net"] == {"version": 2} and "module" not in found._metadata
    assert found["net.weight"].note == "kept"


def test_renaming_a_key_of_a_training_checkpoint_moves_all_that_it_holds():
    model = torch.nn.Linear(2, 2)
    adam = torch.optim.Adam(model.parameters())
    model(torch.ones(2)).sum().backward()
    adam.step()
    torch.save(
        {"state_dict": wrapped(model).state_dict(), "optimizer": adam.state_dict(), "optimizer_steps": 1}, "in.pt"
    )
    renames = ["^state_dict=model", r"module\.=", "^optimizer=adam"]
    command("convert", "in.pt", "out.pt", "--strict", *(word for each in renames for word in ("--rename", each)))
    found = torch.load("out.pt", weights_only=True)
    assert list(found) == ["model", "adam", "optimizer_steps"]
    assert_same_tensors(found["model"], model.state_dict())
    assert found["model"]._metadata == model.state_dict()._metadata
    assert found["adam"]["param_groups"] == adam.state_dict()["param_groups"]
    assert_same_tensors(found["adam"]["state"][1], adam.state_dict()["state"][1])


def test_metadata_beside_a_state_dict_survives_select_and_does_not_become_a_key():
    model = torch.nn.Linear(2, 2)
    tensorctl.save({"model": model.state_dict(), "step": 1}, "in.tckpt", metadata={"run": "x"})
    tensorctl.convert("in.tckpt", "out.tckpt", select="model", set={"lr": 0.5}, strict=True)
    assert tensorctl.open("out.tckpt").metadata == {"run": "x", "lr": "0.5"}
    assert_same_tensors(tensorctl.load("out.tckpt"), model.state_dict())
    assert "needs a path" in command("convert", "in.tckpt", "all.tckpt", "--select", "", status=2).stderr


def test_a_loaded_file_can_be_saved_over_by_torch():
    torch.save({"w": torch.arange(1e6), "step": 1}, "last.pt")
    torch.save(tensorctl.load("last.pt") | {"step": 2}, "last.pt")
    assert torch.load("last.pt")["w"].equal(torch.arange(1e6))
    with pytest.warns(UserWarning, match="despite its name"):
        tensorctl.save({"step": 1}, "last.safetensors")


def test_allowing_another_dtype_excuses_a_cast_and_no_other_change():
    weights = torch.tensor([0.1, float("nan"), 1e-9])
    for name, tensor in {"a": weights, "cast": weights.half(), "other": weights.half() + 1}.items():
        save_file({"w": tensor}, f"{name}.safetensors")
    assert tensorctl.diff("a.safetensors", "cast.safetensors", allow="dtype").equal
    assert tensorctl.diff("cast.safetensors", "a.safetensors", allow="added,dtype").equal
    result = tensorctl.diff("a.safetensors", "other.safetensors", allow="dtype")
    assert (result.equal, result.tensors[0].status) == (False, "changed")
    with pytest.raises(TypeError, match="equal"):
        bool(result)


def test_integer_codes_with_scales_are_not_averaged():
    for name, code in (("a", 1), ("b", 2)):
        save_file({"q.qweight": torch.full((2, 2), code, dtype=torch.int32), "q.scales": torch.ones(2)}, name)
    assert "quantized" in command("average", "a", "b", "--output", "mean.safetensors", status=2).stderr
    command("average", "a", "a", "--output", "mean.safetensors")


def test_a_folder_output_names_what_it_removes_and_the_file_that_opens_it():
    Path("in").mkdir()
    save_file({"a": torch.ones(99), "b": torch.zeros(99)}, "in/diffusion_pytorch_model.fp16.safetensors")
    assert report("convert", "in", "out", "--to", "tckpt")["entry"] == "out/diffusion_pytorch_model.tckpt"
    assert "instead of the output" in command("convert", "in", "out", status=2).stderr
    assert "would remove" in command("convert", "in", "out", "--force", "--dry-run").stdout
    assert report("convert", "in", "out", "--force")["removed"] == ["out/diffusion_pytorch_model.tckpt"]
    assert report("convert", "in", "out", "--force")["removed"] == []
    assert "-> s.safetensors.index.json" in command("convert", "in", "s.safetensors", "--shard-size", "500").stdout


def test_python_takes_the_flags_for_limits_salvaging_and_rounding():
    save_file({"a": torch.full((1, 1), 1.0 + 2**-8 + 2**-9), "b": torch.ones(2)}, "in.safetensors")
    with pytest.raises(tensorctl.LimitError, match="max_rank"):
        tensorctl.load("in.safetensors", limits={"max_rank": 1, "max_tensors": None})
    with pytest.raises(ValueError, match="max_ranks"):
        tensorctl.inspect("in.safetensors", limits={"max_ranks": 1})
    Path("cut").write_bytes(Path("in.safetensors").read_bytes()[:-1])
    result = tensorctl.convert("cut", "out.tckpt", salvage=True, cast=torch.bfloat16, rounding="toward-zero")
    assert (list(result.lost), result.cast.dtype, result.store_as) == (["b"], "bf16", None)
    assert tensorctl.load("out.tckpt")["a"].item() == 1
    assert tensorctl.convert("in.safetensors", "f8.tckpt", cast=torch.float8_e4m3fn).cast.dtype == "f8_e4m3"


def test_an_output_that_cannot_be_written_says_what_can():
    torch.save({"w": torch.ones(2, dtype=torch.bfloat16)}, "m.pt")
    assert "cannot write a .h5 file" in command("convert", "m.pt", "m.h5", status=2).stderr
    assert "(--cast changes the dtype)" in command("convert", "m.pt", "m.npz", status=2).stderr
    command("convert", "m.pt", "m.npz", "--cast", "f32")


def test_a_typed_number_is_no_loss_for_pytorch():
    torch.save({"model": {"w": torch.ones(2)}, "epoch": 1}, "m.pt")
    command("convert", "m.pt", "set.pt", "--set", "epoch:i64=3", "--set", "rate:f64=2", "--strict")
    loaded = torch.load("set.pt")
    assert (repr(loaded["epoch"]), repr(loaded["rate"])) == ("3", "2.0")


def test_shards_of_an_adapter_come_with_a_warning():
    Path("adapter").mkdir()
    save_file({"a": torch.ones(64), "b": torch.ones(64)}, "adapter/adapter_model.safetensors")
    assert "PEFT does not load" in command("convert", "adapter", "two/", "--shard-size", 300).stderr
    assert "PEFT" not in command("convert", "adapter", "one/", "--shard-size", "1GB").stderr
