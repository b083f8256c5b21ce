"""Converts a model with TensorFlow, and expects the constants that the TFLite interpreter has."""

import json
from pathlib import Path

import numpy as np
import tensorflow as tf
from expectation import expect, start
from tensorflow.lite.python import schema_py_generated as schema

arguments = start()
random = np.random.default_rng(arguments.seed)
CHANNELS = 4 if arguments.fixtures else int(random.integers(100, 400))


def constant(*shape):
    return tf.constant(random.normal(size=shape), tf.float32)


KERNEL, BIAS, DENSE = constant(3, 3, 2, CHANNELS), constant(CHANNELS), constant(9 * CHANNELS, 5)


@tf.function(input_signature=[tf.TensorSpec([1, 8, 8, 2], name="image")])
def model(image):
    features = tf.nn.relu(tf.nn.conv2d(image, KERNEL, 2, "VALID") + BIAS)
    return tf.nn.softmax(tf.reshape(features, [1, -1]) @ DENSE)


def save(name, **settings):
    converter = tf.lite.TFLiteConverter.from_concrete_functions([model.get_concrete_function()], model)
    for key, value in settings.items():
        setattr(converter, key, value)
    content = converter.convert()
    Path(name).write_bytes(content)

    resolver = tf.lite.experimental.OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES
    interpreter = tf.lite.Interpreter(model_path=name, experimental_op_resolver_type=resolver)
    interpreter.allocate_tensors()
    parsed = schema.Model.GetRootAs(content)
    tensors, dtypes, scales = {}, {}, {}
    for each in interpreter.get_tensor_details()[: parsed.Subgraphs(0).TensorsLength()]:
        buffer = parsed.Buffers(parsed.Subgraphs(0).Tensors(each["index"]).Buffer())
        if not buffer.DataLength() and not buffer.Size():
            continue
        tensors[each["name"]] = interpreter.get_tensor(each["index"])
        if len(found := each["quantization_parameters"]["scales"]):
            dtypes[each["name"]] = "q" + np.dtype(each["dtype"]).name
            scales[each["name"]] = found.tolist()
    expect(name, tensors, dtypes)
    if scales:
        Path(f"{name}.scales").write_text(json.dumps(scales))


def samples():
    return ([constant(1, 8, 8, 2)] for _ in range(4))


save("float.tflite")
save("int8.tflite", optimizations=[tf.lite.Optimize.DEFAULT], representative_dataset=samples)
save("offsets.tflite", _experimental_use_buffer_offset=True)
