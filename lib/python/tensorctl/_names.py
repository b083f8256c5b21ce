"""The spellings that the package shares with the library's PyTorch and NumPy formats."""

PARAMETER = ("pytorch", "parameter")
FROZEN_PARAMETER = ("pytorch", "frozen parameter")
REQUIRES_GRAD = ("pytorch", "requires_grad")
NUMPY_ARRAY = ("pytorch", "numpy.ndarray")
NUMPY_BYTES = ("numpy", "S")

LONE_TENSOR = "tensor"
GLOBAL = "global"
ATTACHED = "tensorctl.metadata"
ROOT = "tensorctl.root"
# In the metadata of a safetensors file that was saved from NumPy arrays, so that it loads as those.
FRAMEWORK_KEY = "tensorctl.framework"
NONE = "builtins.NoneType"

# NumPy with ml_dtypes and torch spell these alike.
DTYPES = {
    "f64": "float64", "f32": "float32", "f16": "float16", "bf16": "bfloat16",
    "f8_e4m3": "float8_e4m3fn", "f8_e5m2": "float8_e5m2", "f8_e4m3fnuz": "float8_e4m3fnuz",
    "f8_e5m2fnuz": "float8_e5m2fnuz", "f8_e8m0": "float8_e8m0fnu",
    "i64": "int64", "i32": "int32", "i16": "int16", "i8": "int8",
    "u64": "uint64", "u32": "uint32", "u16": "uint16", "u8": "uint8",
    "bool": "bool", "c64": "complex64", "c128": "complex128",
}  # fmt: skip

# The integers that each quantized dtype holds.
QUANTIZED = {"qint8": "i8", "quint8": "u8", "qint16": "i16", "quint16": "u16", "qint32": "i32"}
