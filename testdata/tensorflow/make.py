"""Writes the files in this folder. They were made with TensorFlow 2.22.0."""

import os
from pathlib import Path

import numpy as np
import tensorflow as tf

os.chdir(Path(__file__).resolve().parent)
v1 = tf.compat.v1


def counting(*shape: int) -> np.ndarray:
    return np.arange(np.prod(shape), dtype=np.float32).reshape(shape)


def partitioned() -> None:
    """A folder with a "checkpoint" file, two shards, variables in slices, and strings."""
    with tf.Graph().as_default(), v1.Session(config=v1.ConfigProto(device_count={"CPU": 2})) as session:
        with tf.device("/cpu:0"):
            columns = v1.fixed_size_partitioner(3, axis=1)
            start = v1.constant_initializer(0)
            parts = v1.get_variable("columns", [2, 100], initializer=start, partitioner=columns)
            rows = v1.get_variable(
                "rows", [3], tf.string, v1.zeros_initializer(), partitioner=v1.fixed_size_partitioner(2)
            )
        with tf.device("/cpu:1"):
            v1.Variable([b"", b"\xffa", b"x" * 200], name="strings")
            v1.Variable(np.int64(7), name="step")
            v1.Variable(np.zeros((0, 2), np.float32), name="empty")
        session.run(v1.global_variables_initializer())
        session.run(
            [part.assign(values) for part, values in zip(parts, np.array_split(counting(2, 100), 3, 1), strict=True)]
        )
        session.run([part.assign(values) for part, values in zip(rows, (["a", "bc"], ["d"]), strict=True)])
        Path("partitioned").mkdir(exist_ok=True)
        saver = v1.train.Saver(sharded=True, save_relative_paths=True)
        saver.save(session, "partitioned/model.ckpt", global_step=7, write_meta_graph=False)


def frozen() -> None:
    with tf.Graph().as_default() as graph:
        x = v1.placeholder(tf.float32, [None, 2], "x")
        halves = tf.split(tf.matmul(x, tf.constant(counting(2, 4), name="weight")), 2, axis=1, name="split")
        tf.add(halves[0], halves[1], "y")
        v1.constant([1, -2], tf.int8, [4], "repeated")
        v1.constant([1j, 2 + 3j], tf.complex64, [3], "complex")
        v1.constant(["a", "b"], shape=[3], name="strings")
        v1.constant(0.5, tf.float16, [100_000], "filled")
    Path("frozen.pb").write_bytes(graph.as_graph_def().SerializeToString(deterministic=True))


def saved_model() -> None:
    model = tf.Module()
    model.kernel = tf.Variable(counting(2, 20))
    signature = [tf.TensorSpec([None, 2], name="x")]
    model.serve = tf.function(lambda x: {"y": x @ model.kernel * 2 + counting(20)}, input_signature=signature)
    tf.saved_model.save(model, "saved_model", signatures=model.serve)
    Path("saved_model/fingerprint.pb").unlink()
    Path("saved_model/assets").rmdir()


def iterator() -> None:
    numbers = iter(tf.data.Dataset.range(10))
    next(numbers)
    tf.train.Checkpoint(numbers=numbers, bias=tf.Variable(counting(2))).write("iterator")


def narrow() -> None:
    """The 4-bit and 2-bit types, as variables and as constants."""
    values = {
        "int4": [-8, -1, 0, 7, 3],
        "uint4": [15, 0, 9],
        "int2": [-2, -1, 0, 1, 1],
        "uint2": [3, 0, 2],
        "float4_e2m1fn": [-6, 0.5, 3],
    }
    arrays = {name: np.array(each).astype(tf.as_dtype(name).as_numpy_dtype) for name, each in values.items()}
    tensors = [tf.constant(array) for array in arrays.values()]
    tf.raw_ops.SaveV2(prefix="narrow", tensor_names=list(arrays), shape_and_slices=[""] * len(arrays), tensors=tensors)
    with tf.Graph().as_default() as graph:
        for name, array in arrays.items():
            v1.constant(array, name=name)
        v1.constant(arrays["int4"][1], shape=[3], name="repeated")
    Path("narrow.pb").write_bytes(graph.as_graph_def().SerializeToString(deterministic=True))


for make in (partitioned, frozen, saved_model, iterator, narrow):
    make()
