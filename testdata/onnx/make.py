"""Writes the files in this folder. They were made with onnx 1.24.0."""

from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

HERE = Path(__file__).resolve().parent
OPSETS = [helper.make_opsetid("", 21)]


def counting(name: str, *shape: int, start: float = 0) -> TensorProto:
    return numpy_helper.from_array((start + np.arange(np.prod(shape))).astype(np.float32).reshape(shape), name)


def floats(name: str, *shape: int | str) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(name, TensorProto.FLOAT, shape)


def branch(name: str, start: float) -> onnx.GraphProto:
    nodes = [helper.make_node("Add", ["scaled", "w"], [f"{name}_out"])]
    outputs = [floats(f"{name}_out", "n", 3)]
    return helper.make_graph(nodes, name, [], outputs, [counting("w", 3, start=start)], value_info=[floats("w", 3)])


def everything() -> onnx.ModelProto:
    """Tensors in every place that a runtime looks, two of them under one name."""
    alpha = helper.make_node("LeakyRelu", ["product"], ["out"])
    alpha.attribute.append(helper.make_attribute_ref("alpha", onnx.AttributeProto.FLOAT))
    body = [
        helper.make_node("Constant", [], ["gain"], value=counting("", 3, start=30)),
        helper.make_node("Mul", ["in", "gain"], ["product"]),
        alpha,
    ]
    defaults = [helper.make_attribute("alpha", 0.25)]
    scale = helper.make_function("local", "Scale", ["in"], ["out"], body, OPSETS, attribute_protos=defaults)
    nodes = [
        helper.make_node("MatMul", ["x", "weight"], ["product"], name="first", doc_string="a note"),
        helper.make_node("Constant", [], ["bias"], value=counting("bias", 3, start=40)),
        helper.make_node("Sum", ["product", "bias", "flat"], ["sum"]),
        helper.make_node("MatMul", ["sum", "coordinates"], ["mixed"]),
        helper.make_node("Clip", ["mixed", "", "limit"], ["clipped"]),
        helper.make_node("Scale", ["clipped"], ["scaled"], domain="local", alpha=0.0),
        helper.make_node("If", ["flag"], ["y"], then_branch=branch("then", 10), else_branch=branch("else", 20)),
    ]
    sparse = [
        helper.make_sparse_tensor(counting("flat", 2, start=1), numpy_helper.from_array(np.array([1, 2])), [1, 3]),
        helper.make_sparse_tensor(
            counting("coordinates", 3, start=1), numpy_helper.from_array(np.array([[0, 1], [1, 0], [2, 2]])), [3, 3]
        ),
    ]
    inputs = [floats("x", "n", 2), helper.make_tensor_value_info("flag", TensorProto.BOOL, [])]
    dense = [counting("weight", 2, 3), counting("limit", start=1000)]
    graph = helper.make_graph(nodes, "main", inputs, [floats("y", "n", 3)], dense, sparse_initializer=sparse)
    graph.value_info.append(floats("weight", 2, 3))
    graph.quantization_annotation.add(tensor_name="weight").quant_parameter_tensor_names.add(
        key="SCALE_TENSOR", value="limit"
    )
    opsets = [*OPSETS, helper.make_opsetid("local", 1)]
    model = helper.make_model(graph, ir_version=10, opset_imports=opsets, functions=[scale])
    helper.set_model_props(model, {"author": "Zoë", "empty": ""})
    return model


def without_nodes(*tensors: TensorProto) -> onnx.ModelProto:
    return helper.make_model(helper.make_graph([], "tensors", [], [], tensors), opset_imports=OPSETS)


def typed_fields() -> onnx.ModelProto:
    return without_nodes(
        helper.make_tensor("f32", TensorProto.FLOAT, [2], [1.5, -2]),
        helper.make_tensor("f64", TensorProto.DOUBLE, [2], [1.5, -2]),
        helper.make_tensor("f16", TensorProto.FLOAT16, [2], [1.5, -2]),
        helper.make_tensor("i8", TensorProto.INT8, [2], [-128, 127]),
        helper.make_tensor("i64", TensorProto.INT64, [2], [-(2**63), 7]),
        helper.make_tensor("u32", TensorProto.UINT32, [1], [2**32 - 1]),
        helper.make_tensor("i4", TensorProto.INT4, [3], [-8, 7, -1]),
        helper.make_tensor("string", TensorProto.STRING, [2], [b"", b"\xffa"]),
        helper.make_tensor("empty", TensorProto.FLOAT, [0, 2], []),
    )


def training() -> onnx.ModelProto:
    model = without_nodes(counting("weight", 2))
    step = helper.make_node("Sub", ["weight", "rate"], ["updated"])
    algorithm = helper.make_graph([step], "step", [], [floats("updated", 2)], [counting("rate", 1, start=5)])
    model.training_info.append(helper.make_training_info(algorithm, [("weight", "updated")], None, None))
    return model


for make in (everything, typed_fields, training):
    onnx.checker.check_model(make())
    onnx.save(make(), HERE / f"{make.__name__}.onnx")

(HERE / "external.onnx.data").unlink(missing_ok=True)
external = without_nodes(numpy_helper.from_array(np.array([7], np.uint8), "odd"), counting("weight", 2, 3))
onnx.external_data_helper.convert_model_to_external_data(external, location="external.onnx.data", size_threshold=0)
onnx.external_data_helper.write_external_data_tensors(external, str(HERE))
external.graph.initializer.append(external.graph.initializer[1])
external.graph.initializer[2].name = "tied"
(HERE / "external.onnx").write_bytes(external.SerializeToString())
