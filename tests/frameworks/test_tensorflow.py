import json
import runpy

import numpy as np
import pytest
import tensorflow as tf
import xxhash
from tensorflow.core.protobuf import saved_model_pb2, tensor_bundle_pb2

pytestmark = pytest.mark.large

NUMBERS = "float64 float32 float16 bfloat16 int64 int32 int16 int8 uint64 uint32 uint16 uint8 bool complex64 complex128"


def contents(prefix):
    reader = tf.train.load_checkpoint(str(prefix))
    found = {}
    for name, dtype in reader.get_variable_to_dtype_map().items():
        values = np.asarray(reader.get_tensor(name), object if dtype == tf.string else None)
        found[name] = dtype, values.shape, values.tolist() if dtype == tf.string else values.tobytes()
    return found


def hashes(tensorctl, path):
    return {
        each["name"]: each["xxh128"] for each in json.loads(tensorctl("inspect", path, "--hash", "--json"))["tensors"]
    }


def test_our_schema_is_that_of_tensorflow(root):
    schemas = runpy.run_path(str(root / "tests/peers/schemas.py"))
    ours = schemas["our_schema"]("tensorflow").message_types_by_name
    for theirs in (saved_model_pb2.SavedModel, tensor_bundle_pb2.BundleHeaderProto, tensor_bundle_pb2.BundleEntryProto):
        schemas["assert_wire_compatible"](ours[theirs.DESCRIPTOR.name], theirs.DESCRIPTOR)


def test_tensorflow_reads_our_bundle_of_every_dtype_and_many_keys(tensorctl):
    random = np.random.default_rng(0)
    tensors = {name: tf.cast(random.normal(50, 20, (3, 5)), name) for name in NUMBERS.split()}
    tensors |= {f"{'long/' * 40}{index}": tf.constant(index) for index in range(3000)}
    tensors |= {"large": tf.range(1_000_000), "empty": tf.zeros((0, 2)), "権重": tf.constant([["", "é" * 300]])}
    tensors |= {"no strings": tf.zeros((0,), tf.string)}
    tf.raw_ops.SaveV2(
        prefix="a", tensor_names=list(tensors), shape_and_slices=[""] * len(tensors), tensors=list(tensors.values())
    )
    tensorctl("convert", "a", "a.tckpt", "--compress", "fast")
    tensorctl("convert", "a.tckpt", "b", "--to", "tensorflow", "--strict", "--check")
    tensorctl("convert", "a.tckpt", "folder/", "--to", "tensorflow")
    assert contents("b") == contents("folder") == contents("a")


def test_variables_that_a_shard_limit_cut_are_joined(tensorctl):
    values = np.random.default_rng(1).normal(size=(9, 300, 700)).astype(np.float32)
    policy = tf.train.experimental.MaxShardSizePolicy(max_shard_size=500_000)
    tf.train.Checkpoint(w=tf.Variable(values)).write(
        "a", tf.train.CheckpointOptions(experimental_sharding_callback=policy)
    )
    assert hashes(tensorctl, "a")["w/.ATTRIBUTES/VARIABLE_VALUE"] == xxhash.xxh3_128_hexdigest(values.tobytes())


def test_an_object_checkpoint_restores_with_its_iterator(tensorctl, root):
    tensorctl("convert", root / "testdata/tensorflow/iterator", "a.tckpt")
    tensorctl("convert", "a.tckpt", "b.index", "--strict")
    numbers, bias = iter(tf.data.Dataset.range(10)), tf.Variable([9.0, 9.0])
    tf.train.Checkpoint(numbers=numbers, bias=bias).read("b").assert_consumed()
    assert (int(next(numbers)), bias.numpy().tolist()) == (1, [0, 1])


def test_an_exported_keras_model_has_its_variables_and_keeps_its_graph(tensorctl):
    model = tf.keras.Sequential(
        [tf.keras.Input((8, 8, 3)), tf.keras.layers.Conv2D(4, 3), tf.keras.layers.BatchNormalization()]
    )
    model.export("a", verbose=False)
    found = hashes(tensorctl, "a")
    for name, (dtype, _, values) in contents("a/variables/variables").items():
        assert dtype == tf.string or found[name] == xxhash.xxh3_128_hexdigest(values)
    tensorctl("convert", "a", "a.tckpt")
    tensorctl("diff", "a", "a.tckpt", "--metadata")


def test_tensorflow_restores_our_copy_of_its_narrow_types(tensorctl, root):
    names = ["int4", "uint4", "int2", "uint2", "float4_e2m1fn"]

    def restored(prefix):
        tensors = tf.raw_ops.RestoreV2(
            prefix=str(prefix), tensor_names=names, shape_and_slices=[""] * 5, dtypes=list(map(tf.as_dtype, names))
        )
        return [tensor.numpy().astype(np.float32).tolist() for tensor in tensors]

    tensorctl("convert", root / "testdata/tensorflow/narrow", "copy.index", "--strict")
    assert restored("copy") == restored(root / "testdata/tensorflow/narrow")
    assert restored("copy")[0] == [-8, -1, 0, 7, 3]
