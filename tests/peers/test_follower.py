"""Follower: the right values whatever the weights held, from the deltas alone where that can be."""

import os
import random
from pathlib import Path

import pytest
import tensorctl as tc
import torch
from helpers import assert_same_tensors


def weights(dtype=torch.bfloat16):
    torch.manual_seed(0)
    table = torch.randn(3000, 256).to(dtype)
    return {"table": table, "head": table, "w": torch.randn(900, 1001).to(dtype), "bias": torch.randn(7).to(dtype)}


def train(state, seed):
    torch.manual_seed(seed)
    state["w"].view(-1)[torch.randint(state["w"].numel(), (9000,))] *= 1.01
    state["table"][torch.randint(3000, (20,))] = torch.randn(20, 256).to(state["w"].dtype)
    state["bias"] += 1


@pytest.mark.parametrize("in_bucket", [False, True])
def test_it_follows_a_managers_run_without_its_base(in_bucket, request):
    folder = request.getfixturevalue("bucket").url + "/run" if in_bucket else "run"
    state = weights()
    held = {name: torch.zeros_like(each) for name, each in weights().items()}
    held["head"] = held["table"]
    follower = tc.Follower(held, select="model")
    with tc.CheckpointManager(folder, incremental=True, keep_last=2) as run:
        for step in range(6):
            train(state, step)
            run.save(step, {"model": state, "step": step})
            if step == 3:
                continue
            result = follower.update(run.path(step))
            assert_same_tensors(held, state)
            assert result.base_bytes_read == 0 and sorted(result.changed) == sorted(state)
            assert (result.base_bytes_held > 3_000_000) == (step > 0)
        assert follower.update(run.path(5)).changed == []


def test_a_chain_of_steps_needs_no_earlier_file():
    state, held = weights(), weights()
    tc.save(state, "0.tckpt")
    train(state, 1)
    tc.save(state, "1.tckpt", base="0.tckpt")
    os.remove("0.tckpt")
    tc.Follower(held).update("1.tckpt")
    assert_same_tensors(held, state)


@pytest.mark.parametrize("seed", range(4))
def test_weights_that_have_drifted_are_put_right(seed):
    choose = random.Random(seed)
    state, held = weights(torch.float32), weights(choose.choice([torch.float32, torch.bfloat16]))
    options = choose.choice([{}, {"store_as": "bf16"}])
    follower = tc.Follower({name: each.numpy() if each.dtype == torch.float32 else each for name, each in held.items()})
    tc.save(state | {"moment": torch.randn(9)}, "0.tckpt", **options)
    for step in range(1, 5):
        train(state, step)
        tc.save(state | {"moment": torch.randn(9)}, f"{step}.tckpt", base=f"{choose.randrange(step)}.tckpt", **options)
        held["w"][choose.randrange(900), 0] = 5
        assert follower.update(f"{step}.tckpt").base_bytes_read > 0
        assert_same_tensors(held, {name: tc.load(f"{step}.tckpt")[name].to(held[name].dtype) for name in held})


def test_a_step_that_cannot_be_read_changes_nothing():
    state, held = weights(), weights()
    tc.save(state, "0.tckpt")
    train(state, 1)
    tc.save(state, "1.tckpt", base="0.tckpt")
    follower = tc.Follower(held)
    content = bytearray(Path("1.tckpt").read_bytes())
    content[len(content) * 3 // 4] ^= 1
    Path("bad.tckpt").write_bytes(content)
    with pytest.raises(tc.CorruptError):
        follower.update("bad.tckpt")
    tc.save({"w": state["w"]}, "few.tckpt")
    with pytest.raises(tc.NotFoundError, match="table"):
        follower.update("few.tckpt")
    assert_same_tensors(held, weights())

    os.remove("0.tckpt")
    held["w"][0, 0] = 5
    before = {name: each.clone() for name, each in held.items()}
    with pytest.raises(tc.NotFoundError, match="needs its base"):
        follower.update("1.tckpt")
    assert_same_tensors(held, before)


def test_a_prepared_step_is_applied_only_to_the_same_weights():
    state, held = weights(), weights()
    train(state, 1)
    tc.save(state, "1.tckpt")
    follower = tc.Follower(held)
    follower.prepare("1.tckpt")
    assert_same_tensors(held, weights())
    held["bias"] += 2
    with pytest.raises(tc.InvalidArgumentError, match=r"bias. has changed"):
        follower.apply()
    assert held["w"].equal(weights()["w"])
    follower.prepare("1.tckpt")
    follower.apply()
    assert_same_tensors(held, state)


def test_a_module_whose_weights_were_replaced_is_refused():
    model = torch.nn.Linear(3, 3)
    tc.save(torch.nn.Linear(3, 3).state_dict(), "1.tckpt")
    follower = tc.Follower(model)
    model.bfloat16()
    with pytest.raises(tc.InvalidArgumentError, match="make a new Follower"):
        follower.update("1.tckpt")
