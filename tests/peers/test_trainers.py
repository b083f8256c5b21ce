"""The plugin for Lightning and the Trainer of transformers, in the real frameworks."""

import datetime
import enum
import multiprocessing
import os
import sys
import types
from pathlib import Path

import pytest
import tensorctl as tc
import torch
import trainers
import transformers
from helpers import assert_same_tensors, report
from lightning.fabric.utilities.data import AttributeDict
from omegaconf import OmegaConf
from tensorctl.lightning import CheckpointIO, load_from_checkpoint
from tensorctl.transformers import CheckpointMixin
from trainers import SETTINGS, STEPS, Activation, Regression, losses_of, make_trainer

pytestmark = pytest.mark.filterwarnings("ignore:::lightning", "ignore:.*pin_memory")


@pytest.fixture(scope="module")
def run_alone():
    context = multiprocessing.get_context("spawn")
    requests, answers = context.Queue(), context.Queue()
    server = context.Process(target=trainers.serve_jobs, args=(requests, answers))
    server.start()

    def run(job, *arguments, killed_after=None):
        requests.put((job, os.getcwd(), arguments, killed_after))
        assert answers.get(timeout=600) == (0 if killed_after is None else -9)

    yield run
    requests.put(None)
    server.join()


@pytest.mark.parametrize(
    ("job", "option"),
    [
        (trainers.train_lightning, {"incremental": True}),
        (trainers.train_lightning, {"incremental": True, "background": True}),
        (trainers.train_transformers, False),
        (trainers.train_transformers, True),
    ],
)
def test_a_killed_training_resumes_to_the_same_losses(run_alone, job, option):
    run_alone(job, "whole", option)
    for step in (6, 13):
        run_alone(job, "killed", option, killed_after=step)
    run_alone(job, "killed", option)
    assert set(losses_of("killed")) == set(losses_of("whole")) and len(set(losses_of("whole"))) == STEPS
    assert len(losses_of("killed")) <= STEPS + 8
    rows = report("log", "killed")["steps"]
    assert rows[-1]["step"] == STEPS and all(row["nonfinite"] == 0 for row in rows)


def test_save_top_k_keeps_small_readable_files_and_one_base():
    trainers.train_lightning("run", {"incremental": True}, epochs=12)
    files = sorted(Path("run").iterdir())
    assert [file.suffix for file in files] == [".tcbase", *[".ckpt"] * 4]
    for file in files[1:]:
        assert tc.verify(file).ok and file.stat().st_size < files[0].stat().st_size / 10
    module = load_from_checkpoint(Regression, "run/last.ckpt")
    assert module.hparams.settings == SETTINGS
    assert_same_tensors(module.state_dict(), tc.load("run/last.ckpt")["state_dict"])
    for file in files[1:]:
        CheckpointIO().remove_checkpoint(file)
    assert os.listdir("run") == []


def test_a_run_that_lightning_saved_by_itself_carries_on():
    trainers.train_lightning("whole", None, epochs=6)
    trainers.train_lightning("run", None, epochs=3)
    assert CheckpointIO().load_checkpoint("run/last.ckpt")["hyper_parameters"]["settings"] == SETTINGS
    trainers.train_lightning("run", {}, epochs=6)
    assert losses_of("run") == losses_of("whole") and tc.inspect("run/last.ckpt").format == "tckpt"


def test_a_new_base_takes_over_and_a_failed_save_removes_nothing():
    plugin = CheckpointIO(incremental=True, background=True)
    for step in range(6):
        plugin.save_checkpoint({"w": torch.randn(100_000)}, f"run/{step}.ckpt")
        plugin.remove_checkpoint(f"run/{step - 1}.ckpt")
    plugin.teardown()
    assert len(os.listdir("run")) <= 2 and tc.verify("run/5.ckpt").ok
    os.mkdir("run/6.ckpt")
    plugin.save_checkpoint({"w": torch.ones(1)}, "run/6.ckpt")
    plugin.remove_checkpoint("run/5.ckpt")
    with pytest.raises(tc.Error):
        plugin.teardown()
    assert tc.verify("run/5.ckpt").ok


def test_configurations_come_back_usable():
    config = OmegaConf.create({"a": 1, "b": "${a}"})
    saved = {"config": config, "type": type(config), "more": [AttributeDict(rate=2)]}
    CheckpointIO().save_checkpoint(saved, "x.ckpt")
    found = CheckpointIO().load_checkpoint("x.ckpt")
    assert (found["config"].b, found["type"], found["more"][0].rate) == (1, type(config), 2)


class Mode(enum.IntFlag):
    READ = 1
    WRITE = 2


def test_namespaces_enums_and_durations_are_data():
    state = {Activation.RELU: SETTINGS, "mode": Mode.READ | Mode.WRITE, "wait": datetime.timedelta(-1, 2, 3)}
    tc.save(state | {"simple": types.SimpleNamespace(w=torch.ones(2))}, "x.tckpt")
    found = tc.load("x.tckpt")
    assert found.pop("simple").w.tolist() == [1, 1] and found == state and type(found["mode"]) is Mode


def test_an_enum_never_imports_its_module():
    sys.modules.pop("this", None)
    tc.save({"x": enum.Enum("Poem", "LINE", module="this").LINE}, "x.tckpt")
    assert tc.load("x.tckpt") == {"x": tc.Object("this.Poem", (1,))} and "this" not in sys.modules


def test_the_trainer_keeps_and_loads_its_best_step():
    best = {"eval_strategy": "steps", "eval_steps": 1, "load_best_model_at_end": True, "greater_is_better": True}
    best["learning_rate"] = 0.003
    plain = make_trainer("plain", kind=transformers.Trainer, max_steps=6, **best)
    plain.train()
    ours = make_trainer("run", max_steps=6, **best)
    ours.train()
    assert_same_tensors(ours.model.state_dict(), plain.model.state_dict())
    assert sorted(os.listdir("run")) == sorted({f"step-{step}.tckpt" for step in (plain.state.best_global_step, 5, 6)})
    assert ours.state.best_model_checkpoint.endswith(f"step-{plain.state.best_global_step}.tckpt")
    assert "eval_loss" in report("log", "run")["steps"][0]["metrics"]
    assert "the Trainer names it as its best" in [each.reason for each in tc.prune("run", keep_last=1).kept]
    branch = make_trainer("branch", max_steps=8, **best)
    branch.train(resume_from_checkpoint="run")
    assert branch.state.best_model_checkpoint == ours.state.best_model_checkpoint


def test_the_trainer_resumes_its_own_folders_and_discards_steps_only_when_told():
    constant = {"lr_scheduler_type": "constant"}
    make_trainer("whole", max_steps=6, **constant).train()
    make_trainer("run", kind=transformers.Trainer, max_steps=3, **constant).train()
    make_trainer("run", max_steps=6, **constant).train(resume_from_checkpoint=True)
    assert losses_of("run") == losses_of("whole")
    with pytest.raises(tc.InvalidArgumentError, match="has steps up to 6"):
        make_trainer("run").train(resume_from_checkpoint="run/step-5.tckpt")
    make_trainer("run", checkpoint_options={"rewind": True}, max_steps=2).train()
    assert tc.CheckpointManager("run").all_steps() == [1, 2]


def test_a_best_folder_of_the_plain_trainer_stays_the_best():
    best = {"eval_strategy": "steps", "eval_steps": 1, "load_best_model_at_end": True, "greater_is_better": True}
    best |= {"lr_scheduler_type": "constant", "learning_rate": 0.003}
    plain = make_trainer("run", kind=transformers.Trainer, max_steps=2, **best)
    plain.train()
    for steps in (4, 6):
        ours = make_trainer("run", max_steps=steps, **best)
        ours.train(resume_from_checkpoint=True)
        assert ours.state.best_model_checkpoint == plain.state.best_model_checkpoint == "run/checkpoint-1"
        assert_same_tensors(ours.model.state_dict(), plain.model.state_dict())


def test_no_text_in_a_checkpoint_is_evaluated_or_imported():
    texts = ["${oc.env:PATH}", "\\${oc.env:PATH}", "a\\\\${b} \\ $"]
    tc.save({"config": tc.Object("omegaconf.OmegaConf.create", ({"texts": texts},))}, "x.tckpt")
    assert list(CheckpointIO().load_checkpoint("x.tckpt")["config"].texts) == texts
    trainers.train_lightning("run", {}, epochs=1)
    saved = tc.load("run/last.ckpt")
    saved["hyper_parameters"]["_instantiator"] = "pytorch_lightning.cli.instantiate_module"
    tc.save(saved, "x.tckpt")
    assert (
        load_from_checkpoint(Regression, "x.tckpt").hparams.run == "run" and "pytorch_lightning.cli" not in sys.modules
    )


@pytest.mark.filterwarnings("ignore:::peft")
def test_with_peft_only_the_base_model_is_left_out():
    import peft

    def with_added_tokens(seed):
        transformers.set_seed(seed)
        base = transformers.GPT2LMHeadModel.from_pretrained("base")
        base.resize_token_embeddings(104, mean_resizing=False)
        trainer = make_trainer("run", max_steps=1)
        trainer.model = peft.get_peft_model(base, peft.LoraConfig(target_modules=["c_attn"], fan_in_fan_out=True))
        return type(trainer)(trainer.model, trainer.args, train_dataset=trainer.train_dataset)

    make_trainer("unused").model.save_pretrained("base")
    first = with_added_tokens(1)
    first.train()
    assert not any("mlp" in name for name in tc.open("run/step-1.tckpt"))
    model = with_added_tokens(2).model
    tc.load_into(model, "run/step-1.tckpt", select="model", strict=False)
    assert_same_tensors(model.state_dict(), first.model.state_dict())


def test_mistakes_are_named():
    with pytest.raises(TypeError, match="must come first"):
        type("Wrong", (transformers.Seq2SeqTrainer, CheckpointMixin), {})
    plugin = CheckpointIO(incremental=True, background=True)
    with pytest.raises(tc.UnstorableError, match=r"ignore=\['kind'\]"):
        plugin.save_checkpoint({"hyper_parameters": {"kind": torch.nn.ReLU}}, "x.ckpt")
    plugin.save_checkpoint({"w": torch.ones(9)}, "out/x.ckpt", {"incremental": False, "background": False})
    assert os.listdir("out") == ["x.ckpt"]
