import filecmp
import os

import numpy as np
import onnx
import onnxruntime
import pytest
import torch
import xxhash
from helpers import ROOT, hashes, peak_mib, report, tensorctl
from onnx import TensorProto, helper, numpy_helper
from safetensors.torch import save_file

SAMPLE = ROOT / "testdata/onnx/everything.onnx"


def run(path, **inputs):
    return onnxruntime.InferenceSession(str(path), providers=["CPUExecutionProvider"]).run(None, inputs)[0]


def there_and_back(source, target, *options):
    tensorctl("convert", source, "between.tckpt", "--force", *options)
    tensorctl("convert", "between.tckpt", target, "--strict", "--check")
    onnx.checker.check_model(target)


@pytest.mark.parametrize("options", [["--compress", "fast"], ["--store-as", "f16"], ["--rename", "^=new/"]])
def test_a_graph_still_runs(options):
    there_and_back(SAMPLE, "a.onnx", *options)
    for flag in (False, True):
        inputs = {"x": np.array([[1, -2], [3, 4]], np.float32), "flag": np.array(flag)}
        assert np.array_equal(run("a.onnx", **inputs), run(SAMPLE, **inputs))
    if "--rename" in options:
        graph = onnx.load("a.onnx").graph
        assert graph.initializer[0].name == graph.value_info[0].name == "new/weight"
        assert graph.node[-1].attribute[0].g.value_info[0].name == "new/w"


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_every_element_type_in_raw_and_typed_fields():
    tensors, expected = [], {}
    for name, number in TensorProto.DataType.items():
        if number in (TensorProto.UNDEFINED, TensorProto.STRING):
            continue
        values = np.array([1, 1, 0.5, 1, 2, 1, 1]).astype(helper.tensor_dtype_to_np_dtype(number))
        raw = numpy_helper.from_array(values, f"raw {name}")
        tensors += [raw, helper.make_tensor(f"typed {name}", number, [7], values)]
        expected |= dict.fromkeys([raw.name, f"typed {name}"], xxhash.xxh3_128_hexdigest(raw.raw_data))
    onnx.save(helper.make_model(helper.make_graph([], "g", [], [], tensors)), "a.onnx")
    assert hashes("a.onnx") == expected
    there_and_back("a.onnx", "b.onnx")
    written = onnx.load("b.onnx").graph.initializer
    assert [tensor.data_type for tensor in written] == [tensor.data_type for tensor in tensors]
    assert {tensor.name: xxhash.xxh3_128_hexdigest(tensor.raw_data) for tensor in written} == expected


def test_more_external_files_than_can_stay_open():
    tensors = [numpy_helper.from_array(np.full(3, index), f"w{index}") for index in range(300)]
    model = helper.make_model(helper.make_graph([], "g", [], [], tensors))
    onnx.save(model, "inline.onnx")
    onnx.save(model, "a.onnx", save_as_external_data=True, all_tensors_to_one_file=False, size_threshold=0)
    there_and_back("a.onnx", "b.onnx")
    assert filecmp.cmp("b.onnx", "inline.onnx", shallow=False)


def test_bare_tensors_pass_the_checker():
    save_file({"w": torch.arange(6.0).reshape(2, 3), "f8": torch.ones(2).to(torch.float8_e4m3fn)}, "a.safetensors")
    there_and_back("a.safetensors", "a.onnx")
    tensors = {tensor.name: numpy_helper.to_array(tensor) for tensor in onnx.load("a.onnx").graph.initializer}
    assert tensors["w"].tolist() == [[0, 1, 2], [3, 4, 5]]


def test_diff_names_nodes_attributes_and_edges_in_any_order():
    model = onnx.load(SAMPLE)
    model.graph.node.reverse()
    onnx.save(model, "reversed.onnx")
    tensorctl("diff", SAMPLE, "reversed.onnx")
    nodes = {node.output[0]: node for node in model.graph.node}
    nodes["scaled"].attribute[0].f = 0.5
    nodes["mixed"].input[0] = "product"
    model.graph.node.remove(nodes["sum"])
    model.graph.node.append(helper.make_node("Relu", ["y"], ["z"]))
    onnx.save(model, "changed.onnx")
    said = tensorctl("diff", SAMPLE, "changed.onnx", status=1).stdout
    for change in (
        'changed node "scaled" attribute "alpha"',
        'changed node "mixed" inputs',
        'removed node "sum"',
        'added node "z"',
    ):
        assert change in said


@pytest.mark.large
def test_minilm_gives_the_same_embeddings():
    from huggingface_hub import hf_hub_download
    from tokenizers import Tokenizer

    source = hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")
    tokenizer = Tokenizer.from_file(hf_hub_download("Xenova/all-MiniLM-L6-v2", "tokenizer.json"))
    texts = tokenizer.encode_batch(
        ["A checkpoint keeps its graph.", "Rain is expected tomorrow, mostly in the north.", "x"]
    )
    mask = np.array([text.attention_mask for text in texts])
    inputs = {"input_ids": np.array([text.ids for text in texts]), "attention_mask": mask, "token_type_ids": 0 * mask}

    def embeddings(path):
        pooled = (run(path, **inputs) * mask[..., None]).sum(1, dtype=np.float64)
        return pooled / np.linalg.norm(pooled, axis=1, keepdims=True)

    there_and_back(source, "same.onnx", "--compress", "fast")
    assert np.array_equal(run("same.onnx", **inputs), run(source, **inputs))
    assert filecmp.cmp("same.onnx", source, shallow=False)
    there_and_back(source, "half.onnx", "--store-as", "f16")
    assert os.path.getsize("between.tckpt") < 0.52 * os.path.getsize(source)
    cosine = (embeddings("half.onnx") * embeddings(source)).sum(1).min()
    print(f"least cosine: {cosine}")
    assert cosine > 0.9999


@pytest.mark.large
def test_a_model_over_2_gib_gets_external_data_and_runs():
    rows = 300_000
    nodes = [helper.make_node("Gather", [name, "row"], [f"{name}_row"]) for name in "ab"]
    nodes.append(helper.make_node("Add", ["a_row", "b_row"], ["sum"]))
    ends = [
        [helper.make_tensor_value_info("row", TensorProto.INT64, [])],
        [helper.make_tensor_value_info("sum", TensorProto.FLOAT, [1024])],
    ]
    graph = helper.make_graph(nodes, "g", *ends)
    for name in "ab":
        np.arange(rows, dtype=np.float32).repeat(1024).tofile(name)
        tensor = graph.initializer.add(name=name, data_type=TensorProto.FLOAT, dims=[rows, 1024], data_location=1)
        tensor.external_data.add(key="location", value=name)
    onnx.save(helper.make_model(graph, ir_version=10, opset_imports=[helper.make_opsetid("", 21)]), "a.onnx")
    assert peak_mib("convert", "a.onnx", "b.onnx", "--no-sync") < 256
    onnx.checker.check_model("b.onnx")
    for tensor in onnx.load("b.onnx", load_external_data=False).graph.initializer:
        assert onnx.external_data_helper.ExternalDataInfo(tensor).offset % 65536 == 0
    assert run("b.onnx", row=np.array(rows - 1)).tolist() == [2 * (rows - 1)] * 1024
    assert report("diff", "a.onnx", "b.onnx")["equal"]
    for name in ("a", "b", "b.onnx.data"):
        os.remove(name)
