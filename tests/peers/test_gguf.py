from pathlib import Path

import gguf
import numpy as np
import pytest
import torch
from helpers import ROOT, report, tensorctl
from safetensors.numpy import load_file
from safetensors.torch import save_file

TYPES = "q4_0 q4_1 q5_0 q5_1 q8_0 q2_k q3_k q4_k q5_k q6_k iq4_nl iq4_xs tq1_0 tq2_0 mxfp4"


def write(path, tensors):
    writer = gguf.GGUFWriter(path, "example")
    for name, (raw, kind) in tensors.items():
        writer.add_tensor(name, raw, raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_random_blocks_dequantize_to_the_same_bits():
    random = np.random.default_rng(1)
    tensors = {}
    for name in TYPES.split():
        kind = gguf.GGMLQuantizationType[name.upper()]
        tensors[name] = random.integers(256, size=(700, 3 * gguf.GGML_QUANT_SIZES[kind][1]), dtype=np.uint8), kind
    write("a.gguf", tensors)
    tensorctl("convert", "a.gguf", "a.safetensors", "--cast", "f32")
    for name, found in load_file("a.safetensors").items():
        expected = gguf.dequantize(*tensors[name])
        assert np.array_equal(np.isnan(found), np.isnan(expected)), name
        assert found[~np.isnan(found)].tobytes() == expected[~np.isnan(expected)].tobytes(), name


def test_diff_and_statistics_measure_what_quantization_cost():
    weights = np.random.default_rng(2).normal(0, 0.02, (64, 256)).astype(np.float32)
    kind = gguf.GGMLQuantizationType.Q4_0
    blocks = gguf.quantize(weights, kind)
    rounded = gguf.dequantize(blocks, kind).astype(np.float64)
    write("f32.gguf", {"w": (weights, None)})
    write("q4.gguf", {"w": (blocks, kind)})
    [change] = report("diff", "q4.gguf", "f32.gguf", "--atol", "0", status=1)["tensors"]
    assert change["max_abs"] == pytest.approx(np.abs(rounded - weights).max())
    assert change["relative_l2"] == pytest.approx(np.linalg.norm(rounded - weights) / np.linalg.norm(weights))
    [tensor] = report("inspect", "q4.gguf", "--stats")["tensors"]
    assert (tensor["stats"]["min"], tensor["stats"]["max"]) == (rounded.min(), rounded.max())


def test_the_package_reads_a_state_dict():
    tensors = {"w": torch.arange(6.0).reshape(2, 3), "half": torch.ones(5, dtype=torch.float16)}
    save_file(tensors, "a.safetensors", {"note": "kept"})
    tensorctl("convert", "a.safetensors", "a.gguf", "--strict", "--set", "general.architecture=example")
    reader = gguf.GGUFReader("a.gguf")
    assert [reader.fields[key].contents() for key in ("note", "general.architecture")] == ["kept", "example"]
    assert {each.name: each.data.tolist() for each in reader.tensors} == {
        name: each.tolist() for name, each in tensors.items()
    }


def test_the_package_reads_each_part_of_a_split():
    source = ROOT / "testdata/gguf/plain.gguf"
    tensorctl("convert", source, "a.gguf", "--shard-size", "1", "--check")
    parts = [gguf.GGUFReader(path) for path in sorted(Path().glob("a-*-of-00003.gguf"))]
    assert [part.fields["split.no"].contents() for part in parts] == [0, 1, 2]
    found = [(tensor.name, tensor.data.tolist()) for part in parts for tensor in part.tensors]
    assert found == [(tensor.name, tensor.data.tolist()) for tensor in gguf.GGUFReader(source).tensors]
