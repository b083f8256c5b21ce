"""Models of one layer in each scheme, with random codes, and the weights that they stand for by plain torch."""

import json
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import save_file

FP4 = torch.tensor([0, 0.5, 1, 1.5, 2, 3, 4, 6, -0.0, -0.5, -1, -1.5, -2, -3, -4, -6])


@dataclass
class Model:
    config: dict | None
    parts: dict
    weight: torch.Tensor
    name: str = "proj.weight"
    metadata: dict = field(default_factory=dict)

    def save(self, folder="quantized"):
        Path(folder).mkdir()
        tensors = {f"proj.{name}": part.contiguous() for name, part in self.parts.items()}
        save_file(tensors | {"norm.weight": torch.ones(8).bfloat16()}, f"{folder}/model.safetensors", self.metadata)
        config = {"dtype": "bfloat16"} | ({"quantization_config": self.config} if self.config else {})
        if self.config and "quant_method" not in self.config:
            config["quantization"] = self.config
        Path(folder, "config.json").write_text(json.dumps(config))


def packed(fields, bits, dtype=torch.int32):
    """Each row as a little-endian bit stream."""
    stream = (fields.to(torch.uint8).numpy()[..., None] >> np.arange(bits, dtype="u1") & 1).reshape(
        *fields.shape[:-1], -1
    )
    padding = [(0, 0)] * (stream.ndim - 1) + [(0, -stream.shape[-1] % (8 * dtype.itemsize))]
    return torch.from_numpy(
        np.ascontiguousarray(np.packbits(np.pad(stream, padding), axis=-1, bitorder="little"))
    ).view(dtype)


def spread(grid, shape, block_rows, block_columns):
    blocks = grid.float().repeat_interleave(block_rows, -2).repeat_interleave(block_columns, -1)
    return blocks[..., : shape[-2], : shape[-1]]


def scales(*shape, dtype=torch.float32):
    return (torch.rand(shape) / 50 + 0.001).to(dtype)


def bytes_of(described):
    return torch.tensor(list(json.dumps(described).encode()), dtype=torch.uint8)


def fp8_blocks(rows, columns, experts=()):
    codes = (100 * torch.randn(*experts, rows, columns)).clamp(-448, 448).to(torch.float8_e4m3fn)
    scale = scales(*experts, -(-rows // 128), -(-columns // 128))
    config = {"quant_method": "fp8", "weight_block_size": [128, 128]}
    weight = codes.float() * spread(scale, codes.shape, 128, 128)
    if experts:
        return Model(config, {"up": codes, "up_scale_inv": scale}, weight, "proj.up")
    return Model(config, {"weight": codes, "weight_scale_inv": scale}, weight)


def fp8_rows(rows, columns):
    codes, scale = torch.randn(rows, columns).to(torch.float8_e4m3fn), scales(rows, 1)
    parts = {"weight": codes, "weight_scale": scale, "input_scale": torch.tensor(1.0)}
    return Model({"quant_method": "fbgemm_fp8"}, parts, codes.float() * scale)


def comfyui(rows, columns):
    codes, scale = torch.randn(rows, columns).to(torch.float8_e5m2), scales()
    parts = {"weight": codes, "weight_scale": scale, "comfy_quant": bytes_of({"format": "float8_e5m2"})}
    return Model(None, parts, codes.float() * scale)


def compressed_config(form, **weights):
    group = {"targets": ["Linear"], "weights": weights}
    return {"quant_method": "compressed-tensors", "format": form, "config_groups": {"group_0": group}}


def compressed_integers(rows, columns, bits=4):
    codes, zeros = torch.randint(1 << bits, (rows, columns)), torch.randint(1 << bits, (rows, columns // 32))
    scale = scales(rows, columns // 32, dtype=torch.bfloat16)
    parts = {
        "weight_packed": packed(codes, bits),
        "weight_scale": scale,
        "weight_zero_point": packed(zeros.T, bits).T,
        "weight_shape": torch.tensor([rows, columns]),
    }
    config = compressed_config("pack-quantized", num_bits=bits, symmetric=False, strategy="group", group_size=32)
    return Model(config, parts, (codes - spread(zeros, codes.shape, 1, 32)) * spread(scale, codes.shape, 1, 32))


def nvfp4(rows, columns, is_modelopt=False):
    codes, scale = torch.randint(16, (rows, columns)), (torch.rand(rows, columns // 16) * 400).to(torch.float8_e4m3fn)
    nibbles, blocks, whole = packed(codes, 4, torch.uint8), spread(scale, codes.shape, 1, 16), scales(1)
    if is_modelopt:
        parts = {"weight": nibbles, "weight_scale": scale, "weight_scale_2": whole[0]}
        return Model({"quant_method": "modelopt", "quant_algo": "NVFP4"}, parts, FP4[codes] * (blocks * whole))
    config = compressed_config("nvfp4-pack-quantized", num_bits=4, type="float", strategy="tensor_group", group_size=16)
    parts = {"weight_packed": nibbles, "weight_scale": scale, "weight_global_scale": 1 / whole}
    return Model(config, parts, FP4[codes] * (blocks / (1 / whole)))


def gptq(rows, columns, bits=4, is_reordered=False):
    codes, zeros = torch.randint(1 << bits, (rows, columns)), torch.randint(1, 1 << bits, (columns // 32, rows))
    scale = scales(columns // 32, rows, dtype=torch.float16)
    groups = (torch.randperm(columns) if is_reordered else torch.arange(columns)) // 32
    parts = {
        "qweight": packed(codes, bits).T,
        "qzeros": packed(zeros - 1, bits),
        "scales": scale,
        "g_idx": groups.int(),
    }
    config = {"quant_method": "gptq", "bits": bits, "group_size": 32, "desc_act": is_reordered}
    return Model(config, parts, (codes - zeros[groups].T) * scale[groups].T.float())


def awq(rows, columns):
    codes, zeros = torch.randint(16, (columns, rows)), torch.randint(16, (columns // 32, rows))
    scale = scales(columns // 32, rows, dtype=torch.float16)
    order = torch.arange(rows).reshape(-1, 8)[:, [0, 2, 4, 6, 1, 3, 5, 7]].flatten()
    parts = {"qweight": packed(codes[:, order], 4), "qzeros": packed(zeros[:, order], 4), "scales": scale}
    weight = (codes - spread(zeros, codes.shape, 32, 1)) * spread(scale, codes.shape, 32, 1)
    return Model({"quant_method": "awq", "bits": 4, "group_size": 32, "version": "GEMM"}, parts, weight.T)


def mxfp4(rows, columns):
    codes, exponents = torch.randint(16, (3, rows, columns)), torch.randint(118, 128, (3, rows, columns // 32))
    parts = {"up_blocks": packed(codes, 4, torch.uint8).reshape(3, rows, -1, 16), "up_scales": exponents.byte()}
    weight = FP4[codes] * spread(2.0 ** (exponents - 127), codes.shape, 1, 32)
    return Model({"quant_method": "mxfp4"}, parts, weight.transpose(1, 2), "proj.up")


def mlx(rows, columns, bits=5):
    codes = torch.randint(1 << bits, (rows, columns))
    scale, bias = (scales(rows, columns // 32, dtype=torch.float16) for _ in range(2))
    parts = {"weight": packed(codes, bits, torch.uint32), "scales": scale, "biases": bias}
    weight = codes * spread(scale, codes.shape, 1, 32) + spread(bias, codes.shape, 1, 32)
    return Model({"bits": bits, "group_size": 32}, parts, weight)


def bitsandbytes_4(rows, columns):
    rows, columns = rows - 1, columns - 1
    count = rows * columns
    blocks = -(-count // 64)
    codes, maxima = torch.randint(16, (count + 1,)), torch.randint(256, (blocks,))
    table, nested_table, nested = torch.randn(16), torch.randn(256), scales(-(-blocks // 256))
    state = {"shape": [rows, columns], "blocksize": 64, "nested_blocksize": 256, "nested_offset": 0.25}
    parts = {
        "weight": (codes[::2] * 16 + codes[1::2]).byte()[:, None],
        "weight.absmax": maxima.byte(),
        "weight.quant_map": table,
        "weight.nested_absmax": nested,
        "weight.nested_quant_map": nested_table,
        "weight.quant_state.bitsandbytes__nf4": bytes_of(state),
    }
    scale = nested_table[maxima] * nested.repeat_interleave(256)[:blocks] + 0.25
    weight = table[codes[:count]] * scale.repeat_interleave(64)[:count]
    return Model({"quant_method": "bitsandbytes"}, parts, weight.reshape(rows, columns))


def bitsandbytes_8(rows, columns):
    codes, scale = torch.randint(-128, 128, (rows, columns), dtype=torch.int8), scales(rows)
    parts = {"weight": codes, "SCB": scale, "weight_format": torch.tensor(0, dtype=torch.uint8)}
    return Model({"quant_method": "bitsandbytes"}, parts, codes * scale[:, None] * (1 / 127))


SCHEMES = {
    "fp8 blocks": fp8_blocks,
    "fp8 experts": lambda rows, columns: fp8_blocks(rows, columns, (2,)),
    "fp8 rows": fp8_rows,
    "comfyui": comfyui,
    "compressed int4": compressed_integers,
    "compressed int3": lambda rows, columns: compressed_integers(rows, columns, 3),
    "compressed nvfp4": nvfp4,
    "modelopt nvfp4": lambda rows, columns: nvfp4(rows, columns, True),
    "gptq": gptq,
    "gptq 2 bits": lambda rows, columns: gptq(rows, columns, 2),
    "gptq 3 bits reordered": lambda rows, columns: gptq(rows, columns, 3, True),
    "gptq 8 bits": lambda rows, columns: gptq(rows, columns, 8),
    "awq": awq,
    "mxfp4": mxfp4,
    "mlx": mlx,
    "bitsandbytes 4": bitsandbytes_4,
    "bitsandbytes 8": bitsandbytes_8,
}
