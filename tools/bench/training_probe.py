"""Fine-tunes a real model with 30 saves by the named saver, and prints what that cost as JSON."""

import json
import shutil
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
import transformers

MODEL = "sentence-transformers/all-MiniLM-L6-v2"
SAVES = 30
STEPS_BETWEEN_SAVES = 3
KEPT = 3
RUN = Path("run").absolute()

# How to save a step, and how to wait for the last.
Saver = tuple[Callable[[int, dict[str, Any]], object], Callable[[], object]]


def with_tensorctl(incremental: bool) -> Saver:
    import tensorctl

    manager = tensorctl.CheckpointManager(RUN, keep_last=KEPT, incremental=incremental)
    return manager.save, manager.close


def with_dcp() -> Saver:
    import torch.distributed.checkpoint as dcp

    pending: list[Any] = []

    def wait() -> None:
        while pending:
            pending.pop().result()

    def save(step: int, state: dict[str, Any]) -> None:
        wait()
        pending.append(dcp.async_save(state, checkpoint_id=RUN / str(step)))
        pending[0].add_done_callback(lambda _: shutil.rmtree(RUN / str(step - KEPT), ignore_errors=True))

    return save, wait


def with_orbax() -> Saver:
    import orbax.checkpoint as ocp

    options = ocp.CheckpointManagerOptions(max_to_keep=KEPT, enable_background_delete=True)
    manager = ocp.CheckpointManager(RUN, options=options)

    def save(step: int, state: dict[str, Any]) -> None:
        # Orbax makes its own copy of NumPy arrays before it returns.
        manager.save(step, args=ocp.args.StandardSave({name: each.numpy() for name, each in state.items()}))

    return save, manager.close


SAVERS: dict[str, Callable[[], Saver]] = {
    "nothing": lambda: (lambda step, state: None, lambda: None),
    "plain": lambda: with_tensorctl(False),
    "incremental": lambda: with_tensorctl(True),
    "dcp": with_dcp,
    "orbax": with_orbax,
}


def bytes_written() -> int:
    return int(dict(line.split(": ") for line in Path("/proc/self/io").read_text().splitlines())["wchar"])


def main(saver: str, layers: str) -> None:
    # One core trains. The other is left for saving, as the host's cores are where a GPU trains.
    torch.set_num_threads(1)
    torch.manual_seed(0)
    model = transformers.AutoModel.from_pretrained(MODEL, add_pooling_layer=False).train()
    if layers == "frozen":
        model.requires_grad_(False).encoder.layer[-1].requires_grad_(True)
    adam = torch.optim.AdamW([weight for weight in model.parameters() if weight.requires_grad], 2e-5, fused=True)
    manual = "".join(page.read_text() for page in sorted(Path(__file__).parents[2].glob("docs/*.md")))
    tokens = torch.tensor(transformers.AutoTokenizer.from_pretrained(MODEL)(manual, verbose=False).input_ids)
    save, wait = SAVERS[saver]()

    written, paused, start = bytes_written(), 0.0, time.perf_counter()
    for step in range(SAVES):
        for _ in range(STEPS_BETWEEN_SAVES):
            # Each passage should be nearest to the one that follows it.
            places = torch.randint(len(tokens) - 64, (4, 1)) + torch.arange(64)
            first, second = model(tokens[places].view(8, 32)).last_hidden_state.mean(1).view(4, 2, -1).unbind(1)
            torch.nn.functional.cross_entropy(first @ second.T, torch.arange(4)).backward()
            adam.step()
            adam.zero_grad()
        moments = adam.state_dict()["state"]
        state = model.state_dict() | {f"adam.{n}.{key}": each for n in moments for key, each in moments[n].items()}
        before = time.perf_counter()
        save(step, state)
        paused += time.perf_counter() - before
    wait()
    found = {"seconds": time.perf_counter() - start, "paused": paused, "written": bytes_written() - written}
    print(json.dumps(found | {"kept": sum(file.stat().st_size for file in RUN.rglob("*") if file.is_file())}))
    shutil.rmtree(RUN, ignore_errors=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
