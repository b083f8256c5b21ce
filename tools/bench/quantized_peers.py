"""Writes the inputs of rows_quantized.py, and has the scripts that people would write for them."""

import json
import sys
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file, save_file

WIDTH, INNER, RANK, BLOCK = 2048, 5632, 16, 128
LINEAR = {f"self_attn.{name}_proj": (WIDTH, WIDTH) for name in "qkvo"} | {
    "mlp.gate_proj": (INNER, WIDTH),
    "mlp.up_proj": (INNER, WIDTH),
    "mlp.down_proj": (WIDTH, INNER),
}


def linear_layers(count: int) -> dict[str, tuple[int, int]]:
    """Those of a Llama, with 51 M parameters in each layer."""
    return {f"model.layers.{layer}.{name}": shape for layer in range(count) for name, shape in LINEAR.items()}


def save_model(folder: str, tensors: dict[str, torch.Tensor], config: dict[str, Any], kind: str = "") -> None:
    Path(folder).mkdir()
    save_file(tensors, f"{folder}/{kind}model.safetensors", {"format": "pt"})
    Path(folder, f"{kind}config.json").write_text(json.dumps(config))


def make_fp8(layers: str) -> None:
    tensors = {}
    codes = (100 * torch.randn(INNER * WIDTH)).clamp(-448, 448).to(torch.float8_e4m3fn)
    for name, (rows, columns) in linear_layers(int(layers)).items():
        tensors[f"{name}.weight"] = codes[: rows * columns].reshape(rows, columns).clone()
        tensors[f"{name}.weight_scale_inv"] = (1 + torch.rand(rows // BLOCK, columns // BLOCK)) / 8192
    settings = {"quant_method": "fp8", "weight_block_size": [BLOCK, BLOCK]}
    save_model("fp8", tensors, {"dtype": "bfloat16", "quantization_config": settings})


def fp8(target: str) -> None:
    tensors = load_file("fp8/model.safetensors")
    for name in [name for name in tensors if name.endswith(".weight")]:
        scales = tensors.pop(f"{name}_scale_inv")
        blocks = tensors[name].float().view(scales.shape[0], BLOCK, scales.shape[1], BLOCK)
        tensors[name] = (blocks * scales[:, None, :, None]).bfloat16().view(tensors[name].shape)
    save_file(tensors, target)


def make_gptq(layers: str) -> None:
    tensors = {}
    for name, (rows, columns) in linear_layers(2 * int(layers)).items():
        tensors[f"{name}.qweight"] = torch.randint(-(2**31), 2**31, (columns // 8, rows), dtype=torch.int32)
        tensors[f"{name}.qzeros"] = torch.full((columns // BLOCK, rows // 8), 0x77777777, dtype=torch.int32)
        tensors[f"{name}.scales"] = ((1 + torch.rand(columns // BLOCK, rows)) / 256).half()
        tensors[f"{name}.g_idx"] = torch.arange(columns, dtype=torch.int32) // BLOCK
    settings = {"quant_method": "gptq", "bits": 4, "group_size": BLOCK, "sym": True}
    save_model("gptq", tensors, {"dtype": "float16", "quantization_config": settings})


def gptq(target: str) -> None:
    tensors = load_file("gptq/model.safetensors")
    shifts = torch.arange(0, 32, 4, dtype=torch.int32)
    for name in [name.removesuffix("qweight") for name in tensors if name.endswith("qweight")]:
        words, zeros, scales, groups = (tensors.pop(name + part) for part in ("qweight", "qzeros", "scales", "g_idx"))
        codes = (words[:, None] >> shifts[:, None] & 15).to(torch.int8).flatten(0, 1)
        zeros = (zeros[..., None] >> shifts & 15).to(torch.int8).flatten(1) + 1
        tensors[f"{name}weight"] = ((codes - zeros[groups]) * scales[groups]).T.contiguous()
    save_file(tensors, target)


def make_lora(layers: str) -> None:
    count, tokens = max(int(layers) // 2, 1), 256
    values = (0.02 * torch.randn(INNER * WIDTH)).bfloat16()
    shapes: dict[str, tuple[int, ...]] = {"model.embed_tokens": (tokens, WIDTH), "lm_head": (tokens, WIDTH)}
    shapes |= linear_layers(count) | {"model.norm": (WIDTH,)}
    for layer in range(count):
        shapes |= {f"model.layers.{layer}.{name}_layernorm": (WIDTH,) for name in ("input", "post_attention")}
    tensors = {
        f"{name}.weight": values[: torch.Size(shape).numel()].view(shape).clone() for name, shape in shapes.items()
    }
    sizes = {"hidden_size": WIDTH, "intermediate_size": INNER, "num_hidden_layers": count, "vocab_size": tokens}
    save_model("base", tensors, {"model_type": "llama", "dtype": "bfloat16"} | sizes)

    factors = {}
    for name, (rows, columns) in linear_layers(count).items():
        factors[f"base_model.model.{name}.lora_A.weight"] = 0.02 * torch.randn(RANK, columns)
        factors[f"base_model.model.{name}.lora_B.weight"] = 0.02 * torch.randn(rows, RANK)
    config = {"peft_type": "LORA", "r": RANK, "lora_alpha": 2 * RANK, "target_modules": list(LINEAR)}
    save_model("adapter", factors, config, "adapter_")


def merge(target: str) -> None:
    tensors, factors = load_file("base/model.safetensors"), load_file("adapter/adapter_model.safetensors")
    for name in [name for name in factors if "lora_A" in name]:
        weight = name.removeprefix("base_model.model.").replace(".lora_A", "")
        up, down = factors[name.replace("lora_A", "lora_B")], factors[name]
        tensors[weight] = (tensors[weight].float() + 2 * up @ down).bfloat16()
    save_file(tensors, target)


def merge_with_peft(target: str) -> None:
    from peft import PeftModel  # type: ignore[import-not-found, unused-ignore]
    from transformers import AutoModelForCausalLM

    model = PeftModel.from_pretrained(AutoModelForCausalLM.from_pretrained("base"), "adapter")
    model.merge_and_unload().save_pretrained("merged")
    Path("merged/model.safetensors").rename(target)


if __name__ == "__main__":
    torch.manual_seed(0)
    globals()[sys.argv[1]](*sys.argv[2:])
