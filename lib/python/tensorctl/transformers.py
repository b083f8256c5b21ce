"""The transformers Trainer, saving and resuming through a CheckpointManager in its `output_dir`."""

import dataclasses
import functools
import glob
import json
import math
import os
import tempfile
from collections.abc import Mapping
from typing import Any

import torch
import transformers
from transformers.trainer_callback import ExportableState
from transformers.trainer_utils import get_last_checkpoint

from ._errors import InvalidArgumentError, UnsupportedError
from ._loading import load
from ._loading import open as open_checkpoint
from ._manager import CheckpointManager

__all__ = ["CheckpointMixin", "Trainer"]

_TIMINGS = ("runtime", "_per_second")


def _metrics_at(history: list[dict[str, Any]], step: int) -> dict[str, float]:
    logged = {name: value for entry in history if entry.get("step") == step for name, value in entry.items()}
    return {
        name: value
        for name, value in logged.items()
        if isinstance(value, int | float) and name != "step" and not name.endswith(_TIMINGS)
    }


def _frozen_names(model: Any) -> set[str]:
    """With PEFT, the base model, which the script loads by itself. Otherwise every weight is saved."""
    if not getattr(model, "peft_config", None):
        return set()
    import peft

    # PEFT knows which frozen weights are not the base model's, such as embeddings that were resized.
    own = {
        weight.data_ptr()
        for adapter in model.peft_config
        for weight in peft.get_peft_model_state_dict(model, adapter_name=adapter).values()
    }
    return {
        name
        for name, weight in model.named_parameters(remove_duplicate=False)
        if not weight.requires_grad and weight.data_ptr() not in own
    }


class CheckpointMixin:
    """Goes before any Trainer class: `class MyTrainer(CheckpointMixin, SFTTrainer): pass`.

    `checkpoint_options` are for the CheckpointManager, whose rules otherwise follow the TrainingArguments. With
    `"rewind": True`, training may start below the latest step of `output_dir`, and then discards the later ones.
    """

    args: Any
    state: Any
    model: Any
    control: Any
    optimizer: Any
    lr_scheduler: Any
    accelerator: Any
    callback_handler: Any

    def __init_subclass__(cls, **keywords: Any) -> None:
        super().__init_subclass__(**keywords)
        if transformers.Trainer in cls.__mro__[: cls.__mro__.index(CheckpointMixin)]:
            raise TypeError(f"CheckpointMixin must come first among the bases of {cls.__name__}")

    def __init__(self, *arguments: Any, checkpoint_options: Mapping[str, Any] | None = None, **keywords: Any) -> None:
        super().__init__(*arguments, **keywords)
        self._manager_options = dict(checkpoint_options or {})
        self._may_rewind = bool(self._manager_options.pop("rewind", False))
        self._run: CheckpointManager | None = None
        self._last_step: int | None = None
        self._restored: dict[str, Any] = {}
        self._small_files = ""

    @property
    def _plain_trainer(self) -> Any:
        return super()

    def train(self, resume_from_checkpoint: Any = None, *arguments: Any, **keywords: Any) -> Any:
        self._require_supported(keywords.get("trial", arguments[0] if arguments else None))
        options: dict[str, Any] = {"keep_last": self.args.save_total_limit or None}
        options |= self._best_rule() | self._manager_options
        with CheckpointManager(self.args.output_dir, **options) as run, tempfile.TemporaryDirectory() as folder:
            self._run, self._small_files = run, folder
            try:
                return self._plain_trainer.train(
                    self._prepare_resuming(run, resume_from_checkpoint), *arguments, **keywords
                )
            finally:
                self._run, self._restored = None, {}

    def _require_supported(self, trial: object) -> None:
        uses = {
            "DeepSpeed": getattr(self, "is_deepspeed_enabled", False),
            "FSDP": getattr(self, "is_fsdp_enabled", False),
            "a search of hyperparameters": trial is not None,
            "pushing checkpoints to the hub": self.args.push_to_hub and self.args.hub_strategy != "end",
        }
        for what in (what for what, is_used in uses.items() if is_used):
            raise UnsupportedError(f"tensorctl's Trainer does not work with {what}; use the plain one")

    def _best_rule(self) -> dict[str, Any]:
        if not (name := self.args.metric_for_best_model):
            return {}
        mode = "max" if self.args.greater_is_better else "min"
        return {"keep_best": 1, "metric": name if name.startswith("eval_") else f"eval_{name}", "mode": mode}

    def _prepare_resuming(self, run: CheckpointManager, asked: Any) -> Any:
        """Returns what the Trainer should resume from: a folder with its small files, or a checkpoint of its own."""
        self._restored, self._last_step = {}, None
        path = None if asked is None or isinstance(asked, bool) else os.fspath(asked)
        if asked is True and (latest := run.latest_step()) is not None:
            own = get_last_checkpoint(self.args.output_dir)
            if own is None or int(own.rpartition("-")[2]) <= latest:
                self._restored = run.restore()
        elif path and path.endswith(".tckpt"):
            self._restored = load(path, mmap=False)
        elif path and glob.glob(os.path.join(glob.escape(path), "step-*.tckpt")):
            with CheckpointManager(path) as other:
                self._restored = other.restore()
        if self._restored:
            if "trainer_state" not in self._restored:
                raise InvalidArgumentError(f"{path or self.args.output_dir}: no Trainer saved this step")
            self._write_small_files()
            asked = self._small_files
        source = get_last_checkpoint(self.args.output_dir) if asked is True else asked
        if source:
            with open(os.path.join(source, "trainer_state.json"), encoding="utf-8") as file:
                self._last_step = json.load(file)["global_step"]
        latest = run.latest_step()
        saves = self.args.save_strategy != "no"
        if saves and latest is not None and latest > (self._last_step or 0) and not self._may_rewind:
            raise InvalidArgumentError(
                f"training would start at step {self._last_step or 0}, but {self.args.output_dir} has steps up to "
                f"{latest}. resume_from_checkpoint=True goes on from the latest, another output_dir keeps them all, "
                "and checkpoint_options={'rewind': True} discards the later ones"
            )
        return asked

    def _write_small_files(self) -> None:
        with open(os.path.join(self._small_files, "trainer_state.json"), "w", encoding="utf-8") as file:
            file.write(self._restored["trainer_state"])
        states = self._restored.get("rng", [])
        for rank, state in enumerate(states):
            name = "rng_state.pth" if len(states) == 1 else f"rng_state_{rank}.pth"
            torch.save(state, os.path.join(self._small_files, name))
        if "scaler" in self._restored:
            torch.save(self._restored["scaler"], os.path.join(self._small_files, "scaler.pt"))

    def _load_weights(self, weights: dict[str, Any]) -> None:
        model = self._plain_model()
        missing, unexpected = model.load_state_dict(weights, strict=False)
        if lacking := sorted(set(missing) - self._left_out) or unexpected:
            raise InvalidArgumentError(f"the checkpoint is of another model: only one of the two has {lacking[:3]}")

    @functools.cached_property
    def _left_out(self) -> set[str]:
        return _frozen_names(self._plain_model())

    def _plain_model(self) -> Any:
        return getattr(self.model, "_orig_mod", self.model)

    def _load_from_checkpoint(self, resume_from_checkpoint: str, *arguments: Any, **keywords: Any) -> None:
        if resume_from_checkpoint == self._small_files:
            self._load_weights(self._restored.pop("model"))
        else:
            self._plain_trainer._load_from_checkpoint(resume_from_checkpoint, *arguments, **keywords)

    def _load_optimizer_and_scheduler(self, checkpoint: str | None) -> None:
        if checkpoint != self._small_files:
            self._plain_trainer._load_optimizer_and_scheduler(checkpoint)
            return
        if "optimizer" in self._restored:
            self.optimizer.load_state_dict(self._restored["optimizer"])
            self.lr_scheduler.load_state_dict(self._restored["scheduler"])
        if os.path.exists(best := self._restored.get("best_model_checkpoint") or ""):
            self.state.best_model_checkpoint = best
        self._note_best_step()

    def _note_best_step(self) -> None:
        if self._run is None or not self._best_rule() or (best := self._run.best_step()) is None:
            return
        is_best_of_all = self._run.metrics(best).get(self._best_rule()["metric"]) == self.state.best_metric
        if is_best_of_all or not self._is_best_elsewhere():
            self.state.best_model_checkpoint = os.path.abspath(self._run.path(best))

    def _is_best_elsewhere(self) -> bool:
        """True where the best so far is a folder of the plain Trainer, or a step of the run that this one resumed."""
        path = self.state.best_model_checkpoint or ""
        is_own = path.endswith(".tckpt") and os.path.dirname(path) == os.path.abspath(self.args.output_dir)
        return os.path.exists(path) and not is_own

    def _load_best_model(self) -> None:
        if self._run is not None:
            self._run.wait()
            self.accelerator.wait_for_everyone()
            self._note_best_step()
        path = self.state.best_model_checkpoint
        if os.path.isdir(path):
            self._plain_trainer._load_best_model()
            return
        with open_checkpoint(path, mmap=False) as best:
            self._load_weights({name.removeprefix("model."): best[name] for name in best if name.startswith("model.")})

    def _random_states(self) -> list[Any]:
        with tempfile.TemporaryDirectory() as folder:
            self._plain_trainer._save_rng_state(folder)
            own = [load(os.path.join(folder, name), mmap=False) for name in os.listdir(folder)]
        if not (torch.distributed.is_available() and torch.distributed.is_initialized()):
            return own
        gathered: list[Any] = [None] * torch.distributed.get_world_size()
        torch.distributed.all_gather_object(gathered, own[0])
        return gathered

    def _trainer_state_text(self) -> str:
        for callback in (*self.callback_handler.callbacks, self.control):
            if isinstance(callback, ExportableState):
                known = self.state.stateful_callbacks.get(name := type(callback).__name__)
                state = callback.state()
                self.state.stateful_callbacks[name] = [*known, state] if isinstance(known, list) else state
        # The Trainer would warn of a best checkpoint that is no folder.
        return json.dumps(dataclasses.asdict(self.state) | {"best_model_checkpoint": None})

    def _save_checkpoint(self, model: Any, trial: Any, *arguments: Any, **keywords: Any) -> None:
        if self._run is None:
            self._plain_trainer._save_checkpoint(model, trial, *arguments, **keywords)
            return
        self._plain_trainer.store_flos()
        step = self.state.global_step
        metrics = _metrics_at(self.state.log_history, step)
        score = metrics.get(self._best_rule().get("metric", ""), math.nan)
        if not math.isnan(score) and (score == self.state.best_metric or self.state.best_model_checkpoint is None):
            self.state.best_model_checkpoint = os.path.join(os.path.abspath(self.args.output_dir), f"step-{step}.tckpt")
        random_states = [] if self.args.save_only_model else self._random_states()
        if self.args.should_save:
            weights = self._plain_model().state_dict()
            for name in self._left_out & set(weights):
                del weights[name]
            state = {"model": weights, "trainer_state": self._trainer_state_text()}
            state["best_model_checkpoint"] = self.state.best_model_checkpoint
            if not self.args.save_only_model:
                state |= {"optimizer": self.optimizer.state_dict(), "scheduler": self.lr_scheduler.state_dict()}
                state |= {"rng": random_states}
                if (scaler := getattr(self.accelerator, "scaler", None)) is not None:
                    state["scaler"] = scaler.state_dict()
            self._run.save(step, state, metrics=metrics, rewind=self._may_rewind or step == self._last_step)
        self._last_step = step


class Trainer(CheckpointMixin, transformers.Trainer):
    """transformers.Trainer with CheckpointMixin."""
