"""load_into(), and load() with a dtype or another device, on the host."""

import numpy as np
import pytest
import ranks
import tensorctl as tc
import torch
from helpers import assert_same_tensors


def network(seed):
    torch.manual_seed(seed)
    net = torch.nn.Sequential(torch.nn.Embedding(50, 8), torch.nn.BatchNorm1d(8), torch.nn.Linear(8, 50))
    net[2].weight = net[0].weight
    return net


def test_a_module_is_filled_in_place_from_below_a_key():
    tc.save({"model": network(0).state_dict(), "extra": torch.ones(1)}, "m.tckpt", compress="fast")
    net = network(1)
    address = net[0].weight.data_ptr()
    with pytest.raises(tc.NotFoundError, match="select='model'"):
        tc.load_into(net, "m.tckpt")
    assert tc.load_into(net, "m.tckpt", select="model") == tc.LoadIntoResult([], [])
    assert_same_tensors(net.state_dict(), network(0).state_dict())
    assert net[2].weight.data_ptr() == address


def test_a_tied_weight_needs_only_one_of_its_names():
    tc.save({name: each for name, each in network(0).state_dict().items() if name != "2.weight"}, "m.safetensors")
    net = network(1)
    assert tc.load_into(net, "m.safetensors").missing == []
    assert_same_tensors(net.state_dict(), network(0).state_dict())


def test_slices_casts_arrays_and_views():
    weight = torch.randn(40, 60)
    tc.save({"a": weight, "b": weight, "c": weight, "other": torch.ones(1)}, "m.tckpt")
    targets = {"a": torch.zeros(40, 15).bfloat16(), "b": torch.zeros(60, 40).t(), "c": np.zeros((10, 60), np.float32)}
    cuts = {"a": np.s_[:, 15:30], "c": np.s_[30:]}
    result = tc.load_into(targets | {"new": torch.ones(2)}, "m.tckpt", slices=cuts, cast=True, strict=False)
    assert (result.missing, result.unused) == (["new"], ["other"])
    assert targets["a"].equal(weight[:, 15:30].bfloat16()) and targets["b"].equal(weight)
    assert np.array_equal(targets["c"], weight[30:])
    half = {"a": torch.zeros(40, 30)}
    tc.load_into(half, "m.tckpt", slices=lambda _, shape: np.s_[:, shape[1] // 2 :])
    assert half["a"].equal(weight[:, 30:])


@pytest.mark.parametrize(
    ("wrong", "words"),
    [(torch.zeros(4), "does not fit"), (torch.zeros(3).half(), "cast=True"), (torch.zeros(3, device="meta"), "meta")],
)
def test_nothing_changes_unless_all_fits(wrong, words):
    tc.save({"a": torch.ones(3), "b": torch.ones(3)}, "m.tckpt")
    targets = {"a": torch.zeros(3), "b": wrong}
    with pytest.raises(tc.InvalidArgumentError, match=words):
        tc.load_into(targets, "m.tckpt")
    assert not targets["a"].any()


def test_each_rank_of_a_dtensor_reads_its_shard():
    tc.save(ranks.matrices(1), "m.tckpt")
    assert ranks.launch(2, ranks.load_matrices_into, "m.tckpt", 1) == [0, 0]


def test_load_casts_only_wide_floats_and_takes_any_device():
    saved = {"w": torch.randn(3, 4).t(), "i": torch.arange(2), "code": torch.ones(2).to(torch.float8_e4m3fn)}
    tc.save(saved, "m.tckpt")
    assert_same_tensors(tc.load("m.tckpt", dtype="f16"), saved | {"w": saved["w"].half()})
    found = tc.load("m.tckpt", device="meta")["w"]
    assert (found.is_meta, found.shape, found.stride()) == (True, (4, 3), (1, 4))


def test_two_targets_of_one_name_are_refused():
    state = {"a.b": torch.ones(1), "a": {"b": torch.zeros(1)}}
    tc.save(state, "m.tckpt")
    with pytest.raises(tc.InvalidArgumentError, match="both called"):
        tc.load_into(state, "m.tckpt")


def test_a_needless_select_is_named_as_the_cause():
    tc.save({"weight": torch.ones(2)}, "flat.tckpt")
    with pytest.raises(tc.NotFoundError, match=r"lacks 'model\.weight' \(leave out select=\)"):
        tc.load_into({"weight": torch.zeros(2)}, "flat.tckpt", select="model")
