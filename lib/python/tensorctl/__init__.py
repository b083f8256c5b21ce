"""Save, load, inspect, convert, compare and verify model checkpoints."""

from . import _core
from ._decoder import Object
from ._errors import (
    CorruptError,
    Error,
    ExistsError,
    InputOutputError,
    InvalidArgumentError,
    LimitError,
    LossyError,
    NotFoundError,
    UnreadDataWarning,
    UnstorableError,
    UnsupportedError,
)
from ._loading import Checkpoint, LazyTensor, load, open
from ._operations import convert, diff, inspect, verify
from ._results import (
    ConvertResult,
    DiffResult,
    DiffTotals,
    GraphInfo,
    InspectResult,
    Loss,
    NonFinite,
    Problem,
    Rounding,
    SaveResult,
    Statistics,
    TensorDiff,
    TensorInfo,
    TensorType,
    Totals,
    Unread,
    VerifyResult,
)
from ._saving import save, save_async

__version__: str = _core.version

__all__ = [
    "Checkpoint", "ConvertResult", "CorruptError", "DiffResult", "DiffTotals", "Error", "ExistsError", "GraphInfo",
    "InputOutputError", "InspectResult", "InvalidArgumentError", "LazyTensor", "LimitError", "Loss", "LossyError",
    "NonFinite", "NotFoundError", "Object", "Problem", "Rounding", "SaveResult", "Statistics", "TensorDiff",
    "TensorInfo", "TensorType", "Totals", "Unread", "UnreadDataWarning", "UnstorableError", "UnsupportedError",
    "VerifyResult",
    "convert", "diff", "inspect", "load", "open", "save", "save_async", "verify",
]  # fmt: skip
