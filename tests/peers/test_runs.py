"""log and prune on the folders that training loops leave."""

import json
import math
import os
import random
from pathlib import Path

import pytest
import tensorctl as tc
import torch
from helpers import assert_same_tensors, report, tensorctl
from safetensors.torch import save_file


def weights_at(step):
    generator = torch.Generator().manual_seed(0)
    weights = {f"h.{layer}.weight": torch.randn(64, 64, generator=generator) for layer in range(3)}
    weights["h.1.weight"][0] += step
    return weights


def write_trainer_step(step, loss):
    folder = Path(f"run/checkpoint-{step}")
    folder.mkdir(parents=True)
    save_file(weights_at(step), folder / "model.safetensors")
    torch.save({"state": {0: {"exp_avg": torch.ones(2)}}, "param_groups": []}, folder / "optimizer.pt")
    history = [{"step": step - 1, "eval_loss": -1.0}, {"step": step, "eval_loss": loss, "eval_runtime": 2.0}]
    (folder / "trainer_state.json").write_text(json.dumps({"global_step": step, "log_history": history}))


def flip_a_weight(path):
    content = bytearray(Path(path).read_bytes())
    content[len(content) // 2] ^= 1
    Path(path).write_bytes(content)


def names():
    return sorted(os.listdir("run"))


def test_log_orders_by_number_and_measures_as_torch_does():
    for step, loss in ((9900, 0.5), (10000, 0.25), (20, 2.0)):
        write_trainer_step(step, loss)
    Path("run/runs").mkdir()
    steps = report("log", "run")["steps"]
    assert [(row["step"], row["metrics"], row["nonfinite"]) for row in steps] == [
        (20, {"eval_loss": 2.0}, 0), (9900, {"eval_loss": 0.5}, 0), (10000, {"eval_loss": 0.25}, 0),
    ]  # fmt: skip
    before, after = (torch.cat(list(weights_at(step).values())).double() for step in (9900, 10000))
    assert steps[0]["relative_l2"] is None
    assert steps[2]["relative_l2"] == pytest.approx(float((after - before).norm() / after.norm()), rel=1e-5)
    assert [layer["name"] for layer in steps[2]["layers"] if layer["relative_l2"]] == ["h.1"]
    assert steps[2]["bytes"] == sum(file.stat().st_size for file in Path("run/checkpoint-10000").iterdir())


def test_log_names_the_first_bad_step_and_its_layers():
    Path("run").mkdir()
    for step in range(1, 6):
        weights = weights_at(step) | {"mask": torch.tensor([0, -math.inf])}
        weights["h.2.weight"][0, : 3 * (step >= 3)] = math.nan
        weights["h.0.weight"][0, : step == 5] = math.inf
        callbacks = {"ModelCheckpoint": {"monitor": "val_loss", "current_score": torch.tensor(1 / step)}}
        torch.save({"global_step": step * 10, "state_dict": weights, "callbacks": callbacks}, f"run/epoch={step}.ckpt")
    found = tc.log("run")
    assert (found.first_bad.step, found.first_bad.layers) == (30, ["state_dict.h.2"])
    assert [step.nonfinite for step in found.steps] == [1, 1, 4, 4, 5]
    assert found.steps[3].metrics == {"val_loss": 0.25}
    assert tensorctl("log", "run", status=1).stdout.startswith("first bad step: 30 (epoch=3.ckpt): NaNs")


def test_log_gives_no_figures_for_a_damaged_step_and_goes_on():
    Path("run").mkdir()
    for step in range(4):
        tc.save(weights_at(step), f"run/step{step}.tckpt")
    flip_a_weight("run/step1.tckpt")
    os.truncate("run/step2.tckpt", 100)
    found = tc.log("run")
    assert [(step.nonfinite, bool(step.problem)) for step in found.steps] == [
        (0, False),
        (None, True),
        (None, True),
        (0, False),
    ]
    assert (found.first_bad.step, found.steps[3].compared_with) == (1, "run/step0.tckpt")


def test_log_does_not_pass_over_weights_in_silence():
    write_trainer_step(1, 1.0)
    assert "weights that were read" in tensorctl("log", "run", "--include", "h.0.*").stdout
    Path("run/final").mkdir()
    Path("run/final/model.safetensors").write_bytes(Path("run/checkpoint-1/model.safetensors").read_bytes()[:500])
    assert report("log", "run", status=1)["first_bad"]["path"] == "run/final"


def test_what_is_no_run_is_named():
    Path("run").mkdir()
    Path("file").touch()
    for path, cause in (("run", "no checkpoints"), ("absent", "no such folder"), ("file", "this is a file")):
        assert cause in tensorctl("log", path, status=2).stderr
    assert "which steps to keep" in tensorctl("prune", "run", status=2).stderr


def test_prune_keeps_the_union_of_its_rules():
    for step, loss in ((100, 3.0), (150, 0.5), (250, math.nan), (950, 2.0), (1050, 1.0)):
        write_trainer_step(step, loss)
    rules = ["--keep-last", 1, "--keep-every", 100, "--keep-best", 1, "--metric"]
    assert '"eval_loss"' in tensorctl("prune", "run", *rules, "eval_los", status=2).stderr
    assert "would remove 2 checkpoints" in tensorctl("prune", "run", *rules, "eval_loss", "--dry-run").stdout
    assert len(names()) == 5
    assert report("prune", "run", *rules, "eval_loss")["removed"] == ["run/checkpoint-250", "run/checkpoint-950"]
    assert names() == ["checkpoint-100", "checkpoint-1050", "checkpoint-150"]


def test_prune_spares_what_is_not_clearly_an_old_step():
    Path("run").mkdir()
    spared = [
        "best.pt",
        "resnet18.pt",
        "resnet50.pt",
        "2_Dense.pt",
        "3_Dense.pt",
        "9.pt",
        "ema-step-3.pt",
        "step-1.pt",
        "step-3.pt",
    ]
    for name in [*spared, "8.pt", "step-2.pt"]:
        torch.save(weights_at(1), f"run/{name}")
    Path("run/step-4.pt").write_bytes(Path("run/step-3.pt").read_bytes()[:500])
    os.symlink("step-1.pt", "run/favourite.pt")
    assert tc.prune("run", keep_last=0).removed == ["run/step-2.pt", "run/8.pt"]
    assert names() == sorted([*spared, "favourite.pt", "step-4.pt"])


@pytest.mark.parametrize(
    ("removed", "kept"),
    [
        ("step_1_rank_0.pt step_1_rank_1.pt", "step_2_rank_0.pt step_2_rank_1.pt step_3_rank_0.pt"),
        ("lr0.1_step1.pt lr0.2_step8.pt", "lr0.1_step2.pt lr0.2_step9.pt"),
        ("epoch=1-step=5-val_loss=0.25.ckpt", "epoch=2-step=10-val_loss=0.31.ckpt"),
        ("checkpoint_9.pth.tar", "checkpoint_10.pth.tar"),
        ("", "epoch_1_step_900.pt epoch_2_step_100.pt"),
        ("", "model_fold1.pt model_fold2.pt"),
    ],
)
def test_prune_tells_steps_from_ranks_settings_and_folds(removed, kept):
    Path("run").mkdir()
    for position, name in enumerate(f"{removed} {kept}".split(), 1):
        torch.save({"w": torch.ones(2), "epoch": position}, f"run/{name}")
    tc.prune("run", keep_last=1)
    assert names() == kept.split()


def test_prune_keeps_the_best_of_the_trainer():
    for step in (1, 2, 3):
        write_trainer_step(step, 1.0)
    Path("run/checkpoint-3/trainer_state.json").write_text('{"best_model_checkpoint": "/moved/run/checkpoint-1"}')
    assert tc.prune("run", keep_last=1).removed == ["run/checkpoint-2"]


def test_prune_keeps_the_best_of_lightning():
    os.mkdir("run")
    callbacks = {
        "ModelCheckpoint{'monitor': 'loss'}": {"monitor": "loss", "best_model_path": "/moved/epoch=0-step=1.ckpt"},
        "ModelCheckpoint{'monitor': None}": {"monitor": None, "best_model_path": "/moved/epoch=1-step=2.ckpt"},
    }
    for step in (1, 2, 3):
        state = {"state_dict": weights_at(step), "global_step": step, "callbacks": callbacks}
        torch.save(state, f"run/epoch={step - 1}-step={step}.ckpt")
    assert tc.prune("run", keep_last=1).removed == ["run/epoch=1-step=2.ckpt"]


def test_prune_keeps_a_step_from_before_the_run_diverged():
    os.mkdir("run")
    nan, inf = float("nan"), float("inf")
    for step, value in enumerate([1.0, 2.0, 3.0, nan, nan]):
        tc.save({"w": torch.full((9000,), value), "mask": torch.tensor([0, -inf])}, f"run/step-{step}.tckpt")
    damaged = bytearray(Path("run/step-2.tckpt").read_bytes())
    damaged[len(damaged) // 2] ^= 1
    Path("run/step-2.tckpt").write_bytes(damaged)
    assert [(each.path, each.reason) for each in tc.prune("run", keep_last=1).kept] == [
        ("run/step-1.tckpt", "it is the latest step without NaNs"),
        ("run/step-4.tckpt", "latest"),
    ]
    tc.save({"w": torch.ones(9), "mask": torch.tensor([0, -inf])}, "run/step-5.tckpt")
    tc.prune("run", keep_last=1)
    assert os.listdir("run") == ["step-5.tckpt"]


def test_prune_does_not_vouch_for_what_it_could_not_read():
    os.mkdir("run")
    diverged = {"w": torch.full((9,), float("nan"))}
    with open("run/step-0.pt", "wb") as file:
        for state in ({"w": torch.ones(9)}, diverged):
            torch.save(state, file, _use_new_zipfile_serialization=False)
    torch.save(diverged, "run/step-1.pt")
    assert tc.prune("run", keep_last=1).kept[0].reason.endswith("in the parts that could be read")


def test_prune_does_not_trust_an_unfinished_or_damaged_latest_step():
    for step in (1, 2, 3):
        write_trainer_step(step, 1.0)
    os.remove("run/checkpoint-3/optimizer.pt")
    os.truncate("run/checkpoint-2/optimizer.pt", 100)
    assert "nothing was removed" in tensorctl("prune", "run", "--keep-last", 1, status=2).stderr
    os.replace("run/checkpoint-1/optimizer.pt", "run/checkpoint-2/optimizer.pt")
    assert tc.prune("run", keep_last=1).removed == ["run/checkpoint-1"]


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("in_bucket", [False, True])
def test_all_that_prune_leaves_reads_back_the_same(seed, in_bucket, request):
    run = request.getfixturevalue("bucket").url + "/run" if in_bucket else "run"
    Path("run").mkdir()
    choose, saved = random.Random(seed), {}
    for step, name in enumerate([*(f"step-{number}" for number in range(7)), "best"]):
        path = f"{run}/{name}.tckpt"
        tc.save(weights_at(step), path, base=choose.choice(list(saved)) if saved else None)
        saved[path] = step
    last, every = choose.randint(1, 3), choose.randint(2, 5)
    found = tc.prune(run, keep_last=last, keep_every=every)
    assert {saved[path] for path in found.removed} == {step for step in range(7 - last) if step % every}
    assert {step.path for step in tc.log(run).steps} == saved.keys() - found.removed
    for path in saved.keys() - found.removed:
        assert_same_tensors(tc.load(path), weights_at(saved[path]))
