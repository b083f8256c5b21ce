"""Small real trainings in Lightning and the transformers Trainer, which log their losses and can be killed."""

import argparse
import datetime
import enum
import multiprocessing
import os
import random
import time
from pathlib import Path

import lightning
import torch
import transformers
from lightning.pytorch.callbacks import ModelCheckpoint
from tensorctl.lightning import CheckpointIO
from tensorctl.transformers import Trainer

STEPS = 30


class Activation(enum.Enum):
    RELU = "relu"
    TANH = "tanh"


SETTINGS = argparse.Namespace(rate=0.01, activation=Activation.TANH, patience=datetime.timedelta(minutes=5))


def note_loss(run, step, loss):
    with open(f"{run}.losses", "a") as losses:
        print(step, float(loss).hex(), file=losses)


def losses_of(run):
    return Path(f"{run}.losses").read_text().splitlines() if os.path.exists(f"{run}.losses") else []


class Regression(lightning.LightningModule):
    def __init__(self, run, settings):
        super().__init__()
        self.save_hyperparameters()
        torch.manual_seed(0)
        self.frozen = torch.nn.Linear(8, 8192).requires_grad_(False)
        self.head = torch.nn.Linear(8192, 1).requires_grad_(False)
        self.scale = torch.nn.Linear(1, 1)

    def training_step(self, *_):
        batch = torch.randn(4, 8, generator=torch.Generator().manual_seed(self.global_step))
        loss = (self.scale(self.head(self.frozen(batch).tanh())) - 1).square().mean()
        note_loss(self.hparams.run, self.global_step, loss.item())
        self.log("loss", loss)
        return loss

    def configure_optimizers(self):
        adam = torch.optim.Adam(self.scale.parameters(), self.hparams.settings.rate)
        return [adam], [torch.optim.lr_scheduler.StepLR(adam, 7)]


def train_lightning(run, plugin_options, epochs=STEPS):
    trainer = lightning.Trainer(
        plugins=[] if plugin_options is None else [CheckpointIO(**plugin_options)],
        callbacks=[
            ModelCheckpoint(run, monitor="loss", save_top_k=3),
            ModelCheckpoint(run, "last", enable_version_counter=False),
        ],
        max_epochs=epochs,
        accelerator="cpu",
        logger=False,
        enable_progress_bar=False,
        enable_model_summary=False,
    )
    last = f"{run}/last.ckpt"
    trainer.fit(
        Regression(run, SETTINGS), torch.utils.data.DataLoader([0]), ckpt_path=last if os.path.exists(last) else None
    )


def make_trainer(run, uses_lora=False, checkpoint_options=None, kind=Trainer, **arguments):
    class Noting(kind):
        def training_step(self, *given, **named):
            loss = super().training_step(*given, **named)
            note_loss(run, self.state.global_step, loss.item())
            return loss

    transformers.set_seed(0)
    model = transformers.GPT2LMHeadModel(transformers.GPT2Config(vocab_size=99, n_embd=32, n_layer=1, n_head=2))
    if uses_lora:
        import peft

        model = peft.get_peft_model(model, peft.LoraConfig(target_modules=["c_attn"], fan_in_fan_out=True))
    data = [{"input_ids": row, "labels": row} for row in torch.randint(99, (22, 8))]
    usual = {"max_steps": STEPS, "per_device_train_batch_size": 2, "save_steps": 1, "save_total_limit": 2}
    quiet = {"use_cpu": True, "report_to": [], "disable_tqdm": True}
    settings = transformers.TrainingArguments(run, **usual | quiet | arguments)
    options = {"checkpoint_options": checkpoint_options} if kind is Trainer else {}
    return Noting(model, settings, train_dataset=data, eval_dataset=data[:4], **options)


def train_transformers(run, uses_lora):
    trainer = make_trainer(run, uses_lora, {"incremental": True})
    trainer.train(resume_from_checkpoint=any(Path(run).glob("step-*")))


def _alone(job, folder, *arguments):
    os.chdir(folder)
    torch.set_num_threads(1)
    job(*arguments)


def serve_jobs(requests, answers):
    """Forks a process for each job, so that the frameworks are imported once."""
    choose = random.Random(0)
    for job, folder, arguments, last_step in iter(requests.get, None):
        process = multiprocessing.get_context("fork").Process(target=_alone, args=(job, folder, *arguments))
        process.start()
        run = os.path.join(folder, arguments[0])
        while last_step is not None and process.is_alive():
            if any(line.startswith(f"{last_step} ") for line in losses_of(run)):
                time.sleep(choose.random() * 0.02)
                process.kill()
            time.sleep(0.001)
        process.join()
        answers.put(process.exitcode)
