"""Makes the later checkpoints that rows_incremental.py stores against earlier ones, and runs its peers."""

import subprocess
import sys
import time
from pathlib import Path

import torch
from harness import BIN, HERE
from safetensors.torch import load, load_file, save_file


def nudge(source: str, target: str, seed: str) -> None:
    """Moves 1% of the bf16 values to a neighbouring number."""
    torch.manual_seed(int(seed))
    tensors = load_file(source)
    for tensor in tensors.values():
        codes = tensor.view(torch.int16).view(-1)
        chosen = torch.empty(len(codes) // 50 + 8).geometric_(0.01).long().cumsum(0) - 1
        chosen = chosen[chosen < len(codes)]
        codes[chosen] += 2 * torch.randint(2, chosen.shape, dtype=torch.int16) - 1
    save_file(tensors, target)


def replace_rows(source: str, target: str) -> None:
    torch.manual_seed(0)
    tensors = load_file(source)
    for table in (tensor for tensor in tensors.values() if tensor.dim() == 2):
        rows = torch.randperm(len(table))[: round(len(table) / 100)]
        table[rows] = (0.02 * torch.randn(len(rows), table.shape[1])).to(table.dtype)
    save_file(tensors, target)


def save_again(source: str, target: str) -> None:
    """Prints the seconds that save_file takes for the same tensors, once they are in memory."""
    command = [str(BIN / "tensorctl"), "convert", source, "-", "--to", "safetensors", "--quiet"]
    tensors = load(subprocess.run(command, capture_output=True, check=True).stdout)
    start = time.perf_counter()
    save_file(tensors, target)
    print(time.perf_counter() - start)


def fine_tune() -> None:
    """Three AdamW steps at a rate of 1e-5 on the project's manual: on all weights, and on the last block alone."""
    from transformers import AutoModelForCausalLM, AutoTokenizer

    name = "distilbert/distilgpt2"
    ids = AutoTokenizer.from_pretrained(name)((HERE.parents[1] / "docs/converting.md").read_text()).input_ids
    batches = torch.tensor(ids[: 3 * 4 * 64]).view(3, 4, 64)
    for outputs in ({"f32": torch.float32, "bf16": torch.bfloat16}, {"top": torch.float32}):
        model = AutoModelForCausalLM.from_pretrained(name)
        optimizer = torch.optim.AdamW((model.transformer.h[-1] if "top" in outputs else model).parameters(), lr=1e-5)
        for step in range(4):
            if step:
                model.zero_grad()
                model(batches[step - 1], labels=batches[step - 1]).loss.backward()
                optimizer.step()
            for kind, dtype in outputs.items():
                weights = {key: value.detach().to(dtype) for key, value in model.named_parameters()}
                save_file(weights, f"{kind}{step}.safetensors")


def zipnn_delta(new: str, old: str, target: str) -> None:
    from zipnn import ZipNN

    dtype = "bfloat16" if new.startswith("bf16") else "float32"
    coder = ZipNN(bytearray_dtype=dtype, delta_compressed_type="byte")
    Path(target).write_bytes(coder.compress(Path(new).read_bytes(), delta_second_data=Path(old).read_bytes()))


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
