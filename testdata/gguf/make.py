"""Writes the files in this folder. They were made with gguf 0.19.0."""

from pathlib import Path

import gguf
import numpy as np

HERE = Path(__file__).resolve().parent
BLOCK_TYPES = "q4_0 q4_1 q5_0 q5_1 q8_0 q2_k q3_k q4_k q5_k q6_k iq4_nl iq4_xs tq1_0 tq2_0 mxfp4"


def finish(writer: gguf.GGUFWriter) -> None:
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def plain(name: str, **options: object) -> None:
    writer = gguf.GGUFWriter(HERE / name, "example", **options)
    writer.add_custom_alignment(64)
    writer.add_int8("i8", -128)
    writer.add_uint16("u16", 65535)
    writer.add_uint64("u64", 2**64 - 1)
    writer.add_float32("f32", 0.1)
    writer.add_float64("f64", 0.1)
    writer.add_bool("bool", True)
    writer.add_array("tokens", [b"a", b"\0", b"\xff"])
    writer.add_array("nested", [[1, 2], [3]])
    writer.add_tensor("f32", np.arange(6, dtype=np.float32).reshape(2, 3))
    writer.add_tensor("f16", np.arange(3, dtype=np.float16))
    writer.add_tensor("i64", np.array([-2, 5]))
    finish(writer)


def blocks() -> None:
    """Random blocks, each type beside the values that the gguf package makes of it."""
    random = np.random.default_rng(0)
    writer = gguf.GGUFWriter(HERE / "blocks.gguf", "example")
    for name in BLOCK_TYPES.split():
        kind = gguf.GGMLQuantizationType[name.upper()]
        values = np.array([np.nan])
        while not np.isfinite(values).all():
            raw = random.integers(256, size=(2, gguf.GGML_QUANT_SIZES[kind][1]), dtype=np.uint8)
            with np.errstate(all="ignore"):
                values = gguf.dequantize(raw, kind)
        writer.add_tensor(name, raw, raw_dtype=kind)
        writer.add_tensor(f"{name}.values", values)
    finish(writer)


plain("plain.gguf")
plain("big_endian.gguf", endianess=gguf.GGUFEndian.BIG)
plain("split.gguf", split_max_tensors=2)
blocks()
