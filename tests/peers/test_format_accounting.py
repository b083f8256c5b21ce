"""Variants, external data and GGUF's keys and blocks, as the real packages write and read them."""

import inspect
import json
import os
from pathlib import Path

import gguf
import numpy as np
import onnx
import pytest
import torch
from helpers import hash_of, hashes, tensorctl
from safetensors.torch import save_file


def refusal(path, *options):
    return tensorctl("convert", path, "out.tckpt", "--strict", *options, status=2).stderr


def test_a_sharded_variant_opens_and_its_index_is_not_copied_without_it():
    import transformers

    config = transformers.BertConfig(
        vocab_size=50, hidden_size=8, num_hidden_layers=1, num_attention_heads=1, intermediate_size=8
    )
    main, averaged = transformers.BertModel(config), transformers.BertModel(config)
    averaged.save_pretrained("model", variant="ema", max_shard_size="17KB")
    assert Path("model/model.safetensors.index.ema.json").exists()
    assert hashes("model") == {name: hash_of(tensor) for name, tensor in averaged.state_dict().items()}

    main.save_pretrained("model", max_shard_size="17KB")
    assert hashes("model") == {name: hash_of(tensor) for name, tensor in main.state_dict().items()}
    assert "index.ema.json" in tensorctl("convert", "model", "copy/").stderr
    assert sorted(os.listdir("copy")) == ["config.json", "model.safetensors"]


def test_an_index_may_hold_what_pythons_json_writes():
    name = 'NaN \\" Infinity'
    save_file({name: torch.ones(2)}, "part.safetensors")
    metadata = {"loss": float("nan"), "bounds": [float("-inf"), float("inf")]}
    Path("a.index.json").write_text(json.dumps({"metadata": metadata, "weight_map": {name: "part.safetensors"}}))
    assert hashes("a.index.json") == {name: hash_of(torch.ones(2))}


def save_onnx(path, values, location="weights.bin"):
    """onnx appends to a data file that is there, which is how models come to share one."""
    graph = onnx.helper.make_graph([], "g", [], [], [onnx.numpy_helper.from_array(values.numpy(), "w")])
    onnx.external_data_helper.set_external_data(graph.initializer[0], location)
    onnx.save(onnx.helper.make_model(graph), path)


def test_a_data_file_may_hold_the_tensors_of_other_models_and_nothing_else():
    first, second = torch.randn(300), torch.randn(500)
    save_onnx("first.onnx", first)
    save_onnx("second.onnx", second)
    assert Path("weights.bin").stat().st_size == 3200
    for name, values in (("first", first), ("second", second)):
        assert hashes(f"{name}.onnx") == {"w": hash_of(values)}
        tensorctl("convert", f"{name}.onnx", f"{name}.tckpt", "--strict")
    os.remove("first.onnx")
    assert "weights.bin: 1200 bytes that no tensor refers to, at byte 0" in refusal("second.onnx")


def test_a_location_may_step_into_a_folder_and_back():
    save_onnx("a.onnx", torch.arange(4.0))
    model = onnx.load("a.onnx", load_external_data=False)
    (location,) = (entry for entry in model.graph.initializer[0].external_data if entry.key == "location")
    location.value = "sub/../weights.bin"
    Path("a.onnx").write_bytes(model.SerializeToString())
    assert hashes("a.onnx") == {"w": hash_of(torch.arange(4.0))}


def test_values_that_onnx_passes_over_are_unread():
    tensor = onnx.numpy_helper.from_array(np.ones(2, np.float32), "w")
    tensor.float_data.extend([2, 3])
    assert onnx.numpy_helper.to_array(tensor).tolist() == [1, 1]
    onnx.save_tensor(tensor, "w.pb")
    assert 'a second set of values of "w"' in refusal("w.pb")


def test_a_sequence_is_called_one_and_no_tensor_is():
    ones = np.ones(2, np.float32)
    from_list = onnx.numpy_helper.from_list
    for value in (from_list([ones], "a"), from_list([[ones]]), from_list([], "a", onnx.SequenceProto.TENSOR)):
        Path("a.pb").write_bytes(value.SerializeToString())
        assert "ONNX sequence" in refusal("a.pb")
    Path("a.pb").write_bytes(onnx.numpy_helper.from_optional(ones, "a").SerializeToString())
    assert "optional value" in refusal("a.pb")
    onnx.save_tensor(onnx.TensorProto(data_type=onnx.TensorProto.INT8, int32_data=[16]), "a.pb")
    assert hashes("a.pb") == {"tensor": hash_of(torch.tensor(16, dtype=torch.int8))}


def finish(writer):
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def fields(path):
    found = gguf.GGUFReader(path).fields
    return {key: (field.types, field.contents()) for key, field in found.items() if not key.startswith("GGUF.")}


def test_set_gives_each_key_the_type_that_the_gguf_package_gives_it():
    finish(gguf.GGUFWriter("bare.gguf", "llama"))
    writer = gguf.GGUFWriter("theirs.gguf", "llama")
    samples = {"int": 64, "float": 0.25, "bool": True, "int | Sequence[int]": 64, "Sequence[float]": [0.5, 1.5]}
    for name, add in inspect.getmembers(writer, inspect.ismethod):
        types = [parameter.annotation for parameter in inspect.signature(add).parameters.values()]
        if name.startswith("add_") and len(types) == 1 and types[0] in samples:
            add(samples[types[0]])
    writer.add_tags(["a", "b c"])
    finish(writer)
    expected = fields("theirs.gguf")
    assert len(expected) > 150
    settings = [word for key, (_, value) in expected.items() for word in ("--set", f" {key} ={value}")]
    tensorctl("convert", "bare.gguf", "ours.gguf", "--strict", *settings)
    assert fields("ours.gguf") == expected


def test_set_takes_a_type_for_any_key():
    finish(gguf.GGUFWriter("bare.gguf", "llama"))
    writer = gguf.GGUFWriter("theirs.gguf", "llama")
    writer.add_int16("my.count", -3)
    writer.add_float64("my.rate", 0.1)
    writer.add_array("my.sizes", [1, 2])
    writer.add_string("my.text", "5")
    writer.add_string("my:other", "6")
    finish(writer)
    settings = ["my.count:i16=-3", "my.rate : f64 = 0.1", "my.sizes:i32[]=1,2", "my.text=5", "my:other=6"]
    tensorctl("convert", "bare.gguf", "ours.gguf", *(word for each in settings for word in ("--set", each)))
    assert fields("ours.gguf") == fields("theirs.gguf")
    for setting, words in (("my.count:u8=256", "type u8"), ("llama.block_count=many", "defines that key as u32")):
        assert words in tensorctl("convert", "bare.gguf", "bad.gguf", "--set", setting, status=2).stderr


def test_a_key_of_the_wrong_type_is_copied_as_it_is_until_it_is_set():
    writer = gguf.GGUFWriter("wrong.gguf", "llama")
    writer.add_string("llama.rope.freq_base", "500000")
    finish(writer)
    tensorctl("convert", "wrong.gguf", "copy.gguf")
    assert fields("copy.gguf") == fields("wrong.gguf")
    tensorctl("convert", "wrong.gguf", "right.gguf", "--set", "llama.rope.freq_base=500000")
    assert fields("right.gguf")["llama.rope.freq_base"] == ([gguf.GGUFValueType.FLOAT32], 500000)


def test_a_cast_leaves_what_llama_cpp_needs_in_f32():
    kept = {"blk.0.attn_q.bias": (4,), "blk.0.ffn_gate_inp.weight": (2, 4), "blk.0.ssm_a": (2, 4)}
    kept |= {"blk.0.attn_q_norm.weight": (2, 4), "position_embd.weight": (2, 4), "blk.0.time_mix_lerp_k.weight": (1, 4)}
    cast = {"token_embd.weight": (2, 4), "blk.0.ffn_gate.weight": (2, 4), "blk.0.ffn_up.weight.lora_a": (2, 4)}
    writer = gguf.GGUFWriter("f32.gguf", "llama")
    for name, shape in (kept | cast).items():
        writer.add_tensor(name, np.ones(shape, np.float32))
    finish(writer)
    assert "llama.cpp needs" in tensorctl("convert", "f32.gguf", "f16.gguf", "--cast", "f16").stderr
    found = {tensor.name: tensor.tensor_type.name for tensor in gguf.GGUFReader("f16.gguf").tensors}
    assert found == dict.fromkeys(kept, "F32") | dict.fromkeys(cast, "F16")


@pytest.mark.parametrize("order", [("blocks", "plain"), ("plain", "blocks")])
def test_blocks_of_another_size_than_ggmls_are_refused(order, monkeypatch):
    kind = gguf.GGMLQuantizationType.Q8_1
    monkeypatch.setitem(gguf.GGML_QUANT_SIZES, kind, (32, 40))
    writer = gguf.GGUFWriter("a.gguf", "llama")
    for name in order:
        if name == "blocks":
            writer.add_tensor(name, np.ones((16, 40), np.uint8), raw_dtype=kind)
        else:
            writer.add_tensor(name, np.ones(3, np.float32))
    finish(writer)
    assert "takes 576 bytes in ggml, but the file gives it 640" in tensorctl("inspect", "a.gguf", status=2).stderr


def test_q2_0_dequantizes_as_ggml_defines_it():
    """An f16 scale and 64 codes of two bits, from the low bits up, for -1, 0, 1 and 2."""
    random = np.random.default_rng(0)
    scales, codes = random.normal(size=(6, 1)).astype(np.float16), random.integers(4, size=(6, 64), dtype=np.uint8)
    quants = (codes.reshape(6, 16, 4) << np.uint8([0, 2, 4, 6])).sum(axis=2, dtype=np.uint8)
    # The gguf package lacks the type, so the blocks go in as bytes under its number.
    writer = gguf.GGUFWriter("a.gguf", "llama")
    writer.add_tensor("w", np.hstack([scales.view(np.uint8), quants]).view(np.int8), raw_shape=(3, 128), raw_dtype=42)
    finish(writer)
    tensorctl("convert", "a.gguf", "f32.gguf", "--cast", "f32", "--strict")
    expected = (codes.astype(np.float32) - 1) * scales.astype(np.float32)
    assert hashes("f32.gguf") == {"w": hash_of(torch.from_numpy(expected))}
